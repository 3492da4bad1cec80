"""A trained model with everything needed to serve it and to retrain: arrays, FAISS indexes and a manifest."""

import os
from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property
from pathlib import Path

import faiss
import numpy as np
import xxhash
from pydantic import ValidationError

from model.arrays import Array
from model.errors import InputError
from model.manifest import FORMAT_VERSION, FileRecord, Manifest
from model.migrations import migrated
from model.vocabulary import Blobs, Vocabulary

MANIFEST = "manifest.json"
# An array with this ending is a serialised FAISS index, and its file is one that `faiss.read_index` opens.
INDEX = ".faiss"


def prefixed(prefix: str, arrays: Mapping[str, Array]) -> dict[str, Array]:
    return {f"{prefix}.{name}": array for name, array in arrays.items()}


class Bundle:
    def __init__(self, manifest: Manifest, arrays: Mapping[str, Array]) -> None:
        self.manifest = manifest
        self.arrays = dict(arrays)
        self.item_ids = Vocabulary(arrays, "item_ids")
        self.user_ids = Vocabulary(arrays, "user_ids")
        self.item_fields = Blobs(arrays, "item_fields")
        self.thumbnails = Blobs(arrays, "thumbnails")

    def section(self, prefix: str) -> dict[str, Array]:
        """The inverse of `prefixed`."""
        start = f"{prefix}."
        return {name.removeprefix(start): array for name, array in self.arrays.items() if name.startswith(start)}

    @cached_property
    def features(self) -> dict[str, Array]:
        # Files are named by number, since users choose the modalities' names.
        return {name: self.arrays[f"features.{number}"] for number, name in enumerate(self.manifest.sources)}

    @cached_property
    def item_index(self) -> faiss.Index:
        return self._index("items")

    @cached_property
    def user_index(self) -> faiss.Index:
        return self._index("users")

    @cached_property
    def content_index(self) -> faiss.Index:
        return self._index("content")

    def _index(self, name: str) -> faiss.Index:
        """Read in place, and never to be added to. FAISS copies fast-scan codes all the same."""
        data = self.arrays[f"{name}{INDEX}"]
        index = faiss.read_index(faiss.ZeroCopyIOReader(faiss.swig_ptr(data), data.size))  # type: ignore[attr-defined]
        index.referenced_objects = [data]  # type: ignore[attr-defined]
        return index

    def writable(self, name: str) -> Array:
        """A private copy of an array. Of a mapped one, only the pages that get written take memory."""
        mapped = self.arrays[name].base
        if isinstance(mapped, np.memmap) and mapped.filename:
            with suppress(FileNotFoundError):  # The version may have been pruned since it was opened.
                return np.asarray(np.load(mapped.filename, mmap_mode="c"))
        return self.arrays[name].copy()

    def save(self, folder: Path) -> None:
        """Write into an existing, empty folder, through to the disk."""
        self.manifest.format, self.manifest.files = FORMAT_VERSION, {}
        for name, array in self.arrays.items():
            path = folder / (name if name.endswith(INDEX) else f"{name}.npy")
            with path.open("wb") as file:
                if name.endswith(INDEX):
                    file.write(array.data)
                else:
                    np.save(file, np.asarray(array, order="C"), allow_pickle=False)
            flush(path)
            self.manifest.files[path.name] = FileRecord(size=path.stat().st_size, checksum=_checksum(path))
        (folder / MANIFEST).write_text(self.manifest.model_dump_json(indent=1), encoding="utf-8")
        flush(folder / MANIFEST)
        flush(folder)

    @classmethod
    def open(cls, folder: Path, verify: bool = True) -> "Bundle":
        manifest = read_manifest(folder)
        arrays = {}
        for name, record in manifest.files.items():
            path = folder / name
            if not path.is_file():
                raise _damaged(folder, f"{name} is missing")
            if (size := path.stat().st_size) != record.size:
                raise _damaged(folder, f"{name} has {size} bytes, not {record.size}")
            if verify and _checksum(path) != record.checksum:
                raise _damaged(folder, f"{name} fails its checksum")
            # Copy-on-write maps are shared like read-only ones, and spare Numba a second compilation.
            mapped = np.memmap(path, np.uint8, "c") if name.endswith(INDEX) else np.load(path, mmap_mode="c")
            arrays[name.removesuffix(".npy")] = np.asarray(mapped)
        try:
            return cls(manifest, migrated(arrays, manifest.format))
        except KeyError as error:
            raise _damaged(folder, f"its manifest does not list {error}") from error


def read_manifest(folder: Path) -> Manifest:
    try:
        manifest = Manifest.model_validate_json((folder / MANIFEST).read_bytes())
    except (FileNotFoundError, NotADirectoryError, ValidationError) as error:
        raise _damaged(folder, f"{MANIFEST} is missing or unreadable") from error
    if manifest.format > FORMAT_VERSION:
        raise InputError(f"bundle {folder.name} has format {manifest.format}, newer than this idfree reads: upgrade")
    return manifest


def flush(path: Path) -> None:
    """Force a file, or a folder's list of names, to the disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _damaged(folder: Path, cause: str) -> InputError:
    return InputError(f"bundle {folder.name} is damaged: {cause}")


def _checksum(path: Path) -> str:
    digest = xxhash.xxh3_64()
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            digest.update(block)
    return digest.hexdigest()
