"""What a liking adds to an item's trend, and which content is in vogue."""

import numpy as np
import pytest

from model.arrays import unit_rows
from model.bundle import Bundle
from model.content import SCALE
from model.query import ListOptions
from model.ranker import VOGUE
from model.records import ITEM, Log
from model.state import LiveState
from tests.live import LATER, event, posting, signal_of, write
from training.timelines import SPREE_SECONDS, count_likings
from training.vogue import fit_vogue

NEVER_FADING = np.full(3, 1e9)


def trend_of(state, item):
    return state.catalogue.items["trend"][state.catalogue.find(item)] / state.popularity.growth


@pytest.mark.parametrize("seed", range(5))
def test_a_liking_counts_for_less_after_others_of_the_same_day(seed):
    rng, users, each = np.random.default_rng(seed), 6, 30
    time = np.sort(rng.integers(0, 20, (users, each)) * SPREE_SECONDS / 4)
    time[:, :3] = np.nan
    weight = rng.choice([1, 1, 1, 0, -1], (users, each)).astype(np.float32)
    count = users * each
    log = Log(each * np.arange(users + 1), np.arange(count, dtype=np.int32), time.ravel(), weight.ravel(), None)
    records = np.zeros(count, ITEM)
    count_likings(records, log, NEVER_FADING)
    gaps = time[:, :, None] - time[:, None, :]
    earlier = ((gaps > 0) & (gaps < SPREE_SECONDS) & (weight[:, None, :] > 0)).sum(axis=2)
    assert earlier.max() > 3
    np.testing.assert_allclose(records["trend"][:, 0], ((weight > 0) / np.minimum(1 + earlier, 4)).ravel(), rtol=1e-5)


@pytest.mark.parametrize("seed", range(5))
def test_posted_events_make_the_trend_that_training_on_them_would(shop_bundle, seed):
    rng, state = np.random.default_rng(seed), LiveState(shop_bundle)
    log, newest = state.activity.log, shop_bundle.manifest.newest_timestamp
    trained = np.repeat(np.arange(len(log.offsets) - 1), np.diff(log.offsets))
    # Their last trained likings are within a day of the first events.
    user, item = rng.choice(trained[np.argsort(log.time)[-4:]], 60), rng.integers(240, size=60)
    time = newest + np.sort(rng.uniform(0, 3 * SPREE_SECONDS, 60))
    rows = zip(user.tolist(), item.tolist(), time.tolist(), strict=True)
    write(state, *(event(shop_bundle.user_ids[u], shop_bundle.item_ids[i], at=t) for u, i, t in rows))

    user, item, time = np.r_[trained, user], np.r_[log.item, item], np.r_[log.time, time]
    order, records = np.lexsort((time, user)), np.zeros(240, ITEM)
    offsets = np.searchsorted(user[order], np.arange(len(log.offsets)))
    whole = Log(offsets, item[order], time[order], np.ones(len(order), np.float32), None)
    count_likings(records, whole, shop_bundle.arrays["half_lives"])
    live = state.catalogue.items["trend"][:240] / state.popularity.growth
    np.testing.assert_allclose(live, records["trend"], rtol=1e-4)


def test_rewinding_takes_back_what_a_spree_added(shop_bundle):
    state = LiveState(shop_bundle)
    before = trend_of(state, "item-9")
    write(state, *(event("busy", f"item-{n}", at=LATER + n) for n in range(10)))
    assert not np.allclose(trend_of(state, "item-9"), before)
    with state.rewound(0, state.select(ListOptions())):
        np.testing.assert_allclose(trend_of(state, "item-9"), before)


def test_vogue_points_at_content_whose_likes_are_recent():
    rng, kind = np.random.default_rng(0), np.arange(600) % 3
    content = (SCALE * unit_rows(np.eye(3, 16)[kind] + 0.2 * rng.standard_normal((600, 16)))).astype(np.int8)
    records = np.zeros(600, ITEM)
    # Kind 1 has more likes than kind 2, and as many recent ones. The last hundred items have none.
    records["likes"][:500] = np.array([20, 200, 20])[kind[:500]]
    records["trend"][:500] = np.array([2, 15, 15])[kind[:500], None]
    vogue = content[500:] @ fit_vogue(records, content, 0)
    assert vogue[kind[500:] == 2].min() > vogue[kind[500:] != 2].max()
    assert vogue.std() == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize("width", [0, 4])
def test_nothing_is_in_vogue_where_content_tells_nothing(width):
    records = np.zeros(3, ITEM)
    records["likes"], records["trend"] = 5, [[1], [2], [3]]
    assert fit_vogue(records, np.ones((3, width), np.int8), 0).tolist() == [0] * width


def test_a_posted_item_is_in_vogue_as_the_items_that_it_resembles(shop_bundle):
    content = shop_bundle.arrays["encodings.content"][shop_bundle.item_ids.get("item-3")]
    assert len(shop_bundle.arrays["vogue"]) == len(content)
    state = LiveState(Bundle(shop_bundle.manifest, shop_bundle.arrays | {"vogue": content / np.float32(SCALE**2)}))
    write(state, posting(state, "alike", theme=3), posting(state, "other", theme=4))
    assert signal_of(state, VOGUE, "item-3") == pytest.approx(2, abs=0.05)
    assert signal_of(state, VOGUE, "alike") > 1 > signal_of(state, VOGUE, "other")
