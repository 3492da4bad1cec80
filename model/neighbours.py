"""Each vector's nearest others by cosine: exact when they are few, through k-means cells when many."""

import faiss
import numpy as np
from tqdm import tqdm

from model.arrays import Array, Floats, Ints, unit_rows
from model.compiled import compiled

EXACT_LIMIT = 40_000
CELL_SIZE = 1_000
PROBES = 10
# Scores held at once: small enough to stay in the processor's cache.
BLOCK_ROWS, BLOCK_COLUMNS = 512, 2_048


def nearest(vectors: Array, k: int, exact_limit: int = EXACT_LIMIT) -> tuple[Ints, Floats]:
    """Rows [n, k] of the k nearest other vectors, best first, and their cosines.

    Missing places hold -1 and 0. A row of zeros has no neighbours and is nobody's.
    """
    rows = np.full((len(vectors), k), -1, dtype=np.int32)
    cosines = np.full((len(vectors), k), -np.inf, dtype=np.float32)
    present = np.flatnonzero(vectors.any(axis=1)).astype(np.int32)
    if k and len(present):
        vectors = unit_rows(vectors)
        cells = [(present, present)] if len(present) <= exact_limit else _cells(vectors, present)
        for queries, members in tqdm(cells, desc="Neighbours", unit="cell", delay=2, leave=False):
            _search(vectors, queries, members, rows, cosines)
    cosines[rows < 0] = 0
    return rows, cosines


def _cells(vectors: Floats, present: Ints) -> list[tuple[Ints, Ints]]:
    """For each k-means cell: the vectors that look into it, and those that lie in it."""
    count = max(len(present) // CELL_SIZE, 1)
    sample = np.random.default_rng(0).permutation(present)[: 50 * count]
    means = faiss.Kmeans(vectors.shape[1], count, niter=8, spherical=True, min_points_per_centroid=1)
    means.train(vectors[sample])
    probes = min(PROBES, count)
    blocks = np.array_split(present, count)
    closest = np.concatenate([means.index.search(vectors[block], probes)[1] for block in blocks])
    lookers = _group(np.repeat(present, probes), closest.ravel(), count)
    return list(zip(lookers, _group(present, closest[:, 0], count), strict=True))


def _group(values: Ints, cell: Array, count: int) -> list[Ints]:
    ends = np.bincount(cell, minlength=count).cumsum()
    return np.split(values[np.argsort(cell, kind="stable")], ends[:-1])


def _search(vectors: Floats, queries: Ints, members: Ints, rows: Ints, cosines: Floats) -> None:
    for first_member in range(0, len(members), BLOCK_COLUMNS):
        columns = members[first_member : first_member + BLOCK_COLUMNS]
        candidates = vectors[columns].T
        for first_query in range(0, len(queries), BLOCK_ROWS):
            block = queries[first_query : first_query + BLOCK_ROWS]
            _keep_best(vectors[block] @ candidates, block, columns, rows, cosines)


@compiled
def _keep_best(scores: Floats, queries: Ints, columns: Ints, rows: Ints, cosines: Floats) -> None:
    """Insert a block of scores into each query's sorted list."""
    last = rows.shape[1] - 1
    for index, query in enumerate(queries):
        offered, best, best_rows = scores[index], cosines[query], rows[query]
        worst = best[last]
        for column in range(len(columns)):
            score = offered[column]
            if score > worst and columns[column] != query:
                place = last
                while place and best[place - 1] < score:
                    best[place], best_rows[place] = best[place - 1], best_rows[place - 1]
                    place -= 1
                best[place], best_rows[place] = score, columns[column]
                worst = best[last]
