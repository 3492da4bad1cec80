"""The console's flows, in Chromium, against a real service on the demo shop."""

import re
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.running_service import RunningService

KEY, READ_KEY = "console-key", "read-key"
SCRIPT = "<script>document.title='ran'</script><img src=x onerror=\"document.title='ran'\">"

pytestmark = pytest.mark.skipif(not shutil.which("chromium"), reason="chromium is not on PATH")
expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture(scope="module")
def shop(demo_models, tmp_path_factory):
    with RunningService(shutil.copytree(demo_models, tmp_path_factory.mktemp("console") / "models")) as service:
        yield service


@pytest.fixture(scope="module")
def locked(shop_models, tmp_path_factory):
    """Behind keys, and on precomputed features."""
    models = shutil.copytree(shop_models, tmp_path_factory.mktemp("locked") / "models")
    with RunningService(models, env={"IDFREE_API_KEY": KEY, "IDFREE_READ_KEY": READ_KEY}) as service:
        yield service


@pytest.fixture
def visit(browser):
    """Opens a view. The test fails on a request to another host, or a console error other than those it expects."""
    context, faults = browser.new_context(), []

    def open_view(service, view, expected_errors=()):
        def note(text):
            if not any(expected in text for expected in expected_errors):
                faults.append(text)

        page = context.new_page()
        page.on("console", lambda message: message.type == "error" and note(message.text))
        page.on("pageerror", lambda error: faults.append(str(error)))
        page.on(
            "request", lambda sent: sent.url.removeprefix("blob:").startswith(service.url) or faults.append(sent.url)
        )
        page.goto(f"{service.url}/#{view}")
        return page

    yield open_view
    context.close()
    assert faults == []


def expect_list(page, region, answer):
    """The region shows the same items as the API's answer, in order."""
    titles = [item["title"] or item["id"] for item in answer.raise_for_status().json()["items"]]
    assert titles
    expect(page.locator(f"#{region} .title")).to_have_text(titles)


def recommended(service, user, **parameters):
    return service.client.get(f"/recommend/{user}", params={"k": 20, "details": True, **parameters})


def test_a_users_history_stands_beside_their_list_with_pictures_and_reasons(visit, shop):
    page = visit(shop, "users?id=customer-001")
    expect_list(page, "recommended", recommended(shop, "customer-001"))
    history = shop.client.get("/users/customer-001", params={"details": True}).json()["history"]
    seen = list(dict.fromkeys(event["item"]["title"] for event in reversed(history)))
    expect(page.locator("#history .title")).to_have_text(seen)
    expect(page.locator("#recommended .card > .picture img")).to_have_count(20)
    expect(page.locator("#recommended .card img").first).to_have_js_property("naturalWidth", 288)
    assert page.locator("#recommended .cause b").first.inner_text() in seen

    page.get_by_role("button", name="Random user").click()
    expect(page.get_by_label("User id")).not_to_have_value("customer-001")
    expect_list(page, "recommended", recommended(shop, page.get_by_label("User id").input_value()))
    page.go_back()
    expect_list(page, "recommended", recommended(shop, "customer-001"))


def test_filters_and_diversity_are_controls(visit, shop):
    page = visit(shop, "users?id=customer-002")
    page.get_by_label("Diversity").fill("0.9")
    assert recommended(shop, "customer-002", diversity=0.9).json() != recommended(shop, "customer-002").json()
    expect_list(page, "recommended", recommended(shop, "customer-002", diversity=0.9))
    page.locator("#filters").get_by_label("Category").fill("Kitchen")
    page.get_by_label("Conditions").fill("price<60, price>15")
    page.get_by_label("Include seen").check()
    filters = {"category": "Kitchen", "where": ["price<60", "price>15"], "include_seen": True, "diversity": 0.9}
    expect_list(page, "recommended", recommended(shop, "customer-002", **filters))


