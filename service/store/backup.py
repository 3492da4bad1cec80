"""Backups. One is a SQLite store in a single file, whichever back end it came from or goes to."""

import heapq
import sqlite3
from collections.abc import Iterator
from contextlib import closing
from itertools import count, groupby, islice, repeat
from pathlib import Path
from tempfile import TemporaryDirectory

from model.bundle import flush
from model.changes import Change, Erasure, Position
from model.errors import InputError
from service.store.base import PAGE_LENGTH, Store, unused_sequence
from service.store.sqlite import SqliteStore


def back_up(store: Store, path: Path) -> Position:
    """The store may be in use: a write made meanwhile replaces or erases in the copy just what it did in the store."""
    if not path.parent.is_dir():
        raise InputError(f"the folder {path.parent} does not exist")
    if path.exists():
        raise InputError(f"{path} already exists: a backup goes to a new file")
    with TemporaryDirectory(dir=path.parent, prefix=".backup-") as folder:
        draft = Path(folder) / "store.sqlite"
        with SqliteStore(draft) as copy:
            for page in store.pages():
                copy.load(page.changes, page.reached)
            copy.load((), page.reached, (seen for seen in store.event_keys() if seen[1] <= page.reached.sequence))
        with closing(sqlite3.connect(draft)) as connection:
            # Out of WAL mode the file can be read from a read-only folder.
            connection.execute("PRAGMA journal_mode = DELETE")
        draft.chmod(0o600)
        draft.replace(path)
    flush(path.parent)
    return page.reached


def restore(store: Store, path: Path, discard_newer: bool = False) -> int:
    """Put the backup into the store, under the backup's epoch and numbers. Returns how many writes it lacked.

    Those that only the store has are kept, unless `discard_newer`; erasures are kept in any case.
    """
    with TemporaryDirectory() as folder, _private_copy(path, Path(folder)) as backup:
        with SqliteStore(Path(folder) / "merged.sqlite") as merged:
            newer = 0

            def merge() -> Store:
                nonlocal newer
                newer = _merge(backup, store, merged, discard_newer)
                return merged

            store.replace(merge)
        return newer


def _private_copy(path: Path, folder: Path) -> SqliteStore:
    if not path.is_file() or not path.stat().st_size:
        raise InputError(f"there is no backup at {path}")
    copy = folder / "backup.sqlite"
    try:
        with (
            closing(sqlite3.connect(f"{path.resolve().as_uri()}?mode=ro", uri=True)) as source,
            closing(sqlite3.connect(copy)) as target,
        ):
            source.backup(target)
            (verdict,) = target.execute("PRAGMA quick_check").fetchone()
        if verdict != "ok":
            raise InputError("it is damaged")
        return SqliteStore(copy)
    except (sqlite3.DatabaseError, InputError) as error:
        raise InputError(f"{path} cannot be restored: {str(error).replace(str(copy), 'it')}") from None


def _merge(backup: SqliteStore, live: Store, merged: SqliteStore, discard_newer: bool) -> int:
    saved, now = backup.head(), live.head()
    newer = 0
    ours = _changes(live)
    if now.epoch != saved.epoch:
        # What an emptied store has taken since comes after everything in the backup.
        numbers = count(unused_sequence(saved.sequence))
        ours = (Change(next(numbers), write) for _, write in ours if not backup.has_seen(write))

    def union() -> Iterator[Change]:
        nonlocal newer
        tagged = heapq.merge(zip(_changes(backup), repeat(True)), zip(ours, repeat(False)), key=_sequence)
        for _, copies in groupby(tagged, _sequence):
            change, in_backup = next(copies)
            newer += not in_backup
            if in_backup or not discard_newer or isinstance(change.write, Erasure):
                yield change

    changes, last = union(), saved.sequence
    while some := list(islice(changes, PAGE_LENGTH)):
        merged.load(some, saved)
        last = some[-1].sequence
    end = Position(saved.epoch, unused_sequence(saved.sequence, now.sequence, last))
    for source in (backup,) if discard_newer else (backup, live):
        merged.load((), end, source.event_keys())
    return newer


def _changes(store: Store) -> Iterator[Change]:
    return (change for page in store.pages() for change in page.changes)


def _sequence(tagged: tuple[Change, bool]) -> int:
    return tagged[0].sequence
