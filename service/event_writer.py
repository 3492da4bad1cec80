"""Events that arrive while one append is on its way to the disk share the next. When idle, nothing waits."""

import asyncio
import time
from collections import Counter

from model.changes import Event
from service import limits
from service.errors import Capacity
from service.live import Live

# Each append costs readers a flush and a catch-up. So a small group that had to queue waits as long again to fill.
SMALL_GROUP, LONGEST_LINGER = 100, 0.012


class EventWriter:
    def __init__(self, live: Live) -> None:
        self.live = live
        self.queue = Capacity("writes", limits.WAITING_WRITES)
        self.turn = asyncio.Lock()
        self.last_took = 0.0
        # The group that can still be joined, and its append.
        self.open: tuple[list[Event], asyncio.Task[list[bool]]] | None = None

    async def write(self, events: list[Event]) -> int:
        """Store the events, all or none; returns how many were duplicates."""
        with self.queue.take():
            if self.open is None or len(self.open[0]) + len(events) > limits.EVENTS_PER_BATCH:
                group: list[Event] = []
                self.open = group, asyncio.create_task(self.append(group))
            group, appending = self.open
            start = len(group)
            group += events
            return sum((await asyncio.shield(appending))[start : start + len(events)])

    async def append(self, group: list[Event]) -> list[bool]:
        """Whether each event was a duplicate."""
        since, queued = time.monotonic(), self.turn.locked()
        async with self.turn:
            if queued and len(group) < SMALL_GROUP:
                await asyncio.sleep(min(self.last_took, LONGEST_LINGER))
            started = time.monotonic()
            if self.open and self.open[0] is group:
                self.open = None
            repeats = Counter[str | None]((await self.live.write(group, since=since)).duplicates)
            self.last_took = time.monotonic() - started
        # Of events with one id, the store keeps at most the first.
        flags = []
        for event in reversed(group):
            flags.append(repeats[event.event_id] > 0)
            repeats[event.event_id] -= 1
        return flags[::-1]