def test_empty_loading_and_error_states(visit, shop):
    page = visit(shop, "users?id=nobody", expected_errors=["404", "422", "ERR_INTERNET_DISCONNECTED"])
    expect(page.locator("#history")).to_contain_text("No history")
    expect(page.locator("#recommended")).to_contain_text("gets the trending list")

    def filter_by(conditions):
        page.get_by_label("Conditions").fill(conditions)
        page.keyboard.press("Enter")

    filter_by("price<0")
    expect(page.locator("#recommended")).to_contain_text("Nothing matches")
    filter_by("flavour=mint")
    expect(page.get_by_role("alert")).to_contain_text("flavour")
    page.context.set_offline(True)
    filter_by("")
    expect(page.get_by_role("alert")).to_contain_text("cannot be reached")
    page.context.set_offline(False)

    held = []
    page.route("**/recommend/*", lambda route: held.append(route))
    with page.expect_request("**/recommend/*"):
        page.get_by_role("button", name="Try again").click()
    expect(page.locator("#recommended")).to_have_attribute("aria-busy", "true")
    page.unroute_all()
    expect_list(page, "recommended", recommended(shop, "nobody"))


def test_a_new_visitor_searches_and_clicks_by_keyboard(visit, shop):
    page = visit(shop, "visitor")
    expect(page.locator("#for-you")).to_contain_text("No clicks yet")
    page.get_by_role("searchbox").fill("camping shelter")
    page.keyboard.press("Enter")
    found = shop.client.get("/search", params={"q": "camping shelter", "k": 12, "details": True})
    expect_list(page, "browse", found)
    assert "Tent" in found.json()["items"][0]["title"]

    page.keyboard.press("Tab")
    history = []
    for item in found.json()["items"][:2]:
        page.keyboard.press("Tab")
        page.keyboard.press("Enter")
        history.append(item["id"])
        expect_list(
            page, "for-you", shop.client.post("/recommend", json={"history": history, "k": 12, "details": True})
        )
    expect(page.get_by_role("button", pressed=True)).to_have_count(2)
    page.get_by_role("button", name="Start again").press("Enter")
    expect(page.locator("#for-you")).to_contain_text("No clicks yet")


def test_an_item_with_a_dropped_photo_is_placed_and_can_be_removed(visit, shop, demo_models):
    page = visit(shop, "add")
    page.get_by_label("Title").fill("A pot for brewing tea")
    photo = list((demo_models.parent / "images/sku-010.jpg").read_bytes())
    dropped = page.evaluate_handle("new DataTransfer()")
    dropped.evaluate("(drag, bytes) => drag.items.add(new File([new Uint8Array(bytes)], 'a.jpg'))", photo)
    page.locator("#drop").dispatch_event("drop", {"dataTransfer": dropped})
    expect(page.get_by_alt_text("The chosen photo")).to_be_visible()
    page.get_by_role("button", name="Add to the catalogue").click()

    item = page.locator(".posted code").inner_text()
    expect(page.locator(".posted img")).to_be_visible()
    expect_list(page, "placed", shop.client.get(f"/similar/{item}", params={"details": True}))
    expect(page.locator("#placed .title").first).to_contain_text("Teapot")
    audience = [user["id"] for user in shop.client.get(f"/audience/{item}", params={"k": 12}).json()["users"]]
    expect(page.locator(".people span")).to_have_text(audience)
    page.get_by_role("link", name=audience[0]).click()
    expect_list(page, "recommended", recommended(shop, audience[0]))

    page.go_back()
    page.reload()
    page.get_by_role("button", name="Remove A pot for brewing tea").click()
    expect(page.locator("#placed")).to_contain_text("Removed")
    assert shop.client.get(f"/items/{item}").status_code == 404


def test_a_refused_photo_says_why_and_keeps_the_form(visit, shop):
    page = visit(shop, "add", expected_errors=["422"])
    page.get_by_label("Title").fill("Lamp")
    page.get_by_label("Drop a photo").set_input_files({"name": "a.jpg", "mimeType": "image/jpeg", "buffer": b"text"})
    page.get_by_role("button", name="Add to the catalogue").click()
    expect(page.get_by_role("alert")).to_contain_text("cannot be decoded")
    expect(page.get_by_label("Title")).to_have_value("Lamp")


