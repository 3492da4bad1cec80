"""Encodings of the items posted since training, and a FAISS index over them."""

from collections.abc import Sequence

import faiss
import numpy as np

from model.arrays import Array, Features, Floats, Ints, unit_rows
from model.bundle import Bundle
from model.changes import ItemWrite
from model.content import ContentSpace
from model.errors import InputError
from model.manifest import FeatureSource
from model.placement import place
from model.records import BLANK, NEIGHBOURS, Encodings, with_room

_SHORTLIST = 128
_VISITED = 1500
_BLOCK = 256


def check_fingerprints(write: ItemWrite, sources: dict[str, FeatureSource]) -> None:
    """Refuse features that a model's encoders did not make. A modality that the model lacks is just unused."""
    for name, source in sources.items():
        if name in write.features and write.fingerprints.get(name) != source.fingerprint:
            raise InputError(
                f"stored item {write.item.id!r} has {name} features from {write.fingerprints.get(name)}, "
                f"but this model needs {source.fingerprint}: delete the item, or train with the same encoders"
            )


def stack_features(rows: Sequence[dict[str, Floats]], sources: dict[str, FeatureSource]) -> Features:
    return {
        name: np.array([row.get(name, np.zeros(source.dimensions)) for row in rows], np.float32)
        for name, source in sources.items()
    }


def encode_new(bundle: Bundle, space: ContentSpace, features: Features, count: int) -> Encodings:
    """Place items from their content alone. They link to the bundle's items only, so every worker agrees."""
    content = space.encode(features, count)
    neighbours, similarities = _nearest_in_bundle(bundle, space, space.fused(content))
    vectors, fold_in = place(bundle.section("placement"), features, neighbours, similarities)
    vectors = np.asarray(vectors * bundle.arrays["vector_scale"], np.float32)
    return Encodings(vectors, fold_in, content, *padded(neighbours, similarities))


def padded(neighbours: Ints, similarities: Floats) -> tuple[Ints, Floats]:
    """Turn missing neighbours (-1) into row 0 at weight 0, which kernels can add without a test."""
    return np.maximum(neighbours, 0), np.where(neighbours < 0, 0, np.maximum(similarities, 0)).astype(np.float32)


def _nearest_in_bundle(bundle: Bundle, space: ContentSpace, queries: Floats) -> tuple[Ints, Floats]:
    neighbours = np.empty((len(queries), NEIGHBOURS), np.int32)
    similarities = np.empty((len(queries), NEIGHBOURS), np.float32)
    for start in range(0, len(queries), _BLOCK):
        block = slice(start, start + _BLOCK)
        shortlist = bundle.content_index.search(queries[block], _SHORTLIST)[1]
        exact = space.cosines(bundle.arrays["encodings.content"], shortlist, queries[block])
        best = np.argsort(-exact, axis=1, kind="stable")[:, :NEIGHBOURS]
        similarities[block] = np.take_along_axis(exact, best, 1)
        neighbours[block] = np.where(similarities[block] > 0, np.take_along_axis(shortlist, best, 1), -1)
    return neighbours, np.maximum(similarities, 0)


class PostedItems:
    """Slots of `encodings` are reused; slot `BLANK` stays all zeros."""

    def __init__(self, base: Encodings, cells: Floats) -> None:
        self.encodings = Encodings._make(np.zeros((BLANK + 1, table.shape[1]), table.dtype) for table in base)
        self._slots = BLANK + 1
        self._free: list[int] = []
        # The cells come with the bundle, so results do not depend on the order in which items arrived.
        self._cells = faiss.IndexFlatIP(cells.shape[1])
        self._cells.add(unit_rows(cells))
        self.index = faiss.IndexIVFFlat(self._cells, cells.shape[1], len(cells), faiss.METRIC_INNER_PRODUCT)
        self.index.set_direct_map_type(faiss.DirectMap.Hashtable)  # type: ignore[attr-defined]

    def search(self, vectors: Floats, count: int, thinning: int) -> Array:
        """Rows, best first, at a cost that does not grow with the number of posted items."""
        self.index.nprobe = min(-(-self.index.nlist * _VISITED * thinning // self.index.ntotal), self.index.nlist)
        return np.asarray(self.index.search(vectors, count * thinning)[1])

    def add(self, rows: Array, encodings: Encodings) -> list[int]:
        slots = [self._free.pop() for _ in range(min(len(rows), len(self._free)))]
        fresh = len(rows) - len(slots)
        slots += range(self._slots, self._slots + fresh)
        self._slots += fresh
        self.encodings = Encodings(*(with_room(table, self._slots) for table in self.encodings))
        for table, values in zip(self.encodings, encodings, strict=True):
            table[slots] = values
        self.index.add_with_ids(encodings.vectors, rows.astype(np.int64))
        return slots

    def remove(self, row: int, slot: int) -> None:
        self._free.append(slot)
        labels = np.array([row], np.int64)
        self.index.remove_ids(faiss.IDSelectorArray(1, faiss.swig_ptr(labels)))
