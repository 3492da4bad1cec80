import pytest

from tests.service.api.support import at, features, ids, ok, post_events, refused, unique


def test_an_unseen_user_with_a_known_history_gets_that_users_list(workers):
    writer, reader = workers
    history, twin = ok(reader.get("/users/user-3"))["history"], unique("twin")
    expected = ids(reader.get("/recommend/user-3?k=20"))
    assert ids(reader.post("/recommend", json={"history": [row["item_id"] for row in history], "k": 20})) == expected
    ok(writer.post("/events", json=[{"user_id": twin, **row} for row in history]))
    # The twin's events count towards popularity, so the known user's list is asked for again.
    assert ids(reader.get(f"/recommend/{twin}?k=20")) == ids(writer.get("/recommend/user-3?k=20"))


def test_an_event_changes_the_very_next_answer_of_every_worker(workers):
    user, seen = unique("clicker"), []
    assert ok(workers[0].get(f"/recommend/{user}"))["source"] == "trending"
    for turn in range(20):
        listed = ids(workers[turn % 2].get(f"/recommend/{user}"))
        assert len(listed) == 10 and not set(listed) & set(seen)
        seen.append(listed[0])
        post_events(workers[turn % 2], user, listed[:1])
    assert ok(workers[0].get(f"/recommend/{user}"))["source"] == "personal"


def test_the_oldest_of_a_thousand_events_keeps_its_item_out(workers):
    writer, reader = workers
    user, history = unique("collector"), [f"item-{8 * number + 5}" for number in range(1000)]
    ok(
        writer.post(
            "/events", json=[{"user_id": user, "item_id": i, "timestamp": 1e9 + n} for n, i in enumerate(history)]
        )
    )
    assert not set(ids(reader.get(f"/recommend/{user}?k=1000"))) & set(history)
    assert ids(reader.get(f"/recommend/{user}?only={history[0]}")) == []
    assert ids(reader.get(f"/recommend/{user}?only={history[0]}&include_seen=true")) == history[:1]


def test_a_narrow_filter_fills_the_page_or_returns_all_that_match(workers):
    writer, reader = workers
    twenty, three = [f"item-{991 * n + 7}" for n in range(20)], ["item-11", "item-9002", "item-19999"]
    patches = [{"id": item, "categories": [name]} for name, group in (("20", twenty), ("3", three)) for item in group]
    ok(writer.patch("/items", json=patches))
    user = unique("picky")
    post_events(writer, user, ["item-0", "item-8"])
    for path in (f"/recommend/{user}", "/trending", "/similar/item-1"):
        listed = ids(reader.get(path, params={"category": "20"}))
        assert len(listed) == 10 and set(listed) < set(twenty)
        assert sorted(ids(reader.get(path, params={"category": "3"}))) == sorted(three)
        assert sorted(ids(reader.get(path, params={"category": ["3", "20"], "k": 50}))) == sorted(twenty + three)


def test_conditions_all_hold_and_excluded_items_stay_out(workers):
    parameters = {"where": ["price<7", "colour=red"], "details": True, "k": 30}
    items = ok(workers[0].get("/recommend/user-1", params=parameters))["items"]
    assert len(items) == 30
    assert all(item["attributes"]["price"] < 7 and item["attributes"]["colour"] == "red" for item in items)
    rest = ids(workers[1].get("/recommend/user-1", params=parameters | {"exclude": items[0]["id"], "k": 29}))
    assert rest == [item["id"] for item in items[1:]]


@pytest.mark.parametrize("path", ["/recommend/user-1", "/trending", "/similar/item-1"])
def test_a_wrong_parameter_is_named(workers, path):
    for query, cause in {
        "catagory=toys": "catagory: unknown name",
        "k=0": "k: ",
        "k=1001": "k: ",
        "k=ten": "k: ",
        "diversity=nan": "diversity: ",
        "where=prize<5": "'prize'",
        "where=price": "where: ",
        "cursor=nonsense": "cursor: ",
        "cursor=AAAAAAAAAAAAAA&offset=3": "offset: ",
    }.items():
        assert cause in refused(workers[0].get(f"{path}?{query}"))


def test_unknown_names_are_refused_in_bodies_and_on_plain_routes(client):
    assert refused(client.post("/recommend", json={"histroy": []})) == "histroy: unknown name"
    assert refused(client.get("/items/item-1?detail=1")) == "detail: unknown name"
    assert refused(client.post("/events?dry_run=1", json={"user_id": "u", "item_id": "i"})) == "dry_run: unknown name"


@pytest.fixture
def tied(workers):
    """A user, and 300 items with one vector, which that user would like."""
    user, names = unique("pager"), [unique("tied") for _ in range(300)]
    ok(workers[0].post("/items", json=[{"id": name, "features": features(6)} for name in names]))
    post_events(workers[0], user, names[:1])
    return user


def test_pages_neither_repeat_nor_skip(workers, tied):
    path = f"/recommend/{tied}"
    whole = ok(workers[0].get(path, params={"k": 1000}))["items"]
    assert len({item["id"] for item in whole}) == 1000
    assert len({item["score"] for item in whole}) < 900
    by_offset, by_cursor, cursor = [], [], {}
    for page in range(20):
        by_offset += ids(workers[page % 2].get(path, params={"k": 50, "offset": 50 * page}))
        answer = ok(workers[page % 2].get(path, params={"k": 50, **cursor}))
        by_cursor += [item["id"] for item in answer["items"]]
        cursor = {"cursor": answer["cursor"]}
    assert by_offset == by_cursor == [item["id"] for item in whole]


def test_the_cursor_survives_clicks_between_pages(workers, tied):
    path, shown, cursor = f"/recommend/{tied}", [], {}
    before = ids(workers[0].get(path, params={"k": 1000}))
    for page in range(20):
        answer = ok(workers[page % 2].get(path, params={"k": 50, **cursor}))
        shown += [item["id"] for item in answer["items"]]
        cursor = {"cursor": answer["cursor"]}
        post_events(workers[page % 2], tied, shown[-1:])
    assert len(set(shown)) == 1000
    assert {place: item for place, item in enumerate(before) if item not in shown} == {}


def test_a_history_is_not_stored_and_its_unknown_ids_are_named(client):
    user = unique("visitor")
    answer = ok(client.post("/recommend", json={"user": user, "history": ["item-2", "nothing"], "explain": True}))
    assert answer["ignored"] == ["nothing"]
    assert {item for listed in answer["items"] for item in listed["explanation"]["because"]} == {"item-2"}
    refused(client.get(at("users", user)), 404)


def test_a_group_appears_once_and_seeing_one_is_seeing_all(workers):
    writer, reader = workers
    group, user, colours = unique("jumper"), unique("shopper"), [unique("colour") for _ in range(3)]
    ok(writer.post("/items", json=[{"id": name, "group_id": group, "features": features(2)} for name in colours]))
    assert len(ids(reader.get("/recommend/user-2", params={"only": colours}))) == 1
    post_events(writer, user, colours[:1])
    assert ids(reader.get(f"/recommend/{user}", params={"only": colours})) == []
