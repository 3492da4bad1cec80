"""The store, replay, retraining and rollback together, against a few dictionaries."""

import itertools
import os
import shutil
import tempfile
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule, run_state_machine_as_test

from idfree.cli import main
from model.changes import Event, ItemDeletion
from model.query import ListOptions, Query
from model.ranking import recommend
from model.versions import activations, active_version, open_version, publish
from service.store import StoreReplaced, open_store
from service.store.replay import catch_up, load_state
from tests.redis_server import RedisServer
from tests.shop import START, make_shop
from tests.stores import BACK_ENDS, erasure, item_write
from training.config import Config
from training.pipeline import train

ITEMS = st.sampled_from(["item-0", "item-1", "new", "a/b"])
USERS = ("user-0", "user-1", "ann", "é")
EVENTS = st.tuples(st.sampled_from(USERS), ITEMS, st.none() | st.sampled_from("abcdef"))


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    dataset, models = make_shop(items=16, users=8), tmp_path_factory.mktemp("tiny")
    publish(train(dataset, Config(max_epochs=1, ranker="network", width=8, position="none")), models)
    return dataset, models


class Shop(RuleBasedStateMachine):
    def __init__(self, dataset, trained, folder, url):
        super().__init__()
        self.models = shutil.copytree(trained, folder / "models")
        self.url = url or f"sqlite:///{folder / 'live.sqlite'}"
        self.store = open_store(self.url)
        self.sources = dataset.content.sources
        self.follower, self.position = load_state(open_version(self.models), self.store)
        self.clock = itertools.count(START + 100 * 86400)

        self.items = {item.id: (item.title, True) for item in dataset.items}
        self.histories = {}
        for user, item in dataset.interactions.sort("timestamp").select("user_id", "item_id").iter_rows():
            self.histories.setdefault(user, []).append(item)
        self.event_ids = set()

    def teardown(self):
        self.store.close()

    def command(self, *words):
        assert main([*words, "--models", str(self.models), "--store", self.url]) == 0

    @rule(item=ITEMS, available=st.booleans())
    def put_item(self, item, available):
        now = next(self.clock)
        self.store.append([item_write(item, str(now), self.sources, now, available=available)])
        self.items[item] = (str(now), available)

    @rule(item=ITEMS)
    def delete_item(self, item):
        self.store.append([ItemDeletion(item, next(self.clock))])
        self.items.pop(item, None)

    @rule(events=st.lists(EVENTS, min_size=1, max_size=4))
    def post_events(self, events):
        self.store.append([Event(user, item, next(self.clock) + 0.5, event_id=name) for user, item, name in events])
        for user, item, name in events:
            if name is None or name not in self.event_ids:
                self.histories.setdefault(user, []).append(item)
            self.event_ids.add(name)

    @rule(user=st.sampled_from(USERS))
    def erase_user(self, user):
        self.store.append([erasure(user, next(self.clock))])
        self.histories.pop(user, None)

    @precondition(lambda self: self.position.sequence)
    @rule()
    def retrain(self):
        before = active_version(self.models)
        self.command("retrain")
        assert active_version(self.models) != before

    @precondition(lambda self: len(activations(self.models)) > 1)
    @rule()
    def roll_back(self):
        self.command("models", "rollback")

    @precondition(lambda self: self.position.sequence)
    @rule()
    def back_up_and_restore(self):
        backup = str(self.models.parent / f"backup-{next(self.clock)}")
        self.command("store", "backup", backup)
        self.command("store", "restore", backup)

    @invariant()
    def an_old_worker_and_a_new_one_match_the_dictionaries(self):
        try:
            self.position = catch_up(self.follower, self.store, self.position)
        except StoreReplaced:
            self.follower, self.position = load_state(self.follower.bundle, self.store)
        fresh, position = load_state(open_version(self.models), self.store)
        users = [*USERS, "user-2"]
        for state in (self.follower, fresh):
            assert {
                name: (state.item(name).title, state.item(name).available) for name in state.item_ids()
            } == self.items
            assert sorted(state.user_ids()) == sorted(self.histories)
            rankings = recommend(state, [Query(user, options=ListOptions(k=100)) for user in users])
            for user, ranking in zip(users, rankings, strict=True):
                history = self.histories.get(user, [])
                assert [event.item_id for event in state.history(user) or ()] == history
                unseen = [name for name, (_, available) in self.items.items() if available and name not in history]
                assert sorted(ranking.ids) == sorted(unseen)
        if fresh.bundle.manifest.version != self.follower.bundle.manifest.version:
            self.follower, self.position = fresh, position


@pytest.mark.parametrize("back_end", BACK_ENDS)
def test_items_events_deletions_retrains_and_rollbacks_agree_with_a_plain_model(back_end, tiny, tmp_path, request):
    server = RedisServer(tmp_path / "redis").start() if back_end == "redis" else None
    request.addfinalizer(server.kill if server else lambda: None)

    def new_shop():
        if server:
            server.command("FLUSHALL")
        return Shop(*tiny, Path(tempfile.mkdtemp(dir=tmp_path)), server and server.url)

    quick = settings(
        max_examples=int(os.environ.get("IDFREE_EXAMPLES", 8)),
        stateful_step_count=25,
        deadline=None,
        derandomize=True,
        database=None,
        suppress_health_check=list(HealthCheck),
    )
    run_state_machine_as_test(new_shop, settings=quick)
