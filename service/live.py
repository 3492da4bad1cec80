"""A worker's copy of the live state, kept level with the store."""

import asyncio
import logging
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple, TypeVar

from model.changes import Position, Write
from model.errors import InputError
from model.state import LiveState
from service import limits
from service.errors import Capacity, Refusal
from service.logs import log
from service.store import Appended, Store, StoreReplaced, StoreUnavailable
from service.store.replay import catch_up

Result = TypeVar("Result")

STORE_THREADS = 4
UNREACHABLE = "the store cannot be reached"
RELOADING = "the store was emptied or restored, and is being read again"


class Loaded(NamedTuple):
    store: Store
    state: LiveState
    position: Position


class Live:
    """Used from the event loop alone. Once the store is in trouble no request waits on it; the follower retries."""

    def __init__(self) -> None:
        self.loaded: Loaded | None = None
        self.trouble: str | None = "the service is starting"
        # The state no longer matches the store, and only loading afresh will help.
        self.stale = True
        self.threads = ThreadPoolExecutor(STORE_THREADS, "store")
        self.queue = Capacity("writes", limits.WAITING_WRITES)

    def adopt(self, loaded: Loaded) -> None:
        """Catch up first: were the store to fail now, a state that is behind would bring back what was deleted."""
        store, state, position = loaded
        self.loaded, self.stale = Loaded(store, state, catch_up(state, store, position)), False
        self.report(None)

    def report(self, trouble: str | None, cause: object = None) -> None:
        if trouble != self.trouble:
            self.trouble = trouble
            if trouble:
                log(trouble, logging.ERROR, cause=cause)
            else:
                log("level with the store")

    def current(self, head: Position | None = None) -> LiveState:
        """The state with every acknowledged write in it, unless there is `trouble`. A known `head` saves asking."""
        if self.loaded is None:
            raise Refusal(503, str(self.trouble))
        store, state, position = self.loaded
        if self.trouble is None:
            try:
                if (head or store.head()) != position:
                    self.loaded = Loaded(store, state, catch_up(state, store, position))
            except StoreUnavailable as error:
                self.report(UNREACHABLE, error)
            except (StoreReplaced, InputError) as error:
                self.stale = True
                self.report(str(error) if isinstance(error, InputError) else RELOADING)
        return state

    def level(self) -> Loaded:
        """For writes, which must not build on a state that is behind."""
        self.current()
        if self.trouble or self.loaded is None:
            raise Refusal(503, str(self.trouble))
        return self.loaded

    def marked(self, answer: dict[str, Any]) -> dict[str, Any]:
        if self.trouble:
            answer["degraded"] = True
        return answer

    async def call(self, work: Callable[[Store], Result], since: float | None = None) -> Result:
        """Use the store from a thread, unless the work has waited too long `since` it was asked for."""
        store, deadline = self.level().store, (since or time.monotonic()) + limits.QUEUE_SECONDS

        def in_time() -> Result:
            if self.trouble or time.monotonic() > deadline:
                raise Refusal(503, self.trouble or "the store is overloaded; nothing was written")
            return work(store)

        with self.queue.take():
            try:
                return await asyncio.get_running_loop().run_in_executor(self.threads, in_time)
            except StoreUnavailable as error:
                log("the store failed", logging.ERROR, cause=error)
                raise Refusal(503, f"{UNREACHABLE}, or is full; a write may or may not have been applied") from None

    async def write(
        self, writes: Sequence[Write], expect: Mapping[str, int] = {}, since: float | None = None
    ) -> Appended:
        appended = await self.call(lambda store: store.append(writes, expect), since)
        self.current(appended.position)
        if self.loaded and appended.position.epoch != self.loaded.position.epoch:
            raise Refusal(503, RELOADING)
        return appended
