"""Gather training data: from files, from a bundle, and from what a store has been told since."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from model.activity import same_moments
from model.arrays import Mask
from model.bundle import Bundle
from model.changes import Change, Erasure, Event, ItemDeletion, ItemWrite, Position, user_key
from model.items import Item
from model.posted import check_fingerprints, stack_features
from model.vocabulary import Blobs
from training.dataset import INTERACTIONS, Content, Dataset, Tables


def assemble(tables: Tables, content: Content) -> Dataset:
    listed = np.ones(len(tables.items), np.bool_)
    return _numbered(Dataset(tables.items, listed, content, tables.text_fields, [], tables.interactions))


def from_bundle(bundle: Bundle) -> Dataset:
    """The data that a bundle was trained on."""
    arrays, user_ids = bundle.arrays, list(bundle.user_ids)
    items = [Item.from_json(fields) for fields in bundle.item_fields]
    kinds = pl.Series([kind.decode() or None for kind in Blobs(arrays, "event_types")], dtype=pl.String)
    user = np.repeat(np.arange(len(user_ids), dtype=np.int32), np.diff(arrays["log.offsets"]))
    interactions = pl.DataFrame(
        {
            "user_id": pl.Series(user_ids, dtype=pl.String).gather(user),
            "item_id": pl.Series([item.id for item in items]).gather(arrays["log.item"]),
            "timestamp": pl.Series(arrays["log.time"], nan_to_null=True),
            "event_type": kinds.gather(arrays["log.kind"]),
            "rating": pl.Series(arrays["log.rating"], nan_to_null=True),
        }
    ).with_columns(split=pl.lit(None, pl.String), user=user, item=arrays["log.item"])
    content = Content(dict(bundle.features), bundle.manifest.sources, list(bundle.thumbnails))
    listed, manifest = arrays["items"]["listed"].copy(), bundle.manifest
    return Dataset(items, listed, content, manifest.text_fields, user_ids, interactions, manifest.absorbed)


def add_interactions(dataset: Dataset, rows: pl.DataFrame) -> Dataset:
    """Add an export's rows, less those that the data already holds. Erasures must be absorbed afterwards."""
    known = dataset.interactions.select(INTERACTIONS.names())
    rows = _not_among(_by_own_ids(rows.select(INTERACTIONS.names()), dataset), known)
    return _numbered(replace(dataset, interactions=pl.concat([known, rows])))


def absorb(
    dataset: Dataset, changes: Iterable[Change], position: Position | None, exported_at: float = -np.inf
) -> Dataset:
    """Lay a store's changes, up to `position`, over the data. Changes that it already holds do no harm.

    An item's write loses to the data's own copy only if that was exported later. Deletions and erasures always hold.
    """
    events: list[Event] = []
    writes: dict[str, ItemWrite | ItemDeletion] = {}
    erased: dict[int, tuple[float, int]] = {}
    for _, write in changes:
        if isinstance(write, Event):
            events.append(write)
        elif isinstance(write, Erasure):
            erased[write.user_key] = write.written_at, len(events)
        else:
            writes[write.item.id if isinstance(write, ItemWrite) else write.item_id] = write
    dataset = replace(dataset, absorbed=position)
    if not (events or writes or erased):
        return dataset
    dataset = _with_items(dataset, list(writes.values()), exported_at)

    known = _by_own_ids(dataset.interactions.select(INTERACTIONS.names()), dataset)
    if erased:
        dates = {user: erased[key][0] for user in dataset.user_ids if (key := user_key(user)) in erased}
        erased_at = pl.col("user_id").replace_strict(dates, default=None, return_dtype=pl.Float64)
        known = known.filter(erased_at.is_null() | (pl.col("timestamp") > erased_at).fill_null(False))
        events = [event for at, event in enumerate(events) if at >= erased.get(user_key(event.user_id), (0, 0))[1]]
    rows = ((e.user_id, e.item_id, e.timestamp, e.event_type or None, e.rating, None) for e in events)
    posted = _by_own_ids(pl.DataFrame(list(rows), INTERACTIONS, orient="row"), dataset)
    return _numbered(replace(dataset, interactions=pl.concat([_not_among(known, posted), posted])))


