"""Turn a catalogue's texts and pictures into vectors and thumbnails, encoding only what the cache lacks."""

import sys
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from PIL import Image
from pydantic import BaseModel, Field
from tqdm import tqdm

from model.arrays import Floats
from model.errors import InputError
from model.manifest import FeatureSource
from model.pictures import MAX_BYTES, THUMBNAIL_SIDE, open_picture, thumbnail
from training.cache import Cache, digest, open_cache
from training.dataset import Content, Tables

if TYPE_CHECKING:
    from model.encoders import Encoder

# Items between two commits to the cache.
CHUNK = {"text": 1024, "image": 64}
THUMBNAILS = f"thumbnail/{THUMBNAIL_SIDE}"
LISTED_FAILURES = 10


class EncoderConfig(BaseModel):
    text_encoder: str = Field(
        default="sentence-transformers/all-MiniLM-L6-v2", description="a Hugging Face name, a local folder, or none"
    )
    image_encoder: str = Field(
        default="facebook/dinov2-small", description="a Hugging Face name, a local folder, or none"
    )
    cache_folder: Path | None = Field(
        default=None, description="keeps encoder outputs; by default the user's cache folder"
    )


def encode_content(
    tables: Tables,
    precomputed: dict[str, Path],
    config: EncoderConfig,
    device: str,
    sources: dict[str, FeatureSource] | None = None,
) -> Content:
    """With `precomputed`, no encoder runs. With `sources`, the result has exactly those, to suit an existing model."""
    features = {name: read_features(name, path, tables) for name, path in precomputed.items()}
    found = {name: FeatureSource(dimensions=matrix.shape[1]) for name, matrix in features.items()}
    if sources is not None:
        _require_same_features(found, sources)
    wanted = {} if precomputed else _wanted_encoders(config, sources)
    texts = [item.text(tables.text_fields).strip() if "text" in wanted else "" for item in tables.items]
    thumbnails = [b""] * len(texts)
    if any(texts) or any(tables.images):
        with open_cache(config.cache_folder) as cache:
            pictures, thumbnails = _make_thumbnails(tables.images, cache)
            digests = {"text": [digest(text.encode()) if text else None for text in texts], "image": pictures}
            readers: dict[str, Callable[[int], Any]] = {
                "text": texts.__getitem__,
                "image": lambda row: _open(tables.images[row]),
            }
            for modality, choice in wanted.items():
                if any(digests[modality]):
                    encoder = _load(modality, choice, device)
                    features[modality] = _encode(encoder, digests[modality], readers[modality], cache)
                    found[modality] = encoder.source
    for name, source in (sources or {}).items():
        features.setdefault(name, np.zeros((len(texts), source.dimensions), np.float32))
    return Content(features, found if sources is None else dict(sources), thumbnails)


def read_features(name: str, path: Path, tables: Tables) -> Floats:
    """A row for each item, as the file gives it: not normalised."""
    label = f"--features {name}={path}"
    try:
        matrix = np.lib.format.open_memmap(path, mode="r")
    except (OSError, ValueError) as error:
        raise InputError(f"{label}: cannot read it as a .npy array of numbers: {error}") from error
    if matrix.ndim != 2 or not matrix.shape[1] or matrix.dtype.kind not in "fiub":
        raise InputError(f"{label}: needs a matrix of numbers, but holds {matrix.dtype} of shape {matrix.shape}")
    if len(matrix) != tables.item_rows_read:
        raise InputError(f"{label}: has {len(matrix):,} rows, but the items file has {tables.item_rows_read:,}")
    with np.errstate(over="ignore"):
        features = np.asarray(matrix[tables.source_rows], np.float32)
    if len(bad := np.flatnonzero(~np.isfinite(features).all(axis=1))):
        raise InputError(
            f"{label}: NaN or infinite values in {len(bad):,} of its rows, first in row {tables.source_rows[bad[0]]} "
            f"(from 0; item {tables.items[bad[0]].id!r}). Give an item without features a row of zeros"
        )
    return features


def _require_same_features(given: dict[str, FeatureSource], sources: dict[str, FeatureSource]) -> None:
    needed = {name: source for name, source in sources.items() if source.encoder is None}
    if given != needed:
        wants, has = (
            ", ".join(f"{name} ({source.dimensions} columns)" for name, source in each.items()) or "none"
            for each in (needed, given)
        )
        raise InputError(f"the model's precomputed features are {wants}, but --features gives {has}")


