"""The array layouts that the compiled ranking code reads."""

import zlib
from typing import NamedTuple

import numpy as np

from model.arrays import Array, Floats, Ints
from model.items import Item

TRENDS = 3
# The half-life that the trending list uses.
TRENDING = 1
NEIGHBOURS = 20
# The `slot` of an item that has the bundle's encoding, and of an id that only events have named.
IN_BUNDLE, BLANK = -1, 0

ITEM = np.dtype(
    [
        # Decayed counts of likings, times `Popularity.growth`.
        ("trend", np.float64, (TRENDS,)),
        ("likes", np.float32),
        # Its row in the posted items' `Encodings`.
        ("slot", np.int32),
        # The row that events naming this one count for: another only if this is an alias.
        ("target", np.int32),
        # 0 for an item that is in no group.
        ("group", np.int32),
        # Hashes of its id, to break ties alike in every worker, and of its group or id, for cursors.
        ("key", np.uint32),
        ("family", np.uint32),
        ("listed", np.bool_),
        ("available", np.bool_),
        # Written since training.
        ("rewritten", np.bool_),
        # Named, since copies leave padding undefined.
        ("spare", np.bool_),
        ("trained_likes", np.float32),
        # `Popularity.clock` at its first liking.
        ("debut", np.float64),
    ],
    align=True,
)

# The fields of `ITEM` that an item's likings set.
COUNTS = ("likes", "trend", "debut")

# Events since training, in the store's order. Each user's are chained from the newest back.
EVENT = np.dtype(
    [
        ("time", np.float64),
        ("sequence", np.int64),
        ("item", np.int32),
        ("previous", np.int32),
        # The user's row in the bundle, or -1.
        ("user", np.int32),
        ("kind", np.int32),
        ("rating", np.float32),
        ("weight", np.float32),
        ("hides", np.bool_),
        # What it adds to the item's trend. Only a user's first liking of an item has a share, or counts as a like.
        ("share", np.float32),
    ],
    align=True,
)


class Encodings(NamedTuple):
    """A row for each item."""

    vectors: Floats
    fold_in: Floats
    content: Array
    # Its nearest bundle items by content, padded with row 0 at weight 0.
    neighbours: Ints
    similarities: Floats


class Links(NamedTuple):
    """For each bundle item, the items liked with it and those that longer walks reach, padded likewise."""

    together: Ints
    together_weights: Floats
    walks: Ints
    walk_weights: Floats
    # The items liked next, with their chances. Without timestamps these three have no rows.
    following: Ints
    following_weights: Floats
    # Each item's chance to be liked next, whatever came before.
    chances: Floats


class Fans(NamedTuple):
    """A user is like an item's fans by `tastes[item] @ (axes @ relu(hidden @ profile + bias) - centre)`."""

    hidden: Floats
    bias: Floats
    axes: Floats
    centre: Floats
    # A row for each bundle item, or none without timestamps.
    tastes: Floats


class Log(NamedTuple):
    """The bundle's interactions by user, oldest first. User `u` has `offsets[u]:offsets[u + 1]`."""

    offsets: Array
    item: Ints
    time: Array
    weight: Floats
    hides: Array


class Histories(NamedTuple):
    """For each query, the distinct items liked (newest first) and the items to hide."""

    liked_offsets: Array
    liked: Ints
    weights: Floats
    hidden_offsets: Array
    hidden: Ints
    # [queries, dimensions], of length one.
    vectors: Floats


def no_following() -> tuple[Ints, Floats, Floats]:
    return np.zeros((0, 0), np.int32), np.zeros((0, 0), np.float32), np.zeros(0, np.float32)


def no_fans() -> Fans:
    matrix, vector = np.zeros((0, 0), np.float32), np.zeros(0, np.float32)
    return Fans(matrix, vector, matrix, vector, matrix)


def hash_id(name: str) -> int:
    return zlib.crc32(name.encode())


def hash_family(item: Item) -> int:
    return hash_id(f"\0{item.group_id}" if item.group_id else item.id)


def with_room(array: Array, rows: int) -> Array:
    """The array itself if it has that many rows, else a longer copy, zero-filled."""
    if rows <= len(array):
        return array
    grown = np.zeros((rows + rows // 4 + 64, *array.shape[1:]), array.dtype)
    grown[: len(array)] = array
    return grown
