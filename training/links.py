"""Pruned item-to-item tables: liked together, liked next, and reached by longer walks through the first and content."""

from typing import NamedTuple, TypeAlias

import numpy as np
from scipy import sparse
from tqdm import trange

from model.arrays import Array, Floats, Ints
from model.compiled import compiled
from model.records import Links, no_following
from model.signals import PRIOR_LIKES

Matrix: TypeAlias = "sparse.csr_array[np.float32]"

TOGETHER, WALKS, FOLLOWING = 48, 48, 48
# Only a user's newest likings count, or the cost would grow with the square of the longest history.
_HISTORY = 300
_STEP = 24
_BLOCK = 16_384
# As a share of all likings.
_HALF_LIFE = 0.15
# A liking is followed by its user's next few. The last few before it count too, as much of any order is chance.
_AFTER, _BEFORE = 4, 2
# Added to the likings that follow an item, so that one or two make no rule.
_PRIOR_FOLLOWING = 25.0


class _Rows(NamedTuple):
    """A sparse matrix whose rows may share entries."""

    starts: Array
    stops: Array
    columns: Ints
    values: Floats

    @classmethod
    def of(cls, matrix: Matrix) -> "_Rows":
        offsets = matrix.indptr.astype(np.int64)
        return cls(offsets[:-1], offsets[1:], np.asarray(matrix.indices, np.int32), np.asarray(matrix.data, np.float32))


def fit_links(
    offsets: Array, liked: Ints, neighbours: Ints, similarities: Floats, seed: int, ages: Array | None = None
) -> Links:
    """`offsets` and `liked` are every user's liked items, newest first; the neighbours are by content, padded.

    With each liking's age, `together` is what an item's fans have liked lately. The walks stay timeless.
    """
    items, lengths = len(neighbours), np.diff(offsets)
    user = np.repeat(np.arange(len(lengths), dtype=np.int32), lengths)
    recent = np.arange(len(liked)) - offsets[user] < _HISTORY
    user, item = user[recent], liked[recent]
    audience, history = np.bincount(item, minlength=items)[item], np.minimum(lengths, _HISTORY)[user]

    def pairs(weights: Array) -> Matrix:
        return sparse.csr_array((weights.astype(np.float32), (user, item)), shape=(len(lengths), items))

    luck = np.random.default_rng(seed).random(items, np.float32)
    rarity = (audience + PRIOR_LIKES) ** -0.5
    fans = pairs(rarity * history**-0.5).T.tocsr()
    together = _top_products(fans, _Rows.of(pairs(rarity)), TOGETHER, luck)

    step = _steps(together[0][:, :_STEP], together[1][:, :_STEP]) + _steps(neighbours, similarities**2)
    two = _top_products(step, _Rows.of(step), WALKS, luck)
    onward = _steps(np.arange(items, dtype=np.int32)[:, None], np.ones((items, 1), np.float32)) + step * np.float32(0.5)
    walks = _top_products(_steps(*two), _Rows.of(onward), WALKS, luck)
    if ages is None:
        following = no_following()
    else:
        faded = 0.5 ** (ages / _HALF_LIFE)
        together = _top_products(fans, _Rows.of(pairs(rarity * faded[recent])), TOGETHER, luck)
        following = _following(offsets, liked, faded, luck)
    return Links._make((*together, *walks, *following))


def _following(offsets: Array, liked: Ints, faded: Array, luck: Floats) -> tuple[Ints, Floats, Floats]:
    items, lengths, places = len(luck), np.diff(offsets), np.arange(len(liked))
    starts = np.maximum(places - _AFTER, np.repeat(offsets[:-1], lengths))
    stops = np.minimum(places + _BEFORE + 1, np.repeat(offsets[1:], lengths))
    sums = np.append(0, faded.cumsum())
    followers = np.bincount(liked, sums[stops] - sums[starts] - faded, items) + _PRIOR_FOLLOWING
    likings = sparse.csr_array(((1 / followers).astype(np.float32)[liked], (liked, places)), shape=(items, len(liked)))
    chances = (np.bincount(liked, faded, items) + PRIOR_LIKES) / faded.sum()
    around = _Rows(starts, stops, liked, faded.astype(np.float32))
    return *_top_products(likings, around, FOLLOWING, luck), chances.astype(np.float32)


def _steps(rows: Ints, weights: Floats) -> Matrix:
    """A table as a matrix whose rows add up to one."""
    shares = weights / np.maximum(weights.sum(axis=1, keepdims=True), np.float32(1e-12))
    offsets = np.arange(len(rows) + 1) * rows.shape[1]
    return sparse.csr_array((shares.ravel(), rows.ravel(), offsets), shape=(len(rows), len(rows)))


def _top_products(left: Matrix, right: _Rows, count: int, luck: Floats) -> tuple[Ints, Floats]:
    """The largest entries off the diagonal in each row of `left @ right`, best first. `luck` breaks ties."""
    rows, weights = np.zeros((len(luck), count), np.int32), np.zeros((len(luck), count), np.float32)
    factors = _Rows.of(left), right, 1 + np.float32(1e-3) * luck
    for start in trange(0, len(luck), _BLOCK, desc="Links", unit="block", delay=1, leave=False):
        _multiply(*factors, start, rows, weights)
    return rows, weights


@compiled
def _multiply(left: _Rows, right: _Rows, luck: Floats, start: int, rows: Ints, weights: Floats) -> None:
    """Fill one block of `rows` and `weights`."""
    size, count = rows.shape
    sums, touched = np.zeros(size, np.float32), np.empty(size + 1, np.int32)
    for row in range(start, min(start + _BLOCK, size)):
        found = 0
        for first in range(left.starts[row], left.stops[row]):
            middle, factor = left.columns[first], left.values[first]
            for second in range(right.starts[middle], right.stops[middle] if factor > 0 else 0):
                column, value = right.columns[second], factor * right.values[second]
                touched[found] = column
                found += (sums[column] == 0) & (value > 0)
                sums[column] += value
        best, best_weights = rows[row], weights[row]
        for column in touched[:found]:
            value, sums[column], spot = sums[column] * luck[column], 0, count - 1
            if column != row and value > best_weights[spot]:
                while spot > 0 and best_weights[spot - 1] < value:
                    best[spot], best_weights[spot] = best[spot - 1], best_weights[spot - 1]
                    spot -= 1
                best[spot], best_weights[spot] = column, value
