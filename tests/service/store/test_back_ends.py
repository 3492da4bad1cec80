"""What is particular to SQLite or Redis, and how a models folder finds its store."""

import os
import shutil
import signal
import sqlite3
import time
from contextlib import closing

import pytest

from model.changes import Event
from model.errors import InputError
from service.store import (
    StoreUnavailable,
    open_folder_store,
    open_store,
    remember_store,
    remembered_epoch,
    resolve_store,
    without_password,
)
from tests.redis_server import RedisServer
from tests.stores import all_writes, erasure

EVENT = Event("person@example.org", "hat", 1.0)


def test_a_store_of_a_later_format_is_refused(place, store):
    store.head()
    if place.server:
        place.server.command("HSET", "idfree:head", "format", 2)
    else:
        with closing(sqlite3.connect(place.folder / "store.sqlite")) as connection:
            connection.execute("PRAGMA user_version = 2")
    with pytest.raises(InputError, match="format 2"):
        open_store(place.url)


def test_other_files_are_refused_and_left_alone(tmp_path):
    (tmp_path / "notes").write_text("notes " * 100)
    with closing(sqlite3.connect(tmp_path / "shop")) as connection:
        connection.execute("CREATE TABLE orders (id)")
    for name in ("notes", "shop"):
        before = (tmp_path / name).read_bytes()
        with pytest.raises(InputError, match="not an idfree store"):
            open_store(f"sqlite:///{tmp_path / name}")
        assert (tmp_path / name).read_bytes() == before


@pytest.mark.parametrize(
    "url", ["", "sqlite:///", "postgres://me:secret@127.0.0.1/db", "redis://:secret@127.0.0.1:port", "me:secret@here"]
)
def test_a_wrong_address_is_refused_without_its_password(url):
    with pytest.raises(InputError) as refusal:
        open_store(url)
    assert "secret" not in str(refusal.value)


@pytest.mark.parametrize(
    "url", ["redis://me:se@cret@host/0", "redis://:se/cret@host", "unix:///r.sock?password=secret"]
)
def test_passwords_are_hidden_wherever_they_stand(url):
    assert "cret" not in without_password(url)


def test_redis_survives_being_killed_and_the_store_reconnects(tmp_path):
    with RedisServer(tmp_path, password="secret") as server, open_store(server.url) as store:
        position = store.append([EVENT]).position
        store.head()
        server.kill()
        for call in (store.head, lambda: store.append([EVENT]), lambda: open_store(server.url).head()):
            with pytest.raises(StoreUnavailable) as failure:
                call()
            assert "secret" not in str(failure.value)
        server.start()
        assert (store.head(), all_writes(store)) == (position, [EVENT])
        with pytest.raises(InputError, match="password"):
            open_store(server.url.replace("secret", "wrong"))


def test_a_redis_that_hangs_times_out_and_its_late_answer_is_not_taken_for_the_next(tmp_path):
    with RedisServer(tmp_path) as server, open_store(server.url) as store:
        store.head()
        os.kill(server.pid, signal.SIGSTOP)
        with pytest.raises(StoreUnavailable):
            store.head()
        os.kill(server.pid, signal.SIGCONT)
        assert store.append([EVENT]).position == store.head()


def test_a_redis_that_evicts_is_refused_even_if_it_starts_late(tmp_path):
    server = RedisServer(tmp_path, "--maxmemory-policy", "allkeys-lru")
    with open_store(server.url) as early, server:
        with pytest.raises(InputError, match="allkeys-lru"):
            open_store(server.url)
        with pytest.raises(StoreUnavailable, match="allkeys-lru"):
            early.append([EVENT])


def test_a_full_redis_refuses_the_whole_batch(tmp_path):
    with RedisServer(tmp_path) as server, open_store(server.url) as store:
        position = store.append([EVENT]).position
        server.command("CONFIG", "SET", "maxmemory", 1)
        with pytest.raises(StoreUnavailable, match="maxmemory"):
            store.append([EVENT, EVENT])
        assert (store.head(), all_writes(store)) == (position, [EVENT])


def test_scrubbing_takes_an_erased_user_out_of_the_append_only_file(tmp_path):
    def on_disk():
        files = (tmp_path / "appendonlydir").glob("*.aof.*")
        return any(EVENT.user_id.encode() in path.read_bytes() for path in files)

    with RedisServer(tmp_path, "--rdbcompression", "no") as server, open_store(server.url) as store:
        store.append([EVENT, erasure(EVENT.user_id)])
        assert on_disk()
        store.scrub()
        while server.command("INFO", "persistence")["aof_rewrite_in_progress"]:
            time.sleep(0.02)
        assert not on_disk()


def test_a_folder_finds_the_store_it_was_last_served_from(tmp_path):
    own = resolve_store(tmp_path, None)
    assert own == f"sqlite:///{tmp_path}/store.sqlite"
    remember_store(tmp_path, "redis://127.0.0.1:1/0", "one")
    assert resolve_store(tmp_path, None) == "redis://127.0.0.1:1/0"
    remember_store(tmp_path, "redis://:secret@127.0.0.1:1/0", "two")
    assert "secret" not in (tmp_path / "store.json").read_text()
    with pytest.raises(InputError, match="--store"):
        resolve_store(tmp_path, None)
    assert resolve_store(tmp_path, own) == own
    assert remembered_epoch(tmp_path, own) is None
    assert remembered_epoch(tmp_path, "redis://:rotated@127.0.0.1:1/0") == "two"


def test_a_moved_folder_keeps_its_own_store_and_notices_its_loss(tmp_path):
    (old := tmp_path / "old").mkdir()
    with open_folder_store(old, None) as store:
        remember_store(old, resolve_store(old, None), store.append([EVENT]).position.epoch)
    new = shutil.move(old, tmp_path / "new")
    with open_folder_store(new, None) as store:
        assert all_writes(store) == [EVENT]
    (new / "store.sqlite").unlink()
    with pytest.raises(InputError, match="idfree store restore"):
        open_folder_store(new, None)
