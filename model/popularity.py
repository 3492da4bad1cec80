"""Popularity and trend, following live events.

Trend fades by a count of likings, not by the clock, so a model trained on old data is not upset by today's first click.
"""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from model.arrays import Array
from model.bundle import Bundle
from model.compiled import lean
from model.records import COUNTS, TRENDS, Log

# An event this much older than the training data is a backfill: popular, but no trend.
_BACKFILL_SECONDS = 86400.0
# How far back a repeat is looked for, which bounds the cost of a robot's history.
_LOOKBACK = 1000
# More likings than these in a spree damp the next no further.
_DAMPING_LIKINGS = 3


class Popularity:
    """Keeps the item records' `likes`, `trend` and `debut`. A liking adds `growth`, which rises so nothing fades."""

    def __init__(self, bundle: Bundle, log: Log) -> None:
        self._log = log
        self._trained = bundle.arrays["items"]
        self._steps = 2.0 ** (1 / bundle.arrays["half_lives"])
        self._spree = float(bundle.arrays["spree_seconds"])
        newest = bundle.manifest.newest_timestamp
        self._trend_since = -np.inf if newest is None else newest - _BACKFILL_SECONDS
        self._trained_likes = float(self._trained["likes"].sum(dtype=np.float64))
        self._likes = self._trained_likes
        self.growth = np.ones(TRENDS)
        # Likings since training, backfills aside.
        self.clock = 0.0

    @property
    def mean_likes(self) -> float:
        return max(self._likes, 1.0) / len(self._trained)

    def add(self, items: Array, events: Array, start: int) -> None:
        """Count `events[start:]`."""
        _give_shares(self._log, items, events, start, self._spree)
        self._count(items, events[start:])

    @contextmanager
    def without(self, items: Array, newest: Array) -> Iterator[None]:
        """For a moment, the counts as they were before these, the newest events."""
        likings = newest[newest["share"] > 0]
        rows, trending = items["target"][likings["item"]], likings["time"] >= self._trend_since
        saved = items[rows], self.growth, self._likes, self.clock
        growths = self.growth / self._steps ** np.arange(trending.sum(), -1, -1)[:, None]
        try:
            np.subtract.at(items["likes"], rows, 1)
            np.subtract.at(items["trend"], rows[trending], growths[1:] * likings["share"][trending, None])
            # What rounding leaves of a subtraction is no trend.
            items["trend"][rows] *= items["trend"][rows] > 1e-9 * saved[0]["trend"]
            self.growth, self._likes = growths[0], self._likes - len(rows)
            self.clock -= float(trending.sum())
            yield
        finally:
            items[rows], self.growth, self._likes, self.clock = saved

    def recount(self, items: Array, events: Array, retargeted: bool) -> None:
        """Start again from the bundle, so that a worker that saw an erased event agrees with one that never did."""
        for field in COUNTS:
            items[field][len(self._trained) :] = 0
            items[field][: len(self._trained)] = self._trained[field]
        if retargeted:
            _give_shares(self._log, items, events, 0, self._spree)
        self.growth[:] = 1
        self._likes, self.clock = self._trained_likes, 0.0
        self._count(items, events)

    def _count(self, items: Array, events: Array) -> None:
        likes, self.clock = _count(
            items, events, self._steps, self.growth, self._trend_since, self.clock, -self._trained_likes
        )
        self._likes += likes


@lean
def spree_share(log: Log, start: int, stop: int, now: float, spree: float, earlier: int) -> float:
    """What a liking adds to the trend, after its user's `start:stop` of the log and `earlier` likings of its spree.

    A busy user says less of the crowd. Without the floor, a site where most likings come in sprees would have too few
    left to show a trend.
    """
    for row in range(stop - 1, max(start, stop - _LOOKBACK) - 1, -1):
        if earlier >= _DAMPING_LIKINGS or not log.time[row] > now - spree:
            break
        earlier += (log.weight[row] > 0) & (log.time[row] < now)
    return 1 / (min(earlier, _DAMPING_LIKINGS) + 1)


@lean
def _give_shares(log: Log, items: Array, events: Array, start: int, spree: float) -> None:
    for place in range(start, len(events)):
        event = events[place]
        item, first = items[event["item"]]["target"], event["weight"] > 0
        earlier, now, in_spree = event["previous"], event["time"], 0
        for _ in range(_LOOKBACK):
            if earlier < 0 or not first:
                break
            first = events[earlier]["weight"] <= 0 or items[events[earlier]["item"]]["target"] != item
            in_spree += (events[earlier]["weight"] > 0) & (now - spree < events[earlier]["time"] < now)
            earlier = events[earlier]["previous"]
        user = event["user"]
        oldest, stop = (log.offsets[user], log.offsets[user + 1]) if first and user >= 0 else (0, 0)
        for row in range(max(oldest, stop - _LOOKBACK), stop):
            first &= log.weight[row] <= 0 or log.item[row] != item
        event["share"] = first * spree_share(log, oldest, stop, now, spree, in_spree)


@lean
def _count(
    items: Array, events: Array, steps: Array, growth: Array, trend_since: float, clock: float, long_ago: float
) -> tuple[int, float]:
    likes = 0
    for place in range(len(events)):
        event = events[place]
        if not event["share"]:
            continue
        item = items[items[event["item"]]["target"]]
        backfill = event["time"] < trend_since
        clock += not backfill
        if item["likes"] == 0:
            item["debut"] = long_ago if backfill else clock
        item["likes"] += 1
        likes += 1
        if backfill:
            continue
        for trend in range(TRENDS):
            growth[trend] *= steps[trend]
            item["trend"][trend] += growth[trend] * event["share"]
            if growth[trend] > 1e200:
                for row in range(len(items)):
                    items[row]["trend"][trend] /= growth[trend]
                growth[trend] = 1.0
    return likes, clock
