"""Simple recommenders to measure against. Each gives [users, k] item rows, best first, padded with -1.

`histories` and `seen` are [users, items] for the users to rank for: what each liked, and what is left out of
their list (by default the history). `allowed` marks the items that may be listed at all.
"""

from collections.abc import Callable, Iterator

import numpy as np
from scipy import sparse

from model.arrays import Array, Features, Floats, Ints, Mask, unit_rows
from training.evaluation.metrics import Pairs

BLOCK_CELLS = 1 << 25
NEIGHBOURS = 100
SHRINKAGE = 300
# As shares of the rows, so that the choice suits any pace of traffic.
HALF_LIVES = (0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, np.inf)


def popular(item: Ints, seen: Pairs, allowed: Mask, k: int) -> Ints:
    """The items with the most liked rows; `item` has an entry for each such row."""
    return by_score(np.bincount(item, minlength=len(allowed)), seen, allowed, k)


def trending(item: Ints, time: Array | None, seen: Pairs, allowed: Mask, k: int) -> Ints:
    """Popularity with the decay that best foretold the last tenth of these rows. Without times, `popular`."""
    if time is None or len(item) < 10:
        return popular(item, seen, allowed, k)
    earlier = time < np.quantile(time, 0.9)
    later_counts = np.bincount(item[~earlier], minlength=len(allowed))

    def foretold(half_life: float) -> int:
        scores = _decayed_counts(item[earlier], time[earlier], half_life, len(allowed))
        return int(later_counts[_best_first(scores)[:20]].sum())

    return by_score(_decayed_counts(item, time, max(HALF_LIVES, key=foretold), len(allowed)), seen, allowed, k)


def item_knn(liked: Pairs, histories: Pairs, allowed: Mask, k: int, seen: "Pairs | None" = None) -> Ints:
    """Sum the history's shrunk cosine similarities over `liked` (all users' training pairs); popularity fills up."""
    counts = np.bincount(liked.indices, minlength=len(allowed))
    needed = np.unique(histories.indices)
    similar = _nearest_by_audience(liked, counts, needed)
    chosen = histories[:, needed]
    filler = _tie_breaks(counts)
    return _top(
        lambda rows: (chosen[rows] @ similar).toarray() + filler, histories if seen is None else seen, allowed, k
    )


def again(likings: Pairs, item: Ints, seen: Pairs, allowed: Mask, k: int) -> Ints:
    """What each user has liked most often (`likings` holds the counts), then the popular. For repeat purchases."""
    filler = _tie_breaks(np.bincount(item, minlength=len(allowed)))
    return _top(lambda rows: likings[rows].toarray().astype(np.float64) + filler, seen, allowed, k)


def content(features: Features, histories: Pairs, allowed: Mask, k: int, seen: "Pairs | None" = None) -> Ints:
    """Centred cosine to the history's mean, summed over the modalities."""
    items = np.hstack([np.zeros((len(allowed), 0), np.float32), *map(_centred, features.values())])
    return by_vectors(histories @ items, items, histories if seen is None else seen, allowed, k)


def by_vectors(users: Floats, items: Floats, seen: Pairs, allowed: Mask, k: int) -> Ints:
    """Rank by inner product."""
    return _top(lambda rows: users[rows] @ items.T, seen, allowed, k)


def by_score(scores: Array, seen: Pairs, allowed: Mask, k: int) -> Ints:
    """One order for everyone, less what each has seen."""
    order = _best_first(scores)
    head = order[allowed[order]][: k + np.diff(seen.indptr).max(initial=0)]
    worth = -np.arange(len(head), dtype=np.float32)
    places = _top(lambda rows: np.tile(worth, (rows.stop - rows.start, 1)), seen[:, head], allowed[head], k)
    return np.append(head, -1).astype(np.int32)[places]


def _top(score: Callable[[slice], Array], seen: Pairs, allowed: Mask, k: int) -> Ints:
    """Score every item for a block of users at a time, and keep the best."""
    top = np.full((seen.shape[0], k), -1, np.int32)
    width = min(k, len(allowed))
    barred = np.where(allowed, 0, -np.inf).astype(np.float32)
    for rows in _blocks(len(top) if width else 0, len(allowed)):
        scores = score(rows)
        scores += barred
        scores[seen[rows].nonzero()] = -np.inf
        for user, row in enumerate(scores, rows.start):
            best = np.flatnonzero(row >= max(np.partition(row, -width)[-width], np.finfo(np.float32).min))
            best = best[_best_first(row[best])[:width]] if len(best) > width else best[np.argsort(-row[best])]
            top[user, : len(best)] = best
    return top


def _blocks(rows: int, columns: int) -> Iterator[slice]:
    step = max(1, BLOCK_CELLS // max(columns, 1))
    return (slice(start, min(start + step, rows)) for start in range(0, rows, step))


def _best_first(scores: Array) -> Array:
    """Ties fall at random, since row numbers can give away held-out rows."""
    shuffled = np.random.default_rng(0).permutation(len(scores))
    return shuffled[np.argsort(-scores[shuffled], kind="stable")]


def _tie_breaks(counts: Array) -> Floats:
    """Scores in order of popularity, too small to outweigh any other."""
    scores = np.empty(len(counts), np.float32)
    scores[_best_first(counts)] = np.linspace(1e-6, 0, len(counts))
    return scores


def _decayed_counts(item: Ints, time: Array, half_life: float, items: int) -> Array:
    share_later = 1 - np.searchsorted(np.sort(time), time, side="right") / max(len(time), 1)
    return np.bincount(item, 0.5 ** (share_later / half_life), minlength=items)


def _nearest_by_audience(liked: Pairs, counts: Array, needed: Array) -> Pairs:
    """[needed, items]: the similarities of each needed item's nearest neighbours."""
    audiences = liked.T.tocsr()[needed]
    roots = np.sqrt(counts).astype(np.float32)
    parts = [liked[:0]]
    for rows in _blocks(len(needed), len(counts) // 8):
        shared = audiences[rows] @ liked
        own = np.repeat(needed[rows], np.diff(shared.indptr))
        shared.data *= (own != shared.indices) / (roots[own] * roots[shared.indices] + SHRINKAGE)
        for row in np.split(shared.data, shared.indptr[1:-1]):
            if len(row) > NEIGHBOURS:
                row[row < np.partition(row, -NEIGHBOURS)[-NEIGHBOURS]] = 0
        shared.eliminate_zeros()
        parts.append(shared.copy())  # The copy lets go of the unpruned buffers.
    return sparse.vstack(parts, format="csr")


def _centred(vectors: Floats) -> Floats:
    units = unit_rows(vectors)
    present = units.any(axis=1)
    units[present] -= units.sum(axis=0) / np.float32(max(present.sum(), 1))
    return unit_rows(units)
