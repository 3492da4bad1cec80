from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from model.errors import InputError
from model.items import Item
from tests.shop import make_shop
from training.assemble import assemble
from training.config import Config
from training.dataset import INTERACTIONS, Content, Tables
from training.evaluation.metrics import pair_matrix
from training.evaluation.report import BASELINES, KS, TOO_FEW, compare
from training.evaluation.run import evaluate
from training.evaluation.splits import make_split

WHOLE = Config(max_epochs=1, width=32)
# Fitting the ranker takes most of the time, and few of these tests depend on it.
QUICK = WHOLE.model_copy(update={"ranker": "network"})
# What a list of 20 drawn at random from the shop's 240 items would find.
CHANCE = 20 / 240


def with_rows(dataset, frame, catalogued):
    """As if read from files: without a catalogue, the items are those that the rows name."""
    items, content = dataset.items, dataset.content
    if not catalogued:
        items = [Item(item_id) for item_id in frame["item_id"].unique(maintain_order=True)]
        content = Content({}, {}, [b""] * len(items))
    return assemble(Tables(frame.select(INTERACTIONS.names()), items, [], [], 0, []), content)


@pytest.mark.parametrize(("name", "catalogued", "config"), [("time", True, WHOLE), ("given", False, QUICK)])
def test_altering_test_rows_leaves_the_model_as_it_was(shop_dataset, name, catalogued, config):
    split = make_split(shop_dataset, "time")
    frame = shop_dataset.interactions.with_columns(
        split=np.select([split.train, split.valid], ["train", "valid"], "test")
    )
    tests, others = frame.filter(split.test), frame.filter(~split.test)
    number = pl.int_range(pl.len())
    altered = tests.with_columns(
        user_id=pl.when(number % 5 == 0).then(pl.format("stranger-{}", number)).otherwise(pl.col("user_id").reverse()),
        item_id=pl.when(number % 7 == 0).then(pl.format("outside-{}", number)).otherwise(pl.col("item_id").shuffle(0)),
        timestamp=pl.col("timestamp") + 86400 * number,
        event_type=pl.lit("purchase"),
    )

    def trained(*parts):
        return evaluate(with_rows(shop_dataset, pl.concat(parts), catalogued), config, name, catalogued)

    # Put first, the altered rows also change how users and uncatalogued items are numbered.
    before, after = trained(others, tests), trained(altered, others)
    np.testing.assert_equal(before.bundle.arrays, after.bundle.arrays)
    assert before.bundle.manifest.validation == after.bundle.manifest.validation
    assert before.report.results != after.report.results


def test_the_encoder_row_is_the_list_served_without_a_ranker(shop_dataset):
    report = evaluate(shop_dataset, QUICK, "user-time").report
    assert report.results["idfree"] == pytest.approx(report.results["encoder"], abs=0.005)


def test_a_random_split_finds_the_shops_themes():
    dataset = make_shop(dated=False)
    report = evaluate(dataset, QUICK).report
    assert report.split == "random"
    assert list(report.results) == ["idfree", "encoder", *BASELINES]
    for name, results in report.results.items():
        assert set(results) == {f"{metric}@{k}" for metric in ("recall", "ndcg", "coverage") for k in KS}
        assert all(low <= results[metric] <= high for metric, (low, high) in report.intervals[name].items())
    assert min(report.results[name]["recall@20"] for name in ("idfree", "item-knn", "content")) > 3 * CHANCE
    assert report.paired["popular"]["recall@20"].verdict == "better"
    bands = report.breakdowns["by history length"].values()
    assert sum(band.users for band in bands) == report.users
    total = sum(band.users * band.results["idfree"]["recall@20"] for band in bands)
    assert total / report.users == pytest.approx(report.results["idfree"]["recall@20"])


def test_cold_items_reach_the_model_only_by_being_posted(shop_dataset):
    evaluation = evaluate(shop_dataset, QUICK, "cold-items")
    cold, report = {write.item.id for write in evaluation.posted}, evaluation.report
    assert len(cold) == 24 == report.figures["cold_items"]
    assert set(evaluation.bundle.item_ids) == {item.id for item in shop_dataset.items} - cold
    assert report.results["idfree"]["recall@50"] == 1
    assert report.results["idfree"]["recall@5"] > 2 * 5 / 24
    assert report.breakdowns["ranked against"]["the whole catalogue"].results["popular"]["recall@50"] == 0
    assert report.figures["share_of_top_20"]["popular"] == 0 < report.figures["share_of_top_20"]["content"]


def test_cold_users_are_unknown_to_the_model_and_still_served(shop_dataset):
    evaluation = evaluate(shop_dataset, QUICK, "cold-users")
    report, cohorts = evaluation.report, evaluation.report.breakdowns["by user"]
    assert len(evaluation.bundle.user_ids) == 320
    assert report.users == cohorts["cold"].users <= 80 < cohorts["trained"].users
    assert report.results["idfree"]["recall@20"] > 3 * CHANCE
    low, high = report.figures["cold_to_trained_interval"]
    assert low < report.figures["cold_to_trained"] < high
    assert TOO_FEW in report.conclusion()


def test_time_is_also_scored_without_items_unseen_at_the_cut(shop_dataset):
    frame, latecomers = shop_dataset.interactions, pl.col("item") < 8
    frame = frame.with_columns(pl.col("timestamp") + latecomers * 1e8)
    report = evaluate(replace(shop_dataset, interactions=frame), QUICK).report
    both = report.breakdowns["items unseen at the cut"]
    assert both["without"].users < both["with"].users == report.users
    assert both["without"].results["popular"]["recall@20"] > both["with"].results["popular"]["recall@20"]


def test_every_method_gets_a_place_for_each_group_of_variants(shop_dataset):
    items = [replace(item, group_id=f"group-{row % 40}") for row, item in enumerate(shop_dataset.items)]
    report = evaluate(replace(shop_dataset, items=items), QUICK, "random").report
    assert {results["recall@50"] for results in report.results.values()} == {1}


def test_repeat_purchases_are_measured_against_buying_the_same_again(shop_dataset):
    frame = shop_dataset.interactions
    habits = frame.group_by("user", maintain_order=True).head(2).select(frame.columns)
    frame = pl.concat([frame, *(habits.with_columns(pl.col("timestamp") + year * 4e7) for year in (1, 2))])
    report = evaluate(replace(shop_dataset, interactions=frame), QUICK.model_copy(update={"repeats": True})).report
    assert report.results["again"]["recall@5"] == 1
    assert "baseline, again" in report.conclusion()


def test_splits_with_nothing_to_score_are_refused(shop_dataset):
    frame = shop_dataset.interactions
    with pytest.raises(InputError, match="needs items with text"):
        evaluate(with_rows(shop_dataset, frame, False), QUICK, "cold-items", False)
    one_off_visitors = frame.with_columns(user_id=pl.int_range(pl.len()).cast(pl.String))
    with pytest.raises(InputError, match=r"nobody to score.*no earlier liking"):
        evaluate(with_rows(shop_dataset, one_off_visitors, True), QUICK, "time")


@pytest.mark.parametrize(
    ("users", "verdicts"), [(200, ["better", "worse", "no clear difference"]), (20, [TOO_FEW] * 3)]
)
def test_verdicts_follow_the_paired_interval(users, verdicts):
    everyone = np.arange(users)
    targets, half = pair_matrix(everyone, 0 * everyone, users, 2), everyone[:, None] % 2
    tops = {"idfree": half, "never": 0 * half + 1, "always": 0 * half, "other half": 1 - half}
    assert [gaps["recall@20"].verdict for gaps in compare(tops, targets).paired.values()] == verdicts
