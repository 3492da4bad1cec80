"""Encode items that arrive after training: the network's path for an item without interactions, in NumPy."""

from collections.abc import Mapping

import numpy as np

from model.arrays import Array, Features, Floats, Ints, unit_rows

Placement = Mapping[str, Array]

# How much each of an item's similar items counts, by rank.
NEIGHBOUR_WEIGHTS = 1 / np.arange(2, 22, dtype=np.float32)
# How much of its neighbours' position an item takes before training.
NEIGHBOUR_SHARE = 0.3
# The hidden layer's output is damped, so that it learns more slowly than the linear path.
DAMPING = 0.3
_BLOCK = 1024


def place(placement: Placement, features: Features, neighbours: Ints, similarities: Floats) -> tuple[Floats, Floats]:
    """Encodings and fold-in vectors [m, d] of new items, given their nearest trained items [m, k] (-1: none)."""
    neighbours, similarities = neighbours[:, : len(NEIGHBOUR_WEIGHTS)], similarities[:, : len(NEIGHBOUR_WEIGHTS)]
    linked = neighbours >= 0
    weights = _shares(linked * NEIGHBOUR_WEIGHTS[linked.cumsum(axis=1) - 1])

    def around(name: str) -> Floats:
        table = placement[name]
        means = np.empty((len(neighbours), *table.shape[1:]), np.float32)
        for start in range(0, len(means), _BLOCK):
            block = slice(start, start + _BLOCK)
            means[block] = np.einsum("mk,mk...->m...", weights[block], table[neighbours[block]].astype(np.float32))
        return means

    if "positions" not in placement:
        # Full propagation would need the whole graph: take what it added to the neighbours instead.
        own = _fused(placement, features, len(neighbours), placement["propagated"].shape[1])
        return own * placement["own_share"] + around("propagated"), around("fold_in")

    width = len(placement["output.bias"]) - 2
    content, positions = _fused(placement, features, len(neighbours), width), around("positions")
    statistics = np.zeros((len(neighbours), 5), np.float32)
    statistics[:, 0], statistics[:, 3], statistics[:, 4] = 1, around("popularity"), (weights * similarities).sum(axis=1)
    gates = _linear(placement, "gates.2", np.maximum(_linear(placement, "gates.0", statistics), 0))
    mixed = positions * (NEIGHBOUR_SHARE + gates[:, 1:2] * placement["adaptive"])
    mapped = np.hstack([mixed, positions]) @ placement["position_map.weight"].T
    mapped += _linear(placement, "content_map", np.hstack([content / width**0.5, statistics]))
    output = _linear(placement, "output", np.maximum(mapped[:, width:], 0)) * DAMPING
    direction, lengths = unit_rows(mapped[:, :width] + output[:, :width]), np.exp(gates[:, 2:] + output[:, width:])
    return direction * lengths[:, :1], direction * lengths[:, 1:]


def project(placement: Placement, features: Features) -> Features:
    """Each modality's embedding [m, d] (Eq. 4), zero for an item that lacks it."""
    embeddings = {}
    for number, name in enumerate(placement["modalities"].tolist()):
        if name not in features:
            continue
        rows = np.asarray(features[name], np.float32)
        present = rows.any(axis=1, keepdims=True)
        if (axes := placement.get(f"reductions.{number}.axes")) is not None:
            rows = (unit_rows(rows) - placement[f"reductions.{number}.mean"]) @ axes
            rows *= axes.shape[1] ** 0.5 / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-4)
        hidden = np.tanh(_linear(placement, f"projections.{number}", rows))
        hidden = (hidden - hidden.mean(axis=1, keepdims=True)) / np.sqrt(hidden.var(axis=1, keepdims=True) + 1e-5)
        embeddings[name] = (hidden * placement[f"norms.{number}.weight"] + placement[f"norms.{number}.bias"]) * present
    return embeddings


def _fused(placement: Placement, features: Features, count: int, width: int) -> Floats:
    """Eq. 8, over the modalities that each item has."""
    share_of = dict(zip(placement["modalities"].tolist(), placement["shares"], strict=True))
    total, weight = np.zeros((count, width), np.float32), np.zeros((count, 1), np.float32)
    for name, embedding in project(placement, features).items():
        total += share_of[name] * embedding
        weight += share_of[name] * features[name].any(axis=1, keepdims=True)
    return np.asarray(total / np.maximum(weight, 1e-12), np.float32)


def _linear(placement: Placement, name: str, rows: Floats) -> Floats:
    return np.asarray(rows @ placement[f"{name}.weight"].T + placement[f"{name}.bias"], np.float32)


def _shares(weights: Floats) -> Floats:
    return np.asarray(weights / np.maximum(weights.sum(axis=1, keepdims=True), 1e-12), np.float32)
