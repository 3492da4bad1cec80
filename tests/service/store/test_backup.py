import pytest

from model.changes import Event, ItemDeletion
from model.errors import InputError
from service.store import StoreUnavailable, open_store
from service.store.backup import back_up, restore
from service.store.base import PAGE_LENGTH
from tests.stores import all_changes, all_writes, erasure, item_write

ANN, BO, CY = (Event(user, "hat", 1.0, event_id=f"{user}-1") for user in ("ann", "bo", "cy"))
SAVED = [ANN, BO, item_write("hat", "saved")]


@pytest.fixture
def backup(store, tmp_path):
    store.append([Event("gone", "hat", 1.0, event_id="gone-1"), erasure("gone"), *SAVED])
    back_up(store, tmp_path / "backup")
    return tmp_path / "backup"


def test_a_restore_keeps_epoch_and_numbers_and_never_reuses_a_lost_number(place, store, backup):
    saved = all_changes(store)
    lost = store.append([CY]).position
    place.empty()

    assert restore(store, backup) == 0

    assert all_changes(store) == saved
    assert store.head().epoch == lost.epoch
    assert store.page(0).restored_at > lost.sequence
    retried = store.append([ANN, CY, Event("gone", "hat", 1.0, event_id="gone-1")])
    assert retried.duplicates == ["ann-1", "gone-1"]
    store.append([erasure("bo"), erasure("cy"), ItemDeletion("hat", 1.0)])
    assert all_writes(store) == [erasure("gone"), ANN, erasure("bo"), erasure("cy"), ItemDeletion("hat", 1.0)]


@pytest.mark.parametrize("emptied", [False, True])
@pytest.mark.parametrize("discard", [False, True])
def test_newer_writes_stay_unless_discarded_and_erasures_stay_regardless(place, store, backup, emptied, discard):
    if emptied:
        place.empty()
    store.append([BO, CY, item_write("hat", "newer"), erasure("ann")])

    assert restore(store, backup, discard) == 3

    kept = [item_write("hat", "saved")] if discard else [CY, item_write("hat", "newer")]
    assert all_writes(store) == [erasure("gone"), BO, *kept, erasure("ann")]
    assert store.append([CY]).duplicates == ([] if discard else ["cy-1"])


def test_a_store_moves_between_back_ends(store, backup, tmp_path, shared_redis):
    for url in (f"sqlite:///{tmp_path / 'other.sqlite'}", shared_redis.url.removesuffix("/0") + "/1"):
        with open_store(url) as other:
            restore(other, backup)
            assert (other.head().epoch, all_changes(other)) == (store.head().epoch, all_changes(store))
    shared_redis.command("FLUSHALL")


def test_a_backup_of_a_store_in_use_is_the_store_at_one_moment(store, tmp_path, monkeypatch):
    store.append([item_write("hat", "old"), ANN, *[Event("bo", "hat", 1.0)] * PAGE_LENGTH])
    store.append([Event("bo", "cap", 1.0)])
    read, meanwhile = store.page, [[item_write("hat", "new"), erasure("ann")], [CY]]

    def read_then_write(*arguments):
        page = read(*arguments)
        store.append(meanwhile.pop(0))
        return page

    with monkeypatch.context() as patch:
        patch.setattr(store, "page", read_then_write)
        back_up(store, tmp_path / "backup")
    with open_store(f"sqlite:///{tmp_path / 'backup'}") as copy:
        assert all_changes(copy) == all_changes(store)[:-1]
        assert copy.append([ANN, CY]).duplicates == ["ann-1"]


def test_writes_are_refused_during_a_restore_and_a_failed_one_changes_nothing(place, store, backup):
    before = all_changes(store)
    with open_store(place.url) as other:
        with pytest.raises(StoreUnavailable):
            store.replace(lambda: other.append([CY]))
        assert all_changes(other) == before
        assert other.append([CY]).duplicates == []


def test_a_bad_backup_is_refused(store, backup, tmp_path):
    before, whole = all_changes(store), backup.read_bytes()
    for content in (b"", b"text" * 100, whole[: len(whole) // 2], whole[:4096] + b"\xff" * (len(whole) - 4096)):
        (tmp_path / "bad").write_bytes(content)
        with pytest.raises(InputError, match="bad"):
            restore(store, tmp_path / "bad", discard_newer=True)
    with pytest.raises(InputError, match="already exists"):
        back_up(store, backup)
    assert (all_changes(store), backup.read_bytes()) == (before, whole)
