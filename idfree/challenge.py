"""Is a new model worse than the active one, on events that neither has trained on?"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import polars as pl

from model.arrays import Array, Mask
from model.bundle import Bundle
from model.changes import Change, Event
from model.query import ListOptions, Query
from model.ranking import recommend
from model.state import LiveState
from training.config import Config
from training.dataset import Dataset
from training.evaluation.metrics import ndcg, paired_interval
from training.pipeline import train
from training.timelines import timelines
from training.validation import held_out_targets

K = 20
FEWEST_USERS = 50
MOST_USERS = 20_000
_PAIR = ["user_id", "item_id"]
_EVENT = [*_PAIR, "timestamp", "event_type", "rating"]


class Verdict(NamedTuple):
    passed: bool
    reason: str


def challenge(
    active: Bundle, trained_on: pl.DataFrame, changes: Sequence[Change], dataset: Dataset, config: Config
) -> Verdict:
    """Hold out the later half of what `active` never saw, and train a challenger on the rest of `dataset`.

    `trained_on` is the active model's rows, and `changes` the store's since. Both models get the same catalogue and
    the same histories, as a service would have had them just before the held-out events.
    """
    rows = dataset.interactions.with_row_index()
    held_out = _later_half(rows.join(trained_on, on=_PAIR, how="anti"), len(rows), config.seed)
    before, after = (timelines(dataset, part, config) for part in (~held_out, held_out))
    targets = held_out_targets(dataset, before, after, config.repeats)
    users = np.random.default_rng(config.seed).permutation(np.flatnonzero(np.diff(targets.indptr)))[:MOST_USERS]
    if len(users) < FEWEST_USERS:
        return Verdict(True, f"too few new events to compare ({len(users)} returning users, of {FEWEST_USERS} needed)")

    earlier = dataset.interactions.filter(~held_out)
    challenger = train(replace(dataset, interactions=earlier), config)
    incumbent = LiveState(active)
    incumbent.apply([change for change in changes if not isinstance(change.write, Event)])
    unseen = earlier.join(trained_on, on=_EVENT, how="anti", nulls_equal=True, maintain_order="left")
    incumbent.apply(_as_changes(unseen, active.manifest.newest_timestamp or 0.0))

    queries = [Query(dataset.user_ids[user], options=ListOptions(K, include_seen=config.repeats)) for user in users]
    new, old = (
        ndcg(_top_rows(state, queries, challenger), targets[users], K) for state in (LiveState(challenger), incumbent)
    )
    low, high = paired_interval(new, old, config.seed)
    figures = f"NDCG@{K} on {len(users):,} users is {new.mean():.4f}, against the active model's {old.mean():.4f}"
    # Two equally good models differ by chance, so only a loss that the users' spread cannot explain counts.
    return Verdict(high >= 0, f"{figures} (difference {low:+.4f} to {high:+.4f} at 95%)")


def _later_half(fresh: pl.DataFrame, rows: int, seed: int) -> Mask:
    shuffled = fresh.sort("index").sample(fraction=1, shuffle=True, seed=seed)
    later = shuffled.sort("timestamp", maintain_order=True).tail(len(fresh) // 2)
    return np.isin(np.arange(rows), later["index"].to_numpy())


def _as_changes(rows: pl.DataFrame, undated: float) -> list[Change]:
    filled = rows.select(_EVENT).with_columns(
        pl.col("timestamp").fill_null(undated), pl.col("event_type").fill_null("")
    )
    return [Change(number, Event(*row)) for number, row in enumerate(filled.iter_rows(), 1)]


def _top_rows(state: LiveState, queries: list[Query], numbering: Bundle) -> Array:
    top = np.full((len(queries), K), -1, np.int32)
    for line, ranking in zip(top, recommend(state, queries), strict=True):
        line[: len(ranking.ids)] = np.array([numbering.item_ids.get(item_id) for item_id in ranking.ids])
    return top
