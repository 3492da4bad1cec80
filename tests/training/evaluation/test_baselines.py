import numpy as np
import pytest

from training.evaluation import baselines
from training.evaluation.metrics import pair_matrix

USERS, ITEMS, K = 50, 40, 8


@pytest.fixture(params=range(3))
def world(request, monkeypatch):
    monkeypatch.setattr(baselines, "BLOCK_CELLS", 7 * ITEMS)
    rng = np.random.default_rng(request.param)
    user, item = rng.integers(0, USERS, 400), (ITEMS * rng.random(400) ** 2).astype(np.int32)
    return rng, item, pair_matrix(user, item, USERS, ITEMS), rng.random(ITEMS) < 0.8


def assert_best(top, scores, seen, allowed):
    """Compares scores, since ties may fall either way."""
    scores = np.where(allowed & (seen.toarray() == 0), scores, -np.inf)
    assert all(len(set(row)) == K for row in top)
    assert np.take_along_axis(scores, top, 1) == pytest.approx(-np.sort(-scores)[:, :K], abs=1e-5)


def test_popular_counts_rows(world):
    _, item, liked, allowed = world
    assert_best(baselines.popular(item, liked, allowed, K), np.bincount(item, minlength=ITEMS), liked, allowed)


def test_item_knn_is_shrunk_cosine_over_the_nearest(world, monkeypatch):
    _, _, liked, allowed = world
    monkeypatch.setattr(baselines, "NEIGHBOURS", 5)
    dense = liked.toarray()
    lengths = np.linalg.norm(dense, axis=0)
    similar = dense.T @ dense / (np.outer(lengths, lengths) + baselines.SHRINKAGE) * (1 - np.eye(ITEMS))
    similar[similar < np.sort(similar)[:, [-5]]] = 0
    assert_best(baselines.item_knn(liked, liked, allowed, K), dense @ similar, liked, allowed)


def test_content_is_centred_cosine_and_skips_missing_features(world):
    rng, _, liked, allowed = world
    text = rng.normal(2, 1, (ITEMS, 6)).astype(np.float32)
    text[0] = 0
    units = text[1:] / np.linalg.norm(text[1:], axis=1, keepdims=True)
    units -= units.mean(axis=0)
    units = np.vstack([np.zeros(6), units / np.linalg.norm(units, axis=1, keepdims=True)])
    assert_best(baselines.content({"text": text}, liked, allowed, K), liked @ units @ units.T, liked, allowed)


def test_short_lists_are_padded(world):
    _, item, liked, _ = world
    for count in (0, 3):
        allowed = np.arange(ITEMS) < count
        for top in (
            baselines.popular(item, liked, allowed, K),
            baselines.item_knn(liked, liked, allowed, K),
            baselines.content({}, liked, allowed, K),
        ):
            assert top.shape == (USERS, K)
            for row, seen in zip(top, liked.toarray(), strict=True):
                assert set(row) == {-1, *np.flatnonzero(allowed & (seen == 0))}


def test_trending_follows_a_change_of_fashion_and_popular_does_not():
    rng = np.random.default_rng(0)
    time = np.arange(4000.0)
    item = (np.where(time < 3200, 0, 30) + rng.integers(0, 30, len(time))).astype(np.int32)
    nothing, allowed = pair_matrix(np.array([], int), np.array([], int), 1, 60), np.ones(60, bool)
    assert baselines.trending(item, time, nothing, allowed, 10).min() >= 30
    assert baselines.popular(item, nothing, allowed, 10).max() < 30
    assert baselines.trending(item, None, nothing, allowed, 10).max() < 30
