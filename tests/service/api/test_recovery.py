"""What a caller sees while a part fails, and that the service mends itself."""

import os
import shutil
import signal
from contextlib import ExitStack

import orjson
import psutil
import pytest

from idfree.cli import main
from model.versions import active_version, open_version, publish
from tests.redis_server import RedisServer
from tests.running_service import RunningService, eventually
from tests.service.api.support import head, ids, ok, post_events, read_answer, refused, unique, wire

EVENT = {"user_id": "anyone", "item_id": "item-1"}


@pytest.fixture(scope="module")
def shop(shop_models, tmp_path_factory):
    """Pinned to the version that was active before the newest."""
    folder = tmp_path_factory.mktemp("recovery")
    models = shutil.copytree(shop_models, folder / "models")
    pinned = active_version(models)
    publish(open_version(models), models)
    with (
        RedisServer(folder / "redis") as redis,
        RunningService(models, redis.url, arguments=["--version", pinned]) as it,
    ):
        it.models, it.redis, it.pinned = models, redis, pinned
        yield it


def wait_until_ready(shop):
    eventually(lambda: shop.client.get("/readyz").status_code == 200)
    assert "degraded" not in ok(shop.client.get("/recommend/user-1"))
    ok(shop.client.post("/events", json=EVENT))


def replace_worker(shop):
    (worker,) = shop.worker_pids()
    os.kill(worker, signal.SIGKILL)
    eventually(lambda: worker not in shop.worker_pids())
    shop.client.close()
    shop.client = shop.connect()


def test_a_named_version_is_served_whatever_is_active(shop):
    model = ok(shop.client.get("/model"))
    assert model["version"] == shop.pinned != active_version(shop.models)
    assert [version["serving"] for version in model["versions"]].count(True) == 1


@pytest.mark.parametrize("fault", [signal.SIGKILL, signal.SIGSTOP])
def test_while_the_store_is_down_writes_fail_and_reads_go_on_degraded(shop, fault):
    client = shop.client
    deleted = ids(client.get("/recommend/user-1"))[0]
    ok(client.delete(f"/items/{deleted}"))
    os.kill(shop.redis.pid, fault)
    try:
        eventually(lambda: ok(client.get("/recommend/user-1")).get("degraded"))
        assert deleted not in ids(client.get("/recommend/user-1?k=1000"))
        assert all(ok(client.get(path))["degraded"] for path in ("/trending", "/similar/item-3", "/users/user-1"))
        for response in (client.post("/events", json=EVENT), client.delete("/users/user-1"), client.get("/readyz")):
            assert "store cannot be reached" in refused(response, 503) and response.headers["retry-after"]
        assert "idfree_degraded 1.0" in client.get("/metrics").text
        ok(client.get("/healthz"))
    finally:
        if fault == signal.SIGSTOP:
            os.kill(shop.redis.pid, signal.SIGCONT)
        else:
            shop.redis.kill()
            shop.redis.start()
    wait_until_ready(shop)


def test_an_emptied_store_asks_for_a_restore_and_gets_its_writes_back(shop, tmp_path):
    user, backup = unique("loyal"), str(tmp_path / "backup")
    post_events(shop.client, user, ["item-3"])
    ok(shop.client.delete("/users/user-9"))
    assert main(["store", "backup", backup, "--models", str(shop.models)]) == 0
    shop.redis.command("FLUSHALL")
    refused(shop.client.post("/events", json=EVENT), 503)
    eventually(lambda: "idfree store restore" in refused(shop.client.get("/readyz"), 503))
    refused(shop.client.get("/users/user-9"), 404)
    assert ok(shop.client.get(f"/users/{user}"))["degraded"]

    replace_worker(shop)  # The new one knows of no erasure, so it must not answer from the bundle alone.
    assert "idfree store restore" in refused(shop.client.get("/users/user-9"), 503)
    assert "idfree store restore" in refused(shop.client.get("/recommend/user-9"), 503)

    assert main(["store", "restore", backup, "--models", str(shop.models)]) == 0
    wait_until_ready(shop)
    refused(shop.client.get("/users/user-9"), 404)

    post_events(shop.client, user, ["item-4"])
    assert main(["store", "restore", backup, "--discard-newer", "--models", str(shop.models)]) == 0
    wait_until_ready(shop)
    assert [row["item_id"] for row in ok(shop.client.get(f"/users/{user}"))["history"]] == ["item-3"]


def post_at_once(shop, events):
    """A request for each event, all of which the worker finds waiting when it wakes."""
    (worker,) = shop.worker_pids()
    with ExitStack() as stack:
        wires = [stack.enter_context(wire(shop)) for _ in events]
        for send, incoming in wires:
            send(head("/healthz"))
            read_answer(incoming)
        os.kill(worker, signal.SIGSTOP)
        for (send, _), body in zip(wires, map(orjson.dumps, events), strict=True):
            send(head("/events", f"Content-Length: {len(body)}", method="POST") + body)
        os.kill(worker, signal.SIGCONT)
        return [read_answer(incoming) for _, incoming in wires]


def test_a_flood_of_writes_is_shed_and_what_was_acknowledged_is_kept(shop):
    user = unique("flood")
    statuses = [status for status, _ in post_at_once(shop, [EVENT | {"user_id": user}] * 600)]
    assert {200, 429} <= set(statuses) <= {200, 429, 503}
    assert ok(shop.client.get(f"/users/{user}"))["count"] == statuses.count(200)


def test_requests_that_share_an_append_each_learn_of_their_own_duplicates(shop):
    users = [unique("sharer") for _ in range(30)]
    answers = post_at_once(shop, [EVENT | {"user_id": user, "event_id": f"e{n % 10}"} for n, user in enumerate(users)])
    stored = [shop.client.get(f"/users/{user}").status_code == 200 for user in users]
    assert [answer["accepted"] for _, answer in answers] == stored and sum(stored) == 10


def test_shutdown_finishes_the_requests_in_flight_and_leaves_no_process(shop):
    body, children = orjson.dumps(EVENT), psutil.Process(shop.pid).children()
    with wire(shop) as (send, incoming), wire(shop) as (send_idle, idle):
        send(head("/events", f"Content-Length: {len(body)}", "Expect: 100-continue", method="POST"))
        assert incoming.read(25) == b"HTTP/1.1 100 Continue\r\n\r\n"
        send_idle(head("/recommend/user-1"))
        read_answer(idle)
        shop.process.send_signal(signal.SIGINT)
        assert idle.read() == b""
        send(body)
        assert read_answer(incoming)[0] == 200
    assert shop.process.wait(60) == 0
    assert children and not any(child.is_running() for child in children)


def test_a_folder_with_no_usable_version_ends_the_service_with_the_reason(shop_models, tmp_path):
    models = shutil.copytree(shop_models, tmp_path / "models")
    next(models.glob("*/*.faiss")).unlink()
    with pytest.raises(RuntimeError, match=r"(?s)status 2.*idfree: bundle \S+ is damaged") as failure:
        RunningService(models).start()
    assert "Traceback" not in str(failure.value)
