"""The guard: ship a learned ranker only where it beats simpler ones on users that it was not fitted on."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from model.arrays import Ints
from model.ranker import Ranker, blend
from training.ranker.config import RankerConfig
from training.ranker.learn import FEWEST_LISTS, learn
from training.ranker.lists import TOP, Lists, joined
from training.ranker.new_items import fit_to_new_items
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
_MOST_USERS, _MOST_EARLIER_USERS, _SAMPLE = 40_000, 5000, 2000


@dataclass
class Choice:
    name: str
    reason: str
    ranker: Ranker
    recency: float
    # The same choice as fitted without `check_users`' latest likings, for figures that are not flattered.
    checked: Ranker
    check_users: Ints


def choose_ranker(latest: Practice, earlier: Iterable[Practice], config: RankerConfig, seed: int) -> Choice:
    """The guard judges on the `latest` period. The ranker learns from `earlier` ones too, made only if it learns."""
    users, recency = latest.users[:_MOST_USERS], 0.0
    if config.ranker == "network":
        ranker = blend(BLENDS["network"])
        return Choice("network", "the configuration asks for it", ranker, recency, ranker, users[:_SAMPLE])
    if latest.state.context.dated and len(users) >= TO_LEARN:
        taste = blend(_TASTE)
        recency = max(_RECENCIES, key=lambda recency: latest.lists(users[: 2 * _SAMPLE], recency).gains(taste).sum())

    choice = _guarded(latest, earlier, users, recency, seed)
    return replace(choice, ranker=fit_to_new_items(choice.ranker, latest, recency, seed))


def _guarded(latest: Practice, earlier: Iterable[Practice], users: Ints, recency: float, seed: int) -> Choice:
    lists = latest.lists(users, recency)
    blends, name = {name: blend(weights) for name, weights in BLENDS.items()}, DEFAULT_BLEND
    if len(users) >= _TO_CHOOSE:
        name = max(blends, key=lambda name: lists.take(slice(_SAMPLE)).gains(blends[name]).sum())
    if len(users) < TO_LEARN or len(lists.users) < FEWEST_LISTS:
        reason = f"{len(users)} validation users are too few to learn from"
        return Choice(name, reason, blends[name], recency, blends[name], users[:_SAMPLE])

    past = [lessons for period in earlier if (lessons := _past_lessons(period, recency))]
    lessons = joined([lists, latest.among_posted(users, recency), *past])
    lists = lessons.take(slice(len(lists.users)))  # A view, which frees the copy.
    folds = np.array_split(users, _FOLDS)[: -(-_FOLDS * _TO_CHECK // len(users))]
    trials = [_trial(lists, lessons, fold, name, seed) for fold in folds]
    tried = sum(map(len, folds))
    gains = {name: sum(trial[name][1] for trial in trials) / tried for name in trials[0]}
    name = max(gains, key=lambda name: gains[name])
    reason = f"NDCG@{TOP} on {tried:,} users: " + ", ".join(f"{n} {g:.4f}" for n, g in gains.items())
    ranker = checked = trials[0][name][0]
    check_users = folds[0]
    if name not in blends:
        ranker = learn(lessons, len(checked.bias), seed)
        if past:
            # Other users of the same period share its hits, which would flatter the figures.
            checked, check_users = learn(joined(past), len(checked.bias), seed), users
    return Choice(name, reason, ranker, recency, checked, check_users[:_SAMPLE])


def _past_lessons(period: Practice, recency: float) -> Lists | None:
    users = period.users[:_MOST_EARLIER_USERS]
    lists = period.lists(users, recency)
    return joined([lists, period.among_posted(users, recency)]) if len(lists.users) >= FEWEST_LISTS else None


def _trial(lists: Lists, lessons: Lists, fold: Ints, simple: str, seed: int) -> dict[str, tuple[Ranker, float]]:
    """Each kind of ranker, simplest first, as fitted without the users of `fold`, and its total gain on them."""
    check, fitting = lists.take(np.isin(lists.users, fold)), lessons.take(~np.isin(lessons.users, fold))
    rankers = {
        simple: blend(BLENDS[simple]),
        "linear": learn(fitting, 0, seed),
        "learned": learn(fitting, _UNITS, seed),
    }
    return {name: (ranker, float(check.gains(ranker).sum())) for name, ranker in rankers.items()}
