import pytest

from idfree.cli import main
from service.app import ROUTES
from tests.service.api.support import API_KEY, READ_KEY, ids, ok, refused

AS_READER = {"Authorization": f"Bearer {READ_KEY}"}
OPEN = {"GET /healthz", "GET /readyz"}
FOR_READERS = {
    "GET /recommend/{user}",
    "POST /recommend",
    "GET /trending",
    "GET /similar/{item}",
    "GET /search",
    "POST /search",
    "GET /thumbnails/{item}",
}


@pytest.mark.parametrize("route", sorted(set(ROUTES) - OPEN))
def test_every_route_asks_for_the_right_key(client, route):
    method, path = route.format(user="user-1", item="item-1").split()
    for header in ("", "Bearer", "Bearer wrong", f"Basic {API_KEY}", f"Bearer {API_KEY[:-1]}"):
        response = client.request(method, path, headers={"Authorization": header})
        assert response.status_code == 401 and response.headers["www-authenticate"] == "Bearer"
    status = client.request(method, path, headers=AS_READER).status_code
    assert status in (200, 204, 422) if route in FOR_READERS else status == 403


def test_the_read_key_gets_no_named_users_explanation(client):
    for response in (
        client.get("/recommend/user-1?explain=true", headers=AS_READER),
        client.post("/recommend", json={"user": "user-1", "explain": True}, headers=AS_READER),
        client.get("/search?q=mug&user=user-1&explain=true", headers=AS_READER),
    ):
        assert refused(response, 403).startswith("explain: ")
    own = ok(client.post("/recommend", json={"history": ["item-1"], "explain": True}, headers=AS_READER))
    assert "explanation" in own["items"][0]


@pytest.mark.parametrize("path", ["/recommend/user-1", "/trending", "/similar/item-1"])
def test_the_read_key_sees_and_filters_by_public_attributes_only(client, path):
    query = f"{path}?details=true&where=colour=red"
    for _ in range(2):  # The second time, the options come from the cache, which must keep the keys apart.
        assert set(ok(client.get(query))["items"][0]["attributes"]) == {"price", "colour"}
        assert ok(client.get(query, headers=AS_READER))["items"][0]["attributes"] == {"colour": "red"}
        assert ids(client.get(f"{path}?where=price<9"))
        assert "'price'" in refused(client.get(f"{path}?where=price<9", headers=AS_READER), 403)


def test_only_the_named_origins_may_read_answers(client):
    for origin, allowed in (("https://shop.example", "https://shop.example"), ("https://other.example", None)):
        response = client.get("/recommend/user-1", headers=AS_READER | {"Origin": origin})
        assert response.headers.get("access-control-allow-origin") == allowed


def test_the_pages_need_no_key_and_load_nothing_from_other_hosts(client):
    for path in ("/", "/docs"):
        page = client.get(path, headers={"Authorization": ""})
        assert page.status_code == 200 and "<script" in page.text and "://" not in page.text
    assert client.get("/").headers["content-security-policy"].startswith("default-src 'self';")
    refused(client.get("/console/..%2Fsettings.py"), 404)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--host", "0.0.0.0"], "needs a key"),
        (["--host", ""], "needs a key"),
        (["--read-key", "a"], "IDFREE_API_KEY"),
        (["--read-key", "a", "--api-key", "a"], "must differ"),
        (["--workers", "0"], "workers: "),
        ([], "not a folder of models"),
    ],
)
def test_unsafe_or_wrong_options_are_refused(tmp_path, capsys, options, cause):
    assert main(["serve", "--models", str(tmp_path / "absent"), *options]) == 2
    assert cause in capsys.readouterr().err
