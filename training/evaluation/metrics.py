"""Ranking metrics, one value a user, and intervals for their means.

`top` is [users, K] item rows, best first, padded with -1. `targets` is [users, items], as `pair_matrix` makes it.
"""

from typing import TypeAlias

import numpy as np
from scipy import sparse

from model.arrays import Array, Ints, Mask

Pairs: TypeAlias = "sparse.csr_array[np.float32]"

RESAMPLES = 1000
CONFIDENCE = 0.95


def pair_matrix(user: Array, item: Array, users: int, items: int) -> Pairs:
    """A one for each distinct (user, item) pair."""
    matrix = sparse.csr_array((np.ones(len(user), np.float32), (user, item)), shape=(users, items))
    matrix.data[:] = 1
    return matrix


def hits(top: Ints, targets: Pairs) -> Mask:
    """Which places of `top` hold one of that user's targets."""
    user, item = targets.nonzero()
    width = targets.shape[1]
    return np.isin(np.arange(len(top))[:, None] * width + top, user.astype(np.int64) * width + item) & (top >= 0)


def recall(top: Ints, targets: Pairs, k: int) -> Array:
    """The share of each user's targets found in the first k places; zero for a user with none."""
    return np.asarray(hits(top[:, :k], targets).sum(axis=1) / np.maximum(np.diff(targets.indptr), 1))


def ndcg(top: Ints, targets: Pairs, k: int) -> Array:
    """Discounted gain of the first k places over that of a perfect list; zero for a user with no targets."""
    found = hits(top[:, :k], targets)
    discounts = 1 / np.log2(np.arange(k) + 2)
    perfect = np.cumsum(discounts)[np.clip(np.diff(targets.indptr), 1, k) - 1]
    return np.asarray(found @ discounts[: found.shape[1]] / perfect)


def coverage(top: Ints, items: int, k: int) -> float:
    """The share of the `items` that could be recommended which are in anyone's first k places."""
    return int((np.unique(top[:, :k]) >= 0).sum()) / items


def coverage_interval(top: Ints, items: int, k: int, seed: int = 0) -> tuple[float, float]:
    """The bootstrap's spread, moved onto the estimate: a resample has fewer distinct users, so it covers less."""
    user, place = np.nonzero(top[:, :k] >= 0)
    listed, item = np.unique(top[user, place], return_inverse=True)
    # An item in many lists survives practically every resample, and adds nothing to the spread.
    rare = np.bincount(item)[item] < 16
    drawn = np.random.default_rng(seed).random((RESAMPLES // 5, len(top)), np.float32) > np.exp(-1)
    lists = pair_matrix(item[rare], user[rare], len(listed), len(top))
    shares = np.array([np.count_nonzero(lists @ users) for users in drawn]) / items
    return central_range(np.clip(shares - shares.mean() + len(listed) / items, 0, 1))


def resampled_means(values: Array, seed: int = 0) -> Array:
    """Bootstrap means over users. Drawing counts of the distinct values is the same thing, and cheap for recall."""
    distinct, counts = np.unique(values, return_counts=True)
    draws = np.random.default_rng(seed).multinomial(len(values), counts / len(values), RESAMPLES)
    return np.asarray(draws @ distinct / len(values))


def central_range(samples: Array) -> tuple[float, float]:
    low, high = np.quantile(samples, [(1 - CONFIDENCE) / 2, (1 + CONFIDENCE) / 2])
    return float(low), float(high)


def interval(values: Array, seed: int = 0) -> tuple[float, float]:
    """A 95% bootstrap interval for the mean of one value a user."""
    return central_range(resampled_means(values, seed))


def paired_interval(ours: Array, theirs: Array, seed: int = 0) -> tuple[float, float]:
    """The interval for `ours - theirs` on the same users: above zero means that ours is better."""
    return interval(ours - theirs, seed)