def _wanted_encoders(config: EncoderConfig, sources: dict[str, FeatureSource] | None) -> dict[str, str | FeatureSource]:
    if sources is not None:
        return dict(sources)
    names = {"text": config.text_encoder, "image": config.image_encoder}
    return {modality: name for modality, name in names.items() if name != "none"}


def _load(modality: str, choice: str | FeatureSource, device: str) -> "Encoder[Any]":
    from model.encoders import ENCODERS, load_encoder  # Seconds to import, and precomputed features never need it.

    return (
        ENCODERS[modality](choice, None, device) if isinstance(choice, str) else load_encoder(modality, choice, device)
    )


def _encode(
    encoder: "Encoder[Any]", digests: Sequence[bytes | None], read: Callable[[int], Any], cache: Cache
) -> Floats:
    """Equal contents are encoded once; a row without a digest stays zero."""
    import torch.distributed as peers

    # Under torchrun each process takes its share by digest, so they need no common cache to agree.
    rank, processes = (peers.get_rank(), peers.get_world_size()) if peers.is_initialized() else (0, 1)
    maker = encoder.source.fingerprint
    row_of = {key: row for row, key in enumerate(digests) if key and int.from_bytes(key) % processes == rank}
    vectors = cache.get(maker, list(row_of))
    missing = [key for key in row_of if key not in vectors]
    with ThreadPoolExecutor() as pool:
        for keys in _chunks(missing, CHUNK[encoder.modality], f"Encoding {encoder.modality}"):
            encoded = encoder.encode(list(pool.map(read, [row_of[key] for key in keys])))
            fresh = {key: vector.tobytes() for key, vector in zip(keys, encoded, strict=True)}
            cache.put(maker, fresh)
            vectors |= fresh
    if processes > 1:
        shares: list[dict[bytes, bytes]] = [{}] * processes
        peers.all_gather_object(shares, vectors)
        vectors = {key: vector for share in shares for key, vector in share.items()}
    nothing = bytes(4 * encoder.source.dimensions)
    joined = bytearray().join(vectors[key] if key else nothing for key in digests)
    return np.frombuffer(joined, np.float32).reshape(len(digests), -1)


def _make_thumbnails(paths: Sequence[Path | None], cache: Cache) -> tuple[list[bytes | None], list[bytes]]:
    """Each item's picture's digest and thumbnail. Pictures that cannot be read are reported, and count as absent."""
    distinct = list(dict.fromkeys(filter(None, paths)))
    digests: dict[Path | None, bytes] = {}
    thumbnails: dict[bytes, bytes] = {}
    failures: dict[Path, str] = {}

    def attempt(step: Callable[[Path], bytes], path: Path) -> bytes:
        try:
            return step(path)
        except InputError as error:
            failures[path] = str(error)
            return b""

    with ThreadPoolExecutor() as pool:
        for chunk in _chunks(distinct, CHUNK["image"], "Reading images"):
            keys = [attempt(lambda picture: digest(_read(picture)), path) for path in chunk]
            thumbnails |= cache.get(THUMBNAILS, keys)
            new = {path: key for path, key in zip(chunk, keys, strict=True) if key and key not in thumbnails}
            made = pool.map(partial(attempt, lambda picture: thumbnail(_open(picture))), new)
            fresh = {key: small for key, small in zip(new.values(), made, strict=True) if small}
            cache.put(THUMBNAILS, fresh)
            thumbnails |= fresh
            digests |= {path: key for path, key in zip(chunk, keys, strict=True) if key in thumbnails}
    if failures:
        lines = [f"  {path}: {cause}" for path, cause in sorted(failures.items())[:LISTED_FAILURES]]
        heading = f"{len(failures):,} of {len(distinct):,} images could not be read; their items have no picture:"
        print(heading, *lines, *(["  ..."] if len(failures) > len(lines) else []), sep="\n", file=sys.stderr)
    return [digests.get(path) for path in paths], [thumbnails.get(digests.get(path, b""), b"") for path in paths]


def _read(path: Path) -> bytes:
    if not path.is_file():
        raise InputError("no such file")
    try:
        with path.open("rb") as file:
            return file.read(min(path.stat().st_size, MAX_BYTES + 1))
    except OSError as error:
        raise InputError(error.strerror) from error


def _open(path: Path | None) -> Image.Image:
    assert path is not None
    return open_picture(_read(path))


def _chunks(values: list[Any], size: int, title: str) -> Iterator[list[Any]]:
    with tqdm(total=len(values), desc=title, unit="item", disable=not values, mininterval=0.5) as bar:
        for start in range(0, len(values), size):
            yield (chunk := values[start : start + size])
            bar.update(len(chunk))
