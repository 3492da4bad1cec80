import subprocess

import pytest
import redis

from service.store import open_store
from tests.redis_server import RedisServer
from tests.stores import BACK_ENDS


@pytest.fixture(scope="session")
def shared_redis(tmp_path_factory):
    with RedisServer(tmp_path_factory.mktemp("redis")) as server:
        yield server


class Place:
    """A store's address, and the ways in which an operator reaches past the interface."""

    def __init__(self, back_end, folder, server):
        self.folder, self.server = folder, server
        self.url = server.url if back_end == "redis" else f"sqlite:///{folder / 'store.sqlite'}"

    def empty(self):
        if self.server:
            self.server.command("FLUSHALL")
        for path in self.folder.glob("store.sqlite*"):
            path.unlink()

    def data(self):
        if not self.server:
            # Read by another process: closing a file here would drop this process's SQLite locks.
            return subprocess.check_output(["cat", *self.folder.glob("store.sqlite*")])
        self.server.command("CONFIG", "SET", "rdbcompression", "no")
        with redis.Redis.from_url(self.url) as client:
            return b"".join(key + client.dump(key) for key in client.scan_iter())


@pytest.fixture(params=BACK_ENDS)
def place(request, tmp_path):
    place = Place(
        request.param, tmp_path, request.getfixturevalue("shared_redis") if request.param == "redis" else None
    )
    place.empty()
    return place


@pytest.fixture
def store(place):
    with open_store(place.url) as store:
        yield store
