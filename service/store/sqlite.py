"""The store in one SQLite file, for any number of processes on one machine."""

import os
import sqlite3
import threading
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from itertools import groupby
from pathlib import Path

from filelock import FileLock

from model.changes import Change, Position, Write
from model.errors import InputError
from service.store import codec
from service.store.base import (
    FORMAT_VERSION,
    PAGE_LENGTH,
    Appended,
    Conflict,
    Page,
    Store,
    StoreUnavailable,
    check_format,
)

TIMEOUT = 2.0
APPLICATION_ID = int.from_bytes(b"idfr")
# Deleting a row moves its neighbours, and SQLite leaves stale copies of those even under secure_delete. So the
# events have a table of their own that only grows at its end, and an erasure zeroes rows where they lie.
#
# Their index is cut into runs of 2**13 writes. A batch then dirties a few pages and not one for each user, at the
# price of one probe a run in an erasure.
SCHEMA = f"""
PRAGMA journal_mode = WAL;
BEGIN IMMEDIATE;
PRAGMA application_id = {APPLICATION_ID};
PRAGMA user_version = {FORMAT_VERSION};
CREATE TABLE head (epoch TEXT NOT NULL, sequence INTEGER NOT NULL, restored_at INTEGER NOT NULL);
CREATE TABLE events (sequence INTEGER PRIMARY KEY, batch_end INTEGER NOT NULL, user INTEGER, body BLOB NOT NULL);
CREATE INDEX events_user ON events (sequence >> 13, user);
-- The newest write of each item (its id, as bytes) and the tombstone of each erased user (their key, a number).
CREATE TABLE latest (sequence INTEGER PRIMARY KEY, batch_end INTEGER NOT NULL, subject UNIQUE, body BLOB NOT NULL);
CREATE TABLE event_keys (key BLOB PRIMARY KEY, sequence INTEGER NOT NULL) WITHOUT ROWID;
"""
ZEROED = "body < x'01'"
ERASE = """
WITH RECURSIVE runs (run) AS (
    SELECT min(sequence) >> 13 FROM events
    UNION ALL
    SELECT (SELECT min(sequence) >> 13 FROM events WHERE sequence >= (run + 1) << 13) FROM runs WHERE run IS NOT NULL
)
UPDATE events SET body = zeroblob(length(body)) WHERE sequence >> 13 IN runs AND user = ?
"""
BETWEEN = f"""
SELECT sequence, batch_end, body FROM events WHERE sequence > :after AND sequence <= :last AND NOT {ZEROED}
UNION ALL
SELECT sequence, batch_end, body FROM latest WHERE sequence > :after AND sequence <= :last
ORDER BY 1 LIMIT :limit
"""
# Reclaiming zeroed rows rewrites the file and holds back writes, so it waits until they are this share of the events.
WORTH_RECLAIMING = 0.25


class _Link:
    """A connection that follows its path: SQLite would go on using a file that has been deleted."""

    def __init__(self, path: Path) -> None:
        self.path = str(path)
        self.lock = threading.RLock()
        self.connection: sqlite3.Connection | None = None
        self.inode = 0

    def __enter__(self) -> sqlite3.Connection:
        if not self.lock.acquire(timeout=TIMEOUT):
            raise StoreUnavailable(f"the store {self.path} is busy")
        try:
            if self.connection is None or _inode(self.path) != self.inode:
                self.close()
                self.connection = _connect(Path(self.path))
                self.inode = _inode(self.path)
        except BaseException as error:
            self.__exit__(None, error, None)
            raise
        return self.connection

    def __exit__(self, _kind: object, error: BaseException | None, _traceback: object) -> None:
        self.lock.release()
        if isinstance(error, sqlite3.Error | OSError) and not isinstance(error, StoreUnavailable):
            raise StoreUnavailable(f"the store {self.path} failed: {error}") from error

    def close(self) -> None:
        with self.lock:
            if self.connection is not None:
                self.connection.close()
                self.connection = None


def _inode(path: str) -> int:
    try:
        return os.stat(path).st_ino  # noqa: PTH116 - the hot path
    except FileNotFoundError:
        return 0


