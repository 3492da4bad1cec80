"""Writes and stores for tests."""

from contextlib import contextmanager

import numpy as np

from model.changes import Erasure, ItemWrite, user_key
from model.items import Item
from tests.redis_server import RedisServer

BACK_ENDS = ("sqlite", "redis")


@contextmanager
def store_url(back_end, folder):
    if back_end == "sqlite":
        yield f"sqlite:///{folder / 'live.sqlite'}"
    else:
        with RedisServer(folder / "redis") as server:
            yield server.url


def item_write(item_id, title="", sources=None, seed=0, **fields):
    """With a manifest's `sources`, the write suits that model."""
    random = np.random.default_rng(seed)
    features = {name: random.normal(size=source.dimensions).astype("f4") for name, source in (sources or {}).items()}
    fingerprints = {name: source.fingerprint for name, source in (sources or {}).items()}
    return ItemWrite(Item(item_id, title, **fields), features, fingerprints, None, 1.0)


def erasure(user_id, written_at=2.0):
    return Erasure(user_key(user_id), written_at)


def all_changes(store):
    return [change for page in store.pages() for change in page.changes]


def all_writes(store):
    return [change.write for change in all_changes(store)]
