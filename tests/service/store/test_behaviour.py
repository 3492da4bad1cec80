"""What both back ends must do alike."""

import random
import re
import subprocess
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from model.changes import Erasure, Event, ItemDeletion, ItemWrite, user_key
from model.errors import InputError
from model.items import Item
from service.store import Conflict, open_store
from tests.stores import all_changes, all_writes, erasure, item_write

ODD_IDS = ["0108775015", "108775015", "NA", "1e5", "a/b", "a b", "a%2Fb", "é", "e\u0301", "a\0b", "a\0c", "'; --"]


def test_every_kind_of_write_comes_back_as_it_went_in(store):
    vector = np.array([0.1, -2.5, 3e-20], np.float32)
    item = Item("hat", "Hat", "Warm", ["A > B"], "Acme", {"price": 1.5, "sizes": ["s"]}, False, "hats", ["sku"])
    plain = [
        Event("ann", "hat", 12.5, "buy", 4.0, "e1"),
        Event("bo", "cap", 13.0),
        ItemDeletion("cap", 3.0),
        erasure("x"),
    ]
    position = store.append([*plain, ItemWrite(item, {"text": vector}, {"text": "print"}, b"\xff\x00", 9.0)]).position

    (*changes, (_, written)), reached = store.changes(0)

    assert changes == list(enumerate(plain, 1))
    assert (written.item, written.fingerprints, written.thumbnail) == (item, {"text": "print"}, b"\xff\x00")
    assert written.features["text"].tobytes() == vector.tobytes()
    assert reached == position == store.head()
    assert store.changes(position.sequence) == ([], position)


def test_odd_ids_stay_distinct(store):
    store.append(
        [write for name in ODD_IDS for write in (item_write(name, name), Event(name, name, 1.0, event_id=name))]
    )
    assert {name: change.write.item.title for name, change in store.item_changes(ODD_IDS).items()} == dict(
        zip(ODD_IDS, ODD_IDS, strict=True)
    )
    store.append([erasure("108775015")])
    users = [write.user_id for write in all_writes(store) if isinstance(write, Event)]
    assert users == [name for name in ODD_IDS if name != "108775015"]


def test_a_batch_with_a_write_that_cannot_be_stored_changes_nothing(store):
    with pytest.raises(InputError, match="cannot be stored"):
        store.append([Event("ann", "hat", 1.0), Event("\ud800", "hat", 1.0)])
    assert store.head().sequence == 0


def test_an_event_id_counts_once_even_after_its_user_is_erased(store):
    first, second = Event("ann", "hat", 1.0, event_id="e1"), Event("ann", "cap", 2.0, event_id="e2")
    assert store.append([first, first]).duplicates == ["e1"]
    assert store.append([first, second]).duplicates == ["e1"]
    assert all_writes(store) == [first, second]
    store.append([erasure("ann")])
    assert store.append([second]).duplicates == ["e2"]
    assert all_writes(store) == [erasure("ann")]


def test_a_stale_expectation_refuses_the_whole_batch(store):
    store.append([item_write("hat", "one")], expect={"hat": 0})
    seen = store.item_changes(["hat", "cap"])["hat"].sequence
    store.append([item_write("hat", "two")], expect={"hat": seen, "cap": 0})
    head = store.head()
    with pytest.raises(Conflict, match="hat"):
        store.append([item_write("cap"), item_write("hat", "three")], expect={"cap": 0, "hat": seen})
    assert store.head() == head
    assert [write.item.title for write in all_writes(store)] == ["two"]


def test_a_page_never_splits_a_batch(store):
    for batch in range(3):
        store.append([Event(f"user{batch}", f"item{number}", 1.0) for number in range(5)])
    changes, reached = store.changes(0, limit=7)
    assert (len(changes), reached.sequence) == (10, 10)
    assert len(store.changes(reached.sequence, limit=5)[0]) == 5


def test_a_long_batch_is_whole(store):
    events = [Event(f"user{number % 3}", "hat", float(number), event_id=str(number)) for number in range(20_000)]
    store.append(events)
    assert all_writes(store) == events
    store.append([erasure("user1")])
    assert all_writes(store)[:-1] == [event for event in events if event.user_id != "user1"]


