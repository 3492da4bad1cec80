"""The content space: each modality centred, reduced and scaled to length one, side by side in bytes."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from model.arrays import Array, Features, Floats, unit_rows
from model.compiled import compiled

# A component of 1 is stored as this.
SCALE = 127.0
_BLOCK = 65536


@dataclass
class ContentSpace:
    """Arrays are `N.mean` [features] and `N.axes` [features, width] for modality number N, and `weights`."""

    modalities: Sequence[str]
    arrays: dict[str, Array]

    @property
    def widths(self) -> list[int]:
        return [self.arrays[f"{number}.axes"].shape[1] for number in range(len(self.modalities))]

    @property
    def first_width(self) -> int:
        return next(iter(self.widths), 0)

    @property
    def column_weights(self) -> Floats:
        return np.repeat(self.arrays["weights"] if self.modalities else 0, self.widths or 1).astype(np.float32)

    def encode(self, features: Features, count: int) -> Array:
        """[count, width] bytes, zero where an item lacks a modality. Never narrower than one column."""
        codes = np.zeros((count, max(sum(self.widths), 1)), np.int8)
        ends = np.cumsum(self.widths)
        for number, name in enumerate(self.modalities):
            if name not in features:
                continue
            mean, axes = self.arrays[f"{number}.mean"], self.arrays[f"{number}.axes"]
            for start in range(0, count, _BLOCK):
                block = unit_rows(features[name][start : start + _BLOCK])
                reduced = unit_rows((block - mean) @ axes) * block.any(axis=1, keepdims=True)
                codes[start : start + _BLOCK, ends[number] - axes.shape[1] : ends[number]] = np.rint(reduced * SCALE)
        return codes

    def fused(self, codes: Array) -> Floats:
        """Unit vectors whose inner product is the modalities' weighted cosine."""
        return unit_rows(codes * np.sqrt(self.column_weights))

    def cosines(self, codes: Array, rows: Array, queries: Floats) -> Floats:
        """The fused cosine of each query with its own line of `rows`; 0 where a row is -1."""
        return _cosines(codes, rows, queries, np.sqrt(self.column_weights))


@compiled
def _cosines(codes: Array, rows: Array, queries: Floats, scales: Floats) -> Floats:
    cosines = np.zeros(rows.shape, np.float32)
    for query in range(len(rows)):
        for place, row in enumerate(rows[query]):
            if row >= 0:
                product, squares = np.float32(0), np.float32(1e-12)
                for column in range(len(scales)):
                    value = np.float32(codes[row, column]) * scales[column]
                    product += value * queries[query, column]
                    squares += value * value
                cosines[query, place] = product / np.sqrt(squares)
    return cosines
