"""What kind of content is in vogue: a forecast for the items whose own counts say little yet."""

import numpy as np

from model.arrays import Array, Floats
from model.content import SCALE
from model.signals import PRIOR_LIKES

_SAMPLE, _PENALTY = 50_000, 5.0


def fit_vogue(records: Array, content: Array, seed: int) -> Floats:
    """The direction in content along which more of an item's likes are recent, scaled to a spread of one."""
    rows = np.sort(np.random.default_rng(seed).permutation(np.flatnonzero(records["likes"]))[:_SAMPLE])
    codes = content[rows] / np.float32(SCALE)
    freshness = records["trend"][rows, -1] / (records["likes"][rows] + PRIOR_LIKES)
    codes -= codes.mean(axis=0)
    direction = np.linalg.solve(codes.T @ codes + _PENALTY * np.eye(codes.shape[1]), codes.T @ freshness)
    spread = (codes @ direction).std()
    return np.asarray(direction / (SCALE * spread) if spread > 1e-6 else 0 * direction, np.float32)
