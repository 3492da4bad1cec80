"""Requests that arrive in one turn of the event loop share one look at the store and one call to the ranker."""

import asyncio
import time
from collections.abc import Callable, Sequence
from typing import Any

from model.query import Query, Ranking
from model.ranking import recommend
from model.state import LiveState
from service import limits
from service.answers import View, item_list
from service.errors import Refusal
from service.live import Live

# An item list, or why there is none.
Outcome = dict[str, Any] | Exception
Waiting = tuple[Query, View, Callable[[Outcome], None]]

LARGEST_BATCH = 64
OVERLOADED = "the service is overloaded; try again shortly"


class Batcher:
    def __init__(self, live: Live) -> None:
        self.live = live
        self.waiting: list[Waiting] = []

    def submit(self, query: Query, view: View, reply: Callable[[Outcome], None]) -> None:
        if not self.waiting:
            asyncio.get_running_loop().call_soon(self.flush)
        self.waiting.append((query, view, reply))

    async def ask(self, query: Query, view: View) -> dict[str, Any]:
        future: asyncio.Future[Outcome] = asyncio.get_running_loop().create_future()
        self.submit(query, view, lambda outcome: None if future.done() else future.set_result(outcome))
        outcome = await future
        if isinstance(outcome, Exception):
            raise outcome
        return outcome

    def flush(self) -> None:
        waiting, self.waiting = self.waiting, []
        deadline = None
        for start in range(0, len(waiting), LARGEST_BATCH):
            batch = waiting[start : start + LARGEST_BATCH]
            outcomes: Sequence[Outcome]
            try:
                if deadline is None:
                    state = self.live.current()
                    deadline = time.monotonic() + limits.QUEUE_SECONDS
                elif start >= limits.OPEN_REQUESTS or time.monotonic() > deadline:
                    raise Refusal(503, OVERLOADED)
                outcomes = self.rank(state, batch)
            except Exception as error:
                outcomes = [error] * len(batch)
            for (_, _, reply), outcome in zip(batch, outcomes, strict=True):
                reply(outcome)

    def rank(self, state: LiveState, batch: list[Waiting]) -> list[Outcome]:
        try:
            rankings: list[Ranking] = recommend(state, [query for query, _, _ in batch])
        except Exception as error:
            # One request's bad filter must not fail the others.
            return [error] if len(batch) == 1 else [self.rank(state, [single])[0] for single in batch]
        return [
            self.live.marked(item_list(state, ranking, view, query))
            for ranking, (query, view, _) in zip(rankings, batch, strict=True)
        ]
