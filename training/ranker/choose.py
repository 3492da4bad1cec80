"""The guard: ship a learned ranker only where it beats simpler ones on users that it was not fitted on."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from model.arrays import Ints
from model.ranker import POPULARITY, POSTED, Ranker, blend
from training.ranker.config import RankerConfig
from training.ranker.learn import learn, learn_posted
from training.ranker.lists import TOP, Lists, joined
from training.ranker.practice import Practice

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
_TO_CHOOSE, TO_LEARN = 20, 200
# Folds are tried in turn until this many users have been checked.
_FOLDS, _TO_CHECK = 4, 3000
_MOST_USERS, _MOST_EARLIER_USERS, _SAMPLE = 40_000, 10_000, 2000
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


def choose_ranker(latest: Practice, earlier: Iterable[Practice], config: RankerConfig, seed: int) -> Choice:
    """The guard judges on the `latest` period; the ranker learns from `earlier` ones too."""
    users, recency = latest.users[:_MOST_USERS], 0.0
    if config.ranker == "network":
        ranker = blend(BLENDS["network"])
        return Choice("network", "the configuration asks for it", ranker, recency, ranker, users[:_SAMPLE])
    if latest.state.context.dated and len(users) >= TO_LEARN:
        taste = blend(_TASTE)
        recency = max(_RECENCIES, key=lambda recency: latest.lists(users[: 2 * _SAMPLE], recency).gains(taste).sum())

    lists = latest.lists(users, recency)
    blends = {name: blend(weights) for name, weights in BLENDS.items()}
    name, reason, check_users = DEFAULT_BLEND, f"{len(users)} validation users are too few to learn from", users
    if len(users) >= _TO_CHOOSE:
        name = max(blends, key=lambda name: lists.take(slice(_SAMPLE)).gains(blends[name]).sum())
    ranker = checked = blends[name]
    if len(users) >= TO_LEARN and len(lists.users) >= TO_LEARN // 2:
        past = [lessons for period in earlier if (lessons := _past_lessons(period, recency))]
        lessons = joined([lists, latest.among_posted(users, recency), *past])
        lists = lessons.take(slice(len(lists.users)))  # A view, which frees the copy.
        folds = np.array_split(users, _FOLDS)[: -(-_FOLDS * _TO_CHECK // len(users))]
        trials = [_trial(lists, lessons, fold, name, seed) for fold in folds]
        tried = sum(map(len, folds))
        gains = {name: sum(trial[name][1] for trial in trials) / tried for name in trials[0]}
        name = max(gains, key=lambda name: gains[name])
        reason = f"NDCG@{TOP} on {tried:,} users: " + ", ".join(f"{n} {g:.4f}" for n, g in gains.items())
        ranker, check_users = trials[0][name][0], folds[0]
        checked, units = ranker, len(ranker.bias)
        if name not in blends:
            ranker = learn(lessons, units, seed)
            if past:
                # Other users of the same period share its hits, which would flatter the figures.
                checked, check_users = learn(joined(past), units, seed), users
    among_new = latest.lists(users[: 5 * _SAMPLE], recency, reposted=True, only_new=True)
    if len(among_new.users) >= TO_LEARN // 2:
        ranker = learn_posted(ranker, among_new, seed)
    share = len(latest.new_ids) / max(int(latest.state.catalogue.eligible.sum()), 1)
    everyone = np.random.default_rng(seed).permutation(len(latest.state.bundle.user_ids))[: _SAMPLE // 2]
    exposure = latest.lists(everyone.astype(np.int32), recency, reposted=True, keep_all=True)
    return Choice(
        name, reason, _fair_to_new_items(ranker, exposure, share / 2), recency, checked, check_users[:_SAMPLE]
    )


def _past_lessons(period: Practice, recency: float) -> Lists | None:
    users = period.users[:_MOST_EARLIER_USERS]
    lists = period.lists(users, recency)
    return joined([lists, period.among_posted(users, recency)]) if len(lists.users) >= TO_LEARN // 2 else None


def _trial(lists: Lists, lessons: Lists, fold: Ints, simple: str, seed: int) -> dict[str, tuple[Ranker, float]]:
    """Each kind of ranker, simplest first, as fitted without the users of `fold`, and its total gain on them."""
    check, fitting = lists.take(np.isin(lists.users, fold)), lessons.take(~np.isin(lessons.users, fold))
    rankers = {
        simple: blend(BLENDS[simple]),
        "linear": learn(fitting, 0, seed),
        "learned": learn(fitting, _UNITS, seed),
    }
    return {name: (ranker, float(check.gains(ranker).sum())) for name, ranker in rankers.items()}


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
