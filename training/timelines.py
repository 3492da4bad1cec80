"""Some of a data set's interactions as each user's timeline, and what follows from it: likings, popularity, trend."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from model.arrays import Array, Floats, Ints, Mask
from model.compiled import compiled
from model.events import EventRules
from model.histories import merge_events
from model.popularity import spree_share
from model.records import EVENT, IN_BUNDLE, ITEM, Log, hash_id
from model.vocabulary import Blobs, offsets_of
from training.dataset import Dataset

# Trend's half-lives, as shares of the interactions and at the least, in likings.
_HALF_LIVES = np.array([0.004, 0.02, 0.1])
_SHORTEST = np.array([100.0, 500.0, 2500.0])
SPREE_SECONDS = 86400.0


@dataclass
class Timelines:
    log: Log
    # The log's other columns, which only `history` and retraining read.
    details: dict[str, Array]
    # Each user's distinct liked items, newest first.
    offsets: Array
    item: Ints
    weights: Floats

    @property
    def user(self) -> Ints:
        return np.repeat(np.arange(len(self.offsets) - 1, dtype=np.int32), np.diff(self.offsets))

    @property
    def newest_timestamp(self) -> float | None:
        """None unless most rows are dated: a few live events do not give an undated file a timeline."""
        dated = self.log.time[~np.isnan(self.log.time)]
        return float(dated.max()) if 2 * len(dated) > len(self.log.time) else None

    @property
    def ages(self) -> Array | None:
        """For each liking, the share of all likings that came after it. None without a timeline."""
        if self.newest_timestamp is None:
            return None
        pairs = log_users(self.log) << 32 | self.log.item
        order = np.argsort(pairs, kind="stable")
        newest = order[np.searchsorted(pairs[order], self.user.astype(np.int64) << 32 | self.item, "right") - 1]
        _, moment, sizes = np.unique(np.nan_to_num(self.log.time[newest]), return_inverse=True, return_counts=True)
        return np.asarray(1 - np.cumsum(sizes)[moment] / len(moment))


def log_users(log: Log) -> Array:
    return np.repeat(np.arange(len(log.offsets) - 1), np.diff(log.offsets))


def blank_records(dataset: Dataset) -> Array:
    records = np.zeros(len(dataset.items), ITEM)
    records["slot"], records["target"] = IN_BUNDLE, np.arange(len(records))
    records["key"] = [hash_id(item.id) for item in dataset.items]
    return records


def timelines(dataset: Dataset, rows: Mask, rules: EventRules) -> Timelines:
    """Rows of one moment are ordered by a hash of the item, so the file's order means nothing."""
    records, event_type = blank_records(dataset), pl.col("event_type").fill_null("")
    frame = dataset.interactions.select("user", "item", "timestamp", event_type, "rating").filter(rows)
    kinds = frame["event_type"].unique().sort().to_list()
    cases = frame.select("event_type", "rating").unique()
    meanings = pl.DataFrame(
        [(*case, *rules.meaning(*case)) for case in cases.iter_rows()],
        {**cases.schema, "weight": pl.Float32(), "hides": pl.Boolean()},
        orient="row",
    )
    frame = (
        frame.with_columns(key=records["key"][frame["item"].to_numpy()])
        .join(meanings, on=["event_type", "rating"], nulls_equal=True)
        # Within a moment, a withdrawal comes last, and so stands.
        .sort("user", "timestamp", "key", "weight", descending=[False, False, False, True])
        .with_columns(kind=pl.col("event_type").cast(pl.Enum(kinds)).to_physical().cast(pl.Int32))
    )

    def column(name: str) -> Array:
        return frame[name].to_numpy(writable=True)

    users = len(dataset.user_ids)
    offsets = offsets_of(np.bincount(column("user"), minlength=users))
    log = Log(offsets, column("item"), column("timestamp"), column("weight"), column("hides"))
    details = {"log.kind": column("kind"), "log.rating": column("rating")}
    details |= Blobs.pack("event_types", [kind.encode() for kind in kinds])
    everyone = np.column_stack([np.arange(users), np.full(users, -1), np.zeros(users, np.int64)])
    scratch = np.zeros(len(records), np.int32)
    merged = merge_events(log, np.zeros(0, EVENT), records, everyone, scratch[:0], 0, scratch)
    return Timelines(log, details, *merged[:3])


def half_lives(interactions: int) -> Array:
    return np.asarray(np.maximum(_HALF_LIVES * interactions, _SHORTEST))


def count_likings(records: Array, log: Log, lives: Array) -> None:
    """Fill in the likes, debut and trend from each user's first liking of each item, as live events do."""
    user = log_users(log)
    liking = np.flatnonzero(log.weight > 0)
    first = liking[np.unique(user[liking] << 32 | log.item[liking], return_index=True)[1]]
    item = log.item[first]
    records["likes"] = records["trained_likes"] = np.bincount(item, minlength=len(records))
    # Likings of one moment share its weight evenly: an undated file is a single moment.
    _, moment, sizes = np.unique(np.nan_to_num(log.time[first], nan=-np.inf), return_inverse=True, return_counts=True)
    later = len(first) - np.cumsum(sizes)
    np.minimum.at(records["debut"], item, -later[moment].astype(np.float64))
    shares = _spree_shares(log, first, user[first])
    for trend, life in enumerate(lives):
        weights = 0.5 ** (later / life) * (1 - 0.5 ** (sizes / life)) / (1 - 0.5 ** (1 / life)) / sizes
        records["trend"][:, trend] = np.bincount(item, weights[moment] * shares, minlength=len(records))


@compiled
def _spree_shares(log: Log, rows: Array, users: Array) -> Floats:
    shares = np.empty(len(rows), np.float32)
    for place, row in enumerate(rows):
        shares[place] = spree_share(log, log.offsets[users[place]], row, log.time[row], SPREE_SECONDS, 0)
    return shares