def _connect(path: Path) -> sqlite3.Connection:
    if not path.exists() or not path.stat().st_size:
        _create(path)
    connection = sqlite3.connect(path, timeout=TIMEOUT, isolation_level=None, check_same_thread=False)
    try:
        if _application_id(connection) != APPLICATION_ID:
            raise InputError(f"{path} is not an idfree store")
        check_format(connection.execute("PRAGMA user_version").fetchone()[0], str(path))
        connection.executescript(
            "PRAGMA synchronous = FULL; PRAGMA secure_delete = ON; PRAGMA cache_size = -16000;"
            "PRAGMA journal_mode = WAL; PRAGMA journal_size_limit = 16000000"
        )
    except BaseException:
        connection.close()
        raise
    return connection


def _application_id(connection: sqlite3.Connection) -> int:
    try:
        return int(connection.execute("PRAGMA application_id").fetchone()[0])
    except sqlite3.DatabaseError as error:
        if error.sqlite_errorcode == sqlite3.SQLITE_NOTADB:
            return 0
        raise


def _create(path: Path) -> None:
    """Workers start together: one makes the file, and it appears whole."""
    with FileLock(f"{path}.lock", timeout=5 * TIMEOUT):
        if path.exists() and path.stat().st_size:
            return
        draft = Path(f"{path}.new")
        # Journals left by a deleted store must not be taken for this one's.
        for leftover in ("-wal", "-shm", ".new", ".new-wal", ".new-shm"):
            Path(f"{path}{leftover}").unlink(missing_ok=True)
        connection = sqlite3.connect(draft)
        connection.executescript(f"{SCHEMA} INSERT INTO head VALUES ('{uuid.uuid4().hex}', 0, 0); COMMIT")
        connection.close()
        draft.replace(path)


@contextmanager
def _transaction(link: _Link, mode: str) -> Iterator[sqlite3.Connection]:
    with link as connection, connection:
        connection.execute(f"BEGIN {mode}")
        yield connection


def _insert(connection: sqlite3.Connection, records: Iterable[tuple[int, codec.Record]], batch_end: int) -> None:
    for kind, run in groupby(records, lambda numbered: numbered[1][0]):
        rows = [(sequence, batch_end, subject, body) for sequence, (_, subject, body) in run]
        if kind == codec.ERASURE:
            connection.executemany(ERASE, [(key,) for _, _, key, _ in rows])
        table = "events" if kind == codec.EVENT else "latest"
        connection.executemany(f"INSERT OR REPLACE INTO {table} VALUES (?, ?, ?, ?)", rows)


def _load(connection: sqlite3.Connection, changes: Sequence[Change], keys: Iterable[tuple[bytes, int]]) -> None:
    records = codec.encode(change.write for change in changes)
    _insert(connection, zip((change.sequence for change in changes), records, strict=True), batch_end=0)
    connection.executemany("INSERT OR IGNORE INTO event_keys VALUES (?, ?)", keys)


