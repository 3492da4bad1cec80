"""What can happen after training. The store keeps these; a bundle plus the later ones is the live state."""

import hashlib
from dataclasses import dataclass
from typing import NamedTuple

from model.arrays import Floats
from model.items import Item


def user_key(user_id: str) -> int:
    """A signed 64-bit hash, so that a tombstone can name a user without holding their id."""
    return int.from_bytes(hashlib.blake2b(user_id.encode(), digest_size=8).digest(), "big", signed=True)


@dataclass(slots=True)
class Event:
    user_id: str
    item_id: str
    timestamp: float
    event_type: str = ""
    rating: float | None = None
    event_id: str | None = None


@dataclass(slots=True)
class ItemWrite:
    """The whole item as it now stands, with encoder outputs so that any later model can place it."""

    item: Item
    # One vector for each modality that the item has, and the `FeatureSource.fingerprint` that made it.
    features: dict[str, Floats]
    fingerprints: dict[str, str]
    thumbnail: bytes | None
    written_at: float


@dataclass(slots=True)
class ItemDeletion:
    item_id: str
    written_at: float


@dataclass(slots=True)
class Erasure:
    user_key: int
    written_at: float


Write = Event | ItemWrite | ItemDeletion | Erasure


class Change(NamedTuple):
    sequence: int
    write: Write


class Position(NamedTuple):
    """A place in a store's order of writes. A store that was emptied has a new epoch."""

    epoch: str
    sequence: int
