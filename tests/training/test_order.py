"""What is liked next: the table, and the signals that a history draws from it."""

import numpy as np
import polars as pl
import pytest

from model.ranker import FOLLOWING, FOLLOWING_LIFT
from model.state import LiveState
from tests.live import ids, posting, signal_of, write
from tests.shop import START, make_shop
from training.config import Config
from training.links import fit_links
from training.pipeline import train


def links_of(histories, items, ages):
    offsets, nothing = np.cumsum([0, *map(len, histories)]), np.zeros((items, 1), np.float32)
    return fit_links(offsets, np.concatenate(histories).astype(np.int32), nothing.astype(np.int32), nothing, 0, ages)


@pytest.mark.parametrize("seed", range(5))
def test_an_item_is_followed_by_its_users_next_four_likings_and_last_two(seed):
    rng, items = np.random.default_rng(seed), 30
    histories = [rng.permutation(items)[: rng.integers(12)] for _ in range(40)]
    ages = [np.sort(rng.random(len(history))) for history in histories]
    counts = np.zeros((items, items))
    for history, age in zip(histories, ages, strict=True):
        for source, follower in np.ndindex(len(history), len(history)):
            if source - follower in (-2, -1, 1, 2, 3, 4):
                counts[history[source], history[follower]] += 0.5 ** (age[follower] / 0.15)
    links, table = links_of(histories, items, np.concatenate(ages)), np.zeros((items, items))
    np.add.at(table, (np.arange(items)[:, None], links.following), links.following_weights)
    np.testing.assert_allclose(table, counts / (counts.sum(axis=1, keepdims=True) + 25), rtol=2e-3)


def test_without_times_nothing_follows():
    assert not len(links_of([np.arange(5)] * 9, 5, None).following)


def test_the_signals_are_a_mean_in_which_the_newest_liking_weighs_most(shop_bundle):
    state = LiveState(shop_bundle)
    state.recency, links, source = 0.0, state.links, shop_bundle.item_ids.get("item-1")
    follower, chance = links.following[source, 0], links.following_weights[source, 0]
    item = shop_bundle.item_ids[follower]
    write(state, posting(state, "new"))
    for history, share in ((("item-1",), 1), (("new", "item-1"), 1 / 1.7), (("item-1", "new"), 0.7 / 1.7)):
        assert signal_of(state, FOLLOWING, item, history) ** 2 == pytest.approx(share * chance, rel=1e-4)
        lift = np.expm1(signal_of(state, FOLLOWING_LIFT, item, history))
        assert lift == pytest.approx(share * chance / links.chances[follower], rel=1e-4)
    assert signal_of(state, FOLLOWING, "new") == signal_of(state, FOLLOWING_LIFT, "new") == 0


def test_later_parts_of_a_series_rank_above_earlier_ones():
    """Each user reads a run of one long series. Parts as far before and after are liked together equally often."""
    rng, shop = np.random.default_rng(0), make_shop(users=1500)
    rows = np.array([[item.id for item in shop.items].index(f"item-{part}") for part in range(240)])
    user = pl.col("user")
    start = pl.lit(pl.Series(rng.integers(240, size=1500))).gather(user)
    step = pl.int_range(pl.len()).over(user)
    shop.interactions = shop.interactions.with_columns(
        item=pl.lit(pl.Series(rows, dtype=shop.interactions["item"].dtype)).gather((start + step) % 240),
        timestamp=(START + 3600 * user + step).cast(pl.Float64),
    )
    state = LiveState(train(shop, Config(max_epochs=1, width=16)))
    forwards = [
        ids(state, history=(f"item-{part}",), only=(f"item-{part - 3}", f"item-{part + 3}"))[0] == f"item-{part + 3}"
        for part in range(3, 237)
    ]
    assert np.mean(forwards) > 0.85
