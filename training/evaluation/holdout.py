"""Both sides of a split: the data that the model may learn from, and what it is then asked to find."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl
from scipy import sparse

from model.arrays import Array, Ints, Mask
from model.events import EventRules
from training.dataset import Content, Dataset
from training.evaluation.metrics import Pairs, pair_matrix
from training.evaluation.splits import Split, group_rows
from training.timelines import timelines


def training_side(dataset: Dataset, split: Split, catalogued: bool) -> tuple[Dataset, Array]:
    """The data set as if test rows and cold items had never existed, and its items' rows in the whole one.

    Without a catalogue, an item is known only from the rows that name it.
    """
    frame = dataset.interactions.filter(split.train | split.valid)
    in_catalogue = dataset.listed & catalogued
    if split.cold_items is not None:
        in_catalogue &= ~split.cold_items
    users, named = (frame[column].unique(maintain_order=True).to_numpy() for column in ("user", "item"))
    items = np.concatenate([np.flatnonzero(in_catalogue), named[~in_catalogue[named]]])

    def renumbered(column: str, kept: Array) -> pl.Expr:
        return pl.col(column).replace_strict(kept, np.arange(len(kept)), return_dtype=pl.Int32)

    content = dataset.content
    features = {name: matrix[items] for name, matrix in content.features.items()}
    known = replace(
        dataset,
        items=[dataset.items[row] for row in items],
        listed=dataset.listed[items],
        content=Content(features, content.sources, [content.thumbnails[row] for row in items]),
        user_ids=[dataset.user_ids[row] for row in users],
        interactions=frame.with_columns(renumbered("user", users), renumbered("item", items)),
    )
    return known, items


@dataclass
class Holdout:
    """In the whole data set's numbering. Items that share a `group_id` are one target, at the group's first row."""

    groups: Ints
    # Items that may be recommended.
    allowed: Mask
    # What the model learnt from: everyone's likings, and each one's item and time.
    liked: Pairs
    liked_item: Ints
    liked_time: Array | None
    # The users to score, and a row for each of them.
    users: Array
    histories: Pairs
    # The histories with a count for each liking, where lists may repeat seen items.
    repeats: "Pairs | None"
    seen: Pairs
    targets: Pairs
    # What was left out of the scoring, in words.
    notes: list[str]

    @property
    def likes(self) -> Array:
        """For each item, the likings of its whole group in training."""
        return np.bincount(self.groups[self.liked_item], minlength=len(self.groups))[self.groups]


def hold_out(
    dataset: Dataset, split: Split, learnt: Mask, allowed: Mask, rules: EventRules, include_seen: bool, most_users: int
) -> Holdout:
    """Targets are the liked test items that a list could hold, of the users who have liked something before."""
    shape, groups = (len(dataset.user_ids), len(dataset.items)), group_rows(dataset.items)
    membership = pair_matrix(np.arange(shape[1]), groups, shape[1], shape[1])
    brought = ~(split.train | split.valid | split.test)
    past, future = (timelines(dataset, rows, rules) for rows in (learnt | brought, split.test))

    histories = pair_matrix(past.user, past.item, *shape)
    log_user = np.repeat(np.arange(shape[0]), np.diff(past.log.offsets))
    trained = np.ones(shape[0], bool) if split.cold_users is None else ~split.cold_users
    # A history sent with a request hides every item in it.
    hides = (past.log.hides | (~trained[log_user] & (past.log.weight > 0))) & (not include_seen)
    seen = pair_matrix(log_user[hides], groups[past.log.item[hides]], *shape)

    user, group = pair_matrix(future.user, groups[future.item], *shape).nonzero()
    reasons = {
        "were by users with no earlier liking": np.diff(histories.indptr)[user] == 0,
        "name items outside the catalogue or unavailable": ~np.isin(group, groups[allowed]),
        "repeat an item that the user had already seen": np.isin(_keys(user, group), _keys(*seen.nonzero())),
    }
    kept, notes = np.ones(len(user), bool), []
    for reason, applies in reasons.items():
        if count := (kept & applies).sum():
            notes.append(f"Not scored: {count:,} of {len(user):,} held-out likings {reason}.")
        kept &= ~applies
    users = np.unique(user[kept])
    if len(users) > most_users:
        notes.append(f"{most_users:,} of {len(users):,} users were drawn at random for scoring (--max-users).")
        users = np.sort(np.random.default_rng(0).choice(users, most_users, replace=False))

    liked = pair_matrix(past.user[trained[past.user]], past.item[trained[past.user]], *shape)
    likings = np.flatnonzero(past.log.weight > 0)
    repeats = None
    if include_seen:
        rows = np.ones(len(likings), np.float32), (log_user[likings], past.log.item[likings])
        repeats = sparse.csr_array(sparse.csr_array(rows, shape=shape)[users] * histories[users])
    pairs, first = np.unique(_keys(log_user[likings], past.log.item[likings]), return_index=True)
    likings = likings[first[np.isin(pairs, _keys(*liked.nonzero()))]]
    time = None if past.newest_timestamp is None else np.nan_to_num(past.log.time[likings], nan=0)
    targets = pair_matrix(user[kept], group[kept], *shape)[users]
    seen = (seen[users] @ membership.T).tocsr()
    item = past.log.item[likings]
    return Holdout(groups, allowed, liked, item, time, users, histories[users], repeats, seen, targets, notes)


def _keys(user: Array, item: Array) -> Array:
    return np.asarray(user.astype(np.int64) << 32 | item)
