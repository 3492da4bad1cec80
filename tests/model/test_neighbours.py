import numpy as np
import pytest

from model import neighbours
from model.arrays import unit_rows
from model.neighbours import nearest


@pytest.mark.parametrize("count", [0, 1, 4, 150])
def test_equals_a_dense_search(count, monkeypatch):
    monkeypatch.setattr(neighbours, "BLOCK_ROWS", 17)
    monkeypatch.setattr(neighbours, "BLOCK_COLUMNS", 40)
    vectors = np.random.default_rng(count).normal(size=(count, 7)).astype(np.float32)
    vectors[1::5] = 0
    rows, cosines = nearest(vectors, 6)
    assert rows.shape == cosines.shape == (count, 6)
    dense = unit_rows(vectors) @ unit_rows(vectors).T
    for row in range(count):
        others = [other for other in np.argsort(-dense[row]) if other != row and dense[row, other]][:6]
        assert rows[row].tolist() == others + [-1] * (6 - len(others))
        np.testing.assert_allclose(cosines[row], [*dense[row, others], *[0] * (6 - len(others))], atol=1e-6)


def test_a_duplicate_is_a_neighbour_but_the_vector_itself_is_not():
    rows, _ = nearest(np.ones((3, 4), np.float32), 2)
    assert [set(line) for line in rows.tolist()] == [{1, 2}, {0, 2}, {0, 1}]


def test_the_approximate_search_finds_nearly_all(monkeypatch):
    monkeypatch.setattr(neighbours, "CELL_SIZE", 50)
    rng = np.random.default_rng(0)
    vectors = (rng.normal(size=(3000, 6)) @ rng.normal(size=(6, 32))).astype(np.float32)
    vectors[7] = 0
    (exact, _), (rows, cosines) = nearest(vectors, 10), nearest(vectors, 10, exact_limit=100)
    assert (rows[:, :, None] == exact[:, None]).any(axis=2).mean() > 0.97
    assert (np.diff(cosines) <= 0).all()
    assert (np.diff(np.sort(np.delete(rows, 7, axis=0))) > 0).all()
    assert (rows[7] == -1).all()
    assert 7 not in rows
