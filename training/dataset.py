"""Training data: as the files gave it (`Tables`), and numbered for arithmetic (`Dataset`)."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from model.arrays import Array, Features, Ints, Mask
from model.changes import Position
from model.items import Item
from model.manifest import FeatureSource

# Every column is always there; one that the file lacks is null.
INTERACTIONS = pl.Schema(
    {
        "user_id": pl.String(),
        "item_id": pl.String(),
        "timestamp": pl.Float64(),
        "event_type": pl.String(),
        "rating": pl.Float32(),
        "split": pl.String(),
    }
)


@dataclass
class Tables:
    """The files, understood. Interactions name items by their own ids, not by aliases."""

    interactions: pl.DataFrame
    items: list[Item]
    # For each item: its picture on this machine, and its first row in the items file (from 0).
    images: list[Path | None]
    source_rows: list[int]
    # Rows in the items file, which a precomputed feature matrix must match.
    item_rows_read: int
    text_fields: list[str]


@dataclass
class Content:
    """What the encoders made of the items, a row for each."""

    features: Features
    sources: dict[str, FeatureSource]
    # Empty bytes for an item without a picture.
    thumbnails: Sequence[bytes]


@dataclass
class Dataset:
    """Items and users by row number, and the interactions between them.

    Users are numbered in the order in which the file first names them, and items as the catalogue
    lists them, followed by the ids that only interactions name.
    """

    items: list[Item]
    # False for items outside the catalogue or deleted: they inform histories and are never recommended.
    listed: Mask
    content: Content
    text_fields: list[str]
    user_ids: list[str]
    # `INTERACTIONS`, plus the columns `user` and `item` (row numbers).
    interactions: pl.DataFrame
    # How far into a store's writes this data reaches.
    absorbed: Position | None = None

    @property
    def user(self) -> Ints:
        return self.interactions["user"].to_numpy()

    @property
    def item(self) -> Ints:
        return self.interactions["item"].to_numpy()

    @property
    def time(self) -> Array | None:
        """Seconds since the epoch, with undated rows first; None when no row is dated."""
        column = self.interactions["timestamp"]
        return None if column.null_count() == len(column) else column.fill_null(strategy="min").to_numpy()
