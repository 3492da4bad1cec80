import base64
from concurrent.futures import ThreadPoolExecutor

import pytest

from service.catalogue import merge
from tests.service.api.support import at, features, ids, ok, post_events, refused, unique

ODD_IDS = ["0108775015", "108775015", "NA", "1e5", "a/b", "a b", "a%2Fb", "é", "e\u0301", "a//b/", " a", "a?b#c", "a+b"]


def test_odd_ids_stay_distinct_and_can_be_read_and_deleted(workers):
    writer, reader = workers
    ok(writer.post("/items", json=[{"id": name, "title": f"<{name}>", "features": features(1)} for name in ODD_IDS]))
    ok(writer.post("/events", json=[{"user_id": name, "item_id": name} for name in ODD_IDS]))
    for name in ODD_IDS:
        item = ok(reader.get(at("items", name)))
        assert (item["id"], item["title"]) == (name, f"<{name}>")
        assert [row["item_id"] for row in ok(reader.get(at("users", name)))["history"]] == [name]
        answer = reader.get(at("recommend", name), params={"only": ODD_IDS, "k": 50})
        assert ok(answer)["user"] == name
        assert set(ids(answer)) == set(ODD_IDS) - {name}
    for name in ODD_IDS:
        for route in ("items", "users"):
            assert ok(writer.delete(at(route, name))) == {"deleted": name, "existed": True}
            refused(reader.get(at(route, name)), 404)


@pytest.mark.parametrize("name", ["", ".", "..", "a/../b", "a\nb", "a\0", "x" * 257, 1.5, None, True])
def test_an_id_that_could_not_be_read_back_is_refused(workers, name):
    assert refused(workers[0].post("/items", json={"id": name})).startswith("id: ")
    assert refused(workers[0].post("/events", json={"user_id": name, "item_id": "a"})).startswith("user_id: ")


def test_a_url_never_reaches_a_lookalike_id(client):
    ok(client.post("/items", json=[{"id": "\ufffd"}, {"id": "plain"}]))
    assert "UTF-8" in refused(client.delete("/items/%FF"))
    refused(client.get("/items/plain%0A"), 404)
    ok(client.get(at("items", "\ufffd")))


def test_add_replace_delete_and_add_again_leaves_one_item_with_the_newest_vector(workers):
    writer, reader = workers
    name = unique("again")
    for theme in (1, 2):
        ok(writer.post("/items", json={"id": name, "features": features(theme, seed=70)}))
        ids(reader.get(f"/similar/{name}"))
    ok(writer.delete(f"/items/{name}"))
    refused(reader.get(f"/similar/{name}"), 404)
    ok(writer.post("/items", json={"id": name, "features": features(3, seed=70)}))
    for client in workers:
        found = {t: ids(client.post("/search", json={"features": features(t, seed=70), "k": 1000})) for t in (1, 2, 3)}
        assert found[3][0] == name and found[3].count(name) == 1
        assert name not in found[1] + found[2]


def test_a_price_patch_keeps_the_rest(workers):
    writer, reader = workers
    name = unique("patched")
    item = {"id": name, "title": "Mug", "brand": "Demo", "attributes": {"price": 9, "colour": "red", "box": {"w": 1}}}
    ok(writer.post("/items", json=item | {"features": features(4, seed=71)}))
    for target in (name, "item-77"):
        before, similar = ok(reader.get(f"/items/{target}")), ok(reader.get(f"/similar/{target}"))["items"]
        ok(writer.patch(f"/items/{target}", json={"attributes": {"price": 7.5}}))
        assert ok(reader.get(f"/items/{target}")) == before | {"attributes": before["attributes"] | {"price": 7.5}}
        assert ok(reader.get(f"/similar/{target}"))["items"] == similar
    ok(writer.patch(f"/items/{name}", json={"brand": None, "attributes": {"colour": None, "box": {"h": 2}}}))
    after = ok(reader.get(f"/items/{name}"))
    assert (after["title"], after["brand"], after["attributes"]) == ("Mug", "", {"price": 7.5, "box": {"w": 1, "h": 2}})


