import numpy as np
import polars as pl
import pytest

from model.errors import InputError
from model.items import Item
from training.dataset import Content, Dataset
from training.evaluation import splits


def log(seed=0, rows=6000, **columns):
    """Has repeated pairs, shared moments, and items in groups of two."""
    rng = np.random.default_rng(seed)
    frame = {
        "user": (500 * rng.random(rows) ** 2).astype(np.int32),
        "item": rng.integers(0, 100, rows, np.int32),
        "timestamp": rng.integers(0, 300, rows).astype(float),
        "split": pl.Series([None] * rows, dtype=pl.String),
    }
    items = [Item(f"i{row}", group_id=f"g{row // 2}" if row < 20 else None) for row in range(100)]
    users = [f"u{row}" for row in range(500)]
    return Dataset(items, np.ones(100, bool), Content({}, {}, []), [], users, pl.DataFrame(frame | columns))


@pytest.mark.parametrize("name", ["time", "user-time", "random"])
def test_parts_cover_the_rows_in_their_shares(name):
    split = splits.make_split(log(), name)
    masks = np.array([split.train, split.valid, split.test])
    assert (masks.sum(axis=0) == 1).all()
    assert masks.mean(axis=1) == pytest.approx(splits.SHARES, abs=0.02)


def test_time_puts_the_future_after_the_past():
    dataset = log()
    split, time = splits.make_split(dataset), dataset.time
    assert split.name == "time"
    assert time[split.train].max() < time[split.valid].min() <= time[split.valid].max() < time[split.test].min()


def test_user_time_keeps_each_users_order_and_a_history():
    dataset = log()
    parts = splits.by_user_time(dataset.user, dataset.time)
    for user in np.unique(dataset.user):
        own, time = parts[dataset.user == user], dataset.time[dataset.user == user]
        assert own.min() == 0
        assert not ((own[:, None] < own) & (time[:, None] >= time)).any()


@pytest.mark.parametrize("name", ["random", "cold-items", "cold-users"])
@pytest.mark.parametrize("seed", range(3))
def test_a_pair_or_its_variant_is_in_one_part_only(name, seed):
    dataset = log(seed)
    split = splits.make_split(dataset, name, seed)
    pairs = dataset.user * 100 + splits.group_rows(dataset.items)[dataset.item]
    assert len(set(pairs)) < len(pairs)
    assert not set(pairs[split.test]) & set(pairs[~split.test])
    assert not set(pairs[split.valid]) & set(pairs[split.train])


@pytest.mark.parametrize("name", ["time", "user-time", "random"])
def test_row_order_changes_nothing(name):
    dataset, order = log(), np.random.default_rng(1).permutation(6000)
    before = splits.make_split(dataset, name)
    dataset.interactions = dataset.interactions[order]
    assert (splits.make_split(dataset, name).test == before.test[order]).all()


def test_random_does_not_favour_high_numbers():
    dataset = log(rows=20000)
    assert dataset.item[splits.make_split(dataset, "random").test].mean() == pytest.approx(49.5, abs=3)


def test_cold_items_and_users_are_held_out_whole():
    dataset = log()
    split = splits.make_split(dataset, "cold-items")
    assert (split.test == split.cold_items[dataset.item]).all()
    assert 9 <= split.cold_items.sum() <= 18
    split = splits.make_split(dataset, "cold-users")
    cold = split.cold_users[dataset.user]
    assert not (cold & (split.train | split.valid)).any()
    assert (cold & split.test).any() and (cold & ~split.test).any() and (~cold & split.test).any()


def test_given_reads_the_column():
    split = splits.make_split(log(rows=3, split=["test", "train", "valid"]), "given")
    assert [split.train.argmax(), split.valid.argmax(), split.test.argmax()] == [1, 2, 0]


@pytest.mark.parametrize(
    ("name", "columns", "message"),
    [
        ("given", {}, "3 rows lack that"),
        ("given", {"split": ["train", "test", "holdout"]}, "'holdout'"),
        ("given", {"split": ["train"] * 3}, "no test rows"),
        ("time", {"timestamp": [None] * 3}, "needs timestamps"),
        ("time", {"timestamp": [5.0] * 3}, "no test rows"),
    ],
)
def test_a_split_that_cannot_be_made_says_why(name, columns, message):
    with pytest.raises(InputError, match=message):
        splits.make_split(log(rows=3, **columns), name)
