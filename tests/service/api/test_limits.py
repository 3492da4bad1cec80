"""The workers here run under a cap on memory."""

import asyncio
import json
import time
from contextlib import ExitStack, suppress

import pytest

from model.query import Query
from service import limits
from service.answers import View
from service.batcher import Batcher
from service.live import Live, Loaded
from service.store import open_folder_store
from service.store.replay import load_state
from tests.running_service import eventually
from tests.service.api.support import head, ok, read_answer, refused, unique, wire

EVENT = {"user_id": "u", "item_id": "i"}


def nested(depth):
    return "[" * depth + "]" * depth


PAST_A_LIMIT = {
    "events": ("/events", json.dumps([EVENT] * (limits.EVENTS_PER_BATCH + 1)), "at most 10000"),
    "items": ("/items", json.dumps([{"id": "a"}] * (limits.ITEMS_PER_BATCH + 1)), "at most 1000"),
    "text": ("/items", json.dumps({"id": "a", "title": "x" * (limits.TEXT_LENGTH + 1)}), "title: "),
    "attributes": ("/items", json.dumps({"id": "a", "attributes": {"a": "x" * 70_000}}), "attributes: "),
    "depth": ("/items", f'{{"id": "a", "attributes": {{"a": {nested(8)}}}}}', "nested more than 8"),
    "nesting": ("/events", nested(100_000), "recursion limit"),
    "integer": ("/items", json.dumps({"id": "a", "attributes": {"a": 2**64}}), "64 bits"),
    "nan": ("/items", '{"id": "a", "attributes": {"a": [NaN]}}', "finite"),
    "history": ("/recommend", json.dumps({"history": ["a"] * (limits.HISTORY_LENGTH + 1)}), "history: "),
    "conditions": ("/recommend", json.dumps({"where": ["a=1"] * (limits.CONDITIONS + 1)}), "where: "),
    "categories": ("/recommend", json.dumps({"category": ["a"] * (limits.CATEGORY_FILTERS + 1)}), "category: "),
    "fields": ("/events", json.dumps(dict.fromkeys(range(5000))), "fields are unknown"),
    "surrogate": ("/events", '{"user_id": "\\ud800", "item_id": "a"}', "not valid JSON"),
    "bytes": ("/events", b'{"user_id": "\xff", "item_id": "a"}', "not valid JSON"),
    "empty": ("/events", "", "not valid JSON"),
    "scalar": ("/events", "3", "body: "),
}


@pytest.mark.parametrize("name", PAST_A_LIMIT)
def test_a_body_past_a_limit_is_refused_with_the_cause(client, name):
    path, body, cause = PAST_A_LIMIT[name]
    assert cause in refused(client.post(path, content=body))


def test_bodies_at_the_limits_are_taken(client):
    user = unique("heavy")
    events = [{"user_id": user, "item_id": f"item-{number}"} for number in range(limits.EVENTS_PER_BATCH)]
    assert ok(client.post("/events", json=events))["accepted"] == limits.EVENTS_PER_BATCH
    history = [event["item_id"] for event in events]
    assert len(ok(client.post("/recommend", json={"user": user, "history": history, "k": 1000}))["items"]) == 1000
    ok(client.delete(f"/users/{user}"))


def test_patches_cannot_grow_an_item_past_the_limits(client):
    name = unique("growing")
    ok(client.post("/items", json={"id": name, "attributes": {"a": "x" * 40_000}}))
    assert "attributes: " in refused(client.patch(f"/items/{name}", json={"attributes": {"b": "x" * 40_000}}))


def test_json_that_would_swell_in_memory_is_refused_unparsed(client):
    assert "JSON values" in refused(client.post("/items", content=b"[" + b"{}," * 10_000_000 + b"{}]"), 413)


def test_a_declared_size_is_refused_before_the_body_is_sent(service):
    with wire(service) as (send, incoming):
        send(head("/events", f"Content-Length: {10**12}", method="POST"))
        assert read_answer(incoming) == (413, {"detail": "body: larger than 8 MiB"})