@pytest.mark.parametrize(
    ("target", "patch", "result"),
    [
        ({"a": {"b": "c"}}, {"a": {"b": "d", "c": None}}, {"a": {"b": "d"}}),
        ({"a": [{"b": "c"}]}, {"a": [1]}, {"a": [1]}),
        ({"e": None}, {"a": 1}, {"e": None, "a": 1}),
        ([1, 2], {"a": "b", "c": None}, {"a": "b"}),
        ({}, {"a": {"bb": {"ccc": None}}}, {"a": {"bb": {}}}),
    ],
)
def test_merging_follows_rfc_7396(target, patch, result):
    assert merge(target, patch) == result


def test_concurrent_patches_lose_nothing(workers):
    name = unique("contested")
    ok(workers[0].post("/items", json={"id": name}))

    def patch(number):
        ok(workers[number % 2].patch(f"/items/{name}", json={"attributes": {f"a{number}": number}}))

    with ThreadPoolExecutor(2) as pool:
        for pair in range(0, 40, 2):
            list(pool.map(patch, (pair, pair + 1)))
    assert ok(workers[1].get(f"/items/{name}"))["attributes"] == {f"a{number}": number for number in range(40)}


def test_a_list_with_one_bad_entry_writes_nothing(workers):
    writer, reader = workers
    name = unique("whole")
    detail = refused(writer.post("/items", json=[{"id": name}, {"id": "b", "features": {"text": [1.0]}}]))
    assert detail == "[1].features.text: has 1 numbers, not 24"
    refused(reader.get(f"/items/{name}"), 404)
    assert "[1].id" in refused(writer.patch("/items", json=[{"id": "item-78", "title": "Changed"}, {"id": name}]), 404)
    assert ok(reader.get("/items/item-78"))["title"] == "Item 78"


@pytest.mark.parametrize(
    ("number", "cause"),
    [("NaN", "finite"), ("Infinity", "finite"), ("1e999", "finite"), ("1e30", "too large"), ("0", "all zeros")],
)
def test_a_vector_that_would_harm_lists_is_refused(client, number, cause):
    vector = ",".join([number] + ["0"] * 23)
    for path, extra in (("/items", '"id": "harmful",'), ("/search", "")):
        detail = refused(client.post(path, content=f'{{{extra} "features": {{"text": [{vector}]}}}}'))
        assert "features.text" in detail and cause in detail


def test_a_model_on_precomputed_features_stores_titles_and_refuses_photos(service, client):
    name = unique("bare")
    photo = base64.b64encode(b"any").decode()
    assert "precomputed features" in refused(client.post("/items", json={"id": name, "image": photo}))
    assert "precomputed features" in refused(client.get("/search?q=mug"))
    assert "fetches no URL" in refused(client.post("/items", json={"id": name, "image": "https://shop.example/a.jpg"}))
    assert "features.audio" in refused(client.post("/items", json={"id": name, "features": {"audio": [1]}}))
    assert ok(client.post("/items", json={"id": name, "title": "Mug"}))["without_content"] == [name]
    assert client.get(f"/thumbnails/{name}").status_code == 204
    assert service.encoder_pids() == []


def test_an_alias_reads_as_its_item_but_cannot_change_it(client):
    name, variant, user = unique("product"), unique("variant"), unique("buyer")
    ok(client.post("/items", json={"id": name, "aliases": [variant], "features": features(1)}))
    assert ok(client.get(f"/items/{variant}"))["id"] == name
    assert post_events(client, user, [variant])["unknown_items"] == []
    assert name in refused(client.delete(f"/items/{variant}"), 409)
    assert name in refused(client.patch(f"/items/{variant}", json={"available": False}), 409)
