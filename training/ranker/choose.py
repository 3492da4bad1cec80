"""The guard: ship a learned ranker only where it beats simpler ones on users that it was not fitted on."""

from dataclasses import dataclass

import numpy as np

from model.arrays import Ints
from model.bundle import Bundle
from model.query import ListOptions
from model.ranker import INPUTS, POPULARITY, POSTED, Ranker, blend
from model.state import LiveState
from training.evaluation.metrics import Pairs
from training.ranker.config import RankerConfig
from training.ranker.learn import learn, learn_posted
from training.ranker.lists import TOP, Lists, collect, joined, with_reposted_items

_TASTE = {"network": 4.0, "together": 1.5, "first_cosine": 0.5, "popularity": 0.3}
DEFAULT_BLEND = "taste and trend"
BLENDS = {
    DEFAULT_BLEND: _TASTE | {"trend_medium": 0.5},
    "taste": _TASTE,
    "network": {"network": 1.0},
    "liked together": {"together": 3.0, "popularity": 0.5},
    "mostly trend": {"network": 1.5, "together": 0.5, "trend_medium": 1.0},
    "trend": {"trend_medium": 1.0, "popularity": 0.01},
    "popularity": {"popularity": 1.0},
}
_RECENCIES = (0.0, 0.4, 0.8)
_UNITS = 32
# Validation users needed to choose between blends, and to learn.
_TO_CHOOSE, _TO_LEARN = 20, 200
# Folds are tried in turn until this many users have been checked.
_FOLDS, _TO_CHECK = 4, 3000
_MOST_USERS, _SAMPLE = 40_000, 2000
# Items that nobody has liked yet get, of the top places, this much of their share of the catalogue.
_NEW_EXPOSURE = (0.8, 1.2)


@dataclass
class Choice:
    name: str
    reason: str
    ranker: Ranker
    recency: float
    # The same choice as fitted without `check_users`, for figures that are not flattered.
    checked: Ranker
    check_users: Ints


def choose_ranker(bundle: Bundle, targets: Pairs, config: RankerConfig, seed: int) -> Choice:
    """`targets` are the held-out likings of users who have a history in the bundle."""
    users = np.random.default_rng(seed).permutation(np.flatnonzero(np.diff(targets.indptr)))[:_MOST_USERS]
    if config.ranker == "network":
        ranker = blend(BLENDS["network"])
        return Choice("network", "the configuration asks for it", ranker, 0.0, ranker, users[:_SAMPLE])
    state = LiveState(bundle)
    if state.context.dated and len(users) >= _TO_LEARN:
        state.recency = max(_RECENCIES, key=lambda recency: _gain_with(state, recency, users, targets, config))
    reposted, new_ids = with_reposted_items(bundle, seed)
    reposted.recency = state.recency

    def lists_of(state: LiveState, users: Ints, only: tuple[str, ...] | None = None, keep_all: bool = False) -> Lists:
        lists = collect(state, users, targets, ListOptions(only=only, include_seen=config.repeats), keep_all)
        lists.inputs[:, [group in config.without_signals for group in INPUTS.values()]] = 0
        return lists

    lists = lists_of(state, users)
    blends = {name: blend(weights) for name, weights in BLENDS.items()}
    name, reason, check_users = DEFAULT_BLEND, f"{len(users)} validation users are too few to learn from", users
    if len(users) >= _TO_CHOOSE:
        name = max(blends, key=lambda name: lists.take(slice(_SAMPLE)).gains(blends[name]).sum())
    ranker = checked = blends[name]
    if len(users) >= _TO_LEARN and len(lists.users) >= _TO_LEARN // 2:
        lessons = joined([lists, lists_of(reposted, users[::2])])
        lists = lessons.take(slice(len(lists.users)))  # A view, which frees the copy.
        folds = np.array_split(users, _FOLDS)[: -(-_FOLDS * _TO_CHECK // len(users))]
        trials = [_trial(lists, lessons, fold, name, seed) for fold in folds]
        tried = sum(map(len, folds))
        gains = {name: sum(trial[name][1] for trial in trials) / tried for name in trials[0]}
        name = max(gains, key=lambda name: gains[name])
        reason = f"NDCG@{TOP} on {tried:,} users: " + ", ".join(f"{n} {g:.4f}" for n, g in gains.items())
        checked, check_users = trials[0][name][0], folds[0]
        ranker = checked if name in blends else learn(lessons, len(checked.bias), seed)
    if len((among_new := lists_of(reposted, users[: 5 * _SAMPLE], only=new_ids)).users) >= _TO_LEARN // 2:
        ranker = learn_posted(ranker, among_new, seed)
    share = len(new_ids) / max(int(state.catalogue.eligible.sum()), 1)
    everyone = np.random.default_rng(seed).permutation(len(bundle.user_ids))[: _SAMPLE // 2].astype(np.int32)
    ranker = _fair_to_new_items(ranker, lists_of(reposted, everyone, keep_all=True), share / 2)
    return Choice(name, reason, ranker, state.recency, checked, check_users[:_SAMPLE])


def _trial(lists: Lists, lessons: Lists, fold: Ints, simple: str, seed: int) -> dict[str, tuple[Ranker, float]]:
    """Each kind of ranker, simplest first, as fitted without the users of `fold`, and its total gain on them."""
    check, fitting = lists.take(np.isin(lists.users, fold)), lessons.take(~np.isin(lessons.users, fold))
    rankers = {
        simple: blend(BLENDS[simple]),
        "linear": learn(fitting, 0, seed),
        "learned": learn(fitting, _UNITS, seed),
    }
    return {name: (ranker, float(check.gains(ranker).sum())) for name, ranker in rankers.items()}


def _gain_with(state: LiveState, recency: float, users: Ints, targets: Pairs, config: RankerConfig) -> float:
    state.recency = recency
    return float(
        collect(state, users[: 2 * _SAMPLE], targets, ListOptions(include_seen=config.repeats))
        .gains(blend(_TASTE))
        .sum()
    )


def _fair_to_new_items(ranker: Ranker, lists: Lists, share: float) -> Ranker:
    """Shift posted items' scores, if need be, so that they are neither buried nor flood the lists."""
    scores = lists.scores(ranker)
    new = (lists.inputs[:, POSTED] == 1) & (lists.inputs[:, POPULARITY] == 0) & np.isfinite(scores)
    enough = (np.isfinite(scores) & ~new).sum(axis=1) >= TOP
    scores, new = scores[enough], new[enough]
    # A list's n-th best new item gets in once it passes the old item that would be n-th from the end.
    old = -np.sort(-np.where(new, -np.inf, scores), axis=1)[:, :TOP]
    fresh = -np.sort(-np.where(new, scores, -np.inf), axis=1)[:, :TOP]
    needed = (old[:, ::-1] - fresh).ravel()
    possible = np.sort(needed[np.isfinite(needed)])
    if not len(possible):
        return ranker
    least, most = (possible[min(int(exposure * share * len(needed)), len(possible) - 1)] for exposure in _NEW_EXPOSURE)
    linear = ranker.linear.copy()
    linear[POSTED] += np.clip(0, least, most)
    return ranker._replace(linear=linear)
