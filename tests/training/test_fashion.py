"""What the ranker knows of time: earlier periods, items' ages and their recent fans."""

import numpy as np
import pytest

from model.arrays import unit_rows
from model.candidates import BY_TREND
from model.changes import Erasure, user_key
from model.query import ListOptions, Query
from model.ranker import AGE, FANS, INPUT_COUNT
from model.records import Encodings
from model.scoring import gather, score_candidates
from model.state import LiveState
from tests.live import LATER, event, posting, signal_of, write
from tests.shop import START, THEMES, make_shop
from training.config import Config
from training.evaluation.metrics import pair_matrix
from training.fans import fit_fans
from training.moments import moments
from training.ranker.learn import learn
from training.ranker.lists import Lists
from training.ranker.periods import earlier_periods
from training.timelines import Timelines, timelines


def random_encodings(items):
    vectors, fold_in, content = np.random.default_rng(0).standard_normal((3, items, 8), np.float32)
    return Encodings(vectors, fold_in, (30 * content).astype(np.int8), None, None)


def spread_over(items):
    return pair_matrix(np.arange(2000), np.arange(2000) % items, 2000, items)


@pytest.mark.parametrize("seed", range(5))
def test_an_earlier_period_follows_its_own_past_and_holds_no_validation_row(seed):
    time = np.random.default_rng(seed).integers(0, 100, 1000).astype(float)
    train, valid = time < 80, (time >= 80) & (time < 90)
    periods = list(earlier_periods(time, train, valid, spread_over(50)))
    assert len(periods) == 4
    for number, (before, after) in enumerate(periods):
        assert time[before].max() < time[after].min() <= time[after].max() < 80
        assert np.array_equal(before | after, time <= time[after].max())
        assert valid.sum() <= after.sum() < 1.5 * valid.sum()
        assert before.sum() == pytest.approx(train.sum() - valid.sum() * (1 + number / 2), abs=20)


def test_there_is_no_earlier_period_without_a_cut_in_time_or_a_crowd():
    time, shuffled = np.arange(1000.0), np.arange(1000) % 10 == 0
    assert not list(earlier_periods(None, time < 900, time >= 900, spread_over(50)))
    assert not list(earlier_periods(time, ~shuffled, shuffled, spread_over(50)))
    assert not list(earlier_periods(time, time < 900, time >= 900, spread_over(2000)))
    assert not list(earlier_periods(time, time < 400, time >= 400, spread_over(50)))


def test_one_items_luck_is_not_learned_as_a_rule():
    """Input 0 is the user's taste. Input 1 marks item 0, which half of one period's users took regardless."""
    rng, lines = np.random.default_rng(0), 4000
    inputs = np.zeros((lines, INPUT_COUNT, 30), np.float32)
    inputs[:, 0], periods = rng.standard_normal((lines, 30)), np.arange(lines, dtype=np.int32) % 2
    inputs[:, 1, 0] = 1
    taken = (inputs[:, 0] + rng.gumbel(size=(lines, 30))).argmax(axis=1)
    taken[(periods == 0) & (rng.random(lines) < 0.5)] = 0
    items, ones = np.tile(np.arange(30, dtype=np.int32), (lines, 1)), np.ones(lines, np.int32)
    lists = Lists(inputs, 30 * ones, items == taken[:, None], np.arange(lines), ones, items, periods)
    wary = learn(lists, 0, 0).linear
    lists.periods[:] = 0
    naive = learn(lists, 0, 0).linear
    assert wary[1] < 0.8 * naive[1]
    assert abs(wary[0] - 1) < abs(naive[0] - 1)


def test_fans_point_at_the_users_who_like_an_item(shop_bundle):
    state, likes = LiveState(shop_bundle), shop_bundle.arrays["items"]["likes"]
    for row in np.argsort(-likes)[:10].tolist():
        item = shop_bundle.item_ids[row]
        number = int(item.removeprefix("item-"))
        matches = [
            signal_of(state, FANS, item, [f"item-{n}" for n in range(theme, 80, THEMES) if n != number])
            for theme in range(THEMES)
        ]
        assert np.argmax(matches) == number % THEMES
    write(state, posting(state, "new"))
    assert signal_of(state, FANS, "new") == 0


@pytest.mark.parametrize(("dated", "each"), [(False, 5), (True, 1)])
def test_fans_need_times_and_a_second_liking(dated, each):
    shop = make_shop(items=20, users=30, dated=dated)
    rows = np.arange(len(shop.user)) - np.searchsorted(shop.user, shop.user) < each
    seen = timelines(shop, rows, Config())
    assert not len(fit_fans(seen, seen.ages, random_encodings(20), 4, 0).tastes)