def _not_among(rows: pl.DataFrame, events: pl.DataFrame) -> pl.DataFrame:
    """Drop a file's rows that are these events again: exactly, to the second or to the day.

    Where both have a type, it must match too: a purchase is not the view of the same day.
    """
    numbered, same = rows.with_row_index(), ["user_id", "item_id", "timestamp"]
    moments = pl.concat(events.with_columns(moment) for moment in same_moments(pl.col("timestamp")))
    matches = numbered.join(moments.select(*same, other="event_type").unique(), on=same, nulls_equal=True)
    again = matches.filter((pl.col("event_type") == pl.col("other")).fill_null(True))
    return numbered.join(again, on="index", how="anti", maintain_order="left").drop("index")


def _by_own_ids(rows: pl.DataFrame, dataset: Dataset) -> pl.DataFrame:
    """Replace aliases. A listed item's own id beats another's alias."""
    listed = [item for item, is_listed in zip(dataset.items, dataset.listed, strict=True) if is_listed]
    aliases = {alias: item.id for item in listed for alias in item.aliases}
    for item in listed if aliases else ():
        aliases.pop(item.id, None)
    return rows.with_columns(pl.col("item_id").replace(aliases)) if aliases else rows


def _with_items(dataset: Dataset, writes: Sequence[ItemWrite | ItemDeletion], exported_at: float) -> Dataset:
    rows = {item.id: row for row, item in enumerate(dataset.items)}
    puts = [
        write
        for write in writes
        if isinstance(write, ItemWrite)
        and (write.written_at >= exported_at or write.item.id not in rows or not dataset.listed[rows[write.item.id]])
    ]
    dataset = _extended(dataset, [write.item.id for write in puts if write.item.id not in rows])
    rows = {item.id: row for row, item in enumerate(dataset.items)}
    content, items, listed = dataset.content, list(dataset.items), dataset.listed.copy()
    thumbnails = list(content.thumbnails)
    for write in puts:
        check_fingerprints(write, content.sources)
        row = rows[write.item.id]
        items[row], listed[row], thumbnails[row] = write.item, True, write.thumbnail or b""
    listed[[rows[write.item_id] for write in writes if isinstance(write, ItemDeletion) and write.item_id in rows]] = (
        False
    )
    features = content.features
    if puts:
        features = {name: matrix.copy() for name, matrix in features.items()}
        for name, vectors in stack_features([write.features for write in puts], content.sources).items():
            features[name][[rows[write.item.id] for write in puts]] = vectors
    return replace(dataset, items=items, listed=listed, content=Content(features, content.sources, thumbnails))


def _extended(dataset: Dataset, ids: Sequence[str]) -> Dataset:
    """With a blank, unlisted item for each id."""
    if not ids:
        return dataset
    content = dataset.content
    features = {name: np.pad(matrix, ((0, len(ids)), (0, 0))) for name, matrix in content.features.items()}
    listed: Mask = np.pad(dataset.listed, (0, len(ids)))
    content = Content(features, content.sources, [*content.thumbnails, *[b""] * len(ids)])
    return replace(dataset, items=[*dataset.items, *map(Item, ids)], listed=listed, content=content)


def _numbered(dataset: Dataset) -> Dataset:
    frame = dataset.interactions
    catalogue = pl.Series([item.id for item in dataset.items], dtype=pl.String)
    named = frame["item_id"].unique(maintain_order=True)
    outside = named.filter(~named.is_in(catalogue.implode()))
    users = frame["user_id"].unique(maintain_order=True)

    def row_in(column: str, ids: pl.Series) -> pl.Expr:
        return pl.col(column).replace_strict(ids, np.arange(len(ids), dtype=np.int32), return_dtype=pl.Int32)

    frame = frame.with_columns(user=row_in("user_id", users), item=row_in("item_id", pl.concat([catalogue, outside])))
    return replace(_extended(dataset, outside.to_list()), user_ids=users.to_list(), interactions=frame)
