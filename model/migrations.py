"""Bring an older bundle's arrays up to today's format, in memory. Its files are never rewritten."""

import numpy as np

from model.arrays import Array
from model.records import ITEM, no_fans


def migrated(arrays: dict[str, Array], version: int) -> dict[str, Array]:
    return _with_fans_and_age(arrays) if version < 2 else arrays


def _with_fans_and_age(arrays: dict[str, Array]) -> dict[str, Array]:
    """The ranker gives the two signals no weight, and so ranks as it did."""
    old = arrays["items"]
    changed = {"items": np.zeros(len(old), ITEM)}
    for field in old.dtype.names or ():
        changed["items"][field] = old[field]
    for name in ("ranker.linear", "ranker.posted", "ranker.hidden"):
        changed[name] = np.concatenate([arrays[name], np.zeros((*arrays[name].shape[:-1], 2), np.float32)], axis=-1)
    fans = no_fans(arrays["encodings.vectors"].shape[1])
    return arrays | changed | {f"fans.{name}": table for name, table in fans._asdict().items()}
