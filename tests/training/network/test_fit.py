import numpy as np
import pytest
import torch
from pydantic import ValidationError

from model.arrays import unit_rows
from model.errors import InputError
from model.placement import place, project
from training.network.base import fold_in_users
from training.network.config import NetworkConfig

RECIPES = ["default", "paper"]
NONE = np.zeros(0, np.int32)


def neighbours_of(new, shop):
    cosines = unit_rows(new.content()) @ unit_rows(shop.content()).T
    rows = np.argsort(-cosines, axis=1)[:, :20]
    return rows.astype(np.int32), np.take_along_axis(cosines, rows, 1)


@pytest.mark.parametrize("recipe", RECIPES)
def test_learns_tastes_and_repeats_for_a_seed(shop, recipe):
    first, again, other = (shop.fit(recipe, seed=seed, epochs=4, position="graph") for seed in (1, 1, 2))
    assert shop.precision(first) > 0.9
    assert first.curve[-1]["loss"] < first.curve[0]["loss"]
    assert np.array_equal(first.items, again.items)
    assert not np.array_equal(first.items, other.items)


def test_leaves_the_callers_random_numbers_alone(shop):
    before = torch.get_rng_state()
    shop.fit(epochs=1)
    assert torch.equal(before, torch.get_rng_state())


def test_learns_from_interactions_alone(shop):
    bare = shop.changed(features={})
    assert bare.precision(bare.fit()) > 0.9


def test_works_in_single_precision(shop):
    assert shop.precision(shop.fit(mixed_precision=False, epochs=2)) > 0.9


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
@pytest.mark.parametrize("recipe", RECIPES)
def test_learns_on_cuda(shop, recipe):
    encodings = shop.fit(recipe, (shop.user[:50], shop.item[::-1][:50].copy()), device="cuda", position="graph")
    assert shop.precision(encodings) > 0.9


def test_fold_in_is_the_trainers_user_encoding(shop):
    encodings = shop.fit(epochs=1)
    theirs = fold_in_users(shop.inputs().liked, torch.tensor(encodings.fold_in)).numpy()
    for user in range(shop.users):
        history = shop.item[shop.user == user]
        np.testing.assert_allclose(encodings.fold_in[history].sum(0) / np.sqrt(len(history)), theirs[user], atol=1e-5)
    assert encodings.users is None


def test_no_weight_has_a_row_for_each_user_or_item(make_shop):
    small, large = (make_shop(users=size, items=size).fit(epochs=1).weights for size in (50, 70))
    assert {name: value.shape for name, value in small.items()} == {name: value.shape for name, value in large.items()}


def test_row_order_is_irrelevant_to_the_untrained_scores(shop):
    order = np.random.default_rng(0).permutation(len(shop.item_kind))
    features = {name: matrix[order] for name, matrix in shop.features.items()}
    moved = shop.changed(
        item=order.argsort()[shop.item].astype(np.int32), user=shop.users - 1 - shop.user, features=features
    )
    weights = shop.fit(position="none", epochs=2).weights
    ours, theirs = (each.fit(position="none", epochs=0, weights=weights) for each in (shop, moved))
    np.testing.assert_allclose(ours.items[order], theirs.items, atol=2e-3)


@pytest.mark.parametrize("settings", [{}, {"position": "none", "adaptive_graph": False, "alpha": 0.8}])
def test_placing_equals_the_networks_encoding_of_an_item_without_interactions(shop, settings):
    features = {name: matrix.copy() for name, matrix in shop.features.items()}
    features["text"][0] = features["image"][1] = features["text"][2] = features["image"][2] = 0
    kept = shop.item >= 10
    shop = shop.changed(user=shop.user[kept], item=shop.item[kept], features=features)
    encodings, inputs = shop.fit(**settings), shop.inputs()
    new = {name: matrix[:10] for name, matrix in features.items()}
    items, fold_in = place(encodings.placement, new, inputs.neighbours[:10].numpy(), inputs.similarities[:10].numpy())
    np.testing.assert_allclose(items, encodings.items[:10], atol=1e-3)
    np.testing.assert_allclose(fold_in, encodings.fold_in[:10], atol=1e-3)
    assert items.dtype == fold_in.dtype == np.float32
    assert not project(encodings.placement, new)["text"][0].any()


@pytest.mark.parametrize("recipe", RECIPES)
def test_new_items_reach_the_users_of_their_kind(shop, make_shop, recipe):
    encodings, new = shop.fit(recipe, position="graph"), make_shop(seed=1)
    items, fold_in = place(encodings.placement, new.features, *neighbours_of(new, shop))
    best_new = (shop.matrix() @ encodings.fold_in @ items.T).argmax(axis=1)
    assert (new.item_kind[best_new] == shop.user_kind).mean() > 0.9
    assert (shop.item_kind[(fold_in @ encodings.items.T).argmax(axis=1)] == new.item_kind).mean() > 0.8
    assert 0.3 < np.linalg.norm(items, axis=1).mean() / np.linalg.norm(encodings.items, axis=1).mean() < 2


