"""Pruned item-to-item tables: liked together, and reached by longer walks through that and content."""

from typing import TypeAlias

import numpy as np
from scipy import sparse
from tqdm import trange

from model.arrays import Array, Floats, Ints
from model.compiled import compiled
from model.records import Links

Matrix: TypeAlias = "sparse.csr_array[np.float32]"

TOGETHER, WALKS = 48, 48
# Only a user's newest likings count, or the cost would grow with the square of the longest history.
_HISTORY = 300
_STEP = 24
_BLOCK = 16_384
# As a share of all likings.
_HALF_LIFE = 0.15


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
    rarity = (audience + 5.0) ** -0.5
    fans = pairs(rarity * history**-0.5).T.tocsr()
    together = _top_products(fans, pairs(rarity), TOGETHER, luck)

    step = _steps(together[0][:, :_STEP], together[1][:, :_STEP]) + _steps(neighbours, similarities**2)
    two = _top_products(step, step, WALKS, luck)
    onward = _steps(np.arange(items, dtype=np.int32)[:, None], np.ones((items, 1), np.float32)) + step * np.float32(0.5)
    if ages is not None:
        together = _top_products(fans, pairs(rarity * 0.5 ** (ages[recent] / _HALF_LIFE)), TOGETHER, luck)
    return Links(*together, *_top_products(_steps(*two), onward, WALKS, luck))


def _steps(rows: Ints, weights: Floats) -> Matrix:
    """A table as a matrix whose rows add up to one."""
    shares = weights / np.maximum(weights.sum(axis=1, keepdims=True), np.float32(1e-12))
    offsets = np.arange(len(rows) + 1) * rows.shape[1]
    return sparse.csr_array((shares.ravel(), rows.ravel(), offsets), shape=(len(rows), len(rows)))


def _top_products(left: Matrix, right: Matrix, count: int, luck: Floats) -> tuple[Ints, Floats]:
    """The largest entries off the diagonal in each row of `left @ right`, best first. `luck` breaks ties."""

    def parts(matrix: Matrix) -> tuple[Array, Ints, Floats]:
        return matrix.indptr.astype(np.int64), np.asarray(matrix.indices, np.int32), np.asarray(matrix.data, np.float32)

    rows, weights = np.zeros((len(luck), count), np.int32), np.zeros((len(luck), count), np.float32)
    factors = (*parts(left), *parts(right), 1 + np.float32(1e-3) * luck)
    for start in trange(0, len(luck), _BLOCK, desc="Links", unit="block", delay=1, leave=False):
        _multiply(*factors, start, rows, weights)
    return rows, weights


@compiled
def _multiply(
    left_offsets: Array,
    left_columns: Ints,
    left_values: Floats,
    right_offsets: Array,
    right_columns: Ints,
    right_values: Floats,
    luck: Floats,
    start: int,
    rows: Ints,
    weights: Floats,
) -> None:
    """Fill one block of `rows` and `weights`."""
    size, count = rows.shape
    sums, touched = np.zeros(size, np.float32), np.empty(size + 1, np.int32)
    for row in range(start, min(start + _BLOCK, size)):
        found = 0
        for left in range(left_offsets[row], left_offsets[row + 1]):
            middle, factor = left_columns[left], left_values[left]
            for right in range(right_offsets[middle], right_offsets[middle + 1] if factor > 0 else 0):
                column, value = right_columns[right], factor * right_values[right]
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
