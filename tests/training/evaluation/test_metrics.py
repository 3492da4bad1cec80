import numpy as np
import pytest
import pytrec_eval
from scipy import stats

from training.evaluation import metrics


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("k", [1, 5, 20, 50])
def test_recall_and_ndcg_agree_with_trec_eval(seed, k):
    rng = np.random.default_rng(seed)
    users, items = 40, 60
    top = np.array([rng.permutation(items)[:30] for _ in range(users)], np.int32)
    top[np.arange(30) >= rng.integers(1, 40, users)[:, None]] = -1
    user = np.repeat(np.arange(users), rng.integers(1, 30, users))
    item = rng.integers(0, items, len(user))
    targets = metrics.pair_matrix(user, item, users, items)

    truth = {str(u): {str(i): 1 for i in item[user == u]} for u in range(users)}
    run = {str(u): {str(i): -float(place) for place, i in enumerate(top[u]) if i >= 0} for u in range(users)}
    judged = pytrec_eval.RelevanceEvaluator(truth, {f"recall.{k}", f"ndcg_cut.{k}"}).evaluate(run)

    assert metrics.recall(top, targets, k) == pytest.approx([judged[u][f"recall_{k}"] for u in truth])
    assert metrics.ndcg(top, targets, k) == pytest.approx([judged[u][f"ndcg_cut_{k}"] for u in truth])


def test_padding_is_neither_a_hit_nor_coverage():
    targets = metrics.pair_matrix(np.array([0, 1]), np.array([3, 0]), 3, 4)
    top = np.array([[1, 2], [-1, -1], [1, -1]], np.int32)
    assert metrics.recall(top, targets, 2).tolist() == [0, 0, 0]
    assert metrics.ndcg(top, targets, 2).tolist() == [0, 0, 0]
    assert (metrics.coverage(top, 4, 1), metrics.coverage(top, 4, 2)) == (0.25, 0.5)


def test_interval_agrees_with_scipy():
    values = np.random.default_rng(0).choice([0, 0.5, 1], 400, p=[0.8, 0.05, 0.15])
    expected = stats.bootstrap([values], np.mean, method="percentile", rng=0).confidence_interval
    assert metrics.interval(values) == pytest.approx(tuple(expected), abs=0.004)


def test_pairing_sees_a_small_steady_gain_that_separate_intervals_miss():
    theirs = np.random.default_rng(0).random(200)
    ours = theirs + 0.01
    assert metrics.interval(ours)[0] < metrics.interval(theirs)[1]
    assert metrics.paired_interval(ours, theirs) == pytest.approx((0.01, 0.01))


def test_coverage_interval_is_as_wide_as_fresh_samples_of_users_vary():
    rng = np.random.default_rng(0)
    tops = [(3000 * rng.random((300, 5)) ** 4).astype(np.int32) for _ in range(200)]
    low, high = metrics.coverage_interval(tops[0], 3000, 5)
    fresh = metrics.central_range(np.array([metrics.coverage(top, 3000, 5) for top in tops]))
    assert low < metrics.coverage(tops[0], 3000, 5) < high
    assert high - low == pytest.approx(fresh[1] - fresh[0], rel=0.3)
