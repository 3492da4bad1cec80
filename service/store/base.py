"""What every back end offers: one compacted log of writes, in sequence order.

A newer write or deletion of an item replaces the older. An erasure removes the user's events and leaves a
tombstone. Nothing else is ever dropped, so a reader can resume from any position, however old.
"""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple, Self

from model.changes import Change, Position, Write
from model.errors import InputError

FORMAT_VERSION = 1
PAGE_LENGTH = 2000


class StoreUnavailable(OSError):
    """The store did not answer. A write that fails so may or may not have been applied, whole."""


class StoreReplaced(Exception):
    """The store was emptied or restored, so state built from it has to be loaded afresh."""


class Conflict(Exception):
    """An item was written by someone else since it was read."""


class Appended(NamedTuple):
    position: Position
    # The `event_id` of each event that was dropped as seen before.
    duplicates: list[str]


class Page(NamedTuple):
    changes: list[Change]
    reached: Position
    head: int
    # Where the numbering resumed after the last restore; a reader from before it may hold writes that are gone.
    restored_at: int


class Store(ABC):
    """Blocking and thread-safe, with short time-outs."""

    @abstractmethod
    def head(self) -> Position:
        """The position of the newest write. Readers call this once per batch of requests."""

    @abstractmethod
    def append(self, writes: Sequence[Write], expect: Mapping[str, int] = {}) -> Appended:
        """Apply all the writes or none, durably. `expect` maps item ids to the sequence last seen (0: none)."""

    @abstractmethod
    def page(self, after: int, limit: int = PAGE_LENGTH) -> Page:
        """About `limit` changes: a page runs on to the end of an appended batch."""

    @abstractmethod
    def item_changes(self, ids: Iterable[str]) -> dict[str, Change]:
        """The newest write or deletion of each item that has one."""

    @abstractmethod
    def event_keys(self) -> Iterator[tuple[bytes, int]]:
        """The hash and sequence of every `event_id` seen. They outlive erasure, so a late retry revives nobody."""

    @abstractmethod
    def replace(self, build: Callable[[], "Store"]) -> None:
        """Hold back writes, call `build`, and become a copy of the store that it returns, atomically."""

    @abstractmethod
    def skip_to(self, sequence: int) -> None:
        """Number later writes after `sequence`, and make every reader load afresh."""

    @abstractmethod
    def scrub(self) -> None:
        """Rewrite the store's files, so that no erased bytes linger in them."""

    @abstractmethod
    def close(self) -> None: ...

    def changes(self, after: int, limit: int = PAGE_LENGTH) -> tuple[list[Change], Position]:
        page = self.page(after, limit)
        return page.changes, page.reached

    def pages(self, after: int = 0) -> Iterator[Page]:
        """Every page up to the head; at least one."""
        page = first = self.page(after)
        yield page
        while page.reached.sequence < page.head:
            page = self.page(page.reached.sequence)
            if (page.reached.epoch, page.restored_at) != (first.reached.epoch, first.restored_at):
                raise StoreReplaced("the store was emptied or restored while it was being read")
            yield page

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def unused_sequence(*known: int) -> int:
    """A number past any that a lost copy of the store can have issued: writes come slower than microseconds."""
    return max(time.time_ns() // 1000, *(sequence + 1 for sequence in known))


def check_format(found: int, name: str) -> None:
    if found != FORMAT_VERSION:
        raise InputError(f"the store {name} has format {found}, and this idfree reads format {FORMAT_VERSION}")
