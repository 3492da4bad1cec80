from dataclasses import replace

import pytest

from model.changes import Event
from model.versions import active_version, publish
from service.store import StoreReplaced, open_store, remember_store, resolve_store
from service.store.replay import catch_up, load_state
from tests.redis_server import RedisServer
from tests.stores import BACK_ENDS, all_writes, erasure, item_write


def test_versions_are_listed_activated_rolled_back_and_pruned(shop):
    first = active_version(shop.models)
    second = publish(shop.bundle, shop.models, activate=False)
    assert "no earlier" in shop.run("models", "rollback", status=2)
    assert "no version" in shop.run("models", "activate", "../elsewhere", status=2)
    shop.run("models", "activate", second)
    listed = {line.split()[0]: line.endswith("active") for line in shop.run("models", "list").splitlines()[1:]}
    assert listed == {first: False, second: True}
    shop.run("models", "rollback")
    assert active_version(shop.models) == first
    assert second in shop.run("models", "prune", "--keep", 0)
    assert not (shop.models / second).exists()
    assert shop.bundle.manifest.version == first


def test_a_version_that_could_not_serve_is_not_activated(shop):
    first, sources = active_version(shop.models), shop.bundle.manifest.sources
    other = shop.bundle
    other.manifest.sources = {**sources, "text": sources["text"].model_copy(update={"encoder": "another"})}
    unsuited, truncated = publish(other, shop.models, activate=False), publish(shop.bundle, shop.models)
    shop.run("models", "activate", first)
    (shop.models / truncated / "items.faiss").write_bytes(b"")
    shop.store.append([item_write("new", sources=sources)])

    assert "needs another" in shop.run("models", "activate", unsuited, status=2)
    assert "items.faiss" in shop.run("models", "activate", truncated, status=2)
    assert "items.faiss" in shop.run("models", "rollback", status=2)
    assert active_version(shop.models) == first


def test_an_emptied_store_stops_commands_until_it_is_restored_or_accepted(shop, tmp_path):
    export = ("recommend", "--out", tmp_path / "lists.csv")
    remember_store(shop.models, shop.url, shop.store.append([erasure("user-1")]).position.epoch)
    shop.run("store", "backup", tmp_path / "backup")
    for mend, erased in ((("restore", tmp_path / "backup"), True), (("accept",), False)):
        (tmp_path / "live.sqlite").unlink()
        for words in (export, ("retrain",), ("store", "backup", tmp_path / "empty")):
            assert "has been emptied" in shop.run(*words, status=2)
        shop.run("store", *mend)
        shop.run(*export)
        assert ("user-1," not in (tmp_path / "lists.csv").read_text()) == erased


def test_a_sqlite_store_in_use_moves_to_redis(shop, tmp_path):
    writes = [Event("ann", "item-1", 1.0), erasure("user-1")]
    shop.store.append(writes)
    with RedisServer(tmp_path / "redis") as server, open_store(server.url) as moved:
        shop.url = server.url
        shop.run("store", "restore", tmp_path / "live.sqlite")
        assert all_writes(moved) == writes
    assert resolve_store(shop.models, None) == server.url


@pytest.mark.parametrize("back_end", BACK_ENDS)
def test_a_reader_notices_a_restore_however_late_it_looks(shop, tmp_path):
    event = Event("ann", "item-1", 1.0)
    shop.run("store", "backup", tmp_path / "backup")
    shop.store.append([event])
    state, position = load_state(shop.bundle, shop.store)
    shop.run("store", "restore", tmp_path / "backup", "--discard-newer")
    shop.store.append([replace(event, user_id="bo")] * 3)
    with pytest.raises(StoreReplaced):
        catch_up(state, shop.store, position)

    state, position = load_state(shop.bundle, shop.store)
    shop.store.append([replace(event, user_id="cy")])
    assert catch_up(state, shop.store, position) == shop.store.head()
    assert [len(state.history(user) or ()) for user in ("ann", "bo", "cy")] == [0, 3, 1]


@pytest.mark.parametrize("back_end", BACK_ENDS)
def test_a_store_older_than_the_bundle_hides_no_new_write(shop):
    bundle = shop.bundle
    bundle.manifest.absorbed = shop.store.head()._replace(sequence=50)
    load_state(bundle, shop.store)
    shop.store.append([Event("ann", "item-1", 1.0)])
    assert load_state(bundle, shop.store)[0].history("ann")
