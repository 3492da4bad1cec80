import numpy as np
import polars as pl
import pytest

from model.events import EventRules
from model.items import Item
from training.assemble import assemble
from training.dataset import INTERACTIONS, Content, Tables
from training.evaluation.holdout import hold_out
from training.evaluation.splits import make_split

ITEMS = [
    *map(Item, "abcd"),
    Item("red", group_id="shirt"),
    Item("blue", group_id="shirt"),
    Item("gone", available=False),
]


def held_out(*rows, include_seen=False, most_users=10):
    """Rows are "user item part [event type [rating]]", in order of time. Returns each user's targets and seen items."""
    records = []
    for time, row in enumerate(rows):
        user, item, part, kind, rating = [*row.split(), None, None][:5]
        records.append((user, item, float(time), kind, rating and float(rating), part))
    tables = Tables(pl.DataFrame(records, INTERACTIONS, orient="row"), ITEMS, [], [], 0, [])
    dataset = assemble(tables, Content({}, {}, [b""] * len(ITEMS)))
    split, ids = make_split(dataset, "given"), np.array([item.id for item in dataset.items])
    allowed = dataset.listed & (ids != "gone")
    holdout = hold_out(dataset, split, split.train, allowed, EventRules(min_rating=3), include_seen, most_users)
    targets, seen = (
        {dataset.user_ids[user]: set(ids[row > 0]) for user, row in zip(holdout.users, pairs.toarray(), strict=True)}
        for pairs in (holdout.targets, holdout.seen)
    )
    return targets, seen, holdout


@pytest.mark.parametrize(
    "others",
    [
        ["ann c test dislike"],
        ["ann c test impression"],
        ["ann c test rate 2"],
        ["ann c test purchase", "ann c test refund"],
        ["ann c train dislike", "ann c test"],
        ["ann a test"],
        ["ann gone test"],
        ["ann unlisted test"],
        ["ann c valid"],
        ["newcomer c test"],
        ["grump a train dislike", "grump c test"],
        ["ann red train", "ann blue test"],
    ],
    ids=", ".join,
)
def test_only_a_liking_that_a_list_could_hold_is_a_target(others):
    assert held_out("ann a train", "ann b test", *others)[0] == {"ann": {"b"}}


def test_what_is_left_out_is_counted():
    notes = held_out("ann a train", "ann b test", "ann a test", "ann gone test", "bo a test", "bo b test")[2].notes
    assert [note.split()[2:5] for note in notes] == [["2", "of", "5"], ["1", "of", "5"], ["1", "of", "5"]]


def test_variants_are_one_target_and_hide_each_other():
    targets, seen, _ = held_out("ann a train", "ann blue test", "ann red test", "bo blue train", "bo a test")
    assert targets == {"ann": {"red"}, "bo": {"a"}}
    assert seen == {"ann": {"a"}, "bo": {"red", "blue"}}


def test_repeats_are_targets_where_lists_include_seen_items():
    assert held_out("ann a train", "ann a test", include_seen=True)[:2] == ({"ann": {"a"}}, {"ann": set()})


def test_baselines_count_each_standing_liking_once():
    rows = ["ann a train", "ann a train", "ann b train", "ann b train return", "bo a train", "bo c valid", "bo d test"]
    assert held_out(*rows)[2].likes.tolist() == [2, 0, 0, 0, 0, 0, 0]


def test_users_are_sampled_past_the_limit():
    rows = [f"u{user} {row}" for user in range(6) for row in ("a train", "b test")]
    targets, _, holdout = held_out(*rows, most_users=4)
    assert len(targets) == 4
    assert holdout.notes[0].startswith("4 of 6 users")
