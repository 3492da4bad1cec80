"""What arrived after training (items, events, deletions and erasures), in SQLite or Redis."""

from pathlib import Path

from model.errors import InputError
from service.store.base import Appended, Conflict, Store, StoreReplaced, StoreUnavailable
from service.store.location import (
    SQLITE,
    emptied_message,
    remember_store,
    remembered_epoch,
    resolve_store,
    without_password,
)
from service.store.sqlite import SqliteStore

__all__ = [
    "Appended",
    "Conflict",
    "Store",
    "StoreReplaced",
    "StoreUnavailable",
    "emptied_message",
    "open_folder_store",
    "open_store",
    "remember_store",
    "remembered_epoch",
    "resolve_store",
    "without_password",
]


def open_store(url: str) -> Store:
    if url.startswith(SQLITE) and url != SQLITE:
        return SqliteStore(Path(url.removeprefix(SQLITE)).resolve())
    if url.startswith(("redis://", "rediss://", "unix://")):
        from service.store.redis import RedisStore

        return RedisStore(url)
    raise InputError(f"a store is sqlite:///PATH or redis://HOST:PORT/DB, not {without_password(url)!r}")


def open_folder_store(models_dir: Path, url: str | None) -> Store:
    """The store for a command with --models and --store. One that was emptied has lost its erasures, and is refused."""
    url = resolve_store(models_dir, url)
    store = open_store(url)
    if remembered_epoch(models_dir, url) not in (None, store.head().epoch):
        store.close()
        raise InputError(emptied_message(url))
    return store
