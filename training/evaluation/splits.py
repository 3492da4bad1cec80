"""Ways to hold rows out. None of them reads an id or depends on the order of rows, beyond the luck of the seed.

`by_time`, `by_user_time` and `at_random` give each row the number of its part, for any `shares` that add up to one:
`by_time(time, (0.9, 0.1)) == 1` marks a validation tenth.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from model.arrays import Array, Ints, Mask
from model.errors import InputError
from model.items import Item
from training.dataset import Dataset

PARTS = ("train", "valid", "test")
SHARES = (0.8, 0.1, 0.1)
COLD_ITEM_SHARE = 0.1
COLD_USER_SHARE = 0.2
# Two groups of users are compared, so more of each history is a target, to narrow the intervals.
COLD_USER_SHARES = (0.7, 0.1, 0.2)


@dataclass(frozen=True)
class Split:
    """Masks over a data set's interactions. A row in none of them is history that a cold user brings along."""

    name: str
    train: Mask
    valid: Mask
    test: Mask
    # Masks over items and over users: those held out whole.
    cold_items: Mask | None = None
    cold_users: Mask | None = None


def by_time(time: Array, shares: Sequence[float] = SHARES) -> Array:
    """One cut for everyone at each share of the rows. Rows of the same moment stay together."""
    rows_before = np.searchsorted(np.sort(time), time)
    return np.searchsorted(np.round(np.cumsum(shares)[:-1] * len(time)), rows_before, side="right")


def by_user_time(user: Ints, time: Array, shares: Sequence[float] = SHARES, seed: int = 0) -> Array:
    """Cut each user's own timeline. Their first moment is always in the first part, and a moment stays together."""
    moments, moment = np.unique(time, return_inverse=True)
    keys = user.astype(np.int64) * len(moments) + moment
    counts = np.bincount(user)
    rows_before = np.searchsorted(np.sort(keys), keys) - (np.cumsum(counts) - counts)[user]
    # Rounding at random keeps the shares true of short histories too.
    place = (rows_before + np.random.default_rng(seed).random(len(counts))[user]) / counts[user]
    return np.searchsorted(np.cumsum(shares)[:-1], np.where(rows_before, place, 0), side="right")


def at_random(user: Ints, item: Ints, shares: Sequence[float] = SHARES, seed: int = 0) -> Array:
    """Deal out each user's distinct items; all rows of a (user, item) pair go to one part."""
    keys = user.astype(np.int64) << 32 | item
    _, first, pair = np.unique(keys, return_index=True, return_inverse=True)
    order = np.random.default_rng([seed, 1]).permutation(len(first))
    return np.asarray(by_user_time(user[first], order, shares, seed)[pair])


def group_rows(items: Sequence[Item]) -> Ints:
    """For each item, the row of the first item with its `group_id`; its own row where it has none."""
    first: dict[str, int] = {}
    rows = (first.setdefault(item.group_id, row) if item.group_id else row for row, item in enumerate(items))
    return np.fromiter(rows, np.int32, len(items))


def make_split(dataset: Dataset, name: str | None = None, seed: int = 0) -> Split:
    """The named split; by default `time` where there are timestamps, otherwise `random`."""
    user, time = dataset.user, dataset.time
    name = name or ("random" if time is None else "time")
    groups = group_rows(dataset.items)
    item = groups[dataset.item]
    if name in ("time", "user-time"):
        if time is None:
            raise InputError(f"--split {name} needs timestamps, and the interactions have none; try --split random")
        return _from_parts(name, by_time(time) if name == "time" else by_user_time(user, time, seed=seed))
    if name == "random":
        return _from_parts(name, at_random(user, item, seed=seed))
    if name == "given":
        return _from_parts(name, _given_parts(dataset))
    if name == "cold-items":
        cold = _sample(np.unique(groups[dataset.listed]), COLD_ITEM_SHARE, len(groups), seed)[groups] & dataset.listed
        warm = ~cold[dataset.item]
        parts = np.full(len(user), 2)
        parts[warm] = at_random(user[warm], item[warm], (0.9, 0.1), seed)
        return _from_parts(name, parts, cold_items=cold)
    if name == "cold-users":
        cold = _sample(np.unique(user), COLD_USER_SHARE, len(dataset.user_ids), seed)
        parts = at_random(user, item, COLD_USER_SHARES, seed)
        return _from_parts(name, np.where(cold[user] & (parts < 2), -1, parts), cold_users=cold)
    raise InputError(f"there is no split called {name!r}")


def _from_parts(name: str, parts: Array, cold_items: Mask | None = None, cold_users: Mask | None = None) -> Split:
    for number in (0, 2):
        if not (parts == number).any():
            raise InputError(f"--split {name} leaves no {PARTS[number]} rows among these {len(parts):,} interactions")
    return Split(name, parts == 0, parts == 1, parts == 2, cold_items, cold_users)


def _sample(rows: Array, share: float, size: int, seed: int) -> Mask:
    chosen = np.zeros(size, bool)
    chosen[np.random.default_rng([seed, 2]).permutation(rows)[: int(np.ceil(share * len(rows)))]] = True
    return chosen


def _given_parts(dataset: Dataset) -> Array:
    labels = dataset.interactions["split"]
    parts = labels.replace_strict(PARTS, range(len(PARTS)), default=-1).fill_null(-1).to_numpy()
    if len(wrong := labels.filter(parts < 0)):
        found = "no value" if wrong[0] is None else repr(wrong[0])
        raise InputError(
            f"--split given needs a `split` column of train, valid or test; {len(wrong):,} rows lack that "
            f"(the first has {found})"
        )
    return parts
