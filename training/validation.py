"""The rows that training holds out for itself, and the figures on them that go into the manifest."""

from typing import Any

import numpy as np

from model.arrays import Ints, Mask
from model.bundle import Bundle
from model.lookups import network_vectors
from model.query import ListOptions, Query
from model.ranking import recommend
from model.state import LiveState
from training.config import Config
from training.dataset import Dataset
from training.evaluation import baselines
from training.evaluation.metrics import Pairs, coverage, ndcg, pair_matrix, recall
from training.evaluation.splits import at_random, by_time, by_user_time
from training.ranker.choose import Choice
from training.ranker.lists import TOP
from training.timelines import Timelines, log_users

_SHARES = (0.9, 0.1)
# With fewer returning users after a global cut, each user's own last rows are held out instead.
_RETURNING = 200
# Baselines score every item, so a large catalogue is checked on fewer users.
_CHECKED_CELLS = 200_000_000


def hold_out(dataset: Dataset, seed: int) -> Mask:
    """The latest tenth where most rows are dated, else a random tenth."""
    user, time = dataset.user, dataset.time
    random: Mask = at_random(user, dataset.item, _SHARES, seed) == 1
    if time is None or 2 * dataset.interactions["timestamp"].null_count() >= len(user):
        return random
    later: Mask = by_time(time, _SHARES) == 1
    if len(np.intersect1d(user[later], user[~later])) >= _RETURNING:
        return later
    later = by_user_time(user, time, _SHARES, seed) == 1
    # Where each user's rows share one moment, such as a single order, time cannot split them.
    return later if later.mean() >= _SHARES[1] / 4 else random


def hidden_pairs(seen: Timelines, items: int, repeats: bool) -> Pairs:
    users = len(seen.offsets) - 1
    user, hides = log_users(seen.log), seen.log.hides & (not repeats)
    return pair_matrix(user[hides], seen.log.item[hides], users, items)


def held_out_targets(dataset: Dataset, seen: Timelines, later: Timelines, repeats: bool) -> Pairs:
    """Later likings that a list could have shown, by users who liked something before."""
    eligible = dataset.listed & [item.available for item in dataset.items]
    possible = eligible[later.item] & (np.diff(seen.offsets) > 0)[later.user]
    liked = pair_matrix(later.user[possible], later.item[possible], len(dataset.user_ids), len(eligible))
    user, item = (liked > hidden_pairs(seen, len(eligible), repeats)).nonzero()
    return pair_matrix(user, item, *liked.shape)


def figures(bundle: Bundle, seen: Timelines, targets: Pairs, choice: Choice, config: Config) -> dict[str, Any]:
    """Recall, NDCG and coverage beside the baselines, on users that the ranker was not fitted on."""
    state = LiveState(bundle)
    state.ranker, state.recency = choice.checked, choice.recency
    allowed, log = state.catalogue.eligible, seen.log
    users = choice.check_users[: max(_CHECKED_CELLS // len(allowed), 1)]
    summary = {"users": len(users), "ranker": choice.name, "reason": choice.reason, "results": {}}
    if not len(users):
        return summary
    options = ListOptions(k=TOP, include_seen=config.repeats)
    queries = [Query(bundle.user_ids[user], options=options) for user in users.tolist()]
    served = np.full((len(users), TOP), -1, np.int32)
    for line, ranking in zip(served, recommend(state, queries), strict=True):
        line[: len(ranking.ids)] = [state.catalogue.row_named(item_id) for item_id in ranking.ids]

    liked = pair_matrix(seen.user, seen.item, *targets.shape)
    hidden, liking = hidden_pairs(seen, len(allowed), config.repeats)[users], log.weight > 0
    time = np.nan_to_num(log.time[liking]) if state.context.dated else None
    tops: dict[str, Ints] = {
        "idfree": served,
        "encoder": baselines.by_vectors(*network_vectors(state, queries), hidden, allowed, TOP),
        "popular": baselines.popular(log.item[liking], hidden, allowed, TOP),
        "trending": baselines.trending(log.item[liking], time, hidden, allowed, TOP),
        "item-knn": baselines.item_knn(liked, liked[users], allowed, TOP, hidden),
        "content": baselines.content(bundle.features, liked[users], allowed, TOP, hidden),
    }
    summary["results"] = {
        name: {
            f"recall@{TOP}": float(recall(top, targets[users], TOP).mean()),
            f"ndcg@{TOP}": float(ndcg(top, targets[users], TOP).mean()),
            f"coverage@{TOP}": coverage(top, int(allowed.sum()), TOP),
        }
        for name, top in tops.items()
    }
    return summary
