"""Each method's top items for the held-out users: the service's own lists, and the baselines'."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from tqdm import tqdm

from model.arrays import Array, Ints, Mask
from model.lookups import network_vectors
from model.query import ListOptions, Query
from model.ranking import recommend
from model.state import LiveState
from training.dataset import Dataset
from training.evaluation import baselines
from training.evaluation.holdout import Holdout
from training.evaluation.report import BASELINES, KS, OURS
from training.evaluation.splits import Split
from training.timelines import timelines

K = max(KS)
# Baselines list variants one by one, so they rank this many times deeper before variants are merged.
VARIANTS = 10
_BATCH = 1024


def queries_for(state: LiveState, dataset: Dataset, split: Split, holdout: Holdout) -> list[Query]:
    """A trained user is asked for by id. A cold user's history comes with the request, as in `POST /recommend`."""
    queries = [Query(dataset.user_ids[user]) for user in holdout.users]
    if split.cold_users is not None:
        brought = timelines(dataset, ~(split.train | split.valid | split.test), state.rules)
        for place in np.flatnonzero(split.cold_users[holdout.users]):
            user = holdout.users[place]
            history = brought.item[brought.offsets[user] : brought.offsets[user + 1]][::-1]
            hidden = np.setdiff1d(holdout.seen.indices[slice(*holdout.seen.indptr[place : place + 2])], history)
            queries[place] = Query(None, _ids(dataset, history), ListOptions(exclude=_ids(dataset, hidden)))
    return queries


def top_lists(
    state: LiveState, dataset: Dataset, holdout: Holdout, queries: list[Query], among: Mask | None
) -> dict[str, Ints]:
    """[users, K] group rows by method, chosen from the whole catalogue or from `among`."""
    allowed = holdout.allowed if among is None else holdout.allowed & among
    only = None if among is None else _ids(dataset, np.flatnonzero(allowed))
    repeats = holdout.repeats is not None
    tops = {OURS: _served(state, dataset, queries, ListOptions(k=K, only=only, include_seen=repeats))}
    others = _others(state, dataset, holdout, queries, allowed)
    tops.update(tqdm(others, "Baselines", total=1 + len(BASELINES) + repeats, leave=False))
    return {name: _by_group(top, holdout.groups) for name, top in tops.items()}


def _served(state: LiveState, dataset: Dataset, queries: list[Query], options: ListOptions) -> Ints:
    rows = {item.id: row for row, item in enumerate(dataset.items)}
    top = np.full((len(queries), K), -1, np.int32)
    with tqdm(total=len(queries), desc="Ranking", unit="user", leave=False) as progress:
        for start in range(0, len(queries), _BATCH):
            batch = [
                replace(
                    query, options=replace(options, exclude=hidden) if (hidden := query.options.exclude) else options
                )
                for query in queries[start : start + _BATCH]
            ]
            for place, ranking in enumerate(recommend(state, batch), start):
                top[place, : len(ranking.ids)] = [rows[item_id] for item_id in ranking.ids]
            progress.update(len(batch))
    return top


def _others(
    state: LiveState, dataset: Dataset, holdout: Holdout, queries: list[Query], allowed: Mask
) -> Iterator[tuple[str, Ints]]:
    histories, seen = holdout.histories, holdout.seen
    k = K * min(int(np.bincount(holdout.groups).max()), VARIANTS)
    users, items = network_vectors(state, queries)
    # An item that the model lacks is not allowed either, so any row will do for it.
    items = items[[state.catalogue.find(item.id) or 0 for item in dataset.items]]
    yield "encoder", baselines.by_vectors(users, items, seen, allowed, k)
    yield "popular", baselines.popular(holdout.liked_item, seen, allowed, k)
    yield "trending", baselines.trending(holdout.liked_item, holdout.liked_time, seen, allowed, k)
    yield "item-knn", baselines.item_knn(holdout.liked, histories, allowed, k, seen)
    yield "content", baselines.content(dataset.content.features, histories, allowed, k, seen)
    if holdout.repeats is not None:
        yield "again", baselines.again(holdout.repeats, holdout.liked_item, seen, allowed, k)


def _by_group(top: Ints, groups: Ints) -> Ints:
    """Each group once, at its best item's place."""
    if (groups == np.arange(len(groups))).all():
        return top
    merged = np.full((len(top), K), -1, np.int32)
    for place, row in enumerate(top):
        distinct = list(dict.fromkeys(groups[row[row >= 0]].tolist()))[:K]
        merged[place, : len(distinct)] = distinct
    return merged


def _ids(dataset: Dataset, rows: Array) -> tuple[str, ...]:
    return tuple(dataset.items[row].id for row in rows)
