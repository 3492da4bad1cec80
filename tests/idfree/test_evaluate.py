import json
import math
import shutil

import numpy as np
import polars as pl
import pytest

from idfree.cli import main
from model.changes import Erasure, user_key
from model.versions import active_version, list_versions, open_version
from service.store import open_folder_store
from tests.running_service import RunningService
from training.evaluation.splits import at_random

HOSTILE = """</title></svg><script>document.title = "run"</script><img src="x.png"> {{ 7 * 7 }}"""


def renamed(ids):
    """Titles lose their markup when files are read, but the page also shows ids."""
    return ids.replace("item-0", HOSTILE)


@pytest.fixture(scope="module")
def rows(shop_dataset):
    parts = np.array(["train", "valid", "test"])[at_random(shop_dataset.user, shop_dataset.item)]
    return shop_dataset.interactions.select("user_id", renamed(pl.col("item_id")), "timestamp", split=parts)


@pytest.fixture(scope="module")
def command(shop_dataset, rows, tmp_path_factory):
    folder, items = tmp_path_factory.mktemp("files"), shop_dataset.items
    rows.write_csv(folder / "interactions.csv")
    catalogue = {"item_id": renamed(pl.Series([item.id for item in items])), "categories": "toys"}
    pl.DataFrame(catalogue).write_csv(folder / "items.csv")
    words = ["evaluate", f"--interactions={folder}/interactions.csv", f"--items={folder}/items.csv"]
    for name, matrix in shop_dataset.content.features.items():
        np.save(folder / f"{name}.npy", matrix)
        words.append(f"--features={name}={folder}/{name}.npy")
    return [*words, "--set=max_epochs=2", "--set=width=32"]


def evaluated(command, folder, split, *more):
    outputs = [f"--json={folder}/report.json", f"--models={folder}/models"]
    assert main([*command, f"--split={split}", *outputs, *more]) == 0
    return json.loads((folder / "report.json").read_text())


def items_by_user(rows):
    return {user: set(items) for user, items in rows.group_by("user_id").agg("item_id").iter_rows()}


def scored_over_http(service, targets, **options):
    recalls, gains = [], []
    for user, wanted in targets.items():
        answer = service.client.get(f"/recommend/{user}", params={"k": 20, **options}).raise_for_status().json()
        places = [place for place, item in enumerate(answer["items"]) if item["id"] in wanted]
        recalls.append(len(places) / len(wanted))
        perfect = sum(1 / math.log2(place + 2) for place in range(len(wanted)))
        gains.append(sum(1 / math.log2(place + 2) for place in places) / perfect)
    return pytest.approx([np.mean(recalls), np.mean(gains)])


def reported(comparison):
    return [comparison["results"]["idfree"][metric] for metric in ("recall@20", "ndcg@20")]


def test_lists_over_http_score_what_was_reported(command, rows, tmp_path, capsys):
    report = evaluated(command, tmp_path, "given")
    targets = items_by_user(rows.filter(split="test"))
    assert (report["split"], report["users"]) == ("given", len(targets))
    assert f"{reported(report)[0]:.4f}" in capsys.readouterr().out
    assert open_version(tmp_path / "models").manifest.interactions == len(rows.filter(split="train"))
    with RunningService(tmp_path / "models") as service:
        assert reported(report) == scored_over_http(service, targets)


def test_cold_items_are_kept_in_the_store_and_score_the_same_over_http(command, rows, tmp_path):
    report = evaluated(command, tmp_path, "cold-items")
    with open_folder_store(tmp_path / "models", None) as store:
        cold = [write.item.id for page in store.pages() for _, write in page.changes]
    targets = items_by_user(rows.filter(pl.col("item_id").is_in(cold)))
    with RunningService(tmp_path / "models") as service:
        assert reported(report) == scored_over_http(service, targets, only=cold)
        whole = report["breakdowns"]["ranked against"]["the whole catalogue"]
        assert reported(whole) == scored_over_http(service, targets)


def test_a_folder_in_use_keeps_its_active_version_and_its_erasures(command, shop_models, tmp_path, capsys):
    models = shutil.copytree(shop_models, tmp_path / "models")
    serving = active_version(models)
    with open_folder_store(models, None) as store:
        store.append([Erasure(user_key("user-3"), 2e9)])
    evaluated(command, tmp_path, "random", "--set=ranker=network")
    assert active_version(models) == serving
    users = open_version(models, list_versions(models)[-1].version).user_ids
    assert users.get("user-3") is None
    assert users.get("user-4") is not None
    assert main([*command, "--split=cold-items", f"--models={models}"]) == 2
    assert "a new folder" in capsys.readouterr().err


def test_the_page_stands_alone_and_shows_text_as_text(command, tmp_path):
    from playwright.sync_api import sync_playwright

    chromium = shutil.which("chromium") or pytest.skip("chromium is not installed")
    report = evaluated(
        command, tmp_path, "time", f"--report={tmp_path}/report.html", "--max-users=50", "--set=ranker=network"
    )
    assert report["users"] == 50
    with sync_playwright() as playwright:
        page, requests = playwright.chromium.launch(executable_path=chromium).new_page(), []
        page.on("request", lambda request: requests.append(request.url))
        page.goto((tmp_path / "report.html").as_uri())
        assert requests == [page.url]
        assert page.locator("script, img").count() == 0
        assert "too few users to tell" in page.inner_text(".conclusion")
        assert f"{reported(report)[0]:.4f}" in page.inner_text("table")
        assert page.locator("polyline").first.evaluate("line => line.points.length") == len(report["curve"])
        titles = page.locator(".map circle title").all_text_contents()
        assert len(titles) == 2 * 2 * 240
        assert {f"{HOSTILE} (text)", f"{HOSTILE} (image)"} < set(titles)


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ("--json={folder}/missing/report.json", "a folder that exists"),
        ("--report={folder}", "must name a file"),
        ("--json={interactions}", "would overwrite"),
        ("--max-users=0", "at least 1"),
    ],
)
def test_wrong_options_are_refused_before_any_work(command, tmp_path, capsys, option, message):
    assert main([*command, option.format(folder=tmp_path, interactions=command[1].partition("=")[2])]) == 2
    [line] = capsys.readouterr().err.splitlines()
    assert message in line
