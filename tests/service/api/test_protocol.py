"""The shortcut for GET /recommend/{user}, and what is counted and logged."""

from contextlib import ExitStack

import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.service.api.support import head, ok, post_events, read_answer, refused, unique, wire


@pytest.mark.parametrize(
    "target",
    [
        "user-1",
        "nobody?k=3",
        "a%2Fb+c",
        "user-1?k=2&k=3&explain=1&details=yes",
        "user-1?category=theme-1&category=theme%2D2&exclude=item-1&diversity=0.5",
        "user-1?only=item-1&only=item-2&include_seen=true",
        "user-1?&&offset=400",
        "user-1?cursor=",
        "user-1?k=",
        "user-1?only=",
        "user-1?category=",
        "user-1?where=colour+=+red",
        "user-1?where=weight<1",
        "user-1?category=%FF",
        "%FF",
        "",
    ],
)
def test_the_shortcut_and_fastapi_give_the_same_answer(service, target):
    with wire(service) as (send, incoming):
        send(head(f"/recommend/{target}"))
        quick = read_answer(incoming)
        send(head(f"/recommend/{target}", "Content-Length: 0"))
        assert read_answer(incoming) == quick


def test_pipelined_requests_are_answered_in_order(service):
    targets = ["/recommend/user-1", "/recommend/user-2", "/users/user-5", "/recommend/user-6", "/recommend/user-7"]
    with wire(service) as (send, incoming):
        send(b"".join(map(head, targets)))
        assert [read_answer(incoming)[1]["user"] for _ in targets] == [target.split("/")[2] for target in targets]


def test_requests_in_one_batch_keep_their_own_answers_and_errors(service):
    targets = [f"/recommend/user-{n}?k={n % 3 + 1}{'&where=weight<1' * (n % 10 == 0)}" for n in range(100, 200)]
    with ExitStack() as stack:
        wires = [stack.enter_context(wire(service)) for _ in targets]
        for (send, _), target in zip(wires, targets, strict=True):
            send(head(target))
        answers = [read_answer(incoming) for _, incoming in wires]
    alone = [service.client.get(target) for target in targets]
    assert answers == [(response.status_code, response.json()) for response in alone]
    assert sum(status == 422 for status, _ in answers) == 10


def test_metrics_add_up_across_workers(workers):
    def counts(client):
        families = text_string_to_metric_families(client.get("/metrics").text)
        samples = [s for family in families for s in family.samples if s.labels.get("route") == "GET /recommend/{user}"]
        succeeded = sum(s.value for s in samples if s.labels.get("status") == "200")
        return succeeded, sum(s.value for s in samples if s.name == "idfree_request_seconds_count")

    succeeded, timed = counts(workers[0])
    for client in workers * 3:
        ok(client.get("/recommend/user-1"))
        refused(client.get("/recommend/user-1?k=0"))
    ok(workers[1].get("/healthz"))  # A request is counted just after it is answered.
    assert counts(workers[0]) == counts(workers[1]) == (succeeded + 6, timed + 12)
    assert ok(workers[1].get("/stats"))["routes"]["GET /recommend/{user}"]["requests"] == timed + 12


def test_logs_are_json_with_request_ids_and_no_user_ids(service, client):
    user = unique("private-person")
    post_events(client, user, ["item-1"])
    refused(client.get(f"/recommend/{user}?k=0"))
    refused(client.get(f"/no-such-route/{user}"), 404)
    refused(client.get(f"/search?user={user}"))
    assert client.delete(f"/users/{user}", headers={"X-Request-Id": "trace-7"}).headers["x-request-id"] == "trace-7"
    assert client.get("/healthz", headers={"X-Request-Id": 'a"b'}).headers["x-request-id"] != 'a"b'
    (record,) = (record for record in service.log_records() if record.get("request_id") == "trace-7")
    assert (record["route"], record["status"]) == ("DELETE /users/{user}", 200)
    assert user not in service.log + client.get("/metrics").text
