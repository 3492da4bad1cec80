"""Who did what: the bundle's interactions, the events since, and erasures."""

import math
import random
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from model.arrays import Array
from model.bundle import Bundle
from model.changes import Event, user_key
from model.events import EventRules
from model.records import EVENT, Log, with_room
from model.vocabulary import Blobs

_DAY = 86400


class Activity:
    def __init__(self, bundle: Bundle, rules: EventRules) -> None:
        self._bundle = bundle
        self._rules = rules
        self.log = Log(*(bundle.arrays[f"log.{name}"] for name in Log._fields))
        self._buffer = np.zeros(0, EVENT)
        self.events = self._buffer[:0]
        # Each active user's row in the bundle (or -1) and newest event.
        self.active: dict[str, tuple[int, int]] = {}
        self._active_by_key: dict[int, str] = {}
        self._erased: set[int] = set()
        self._kinds = {kind.decode(): number for number, kind in enumerate(Blobs(bundle.arrays, "event_types"))}

    def locate(self, user_id: str) -> tuple[int, int]:
        """The user's row in the bundle and their newest later event; -1 for either that they lack."""
        if (found := self.active.get(user_id)) is not None:
            return found
        row = self._bundle.user_ids.get(user_id)
        return -1 if row is None or row in self._erased else row, -1

    def add(self, events: list[tuple[int, Event]], row_named: Callable[[str], int]) -> None:
        """Append (sequence, event) pairs."""
        start, records = len(self.events), []
        for place, (sequence, event) in enumerate(events, start):
            user, previous = self.locate(event.user_id)
            if previous < 0:
                self._active_by_key[user_key(event.user_id)] = event.user_id
            self.active[event.user_id] = user, place
            kind = self._kinds.setdefault(event.event_type, len(self._kinds))
            rating = math.nan if event.rating is None else event.rating
            weight, hides = self._rules.meaning(event.event_type, event.rating)
            item = row_named(event.item_id)
            records.append((event.timestamp, sequence, item, previous, user, kind, rating, weight, hides, 0))
        self._buffer = with_room(self._buffer, start + len(records))
        self.events = self._buffer[: start + len(records)]
        self.events[start:] = np.array(records, EVENT)

    def erase(self, key: int) -> bool:
        """Forget a user's past. True if that included events since training."""
        keys, order = self._bundle.arrays["user_keys"], self._bundle.arrays["user_keys.rows"]
        self._erased.update(order[keys.searchsorted(key) : keys.searchsorted(key, "right")].tolist())
        user_id = self._active_by_key.pop(key, None)
        if user_id is not None:
            self.events[self._chain(self.active.pop(user_id)[1])] = np.zeros((), EVENT)
        return user_id is not None

    def user_ids(self) -> Iterator[str]:
        yield from (user for row, user in enumerate(self._bundle.user_ids) if row not in self._erased)
        yield from (user for user, (row, _) in self.active.items() if row < 0)

    def random_user(self) -> str | None:
        trained = len(self._bundle.user_ids)
        if trained and (row := random.randrange(trained)) not in self._erased:
            return self._bundle.user_ids[row]
        return next(self.user_ids(), None)

    def history(self, user_id: str, id_at: Callable[[int], str]) -> list[Event] | None:
        row, newest = self.locate(user_id)
        if row < 0 and newest < 0:
            return None
        kinds = list(self._kinds)

        def as_events(*columns: Array) -> list[Event]:
            return [
                Event(user_id, id_at(item), time, kinds[kind], None if math.isnan(rating) else round(rating, 5))
                for item, time, kind, rating in zip(*(column.tolist() for column in columns), strict=True)
            ]

        names = ("item", "time", "kind", "rating")
        run = slice(*self.log.offsets[row : row + 2]) if row >= 0 else slice(0)
        trained = as_events(*(self._bundle.arrays[f"log.{name}"][run] for name in names))
        later = self.events[self._chain(newest)[::-1]]
        history = as_events(*(later[name] for name in names))
        # A file's row and a posted event for the same item and moment are one interaction.
        posted = defaultdict[tuple[str, float], set[str]](set)
        for event in history:
            for moment in same_moments(event.timestamp):
                posted[event.item_id, moment].add(event.event_type)
        for event in reversed(trained):
            types = posted.get((event.item_id, event.timestamp))
            if not types or (event.event_type and types.isdisjoint(("", event.event_type))):
                history.insert(0, event)
        return sorted(history, key=lambda event: -math.inf if math.isnan(event.timestamp) else event.timestamp)

    def _chain(self, newest: int) -> list[int]:
        previous, chain = self.events["previous"], []
        while newest >= 0:
            chain.append(newest)
            newest = int(previous[newest])
        return chain


def same_moments(timestamp: Any) -> tuple[Any, Any, Any]:
    """The times that a file may give for a posted event: its own, its second or its day. Takes a column too."""
    return timestamp, timestamp // 1, timestamp // _DAY * _DAY