class SqliteStore(Store):
    def __init__(self, path: Path) -> None:
        if not path.parent.is_dir():
            raise InputError(f"the store's folder {path.parent} does not exist")
        # Two connections, so that no read waits for a write to reach the disk.
        self._reader, self._writer = _Link(path), _Link(path)
        self.head()

    def head(self) -> Position:
        with self._reader as connection:
            return Position(*connection.execute("SELECT epoch, sequence FROM head").fetchall()[0])

    def append(self, writes: Sequence[Write], expect: Mapping[str, int] = {}) -> Appended:
        records = codec.encode(writes)
        with _transaction(self._writer, "IMMEDIATE") as connection:
            for item_id, expected in expect.items():
                found = connection.execute(
                    "SELECT sequence FROM latest WHERE subject = ?", (item_id.encode(),)
                ).fetchone()
                if (found[0] if found else 0) != expected:
                    raise Conflict(item_id)
            epoch, head = connection.execute("SELECT epoch, sequence FROM head").fetchone()
            end = head + len(writes)
            fresh, repeated = [], []
            claim = "INSERT OR IGNORE INTO event_keys VALUES (?, ?)"
            for sequence, (write, record) in enumerate(zip(writes, records, strict=True), head + 1):
                key = codec.event_key(write)
                if key and not connection.execute(claim, (key, sequence)).rowcount:
                    repeated.append(write)
                else:
                    fresh.append((sequence, record))
            _insert(connection, fresh, end)
            connection.execute("UPDATE head SET sequence = ?", (end,))
        if any(kind == codec.ERASURE for kind, _, _ in records):
            # The write-ahead log still holds the erased rows. The erasure stands even if emptying it must wait.
            with suppress(StoreUnavailable), self._writer as connection:
                connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()
        return Appended(Position(epoch, end), codec.event_ids(repeated))

    def page(self, after: int, limit: int = PAGE_LENGTH) -> Page:
        with _transaction(self._reader, "DEFERRED") as connection:
            epoch, head, restored_at = connection.execute("SELECT * FROM head").fetchone()
            rows = connection.execute(BETWEEN, {"after": after, "last": head, "limit": limit}).fetchall()
            reached = head
            if len(rows) == limit:
                reached = max(rows[-1][:2])
                rows += connection.execute(BETWEEN, {"after": rows[-1][0], "last": reached, "limit": -1})
        changes = [codec.decode(sequence, body) for sequence, _, body in rows]
        return Page(changes, Position(epoch, reached), head, restored_at)

    def item_changes(self, ids: Iterable[str]) -> dict[str, Change]:
        select = "SELECT sequence, body FROM latest WHERE subject = ?"
        with _transaction(self._reader, "DEFERRED") as connection:
            rows = {item_id: connection.execute(select, (item_id.encode(),)).fetchone() for item_id in ids}
        return {item_id: codec.decode(*row) for item_id, row in rows.items() if row}

    def event_keys(self) -> Iterator[tuple[bytes, int]]:
        select = "SELECT key, sequence FROM event_keys WHERE key > ? ORDER BY key LIMIT 10000"
        rows = [(b"", 0)]
        while rows:
            with self._reader as connection:
                rows = connection.execute(select, (rows[-1][0],)).fetchall()
            yield from rows

    def has_seen(self, write: Write) -> bool:
        with self._reader as connection:
            return bool(
                connection.execute("SELECT 1 FROM event_keys WHERE key = ?", (codec.event_key(write),)).fetchall()
            )

    def load(self, changes: Sequence[Change], reached: Position, keys: Iterable[tuple[bytes, int]] = ()) -> None:
        """Take another store's changes under their own numbers. Backups are made this way."""
        with _transaction(self._writer, "IMMEDIATE") as connection:
            _load(connection, changes, keys)
            connection.execute("UPDATE head SET epoch = ?, sequence = ?", reached)

    def replace(self, build: Callable[[], Store]) -> None:
        with _transaction(self._writer, "IMMEDIATE") as connection:
            source = build()
            for table in ("events", "latest", "event_keys"):
                connection.execute(f"DELETE FROM {table}")
            for page in source.pages():
                _load(connection, page.changes, ())
            _load(connection, (), source.event_keys())
            connection.execute("UPDATE head SET epoch = ?, sequence = ?, restored_at = ?", (*page.reached, page.head))

    def skip_to(self, sequence: int) -> None:
        with _transaction(self._writer, "IMMEDIATE") as connection:
            connection.execute(
                "UPDATE head SET sequence = :to, restored_at = :to WHERE sequence < :to", {"to": sequence}
            )

    def scrub(self) -> None:
        with self._writer as connection:
            (zeroed,) = connection.execute(f"SELECT avg({ZEROED}) FROM events").fetchone()
            if (zeroed or 0) >= WORTH_RECLAIMING:
                connection.executescript(f"DELETE FROM events WHERE {ZEROED}; VACUUM")
            connection.executescript("PRAGMA wal_checkpoint(TRUNCATE)")

    def close(self) -> None:
        self._reader.close()
        self._writer.close()
