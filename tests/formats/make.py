"""Make the archive of today's formats from the demo shop: python -m tests.formats.make

Run it when a format's number changes, and keep the older archives: every later version must open them.
"""

import json
import shutil
import time
from dataclasses import asdict, replace
from pathlib import Path
from tempfile import TemporaryDirectory

from idfree.cli import main
from model.changes import Event, ItemDeletion
from model.manifest import FORMAT_VERSION as BUNDLE_FORMAT
from model.query import Query
from model.ranking import recommend
from model.versions import open_version
from service.store import open_folder_store, open_store
from service.store.backup import back_up, restore
from service.store.base import FORMAT_VERSION as STORE_FORMAT
from service.store.replay import load_state
from tests.redis_server import RedisServer
from tests.stores import erasure
from training.demo.shop import write_shop

USERS = ("customer-001", "customer-002", "customer-003", "newcomer")


def describe(state):
    items = {item_id: asdict(state.item(item_id)) for item_id in state.item_ids()}
    histories = {user: [[e.item_id, e.timestamp, e.event_type] for e in state.history(user) or ()] for user in USERS}
    return {"items": items, "histories": histories, "users": sorted(state.user_ids())}


def make(scratch):
    models = scratch / "models"
    interactions, items = write_shop(scratch / "shop", 16)
    assert (
        main(["train", f"--interactions={interactions}", f"--items={items}", f"--models={models}", "--set=width=16"])
        == 0
    )
    with open_folder_store(models, None) as store:
        now, state = time.time(), load_state(open_version(models), store)[0]
        first, second, third = sorted(state.item_ids())[:3]
        posted, patched = state.item_write(first), state.item_write(second)
        posted.item = replace(posted.item, id="posted/é", group_id=None, aliases=["posted-sku"])
        patched.item.available = False
        events = [Event("newcomer", "posted-sku", now, "purchase", 4.0, "order-1"), Event("customer-001", first, now)]
        store.append([posted, patched, ItemDeletion(third, now), *events, erasure("customer-002", now)])
        state = load_state(state.bundle, store)[0]
        lists = {user: recommend(state, [Query(user)])[0].ids[:3] for user in USERS}
        back_up(store, scratch / "backup")
    with RedisServer(scratch / "redis") as server, open_store(server.url) as store:
        restore(store, scratch / "backup")
        server.command("SAVE")
    shutil.copy(server.folder / "dump.rdb", models)
    (models / "expected.json").write_text(json.dumps({"state": describe(state), "lists": lists}))
    for lock in models.glob("*.lock"):
        lock.unlink()
    return shutil.make_archive(
        Path(__file__).with_name(f"bundle-{BUNDLE_FORMAT}-store-{STORE_FORMAT}"), "xztar", models
    )


if __name__ == "__main__":
    with TemporaryDirectory() as folder:
        print(make(Path(folder)))