@pytest.mark.parametrize("seed", range(3))
def test_the_log_is_the_compaction_of_what_was_appended(store, seed):
    chance, expected, seen = random.Random(seed), [], set()

    def subject(write):
        if isinstance(write, Event | Erasure):
            return write.user_key if isinstance(write, Erasure) else user_key(write.user_id)
        return write.item.id if isinstance(write, ItemWrite) else write.item_id

    for step in range(60):
        batch = []
        for _ in range(chance.randrange(8)):
            user, item = f"u{chance.randrange(6)}", f"i{chance.randrange(6)}"
            event = Event(user, item, float(step), event_id=chance.choice([None, str(chance.randrange(60))]))
            batch.append(
                chance.choice([*[event] * 6, item_write(item, str(step)), ItemDeletion(item, 1), erasure(user)])
            )
        store.append(batch)
        for write in batch:
            if not isinstance(write, Event):
                expected = [old for old in expected if subject(old) != subject(write)]
            elif write.event_id in seen:
                continue
            elif write.event_id:
                seen.add(write.event_id)
            expected.append(write)
        assert all_writes(store) == expected


def test_an_erased_users_id_is_nowhere_in_the_data(place, store):
    """Rewritten items and earlier erasures move rows about, and no stale copy may stay behind."""
    chance = random.Random(1)
    users = [f"person-{number:03}@" for number in range(300)]
    for turn in range(70):
        for _ in range(2):
            chosen = chance.choices(users, k=chance.randrange(60))
            events = [
                Event(user, "x" * chance.randrange(200), 1.0, event_id=f"{user}{chance.random()}") for user in chosen
            ]
            store.append([*events, item_write(str(chance.randrange(30)), "t" * chance.randrange(6000))])
        store.append([erasure(users.pop(chance.randrange(len(users)))) for _ in range(4)])
        if turn == 50:
            before = all_changes(store)
            store.scrub()
            assert all_changes(store) == before
        if turn % 5 == 4:
            assert set(re.findall(r"person-\d+@", place.data().decode("latin-1"))) <= set(users)
    assert all(user.encode() in place.data() for user in users[:2])


def test_an_emptied_store_has_a_new_epoch_for_everyone(place, store):
    with open_store(place.url) as other:
        before = store.append([Event("ann", "hat", 1.0, event_id="e1")]).position
        assert other.head() == before
        place.empty()
        after = store.head()
        assert after.epoch != before.epoch
        assert other.append([Event("bo", "hat", 1.0, event_id="e1")]) == ((after.epoch, 1), [])
        assert [write.user_id for write in all_writes(store)] == ["bo"]


def test_writers_at_once_lose_no_update(place):
    def count_up(_):
        with open_store(place.url) as store:
            done = 0
            while done < 15:
                sequence, write = store.item_changes(["hat"]).get("hat", (0, item_write("hat", "0")))
                try:
                    store.append([item_write("hat", str(int(write.item.title) + 1))], {"hat": sequence})
                except Conflict:
                    continue
                done += 1
            return store.head().epoch

    with ThreadPoolExecutor(4) as pool:
        assert len(set(pool.map(count_up, range(4)))) == 1
    with open_store(place.url) as store:
        assert [write.item.title for write in all_writes(store)] == ["60"]


WRITER = """
import itertools, sys
from model.changes import Event
from service.store import open_store
store = open_store(sys.argv[1])
for batch in itertools.count():
    store.append([Event(str(batch), str(number), 1.0) for number in range(200)])
    print(batch, flush=True)
"""


def test_killing_a_writer_loses_no_acknowledged_batch_and_leaves_no_part_of_one(place):
    with subprocess.Popen([sys.executable, "-c", WRITER, place.url], stdout=subprocess.PIPE, text=True) as writer:
        acknowledged = writer.stdout.readline()
        time.sleep(0.05)
        writer.kill()
        acknowledged += writer.stdout.read()
    with open_store(place.url) as store:
        sizes = Counter(change.write.user_id for change in all_changes(store))
    assert set(sizes) >= set(acknowledged.split())
    assert set(sizes.values()) == {200}
