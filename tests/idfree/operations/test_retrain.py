import numpy as np
import polars as pl
import pytest

import idfree.challenge
from model.changes import Event, ItemDeletion
from model.state import LiveState
from model.versions import active_version, list_versions, training_lock
from tests.shop import START, THEMES
from tests.stores import erasure, item_write

LATER = START + 100 * 86400


def items_of(state, user):
    return [event.item_id for event in state.history(user) or ()]


def test_the_store_and_an_export_are_absorbed_once_and_the_erased_stay_out(shop, shop_dataset, tmp_path):
    before = shop.bundle.manifest
    event = Event("ann", "new", LATER + 0.5)
    shop.store.append(
        [item_write("new", sources=before.sources), event, erasure("user-1", LATER), ItemDeletion("item-2", 1)]
    )

    assert "too few new events" in shop.run("retrain")

    alone = LiveState(shop.bundle)
    assert (alone.item("new").id, alone.item("item-2"), alone.history("user-1")) == ("new", None, None)
    assert items_of(alone, "ann") == items_of(shop.state, "ann") == ["new"]

    extra = pl.DataFrame({"user_id": ["ann", "bo"], "item_id": ["new", "item-3"], "timestamp": [float(LATER)] * 2})
    pl.concat([shop_dataset.interactions.select(extra.columns), extra]).write_parquet(tmp_path / "all.parquet")
    (tmp_path / "items.csv").write_text("item_id,price\n" + "".join(f"item-{n},1\n" for n in range(3, 240)))
    shop.run("retrain", "--interactions", tmp_path / "all.parquet", "--items", tmp_path / "items.csv", "--keep", 1)

    alone = LiveState(shop.bundle)
    assert (items_of(alone, "ann"), items_of(alone, "bo")) == (["new"], ["item-3"])
    assert alone.item("item-3").attributes["price"] == 1
    erased_rows = (shop_dataset.interactions["user_id"] == "user-1").sum()
    assert shop.bundle.manifest.interactions == before.interactions - erased_rows + 2
    assert "user-1" not in list(shop.bundle.user_ids)
    assert len(list_versions(shop.models)) == 1


@pytest.fixture
def busy_shop(shop):
    chance = np.random.default_rng(0)
    shop.store.append(
        [
            Event(f"user-{user}", f"item-{chance.integers(30) * THEMES + user % THEMES}", LATER + chance.random() * 1e5)
            for user in range(400)
            for _ in range(2)
        ]
    )
    return shop


def test_an_equal_model_is_activated_and_has_learned_from_every_row(busy_shop):
    before = busy_shop.bundle.manifest
    assert "is active: NDCG@20" in busy_shop.run("retrain")
    assert busy_shop.bundle.manifest.interactions == before.interactions + 800


def test_a_worse_model_is_not_activated(busy_shop, monkeypatch):
    train, before, sizes = idfree.challenge.train, busy_shop.bundle.manifest, []

    def train_on_noise(dataset, config):
        sizes.append(len(dataset.interactions))
        dataset.interactions = dataset.interactions.with_columns(pl.col("item", "item_id").shuffle(seed=0))
        return train(dataset, config)

    monkeypatch.setattr(idfree.challenge, "train", train_on_noise)
    assert "the new model is worse" in busy_shop.run("retrain")
    assert [manifest.version for manifest in list_versions(busy_shop.models)] == [before.version]
    assert before.interactions + 400 <= sizes[0] < before.interactions + 600


def test_rounds_skip_when_nothing_is_new_and_outlast_a_failure(shop, monkeypatch, capsys):
    lock = training_lock(shop.models)
    lock.__enter__()
    between_rounds = [lambda: lock.__exit__(None, None, None), lambda: None]

    def sleep(_seconds):
        if not between_rounds:
            raise KeyboardInterrupt
        between_rounds.pop(0)()

    monkeypatch.setattr("idfree.commands.retrain.sleep", sleep)
    shop.store.append([Event("ann", "item-1", LATER)])
    assert "another trainer" in shop.run("retrain", "--every", "1h", status=1)
    assert len(list_versions(shop.models)) == 2
    assert "ann" in list(shop.bundle.user_ids)


@pytest.mark.parametrize(
    ("options", "cause"),
    [(("--set", "text_encoder=other"), "idfree train"), (("--prune",), "--items"), (("--set", "sede=1"), "seed")],
)
def test_wrong_options_are_refused(shop, options, cause):
    before = active_version(shop.models)
    assert cause in shop.run("retrain", *options, status=2)
    assert active_version(shop.models) == before
