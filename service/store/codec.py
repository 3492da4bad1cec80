"""Writes as bytes: MessagePack arrays that start with their kind. Changing this changes the store's format."""

import hashlib
from collections.abc import Iterable, Sequence
from typing import Any

import msgspec
import numpy as np

from model.changes import Change, Erasure, Event, ItemDeletion, ItemWrite, Write, user_key
from model.errors import InputError
from model.items import Item

EVENT, ITEM_WRITE, ITEM_DELETION, ERASURE = range(4)

# The kind, the user's key or the item's id, and the whole write.
Record = tuple[int, int | bytes, bytes]

_pack = msgspec.msgpack.encode
_unpack = msgspec.msgpack.decode


def encode(writes: Iterable[Write]) -> list[Record]:
    try:
        return [_record(write) for write in writes]
    except (UnicodeEncodeError, TypeError) as error:
        raise InputError(f"this cannot be stored: {error}") from None


def _record(write: Write) -> Record:
    if isinstance(write, Event):
        fields = (EVENT, write.user_id, write.item_id, write.timestamp, write.event_type, write.rating, write.event_id)
        return EVENT, user_key(write.user_id), _pack(fields)
    if isinstance(write, ItemWrite):
        vectors = {name: np.asarray(vector, "<f4").tobytes() for name, vector in write.features.items()}
        body = (ITEM_WRITE, write.item.to_json(), vectors, write.fingerprints, write.thumbnail, write.written_at)
        return ITEM_WRITE, write.item.id.encode(), _pack(body)
    if isinstance(write, ItemDeletion):
        return ITEM_DELETION, write.item_id.encode(), _pack((ITEM_DELETION, write.item_id, write.written_at))
    return ERASURE, write.user_key, _pack((ERASURE, write.user_key, write.written_at))


def decode(sequence: int, body: bytes | memoryview) -> Change:
    kind, *fields = _unpack(body)
    return Change(sequence, _BUILDERS[kind](*fields))


def _item_write(
    item: bytes, vectors: dict[str, bytes], fingerprints: dict[str, str], thumbnail: bytes | None, written_at: float
) -> ItemWrite:
    features = {name: np.frombuffer(vector, "<f4").copy() for name, vector in vectors.items()}
    return ItemWrite(Item.from_json(item), features, fingerprints, thumbnail, written_at)


_BUILDERS: Sequence[Any] = (Event, _item_write, ItemDeletion, Erasure)


def event_key(write: Write) -> bytes:
    """A hash of the `event_id`, which may itself name the user; empty for a write without one."""
    if isinstance(write, Event) and write.event_id:
        return hashlib.blake2b(write.event_id.encode(), digest_size=16).digest()
    return b""


def event_ids(writes: Iterable[Write]) -> list[str]:
    return [write.event_id for write in writes if isinstance(write, Event) and write.event_id]
