"""Encoder outputs and thumbnails, kept between runs and found by the content that made them."""

import hashlib
import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from pathlib import Path

from platformdirs import user_cache_path

from model.errors import InputError


def digest(content: bytes) -> bytes:
    return hashlib.sha256(content).digest()


class Cache:
    """A `maker` names what turned the content into the value, such as an encoder's fingerprint."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection

    def get(self, maker: str, digests: Sequence[bytes]) -> dict[bytes, bytes]:
        query = "SELECT value FROM made WHERE key = ?"
        rows = ((key, self._connection.execute(query, [digest(maker.encode() + key)]).fetchone()) for key in digests)
        return {key: row[0] for key, row in rows if row}

    def put(self, maker: str, values: Mapping[bytes, bytes]) -> None:
        """Committed at once, so an interrupted run keeps what it finished."""
        with self._connection:
            rows = ((digest(maker.encode() + key), value) for key, value in values.items())
            self._connection.executemany("INSERT OR REPLACE INTO made VALUES (?, ?)", rows)


@contextmanager
def open_cache(folder: Path | None) -> Iterator[Cache]:
    path = (folder or user_cache_path("idfree")).expanduser() / "encoded.sqlite"
    advice = "remove it, or name another folder with --set cache_folder=DIR"
    try:
        path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
    except OSError as error:
        raise InputError(f"cannot create the cache {path}: {error.strerror}; {advice}") from error
    try:
        with closing(sqlite3.connect(path, timeout=60)) as connection:
            connection.execute("CREATE TABLE IF NOT EXISTS made (key BLOB PRIMARY KEY, value BLOB NOT NULL)")
            yield Cache(connection)
    except sqlite3.Error as error:
        raise InputError(f"cannot use the cache {path}: {error}; {advice}") from error
