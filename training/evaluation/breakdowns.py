"""The comparison again, on some of the users or some of the targets."""

from collections.abc import Iterator, Mapping
from itertools import pairwise

import numpy as np

from model.arrays import Array, Ints, Mask
from training.evaluation.holdout import Holdout
from training.evaluation.metrics import Pairs, pair_matrix
from training.evaluation.report import Comparison, compare

HISTORY_EDGES = (1, 3, 5, 10, 20, 50)
POPULARITY_EDGES = (0, 1, 5, 20, 100)
# Public data sets keep only items with five rows, so there an item with fewer in training is sure to be in the test.
CORE = 5


def narrowed(targets: Pairs, users: Mask | None = None, items: Mask | None = None) -> Pairs:
    """Only the targets of these users, among these items."""
    user, item = targets.nonzero()
    kept = np.ones(len(user), bool)
    for mask, rows in ((users, user), (items, item)):
        if mask is not None:
            kept &= mask[rows]
    return pair_matrix(user[kept], item[kept], *targets.shape)


def compare_each(tops: Mapping[str, Ints], targets: Mapping[str, Pairs]) -> dict[str, Comparison]:
    return {label: compare(tops, some) for label, some in targets.items() if some.nnz}


def by_history_and_popularity(
    tops: Mapping[str, Ints], targets: Pairs, holdout: Holdout
) -> dict[str, dict[str, Comparison]]:
    lengths = _bands(np.diff(holdout.histories.indptr), HISTORY_EDGES)
    popularity = [*_bands(holdout.likes, POPULARITY_EDGES), *_bands(holdout.likes, (CORE,))]
    return {
        "by history length": compare_each(tops, {label: narrowed(targets, users=band) for label, band in lengths}),
        "by item's likings": compare_each(tops, {label: narrowed(targets, items=band) for label, band in popularity}),
    }


def _bands(counts: Array, edges: tuple[int, ...]) -> Iterator[tuple[str, Mask]]:
    for low, high in pairwise(edges):
        yield f"{low}-{high - 1}" if high > low + 1 else str(low), (counts >= low) & (counts < high)
    yield f"{edges[-1]}+", counts >= edges[-1]