def test_a_chunked_body_is_refused_before_it_ends(service):
    with wire(service) as (send, incoming):
        send(head("/events", "Transfer-Encoding: chunked", method="POST"))
        for _ in range(9):
            send(b"100000\r\n" + b" " * limits.MEBIBYTE + b"\r\n")
        assert read_answer(incoming)[0] == 413


@pytest.mark.parametrize("start", [b"GET /recommend/", b"GET /healthz HTTP/1.1\r\nX-Filler: "])
def test_an_endless_head_is_cut_off(service, start):
    with wire(service) as (send, incoming):
        send(start + b"a" * (limits.HEAD_BYTES + 1 - len(start)))
        assert read_answer(incoming)[0] == 431


def test_a_head_that_stalls_is_cut_off_and_finished_requests_are_not(service):
    request, chunked = head("/recommend/user-1"), head("/recommend", "Transfer-Encoding: chunked", method="POST")
    finished = [[request[:20], request[20:]], [chunked + b'11\r\n{"user":"user-1"}\r\n', b"0\r\n\r\n"]]
    with ExitStack() as stack:
        patient = [stack.enter_context(wire(service)) for _ in finished]
        for (send, incoming), pieces in zip(patient, finished, strict=True):
            for piece in pieces:
                send(piece)
                time.sleep(0.2)  # So that the pieces arrive apart.
            assert read_answer(incoming)[0] == 200
        send, incoming = stack.enter_context(wire(service))
        send(request[:-2])
        assert read_answer(incoming) == (408, {"detail": "URL and headers: did not arrive within 15 seconds"})
        assert incoming.read() == b""
        for send, incoming in patient:
            send(request)
            assert read_answer(incoming)[0] == 200


def test_reads_past_the_queue_are_shed_and_the_next_are_served(shop_bundle, tmp_path):
    async def ask(batcher, count):
        asked = (batcher.ask(Query("user-1"), View(False, None)) for _ in range(count))
        return await asyncio.gather(*asked, return_exceptions=True)

    with open_folder_store(tmp_path, None) as store:
        live = Live()
        live.adopt(Loaded(store, *load_state(shop_bundle, store)))
        batcher = Batcher(live)
        (alone,) = asyncio.run(ask(batcher, 1))
        answers = asyncio.run(ask(batcher, limits.OPEN_REQUESTS + 3))
        assert len(alone["items"]) == 10
        assert [refusal.status for refusal in answers[-3:]] == [503] * 3
        assert answers[0] == alone == asyncio.run(ask(batcher, 1))[0]


def test_too_many_open_bodies_are_shed_and_the_room_comes_back(service):
    """Eleven unfinished bodies of 31 MiB: however they fall on two workers, one has no room."""
    shed = service.log.count('"status":429')
    with ExitStack() as stack:
        for _ in range(11):
            send, _ = stack.enter_context(wire(service))
            with suppress(ConnectionError):
                send(head("/items", f"Content-Length: {32 * limits.MEBIBYTE}", method="POST") + b" " * (31 << 20))
        eventually(lambda: service.log.count('"status":429') > shed)
        ok(service.client.get("/recommend/user-1"))
    padded = b'{"id": "roomy"}' + b" " * (31 << 20)
    eventually(lambda: service.client.post("/items", content=padded).status_code == 200)


@pytest.mark.parametrize("charset", ["utf-8", "unicode_escape", "utf-16", "hex", "no-such"])
@pytest.mark.parametrize("name", ["title", "categories", "attributes", "image", "\\ud800"])
def test_a_form_in_any_charset_lets_no_surrogate_in(client, charset, name):
    fields = {"id": unique("form"), name: '["\\ud800"]' if name == "categories" else "\\ud800"}
    parts = [f'--b\r\nContent-Disposition: form-data; name="{key}"\r\n\r\n{text}\r\n' for key, text in fields.items()]
    headers = {"Content-Type": f"multipart/form-data; boundary=b; charset={charset}"}
    response = client.post("/items", content="".join(parts) + "--b--\r\n", headers=headers)
    if response.status_code == 200:
        assert ok(client.get(f"/items/{fields['id']}"))[name] == "\\ud800"
    else:
        refused(response)
