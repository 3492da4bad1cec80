"""Swaps, refused bundles, retraining and restarts, under a service with two workers and no key."""

import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import count

import polars as pl
import pytest

from idfree.cli import main
from model.manifest import FeatureSource
from model.versions import activate, active_version, open_version, publish
from tests.running_service import RunningService, eventually
from tests.service.api.support import features, ids, ok, post_events, refused, unique
from tests.stores import BACK_ENDS, store_url


@pytest.fixture(scope="module", params=BACK_ENDS)
def shop(request, shop_models, tmp_path_factory):
    folder = tmp_path_factory.mktemp("versions")
    models = shutil.copytree(shop_models, folder / "models")
    with store_url(request.param, folder) as store, RunningService(models, store, workers=2) as service:
        service.models = models
        yield service


def run(shop, *words):
    """With no --store: the folder remembers the one it is served from."""
    assert main([*map(str, words), "--models", str(shop.models)]) == 0


def wait_for_active(shop, clients):
    version = active_version(shop.models)
    eventually(lambda: all(ok(client.get("/trending"))["model"] == version for client in clients))


@contextmanager
def load(shop):
    """Reads and writes that must all succeed. Yields the acknowledged events of each user."""
    stop, acknowledged = threading.Event(), {unique("busy"): [] for _ in range(3)}

    def work(user):
        with shop.connect() as client:
            for number in count():
                if stop.wait(0.02):
                    return
                listed = ids(client.get(f"/recommend/{user}"))
                assert len(listed) == 10 and not set(listed) & set(acknowledged[user])
                if number % 5 == 0 and len(acknowledged[user]) < 150:
                    post_events(client, user, listed[:1])
                    acknowledged[user].append(listed[0])

    with ThreadPoolExecutor(len(acknowledged)) as pool:
        running = [pool.submit(work, user) for user in acknowledged]
        try:
            yield acknowledged
        finally:
            stop.set()
    for future in running:
        future.result()


def test_twenty_swaps_under_load_fail_no_request(shop):
    versions = [publish(open_version(shop.models), shop.models, activate=False), active_version(shop.models)]
    with shop.each_worker() as clients:
        with load(shop) as acknowledged:
            for swap in range(20):
                activate(shop.models, versions[swap % 2])
                wait_for_active(shop, clients)
        for user, items in acknowledged.items():
            for client in clients:
                assert [row["item_id"] for row in ok(client.get(f"/users/{user}"))["history"]] == items


def truncated(bundle, models):
    version = publish(bundle, models, activate=False)
    largest = max((models / version).glob("*.npy"), key=lambda path: path.stat().st_size)
    largest.write_bytes(largest.read_bytes()[:100])
    (models / "ACTIVE.test").write_text(f"{version}\n{(models / 'ACTIVE').read_text()}")
    (models / "ACTIVE.test").replace(models / "ACTIVE")
    return f"{largest.name} has 100 bytes"


def with_other_encoder(bundle, models):
    bundle.manifest.sources["text"] = FeatureSource(dimensions=24, encoder="another-encoder")
    publish(bundle, models)
    return "needs another-encoder"


@pytest.mark.parametrize("activate_bad", [truncated, with_other_encoder])
def test_a_bad_bundle_is_refused_with_the_reason_while_the_old_one_serves(shop, activate_bad):
    good = active_version(shop.models)
    ok(shop.client.post("/items", json={"id": unique("stored"), "features": features(1)}))
    with shop.each_worker() as clients, load(shop):
        reason = activate_bad(open_version(shop.models), shop.models)
        eventually(lambda: all(ok(client.get("/model"))["refused"] for client in clients))
        for client in clients:
            model = ok(client.get("/model"))
            assert model["version"] == good == ok(client.get("/readyz"))["model"]
            assert model["refused"]["version"] == active_version(shop.models) and reason in model["refused"]["reason"]
        assert reason in shop.log
        run(shop, "models", "rollback")
        assert ok(clients[0].get("/model"))["refused"] is None


def test_writes_carry_through_restart_retrain_and_rollback(shop, tmp_path):
    client, buyer, new = shop.client, unique("buyer"), unique("new")
    sold_out, deleted, *_ = ids(client.get("/recommend/user-2"))
    ok(client.post("/items", json={"id": new, "features": features(2)}))
    post_events(client, buyer, ["item-2", new])
    ok(client.patch(f"/items/{sold_out}", json={"available": False}))
    ok(client.delete(f"/items/{deleted}"))
    ok(client.delete("/users/user-10"))

    def check():
        with shop.each_worker() as clients:
            wait_for_active(shop, clients)
            for client in clients:
                lists = [client.get(f"{path}?k=1000") for path in ("/recommend/user-2", "/trending", "/similar/item-1")]
                for listed in map(ids, [*lists, client.post("/search", json={"features": features(2), "k": 1000})]):
                    assert len(listed) > 200 and listed.count(new) == 1 and not {sold_out, deleted} & set(listed)
                assert [row["item_id"] for row in ok(client.get(f"/users/{buyer}"))["history"]] == ["item-2", new]
                refused(client.get("/users/user-10"), 404)
                assert "user-10" not in {user["id"] for user in ok(client.get("/audience/item-3?k=1000"))["users"]}
        run(shop, "recommend", "--out", tmp_path / "lists.parquet", "-k", 50)
        exported = pl.read_parquet(tmp_path / "lists.parquet")
        assert new in exported["item_id"] and not {sold_out, deleted} & set(exported["item_id"])
        assert buyer in exported["user_id"] and "user-10" not in exported["user_id"]

    check()
    first = active_version(shop.models)
    run(shop, "retrain", "--force", "--set", "max_epochs=1")
    assert open_version(shop.models).item_ids.get(new) is not None
    check()
    assert shop.stop() == 0
    shop.start()
    check()
    run(shop, "models", "rollback")
    assert active_version(shop.models) == first
    check()


def test_without_a_key_foreign_hosts_and_origins_are_refused(shop):
    for path in ("/recommend/user-1", "/users/user-1", "/"):
        for host in ("shop.example", "localhost.shop.example", "127.0.0.1.shop.example", "["):
            assert refused(shop.client.get(path, headers={"Host": host}), 403).startswith("Host: ")
        for origin in ("https://shop.example", "null", "http://127.0.0.1:1"):
            assert refused(shop.client.get(path, headers={"Origin": origin}), 403).startswith("Origin: ")
        for headers in ({"Host": "localhost:80"}, {"Host": "[::1]"}, {"Origin": shop.url}):
            assert shop.client.get(path, headers=headers).status_code == 200