def test_markup_in_titles_and_ids_is_shown_as_text(visit, shop):
    page = visit(shop, "add")
    page.get_by_label("Title").fill(SCRIPT)
    page.keyboard.press("Enter")
    expect(page.locator(".posted h2")).to_have_text(SCRIPT)
    item, user = page.locator(".posted code").inner_text(), "<b>a/b?c#d&e %20</b>"
    shop.client.post("/events", json={"user_id": user, "item_id": item}).raise_for_status()

    page.get_by_role("link", name="Users").click()
    expect(page.locator("#history .title").first).to_be_visible()
    page.get_by_label("User id").fill(user)
    page.keyboard.press("Enter")
    page.reload()
    expect(page.locator("#history .title")).to_have_text([SCRIPT])
    expect(page.locator("#recommended .cause b").first).to_have_text(SCRIPT)
    expect(page.locator("main script, main img[src=x]")).to_have_count(0)
    expect(page).to_have_title("Users · idfree")
    shop.client.delete(f"/items/{item}").raise_for_status()


def test_the_model_view_shows_the_manifest_and_live_traffic(visit, shop):
    page, model = visit(shop, "model"), shop.client.get("/model").json()
    results = model["validation"]["results"]
    for method in ("idfree", "popular", "trending"):
        row = page.get_by_role("row").filter(has=page.get_by_role("rowheader", name=method, exact=True))
        assert float(row.locator(".bar").inner_text()) == pytest.approx(results[method]["recall@20"], abs=0.00051)
    expect(page.locator(".tiles")).to_contain_text(re.compile(r"Catalogue coverage\d+%"))
    expect(page.get_by_role("row", name=model["version"])).to_contain_text("serving")
    assert len(page.locator("#overview polyline").first.get_attribute("points").split()) == len(model["curve"])

    expect(page.locator("#traffic figcaption")).to_have_text("0.0 requests a second")
    shop.client.get("/trending")
    requests = shop.client.get("/stats").json()["routes"]["GET /trending"]["requests"]
    expect(page.get_by_role("row", name="GET /trending").get_by_role("cell").first).to_have_text(str(requests))
    heights = {point.split(",")[1] for point in page.locator("#traffic polyline").get_attribute("points").split()}
    assert len(heights) > 1


def test_every_view_fits_a_phone(visit, shop):
    page = visit(shop, "users")
    page.set_viewport_size({"width": 360, "height": 740})
    views = {"Users": "#recommended .card", "New visitor": "#browse .card", "Add an item": "#drop", "Model": ".tiles"}
    for name, content in views.items():
        page.get_by_role("link", name=name).click()
        expect(page.locator(content).first).to_be_visible()
        assert page.evaluate("document.documentElement.scrollWidth") == 360, name


def test_it_asks_for_the_key_once(visit, locked):
    page = visit(locked, "users", expected_errors=["401", "403"])
    expect(page.get_by_role("dialog")).to_be_visible()
    page.keyboard.press("Escape")
    page.get_by_role("button", name="Try again").click()
    for key, reason in [("wrong", "kept in this tab"), (READ_KEY, "not accepted"), (KEY, "the read key")]:
        expect(page.get_by_role("dialog")).to_contain_text(reason)
        page.get_by_label("API key").fill(key)
        page.keyboard.press("Enter")
    expect(page.locator("#recommended .card").first).to_be_visible()
    page.reload()
    expect(page.locator("#recommended .card").first).to_be_visible()
    assert KEY not in page.url

    page.get_by_role("link", name="Add an item").click()
    expect(page.get_by_label("Features, as JSON")).to_be_visible()
    expect(page.get_by_label("Drop a photo")).to_be_hidden()
