"""What sort of user has taken to each item lately. The network is timeless, and knows a new hit only as popular."""

import numpy as np

from model.arrays import Array, Floats, Ints
from model.compiled import compiled, normalise
from model.records import Fans, no_fans
from training.timelines import Timelines

_AXES = 32
# As a share of all likings.
_HALF_LIFE = 0.08
# Added to an item's fans where they divide, so that one or two say little.
_PRIOR_FANS = 10
# The widest directions of taste are evened out with the others only a little, in units of the mean variance.
_SHRINKAGE = 8
_SAMPLE = 50_000


def fit_fans(seen: Timelines, ages: Array | None, fold_in: Floats, seed: int) -> Fans:
    """A linear discriminant for each item: its fans' tastes just before they liked it, against everybody's."""
    items, width = fold_in.shape
    if ages is None:
        return no_fans(width)
    # A user's first liking follows no taste.
    weights = 0.5 ** (ages / _HALF_LIFE) * (np.arange(len(ages)) < seen.offsets[1:][seen.user] - 1)
    if not weights.any():
        return no_fans(width)

    def sums(places: Ints, size: int, shares: Array) -> Floats:
        return _sum_earlier_tastes(seen.offsets, seen.item, seen.weights, fold_in, places, shares, size)

    counts = np.random.default_rng(seed).multinomial(_SAMPLE, weights / weights.sum())
    drawn = counts > 0
    sample = sums(np.cumsum(drawn, dtype=np.int32) - 1, int(drawn.sum()), drawn.astype(np.float64))
    variances, axes = np.linalg.eigh(np.cov(sample.T, fweights=counts[drawn], ddof=0))
    scales = (variances + _SHRINKAGE * variances.mean() + 1e-6) ** -0.5
    axes = np.ascontiguousarray((axes * scales).T[-_AXES:], np.float32)

    tastes, fans = sums(seen.item, items, weights) @ axes.T, np.bincount(seen.item, weights, items)[:, None]
    centre = tastes.sum(axis=0, dtype=np.float64) / fans.sum()
    return Fans(axes, centre.astype(np.float32), ((tastes - fans * centre) / (fans + _PRIOR_FANS)).astype(np.float32))


@compiled
def _sum_earlier_tastes(
    offsets: Array, liked: Ints, weights: Floats, fold_in: Floats, places: Ints, shares: Array, size: int
) -> Floats:
    """For each liking, add its share of the user's vector as it stood before, to its place among the sums."""
    sums = np.zeros((size, fold_in.shape[1]), np.float32)
    history, taste = np.zeros(fold_in.shape[1], np.float32), np.zeros(fold_in.shape[1], np.float32)
    for user in range(len(offsets) - 1):
        history[:] = 0
        for liking in range(offsets[user + 1] - 1, offsets[user] - 1, -1):
            for column in range(len(history)):
                taste[column] = history[column]
                history[column] += weights[liking] * fold_in[liked[liking], column]
            if shares[liking] > 0:
                normalise(taste)
                for column in range(len(history)):
                    sums[places[liking], column] += np.float32(shares[liking]) * taste[column]
    return sums
