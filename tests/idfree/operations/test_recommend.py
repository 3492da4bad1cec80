import polars as pl
import pytest

from model.changes import Event, ItemDeletion
from model.query import ListOptions, Query
from model.ranking import recommend
from tests.stores import erasure


def test_every_user_gets_the_list_that_the_service_would_give(shop, tmp_path, monkeypatch):
    monkeypatch.setattr("idfree.export.ROWS_PER_CHUNK", 500)
    (favourite,) = recommend(shop.state, [Query("user-0", options=ListOptions(k=1))])[0].ids
    shop.store.append([Event("newcomer", "item-3", 1.7e9), erasure("user-1"), ItemDeletion(favourite, 1.0)])

    shop.run("recommend", "--out", tmp_path / "lists.parquet", "-k", 3)

    table = pl.read_parquet(tmp_path / "lists.parquet")
    users = [f"user-{number}" for number in range(400) if number != 1] + ["newcomer"]
    rankings = recommend(shop.state, [Query(user, options=ListOptions(k=3)) for user in users])
    assert table.columns == ["user_id", "rank", "item_id", "score", "source"]
    assert sorted(table.drop("score").rows()) == sorted(
        (user, rank, item, "personal")
        for user, ranking in zip(users, rankings, strict=True)
        for rank, item in enumerate(ranking.ids, 1)
    )
    assert favourite not in table["item_id"]


def test_named_users_take_list_options_and_an_erased_one_is_left_out(shop, tmp_path):
    shop.store.append([erasure("user-1"), erasure("user-2"), Event("user-2", "item-0", 1.7e9)])
    (tmp_path / "users.csv").write_text("user_id\nuser-0\nuser-1\nuser-2\nstranger\n")
    options = ("--category", "theme-2", "--where", "price<30", "--offset", 2, "-k", 2, "--details", "--explain")

    said = shop.run("recommend", "--out", tmp_path / "lists.csv", "--users", tmp_path / "users.csv", *options)

    table = pl.read_csv(tmp_path / "lists.csv")
    sources = {"user-0": "personal", "user-2": "personal", "stranger": "trending"}
    assert table.select("user_id", "source", "rank").rows() == [(*pair, n) for pair in sources.items() for n in (3, 4)]
    assert set(table["categories"]) == {"theme-2"}
    assert table["attributes"].str.json_path_match("$.price").cast(int).max() < 30
    assert "because" in table.columns
    assert "1 erased" in said


@pytest.mark.parametrize(
    ("options", "cause"),
    [(("-k", 1001), "k: "), (("--where", "prize<3"), "prize"), (("--out", "lists.txt"), ".parquet")],
)
def test_wrong_options_write_nothing(shop, tmp_path, options, cause):
    assert cause in shop.run("recommend", "--out", tmp_path / "lists.csv", *options, status=2)
    assert not (tmp_path / "lists.csv").exists()
