"""Strings and byte strings held in flat arrays, so that workers share them by memory mapping."""

import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence

import numpy as np

from model.arrays import Array


def offsets_of(lengths: Array | Sequence[int]) -> Array:
    """Where each of several runs starts when they are laid end to end, and where the last one ends."""
    return np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)])


class Blobs:
    """A read-only list of byte strings."""

    def __init__(self, arrays: Mapping[str, Array], name: str) -> None:
        self._data = arrays[f"{name}.data"].data
        self._offsets = arrays[f"{name}.offsets"].data

    @staticmethod
    def pack(name: str, blobs: Sequence[bytes]) -> dict[str, Array]:
        return {
            f"{name}.data": np.frombuffer(b"".join(blobs), np.uint8),
            f"{name}.offsets": offsets_of([len(blob) for blob in blobs]),
        }

    def __len__(self) -> int:
        return len(self._offsets) - 1

    def __getitem__(self, row: int) -> bytes:
        return self._data[self._offsets[row] : self._offsets[row + 1]].tobytes()

    def __iter__(self) -> Iterator[bytes]:
        return map(self.__getitem__, range(len(self)))


class Vocabulary:
    """Distinct strings by row, and rows by string through an open-addressed hash table."""

    def __init__(self, arrays: Mapping[str, Array], name: str) -> None:
        self._blobs = Blobs(arrays, name)
        self._slots = arrays[f"{name}.slots"].data

    @staticmethod
    def pack(name: str, strings: Iterable[str]) -> dict[str, Array]:
        encoded = [string.encode() for string in strings]
        size = 2 * len(encoded) + 1
        slots = [-1] * size
        for row, blob in enumerate(encoded):
            slot = zlib.crc32(blob) % size
            while slots[slot] >= 0:
                slot = (slot + 1) % size
            slots[slot] = row
        return Blobs.pack(name, encoded) | {f"{name}.slots": np.array(slots, np.int32)}

    def __len__(self) -> int:
        return len(self._blobs)

    def __getitem__(self, row: int) -> str:
        return self._blobs[row].decode()

    def __iter__(self) -> Iterator[str]:
        return map(bytes.decode, self._blobs)

    def get(self, string: str) -> int | None:
        blob, slots = string.encode(errors="surrogatepass"), self._slots
        slot = zlib.crc32(blob) % len(slots)
        while (row := slots[slot]) >= 0:
            if self._blobs[row] == blob:
                return row
            slot = (slot + 1) % len(slots)
        return None
