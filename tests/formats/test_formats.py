"""Every bundle and store format that was ever released still opens."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from idfree.cli import main
from model.changes import Event
from model.manifest import FORMAT_VERSION as BUNDLE_FORMAT
from model.query import ListOptions, Query
from model.ranker import FANS
from model.ranking import recommend
from model.scoring import gather, score_candidates
from model.state import LiveState
from model.versions import open_version
from service.store import open_folder_store, open_store
from service.store.base import FORMAT_VERSION as STORE_FORMAT
from service.store.replay import load_state
from tests.formats.make import describe
from tests.live import LATER, event, write
from tests.redis_server import RedisServer
from tests.stores import erasure

ARCHIVES = sorted(Path(__file__).parent.glob("*.tar.xz"))


@pytest.fixture(params=ARCHIVES, ids=lambda path: path.name)
def models(request, tmp_path):
    shutil.unpack_archive(request.param, tmp_path, filter="data")
    return tmp_path


def check(models, store):
    expected = json.loads((models / "expected.json").read_text())
    state, _ = load_state(open_version(models), store)
    assert describe(state) == expected["state"]
    for user, then in expected["lists"].items():
        # Ranking may improve, but tables that were misread would give another list altogether.
        assert len(set(then) & set(recommend(state, [Query(user)])[0].ids[:3])) >= 2
    assert store.append([Event("newcomer", "hat", 1.0, event_id="order-1"), erasure("newcomer")]).duplicates
    assert not any(getattr(change.write, "user_id", "") == "newcomer" for change in store.changes(0)[0])


def test_todays_formats_have_an_archive():
    assert f"bundle-{BUNDLE_FORMAT}-store-{STORE_FORMAT}.tar.xz" in [path.name for path in ARCHIVES]


def test_the_bundle_and_the_sqlite_store_open(models):
    with open_folder_store(models, None) as store:
        check(models, store)


def test_the_redis_store_opens(models):
    with RedisServer(models, "--appendonly", "no") as server, open_store(server.url) as store:
        check(models, store)


def test_fans_of_format_2_score_as_they_did(tmp_path):
    shutil.unpack_archive(Path(__file__).with_name("bundle-2-store-1.tar.xz"), tmp_path, filter="data")
    axes, centre, tastes = (np.load(next(tmp_path.rglob(f"fans.{name}.npy"))) for name in ("axes", "centre", "tastes"))
    state = LiveState(open_version(tmp_path))
    histories = gather(state, [Query("customer-001")])[0]
    scored = score_candidates(state, histories, state.select(ListOptions()), False, 1, True)
    rows = scored.candidates[0][scored.candidates[0] >= 0]
    then = tastes[rows] @ (axes @ histories.vectors[0] - centre)
    assert then.any()
    np.testing.assert_allclose(scored.inputs[0, FANS, : len(rows)], then, atol=1e-5)


def test_format_3_still_counts_each_liking_of_a_spree_whole(tmp_path):
    shutil.unpack_archive(Path(__file__).with_name("bundle-3-store-1.tar.xz"), tmp_path, filter="data")
    state = LiveState(open_version(tmp_path))
    write(state, *(event("busy", item, at=LATER + n) for n, item in enumerate(list(state.item_ids())[:5])))
    assert state.activity.events["share"].tolist() == [1] * 5


def test_they_can_be_retrained(models):
    assert main(["retrain", "--models", str(models), "--set", "max_epochs=1", "--set", "ranker=network"]) == 0
    expected = json.loads((models / "expected.json").read_text())["state"]
    assert describe(LiveState(open_version(models))) == expected
