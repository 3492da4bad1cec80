"""Bring an older bundle's arrays up to today's format, in memory. Its files are never rewritten."""

import numpy as np

from model.arrays import Array
from model.records import ITEM, no_following


def migrated(arrays: dict[str, Array], version: int) -> dict[str, Array]:
    for step in (_with_fans_and_age, _with_a_tower_for_fans, _with_vogue_and_sprees, _with_following)[version - 1 :]:
        arrays = arrays | step(arrays)
    return arrays


def _with_fans_and_age(arrays: dict[str, Array]) -> dict[str, Array]:
    old = arrays["items"]
    changed = {"items": np.zeros(len(old), ITEM)}
    for field in old.dtype.names or ():
        changed["items"][field] = old[field]
    shapes = {"fans.axes": (0, arrays["encodings.vectors"].shape[1]), "fans.centre": (0,), "fans.tastes": (0, 0)}
    return (
        changed
        | _ignoring_new_inputs(arrays, 2)
        | {name: np.zeros(shape, np.float32) for name, shape in shapes.items()}
    )


def _with_a_tower_for_fans(arrays: dict[str, Array]) -> dict[str, Array]:
    """The old axes were linear in the user's vector, and x = relu(x) - relu(-x)."""
    linear = np.pad(arrays["fans.axes"], ((0, 0), (0, arrays["encodings.content"].shape[1] + 1)))
    same = np.eye(len(linear), dtype=np.float32)
    return {
        "fans.hidden": np.vstack([linear, -linear]),
        "fans.bias": np.zeros(2 * len(linear), np.float32),
        "fans.axes": np.hstack([same, -same]),
    }


def _with_vogue_and_sprees(arrays: dict[str, Array]) -> dict[str, Array]:
    return _ignoring_new_inputs(arrays, 1) | {"vogue": np.zeros(0, np.float32), "spree_seconds": np.array(0.0)}


def _with_following(arrays: dict[str, Array]) -> dict[str, Array]:
    names = "links.following", "links.following_weights", "links.chances"
    return _ignoring_new_inputs(arrays, 2) | dict(zip(names, no_following(), strict=True))


def _ignoring_new_inputs(arrays: dict[str, Array], count: int) -> dict[str, Array]:
    """The ranker gives them no weight, and so scores as it did."""
    return {
        name: np.concatenate([arrays[name], np.zeros((*arrays[name].shape[:-1], count), np.float32)], axis=-1)
        for name in ("ranker.linear", "ranker.posted", "ranker.hidden")
    }