@pytest.mark.parametrize("recipe", RECIPES)
@pytest.mark.parametrize(
    "case", ["tiny", "no features", "one modality", "zero features", "no pairs", "no users", "one item"]
)
def test_copes_with_little(make_shop, recipe, case):
    shop = make_shop(users=12, items=20, each=3).changed(users=14)
    shop = {
        "tiny": shop,
        "no features": shop.changed(features={}),
        "one modality": shop.changed(features={"a.b/c": shop.features["text"][:, :1]}),
        "zero features": shop.changed(features={"text": np.zeros((20, 6), np.float32)}),
        "no pairs": shop.changed(user=NONE, item=NONE),
        "no users": shop.changed(user=NONE, item=NONE, users=0),
        "one item": make_shop(users=3, items=1, kinds=1, each=1),
    }[case]
    encodings = shop.fit(recipe, validation=(shop.user[:2], shop.item[-2:]), max_epochs=2)
    placed = place(encodings.placement, shop.features, *neighbours_of(shop, shop))
    for table in (encodings.items, encodings.fold_in, *placed):
        assert table.shape == encodings.items.shape == (len(shop.item_kind), table.shape[1])
        assert table.dtype == np.float32
        assert np.isfinite(table).all()


def test_stops_early_and_exports_the_best_epoch(shop, monkeypatch):
    verdicts = iter([(0.1, True), (0.3, True), (0.2, False), (0.1, False)])
    monkeypatch.setattr("training.network.validation.Validation.check", lambda *_: next(verdicts))
    stopped = shop.fit(validation=(shop.user[:5], shop.item[-5:]))
    assert (stopped.best_epoch, [row["recall@20"] for row in stopped.curve]) == (2, [0.1, 0.3, 0.2, 0.1])
    assert np.array_equal(stopped.items, shop.fit(epochs=2).items)


@pytest.mark.parametrize("recipe", RECIPES)
def test_the_curve_reports_recall_on_the_validation_pairs(make_shop, recipe):
    shop = make_shop(items=300)
    held = np.arange(len(shop.user)) % 5 == 0
    rest = shop.changed(user=shop.user[~held], item=shop.item[~held])
    encodings = rest.fit(recipe, (shop.user[held], shop.item[held]), epochs=1, mixed_precision=False)
    users = rest.matrix() @ encodings.fold_in if encodings.users is None else encodings.users
    top = np.argsort(np.where(rest.matrix(), np.inf, -users @ encodings.items.T))[:, :20]
    assert encodings.curve[0]["recall@20"] == pytest.approx((top == shop.item[held, None]).any(axis=1).mean())


@pytest.mark.parametrize("recipe", RECIPES)
@pytest.mark.parametrize("position", ["none", "graph"])
def test_weights_rank_another_catalogue_without_training(shop, make_shop, recipe, position):
    weights, other = shop.fit(recipe, position=position).weights, make_shop(users=90, items=120, seed=2)
    applied = other.fit(recipe, position=position, epochs=0, weights=weights)
    assert applied.curve == []
    assert all(np.array_equal(weights[name], applied.weights[name]) for name in weights)
    assert other.precision(applied) > 0.8


@pytest.mark.parametrize("recipe", RECIPES)
@pytest.mark.parametrize(
    "switch",
    [
        {"position": "none"},
        {"adaptive_graph": False},
        {"augmented_graph": False},
        {"alignment": False},
        {"loss": "bpr"},
        {"modality": "text"},
        {"k": 1},
        {"L": 3},
        {"rho": 0.5},
        {"tau": 0.3},
        {"alpha": 1},
    ],
    ids=str,
)
def test_each_switch_changes_the_result(make_shop, recipe, switch):
    shop = make_shop(users=30, items=40)
    usual, switched = shop.fit(recipe, epochs=2), shop.fit(recipe, epochs=2, **switch)
    assert not np.array_equal(usual.items, switched.items)


@pytest.mark.parametrize("switch", [{"position": "row"}, {"id_embeddings": True}, {"train_features": True}])
def test_switches_that_give_up_being_id_free_need_the_paper_recipe(shop, switch):
    with pytest.raises(ValidationError, match="needs --recipe paper"):
        NetworkConfig(**switch)
    before = shop.features["text"].copy()
    usual, switched = (shop.fit("paper", epochs=2, **{"position": "none"} | extra) for extra in ({}, switch))
    assert not np.array_equal(usual.items, switched.items)
    assert usual.weights.keys() == switched.weights.keys()
    assert np.array_equal(before, shop.features["text"])


def test_wrong_settings_name_their_cause(shop):
    with pytest.raises(InputError, match="modality=sound: the items have text, image"):
        shop.fit(modality="sound")
    with pytest.raises(InputError, match="device 'cuda:99' is not available"):
        shop.fit(device="cuda:99")
    weights = shop.fit(epochs=0).weights
    with pytest.raises(InputError, match="trained on text, image, and these items have text"):
        shop.fit(modality="text", weights=weights)
    with pytest.raises(InputError, match="another recipe"):
        shop.fit("paper", weights=weights)
