"""The store in a Redis database, for any number of machines."""

import logging
import struct
import threading
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from itertools import islice
from typing import Any

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from model.changes import Change, Position, Write
from model.errors import InputError
from service.store import codec, redis_scripts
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
from service.store.location import without_password

READ_TIMEOUT = 0.5
WRITE_TIMEOUT = 2.0
# A restore that dies holds back writes for no longer than this.
PAUSE_SECONDS = 10

KEYS = [f"idfree:{name}" for name in (*redis_scripts.DATA, "paused")]
STAGED = [f"idfree:staged:{name}" for name in redis_scripts.DATA]
HEAD, _, _, _, EVENTS, PAUSED = KEYS
_PAIR = struct.Struct(">qq")

logger = logging.getLogger(__name__)


def _client(url: str, timeout: float) -> Any:
    # No retries: a write whose answer was lost may have been applied.
    options = {"socket_timeout": timeout, "socket_connect_timeout": timeout, "retry": Retry(NoBackoff(), 0)}
    return redis.Redis.from_url(url, protocol=2, **options)


def _change(entry: bytes) -> Change:
    return codec.decode(int.from_bytes(entry[:8]), entry[_PAIR.size :])


class RedisStore(Store):
    def __init__(self, url: str) -> None:
        self._name = without_password(url)
        try:
            self._client = _client(url, WRITE_TIMEOUT)
            # The head is read on a connection of its own, past the client's pool and dispatch.
            self._connection = _client(url, READ_TIMEOUT).connection_pool.make_connection()
        except (ValueError, TypeError):
            raise InputError(f"{self._name} is not a valid Redis URL") from None
        self._lock = threading.Lock()
        self._ask_head = self._connection.pack_command("HMGET", HEAD, "epoch", "sequence")
        self._scripts: dict[str, Any] = {}
        self._checked = False
        # A service may start before its Redis does; the first call that reaches the server checks it then.
        with suppress(StoreUnavailable):
            self._check_server()

    def _check_server(self) -> None:
        with self._reaching():
            try:
                info = self._client.info()
                found = self._client.hget(HEAD, "format")
            except redis.AuthenticationError:
                raise InputError(f"the store {self._name} wants a password, or another one") from None
        if info.get("maxmemory_policy", "").startswith("allkeys"):
            raise InputError(
                f"the store {self._name} has maxmemory-policy {info['maxmemory_policy']}, "
                "which would drop users' data: set it to noeviction"
            )
        check_format(int(found or FORMAT_VERSION), self._name)
        if info.get("aof_enabled") == 0:
            logger.warning("the store %s has appendonly off: a restart of Redis will lose writes", self._name)
        self._checked = True

    def _check_late(self) -> None:
        try:
            self._check_server()
        except InputError as error:
            raise StoreUnavailable(str(error)) from None

    @contextmanager
    def _reaching(self) -> Iterator[None]:
        try:
            yield
        except redis.RedisError as error:
            raise StoreUnavailable(f"the store {self._name} failed: {error}") from error

    def _run(self, source: str, arguments: Sequence[Any] = (), keys: Sequence[str] = KEYS) -> Any:
        if not self._checked:
            self._check_late()
        if source not in self._scripts:
            self._scripts[source] = self._client.register_script(source)
        with self._reaching():
            return self._scripts[source](keys, [uuid.uuid4().hex, *arguments])

    def head(self) -> Position:
        try:
            epoch, sequence = self._read_head()
        except redis.RedisError as error:
            with self._reaching():
                if not isinstance(error, redis.ConnectionError):
                    raise
                # Redis may have restarted, or closed a connection that was idle.
                epoch, sequence = self._read_head()
        if epoch is None or not self._checked:
            epoch, sequence, *_ = self._run(redis_scripts.OPEN)
        return Position(epoch.decode(), int(sequence))

    def _read_head(self) -> Any:
        with self._lock:
            self._connection.send_packed_command(self._ask_head, check_health=False)
            return self._connection.read_response()

    def append(self, writes: Sequence[Write], expect: Mapping[str, int] = {}) -> Appended:
        arguments: list[Any] = [len(expect), *(part for pair in expect.items() for part in pair)]
        for write, (kind, subject, body) in zip(writes, codec.encode(writes), strict=True):
            name = subject if isinstance(subject, bytes) else subject.to_bytes(8, signed=True)
            arguments += (kind, name, codec.event_key(write), body)
        epoch, *answer = self._run(redis_scripts.APPEND, arguments)
        if epoch is None:
            raise Conflict(answer[0].decode())
        sequence, repeated = answer
        return Appended(Position(epoch.decode(), int(sequence)), codec.event_ids(writes[i] for i in repeated))

    def page(self, after: int, limit: int = PAGE_LENGTH) -> Page:
        epoch, reached, head, restored_at, entries, rest = self._run(redis_scripts.PAGE, (after, limit))
        changes = [_change(entry) for entry in entries + rest]
        return Page(changes, Position(epoch.decode(), int(reached)), int(head), int(restored_at))

    def item_changes(self, ids: Iterable[str]) -> dict[str, Change]:
        wanted = list(ids)
        entries = self._run(redis_scripts.ITEMS, wanted)
        return {item_id: _change(entry) for item_id, entry in zip(wanted, entries, strict=True) if entry}

    def event_keys(self) -> Iterator[tuple[bytes, int]]:
        with self._reaching():
            for key, sequence in self._client.hscan_iter(EVENTS, count=10_000):
                yield key, int(sequence)

    def replace(self, build: Callable[[], Store]) -> None:
        with self._reaching(), self._writes_paused():
            before = self.head()
            self._client.unlink(*STAGED)
            self._stage(build())
            self._run(redis_scripts.SWAP, before, KEYS + STAGED)

    @contextmanager
    def _writes_paused(self) -> Iterator[None]:
        if not self._client.set(PAUSED, 1, ex=PAUSE_SECONDS, nx=True):
            raise InputError(f"another restore into {self._name} is running")
        done = threading.Event()

        def renew() -> None:
            while not done.wait(PAUSE_SECONDS / 4):
                with suppress(redis.RedisError):
                    self._client.expire(PAUSED, PAUSE_SECONDS)

        threading.Thread(target=renew, daemon=True).start()
        try:
            yield
        finally:
            done.set()
            self._client.unlink(PAUSED, *STAGED)

    def _stage(self, source: Store) -> None:
        head, log, items, users, events = STAGED
        for page in source.pages():
            pipeline = self._client.pipeline(transaction=False)
            records = codec.encode(change.write for change in page.changes)
            for (sequence, _), (_, subject, body) in zip(page.changes, records, strict=True):
                pipeline.zadd(log, {_PAIR.pack(sequence, 0) + body: sequence})
                if isinstance(subject, bytes):
                    pipeline.hset(items, subject, sequence)
                else:
                    pipeline.zadd(users, {_PAIR.pack(subject, sequence): 0})
            pipeline.execute()
        keys = source.event_keys()
        while some := dict(islice(keys, PAGE_LENGTH)):
            self._client.hset(events, mapping=some)
        fields = {"format": FORMAT_VERSION, "restored_at": page.head, **page.reached._asdict()}
        self._client.hset(head, mapping=fields)

    def skip_to(self, sequence: int) -> None:
        self._run(redis_scripts.SKIP, (sequence,))

    def scrub(self) -> None:
        with self._reaching():
            try:
                if self._client.info("persistence").get("aof_enabled"):
                    self._client.bgrewriteaof()
            except redis.ResponseError as error:
                logger.warning("the store %s did not rewrite its append-only file: %s", self._name, error)

    def close(self) -> None:
        self._connection.disconnect()
        self._client.close()