def test_fans_do_not_mistake_a_change_of_customers_for_taste():
    """Kind 0 comes mostly early, when item 2 is in fashion, and kind 1 mostly late, with item 3. Only 4 is taste."""
    rng, users = np.random.default_rng(0), 20_000
    late = np.arange(users) >= users // 2
    kind = (late ^ (rng.random(users) < 0.2)).astype(int)
    second = np.where(rng.random(users) < 0.1 + 0.3 * kind, 4, 2 + (late ^ (rng.random(users) < 0.1)))
    likings = np.column_stack([second, kind]).ravel().astype(np.int32)
    seen = Timelines(None, {}, 2 * np.arange(users + 1), likings, np.ones(2 * users, np.float32))
    encodings = random_encodings(5)
    fans = fit_fans(seen, np.repeat(np.linspace(0.2, 0, users), 2), encodings, 8, 0)
    profiles = np.hstack([unit_rows(encodings.fold_in), unit_rows(encodings.content), np.zeros((5, 1))])[:2]
    scores = (np.maximum(profiles @ fans.hidden.T + fans.bias, 0) @ fans.axes.T - fans.centre) @ fans.tastes.T
    lean = scores[1] - scores[0]
    # The true log odds. Pooled over time, item 3 would lean to kind 1 by 2.1.
    assert lean[3] - lean[2] == pytest.approx(0, abs=0.3)
    assert lean[4] - lean[2] == pytest.approx(np.log(6), abs=0.4)


@pytest.mark.parametrize("seed", range(3))
def test_a_moment_holds_what_the_service_would_have_known_before_each_liking(shop_bundle, seed):
    shop, state = make_shop(users=1, seed=seed), LiveState(shop_bundle)
    seen, base, state.recency = timelines(shop, np.ones(len(shop.user), bool), Config()), state.catalogue.base, 0.0
    seen.item[:] = [shop_bundle.item_ids.get(shop.items[row].id) for row in seen.item.tolist()]
    ages = np.linspace(0, 1, len(seen.item))
    (moment,) = moments(seen, ages, base.fold_in, base.content, state.context.first_width, seed)
    assert moment.items[moment.chosen].tolist() == seen.item[:-1].tolist()
    for line, (profile, known) in enumerate(zip(moment.profiles, moment.known, strict=True)):
        earlier = seen.item[line + 1 :].tolist()
        assert set(moment.items[known]) == set(earlier[:-1])
        item = int(seen.item[line])
        served = signal_of(state, FANS, shop_bundle.item_ids[item], [shop_bundle.item_ids[row] for row in earlier])
        np.testing.assert_allclose(state.scratch.profile, profile, atol=1e-5)
        hidden, bias, axes, centre, tastes = state.fans
        assert served == pytest.approx(tastes[item] @ (axes @ (hidden @ profile + bias).clip(0) - centre), abs=1e-4)


def test_the_item_that_was_first_liked_last_is_a_candidate_for_everybody(shop_bundle):
    state = LiveState(shop_bundle)
    # Enough like the history to take all of the posted items' own places.
    write(state, posting(state, "new", theme=5), *(posting(state, f"rival-{n}", 1, n) for n in range(60)))

    def is_candidate():
        histories = gather(state, [Query(None, ("item-1",))])[0]
        scored = score_candidates(state, histories, state.select(ListOptions()), False, 1, True)
        return state.catalogue.find("new") in scored.candidates[0]

    assert not is_candidate()
    write(state, event("first", "new"))
    assert state.catalogue.find("new") not in state.select(ListOptions()).pool.trending[: 2 * BY_TREND]
    assert is_candidate()


def test_an_item_ages_with_others_likings_from_its_first_on(shop_bundle):
    state = LiveState(shop_bundle)
    write(state, posting(state, "new"), posting(state, "backfilled"))
    write(state, *(event(f"early-{n}", "item-2") for n in range(50)))
    assert signal_of(state, AGE, "new") == 0
    write(state, event("first", "new"), event("old", "backfilled", at=START))
    assert signal_of(state, AGE, "new") == 0
    write(state, *(event(f"late-{n}", "item-2", at=LATER + 1e8) for n in range(100)), event("second", "new"))
    assert signal_of(state, AGE, "new") == pytest.approx(np.log1p(101 / state.context.age_unit))
    assert signal_of(state, AGE, "backfilled") >= signal_of(state, AGE, "item-2") > signal_of(state, AGE, "new")
    write(state, Erasure(user_key("first"), LATER))
    assert signal_of(state, AGE, "new") == 0
