from dataclasses import replace

import faiss
import numpy as np
import polars as pl
import pytest

from model.changes import Change, Erasure, ItemDeletion, Position, user_key
from model.errors import InputError
from model.ranker import INPUT_COUNT, POPULARITY, TREND_LONG
from model.state import LiveState
from tests.live import LATER, event, ids, posting, write
from tests.shop import THEMES, make_shop
from training import indexes
from training.assemble import absorb, add_interactions, from_bundle
from training.config import Config, load_config
from training.dataset import Content
from training.links import fit_links
from training.pipeline import train
from training.ranker.learn import learn
from training.ranker.lists import Lists


def rows_of(dataset):
    return sorted(dataset.interactions.select("user_id", "item_id", "timestamp").iter_rows())


def numbered(*writes):
    return [Change(*pair) for pair in enumerate(writes, 1)]


def test_the_bundle_has_learned_from_all_rows_and_gives_them_back(shop_dataset, shop_bundle):
    again = from_bundle(shop_bundle)
    assert rows_of(again) == rows_of(shop_dataset)
    assert again.items == shop_dataset.items
    assert np.array_equal(again.content.features["image"], shop_dataset.content.features["image"])
    results = shop_bundle.manifest.validation["results"]
    assert results["idfree"]["recall@20"] > 2 * results["popular"]["recall@20"]


def test_with_few_users_a_simple_blend_ships_and_the_manifest_says_so():
    bundle = train(make_shop(items=30, users=12), Config())
    assert "too few" in bundle.manifest.validation["reason"]
    assert len(bundle.arrays["ranker.bias"]) == 0
    assert len(ids(LiveState(bundle), "user-0")) == 10


def test_items_without_any_content_rank_from_their_interactions():
    dataset = make_shop(items=80, users=200, dated=False)
    state = LiveState(train(replace(dataset, content=Content({}, {}, dataset.content.thumbnails)), Config()))
    write(state, posting(state, "new"))
    assert np.mean([int(item[5:]) % THEMES == 3 for item in ids(state, history=["item-3", "item-11"], k=5)]) > 0.5


def test_data_without_a_liking_is_refused(shop_dataset):
    refunds = replace(shop_dataset, interactions=shop_dataset.interactions.with_columns(event_type=pl.lit("refund")))
    with pytest.raises(InputError, match="liking"):
        train(refunds, Config())


def test_absorbing_a_store_counts_everything_once(shop_dataset, shop_bundle):
    state = LiveState(shop_bundle)
    old = state.history("user-5")[0]
    changes = numbered(
        event("user-5", old.item_id, at=old.timestamp + 0.25),
        event("user-6", "sku"),
        posting(state, "new", aliases=["sku"]),
        ItemDeletion("item-3", LATER),
        Erasure(user_key("user-1"), LATER),
    )
    absorbed = absorb(shop_dataset, changes, Position("epoch", 5))
    assert len(absorbed.interactions) == len(shop_dataset.interactions) + 1 - len(state.history("user-1"))
    assert ("user-6", "new", LATER) in rows_of(absorbed)
    assert "user-1" not in absorbed.user_ids
    assert [item.id for item, listed in zip(absorbed.items, absorbed.listed, strict=True) if not listed] == ["item-3"]
    with_export = add_interactions(absorbed, shop_dataset.interactions)
    assert rows_of(absorb(with_export, changes, Position("epoch", 5))) == rows_of(absorbed)


def test_the_newer_of_an_export_and_a_write_wins(shop_dataset, shop_bundle):
    changes = numbered(posting(LiveState(shop_bundle), "item-0", title="Posted"))
    titles = [absorb(shop_dataset, changes, None, LATER + lead).items[0].title for lead in (-1, 1)]
    assert titles == ["Posted", "Item 0"]


def test_links_are_the_largest_entries_of_the_dense_product():
    rng = np.random.default_rng(0)
    liked = rng.random((60, 90)) < 0.15
    offsets, nothing = np.append(0, liked.sum(axis=1).cumsum()), np.zeros((90, 1), np.float32)
    links = fit_links(offsets, liked.nonzero()[1].astype(np.int32), nothing.astype(np.int32), nothing, seed=0)
    scaled = liked / np.sqrt(liked.sum(axis=0) + 5)
    dense = (scaled / np.sqrt(liked.sum(axis=1, keepdims=True))).T @ scaled * (1 - np.eye(90))
    assert np.allclose(links.together_weights, -np.sort(-dense)[:, : links.together.shape[1]], rtol=2e-3)
    assert np.allclose(np.take_along_axis(dense, links.together[:, :5], 1), links.together_weights[:, :5], rtol=2e-3)


def test_the_ranker_learns_a_signal_but_never_that_unpopular_is_good():
    rng = np.random.default_rng(0)
    inputs = rng.standard_normal((1200, INPUT_COUNT, 40)).astype(np.float32)
    worth = np.abs(inputs[:, 0]) - inputs[:, POPULARITY]
    wanted = worth == worth.max(axis=1, keepdims=True)
    ones = np.ones(1200, np.int32)
    lists = Lists(
        inputs, np.full(1200, 40, np.int32), wanted, np.arange(1200), ones, np.zeros((1200, 40), np.int32), 0 * ones
    )
    ranker = learn(lists, units=16, seed=0)
    assert lists.gains(ranker).mean() > lists.gains(learn(lists, units=0, seed=0)).mean() + 0.05
    before = lists.scores(ranker)
    inputs[:, POPULARITY : TREND_LONG + 1] += 1
    assert (lists.scores(ranker) >= before - 1e-5).all()


@pytest.mark.parametrize(
    ("undivided", "hot", "kind"),
    [(10_000, True, "IndexPQFastScan"), (1000, True, "IndexIVFPQ"), (1000, False, "IndexIVFScalar")],
)
def test_an_approximate_index_finds_the_exact_top_for_other_queries(monkeypatch, undivided, hot, kind):
    monkeypatch.setattr(indexes, "UNDIVIDED_UP_TO", undivided)
    rng = np.random.default_rng(0)
    points = (rng.standard_normal((50, 32))[rng.integers(50, size=6000)] + rng.standard_normal((6000, 32))).astype("f")
    vectors, tuning, fresh = np.split(points, [5000, 5500])
    index = faiss.deserialize_index(indexes.build_index(vectors, tuning, seed=0, hot=hot))
    assert type(faiss.downcast_index(index.index)).__name__.startswith(kind)
    assert indexes.found_share(index, vectors, fresh, np.sort(fresh @ vectors.T)[:, -20]) > 0.97


def test_settings_come_from_the_recipe_the_file_and_the_command_line(tmp_path):
    (tmp_path / "c.toml").write_text("min_rating = 3\ntau = 0.3\n[event_weights]\nquote = 4\n")
    config = load_config("paper", tmp_path / "c.toml", ["tau=0.1", "event_weights.view=0.5", "position=none"], seed=7)
    assert (config.ranker, config.tau, config.position, config.seed) == ("network", 0.1, "none", 7)
    assert [config.meaning("Quote"), config.meaning("view"), config.meaning("view", 2)[0]] == [
        (4, True),
        (0.5, True),
        -1,
    ]


@pytest.mark.parametrize(("setting", "cause"), [("repeat=true", "'repeats'"), ("tau=hot", "tau"), ("tau", "KEY=VALUE")])
def test_a_wrong_setting_is_named(setting, cause):
    with pytest.raises(InputError, match=cause):
        load_config(settings=[setting])
