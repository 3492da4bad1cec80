"""Fit the content space, and find each item's neighbours in it."""

from dataclasses import dataclass

import numpy as np
from scipy import linalg

from model.arrays import Array, Features, Floats, Ints, unit_rows
from model.content import SCALE, ContentSpace
from model.neighbours import nearest
from model.records import NEIGHBOURS
from training.indexes import build_index

# Bytes an item, shared between the modalities.
WIDTH = 256
_SAMPLE = 10_000
_PAIRS = 50_000
_LEAST_WEIGHT = 0.1


@dataclass
class ContentTables:
    space: ContentSpace
    codes: Array
    neighbours: Ints
    similarities: Floats
    index: Array


def fit_content(features: Features, items: int, user: Ints, item: Ints, seed: int) -> ContentTables:
    """`user` and `item` are the liked pairs, which say how much each modality matters."""
    rng = np.random.default_rng(seed)
    space = ContentSpace(list(features), {})
    for number, matrix in enumerate(features.values()):
        present = np.flatnonzero(matrix.any(axis=1))
        sample = unit_rows(matrix[np.sort(rng.permutation(present)[:_SAMPLE])])
        # Shrunk a little, so that the only item with a picture does not vanish when it is centred.
        mean = sample.sum(axis=0) / np.float32(len(sample) + 1)
        space.arrays[f"{number}.mean"] = mean
        space.arrays[f"{number}.axes"] = _principal_axes(sample - mean, WIDTH // len(features), rng)
    codes = space.encode(features, items)
    space.arrays["weights"] = _modality_weights(space, codes, user, item, rng)
    fused = space.fused(codes)
    return ContentTables(space, codes, *nearest(fused, NEIGHBOURS), build_index(fused, fused, seed))


def _principal_axes(centred: Floats, width: int, rng: np.random.Generator) -> Floats:
    """By subspace iteration. Where the sample spans fewer directions, the rest are random, and serve new items."""
    if centred.shape[1] <= width:
        return np.eye(centred.shape[1], dtype=np.float32)
    axes = rng.standard_normal((centred.shape[1], width), np.float32)
    for _ in range(6):
        axes = linalg.qr(centred.T @ (centred @ axes) + np.float32(1e-3) * axes, mode="economic")[0]
    return np.ascontiguousarray(axes, np.float32)


def _modality_weights(space: ContentSpace, codes: Array, user: Ints, item: Ints, rng: np.random.Generator) -> Floats:
    """A modality weighs as much as it tells items liked by one user from random pairs."""
    order = np.lexsort((rng.random(len(user)), user))
    pairs = rng.permutation(np.flatnonzero(np.diff(user[order]) == 0))[:_PAIRS]
    first, second = codes[item[order[pairs]]] / np.float32(SCALE), codes[item[order[pairs + 1]]] / np.float32(SCALE)
    weights = np.ones(len(space.widths), np.float32)
    if len(pairs) >= 100 and len(weights) > 1:
        starts = np.cumsum(space.widths) - space.widths
        together = np.add.reduceat(first * second, starts, axis=1)
        by_chance = np.add.reduceat(first * rng.permutation(second), starts, axis=1)
        weights = np.maximum(together.mean(axis=0) - by_chance.mean(axis=0), 1e-9) / (by_chance.var(axis=0) + 1e-9)
        weights = np.maximum(weights / weights.max(), _LEAST_WEIGHT)
    return np.asarray(weights / max(weights.sum(), 1), np.float32)
