import time

import pytest

from tests.service.api.support import features, ids, ok, post_events, refused, unique


def test_events_with_one_id_count_once(workers):
    user = unique("retrier")
    event = {"user_id": user, "item_id": "item-1", "event_id": unique("order")}
    first, second = ok(workers[0].post("/events", json=[event, event])), ok(workers[1].post("/events", json=event))
    assert (first["accepted"], first["duplicates"], second["accepted"], second["duplicates"]) == (1, 1, 0, 1)
    assert ok(workers[0].get(f"/users/{user}"))["count"] == 1


def test_an_event_may_come_before_its_item(workers):
    writer, reader = workers
    user, item = unique("early"), unique("late")
    answer = post_events(writer, user, [item], event_type="sniff")
    assert (answer["unknown_items"], answer["unknown_event_types"]) == ([item], ["sniff"])
    assert ok(reader.get(f"/recommend/{user}"))["source"] == "trending"
    ok(writer.post("/items", json={"id": item, "title": "Late", "features": features(5)}))
    assert ok(reader.get(f"/recommend/{user}"))["source"] == "personal"
    assert ids(reader.get(f"/recommend/{user}?only={item}")) == []
    assert ok(reader.get(f"/users/{user}?details=true"))["history"][0]["item"]["title"] == "Late"


def test_timestamps_are_epoch_or_iso_and_default_to_now(client):
    user, before = unique("dated"), time.time()
    moments = [None, "2020-01-01T01:00:00+01:00", 1_500_000_000, "2019-01-01"]
    ok(client.post("/events", json=[{"user_id": user, "item_id": "item-1", "timestamp": at} for at in moments]))
    *dated, latest = (row["timestamp"] for row in ok(client.get(f"/users/{user}"))["history"])
    assert dated == [1_500_000_000, 1_546_300_800, 1_577_836_800]
    assert before <= latest <= time.time()
    assert [row["timestamp"] for row in ok(client.get(f"/users/{user}?last=1"))["history"]] == [latest]


@pytest.mark.parametrize("moment", [1_700_000_000_000, "9999-01-01", "0001-01-01", -1, "yesterday", True, 10**400])
def test_a_wrong_timestamp_refuses_the_whole_list(client, moment):
    user = unique("future")
    events = [{"user_id": user, "item_id": "item-1"}, {"user_id": user, "item_id": "item-2", "timestamp": moment}]
    assert refused(client.post("/events", json=events)).startswith("[1].timestamp: ")
    refused(client.get(f"/users/{user}"), 404)


def test_an_erased_user_is_gone_at_once_from_every_route(workers):
    writer, reader = workers
    user = ok(reader.get("/audience/item-4"))["users"][0]["id"]
    assert ok(writer.delete(f"/users/{user}"))["existed"]
    for client in (reader, writer):
        refused(client.get(f"/users/{user}"), 404)
        assert ok(client.get(f"/recommend/{user}"))["source"] == "trending"
        audience = [found["id"] for found in ok(client.get("/audience/item-4?k=1000"))["users"]]
        sample = ok(client.get("/users?sample=1000"))["users"]
        assert min(len(audience), len(sample)) > 300 and user not in audience + sample
