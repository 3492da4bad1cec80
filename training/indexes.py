"""FAISS indexes whose type follows their size, tuned until they find what exact search finds."""

from collections.abc import Iterator

import faiss
import numpy as np

from model.arrays import Array, Floats
from model.candidates import BY_NETWORK

# The share of the exact top `_TOP` that must be among the results which become candidates.
RECALL = 0.98
_TOP = 20
_QUERIES = 300
FLAT_UP_TO, UNDIVIDED_UP_TO = 3000, 60_000
_CELLS = 1024


def build_index(vectors: Floats, queries: Floats, seed: int) -> Array:
    """The cheapest inner-product index that reaches `RECALL` for a sample of `queries`, serialised."""
    rng = np.random.default_rng(seed)
    queries = queries[rng.permutation(np.flatnonzero(queries.any(axis=1)))[:_QUERIES]]
    if len(vectors) > FLAT_UP_TO and len(queries):
        exact = faiss.knn(queries, vectors, _TOP, faiss.METRIC_INNER_PRODUCT)[0]
        for index in _cheapest_first(vectors, rng):
            if found_share(index, vectors, queries, exact[:, -1]) >= RECALL:
                return np.asarray(faiss.serialize_index(index))
    index = faiss.IndexFlatIP(vectors.shape[1])
    index.add(vectors)
    return np.asarray(faiss.serialize_index(index))


def found_share(index: faiss.Index, vectors: Floats, queries: Floats, last_scores: Floats) -> float:
    """Judged by score, not by label, since equal vectors tie."""
    labels = index.search(queries, BY_NETWORK)[1]
    scores = np.einsum("qkd,qd->qk", vectors[labels], queries)
    found = (scores >= last_scores[:, None] - 1e-5) & (labels >= 0)
    return float(np.minimum(found.sum(axis=1), _TOP).mean() / _TOP)


def _cheapest_first(vectors: Floats, rng: np.random.Generator) -> Iterator[faiss.Index]:
    size, dimensions = vectors.shape
    cells = 0 if size <= UNDIVIDED_UP_TO else 1 << round(np.log2(size**0.5))
    sample = vectors[np.sort(rng.permutation(size)[: max(40 * cells, FLAT_UP_TO)])]
    codings = [f"PQ{dimensions // width}x4fs" for width in (4, 2, 1) if dimensions % width == 0]
    if not cells:
        for coding in codings:
            yield _filled(faiss.index_factory(dimensions, coding, faiss.METRIC_INNER_PRODUCT), sample, vectors)
        return
    centres = faiss.IndexFlatIP(dimensions)
    centres.add(cluster(sample, cells, int(rng.integers(1 << 30))))
    # Coding each vector's difference from its cell's centre keeps the precision that dense regions need.
    for coding in [*(f"{coding}r" for coding in codings[-2:]), "SQ8"]:
        index = faiss.index_factory(dimensions, f"IVF{cells},{coding}", faiss.METRIC_INNER_PRODUCT)
        index.quantizer.add(centres.reconstruct_n())
        _filled(index, sample, vectors)
        for probes in (4, 6, 8, 12, 16, 24, 32, 48, 64, 96, 128, 192, 256, 384, 512):
            index.nprobe = min(probes, cells)
            yield index


def _filled(index: faiss.Index, sample: Floats, vectors: Floats) -> faiss.Index:
    index.train(sample)
    index.add(vectors)
    return index


def cluster(vectors: Floats, cells: int, seed: int) -> Floats:
    """Unit centres of `cells` groups of directions."""
    kmeans = faiss.Kmeans(
        vectors.shape[1],
        cells,
        niter=6,
        spherical=True,
        seed=seed,
        min_points_per_centroid=1,
        max_points_per_centroid=40,
    )
    kmeans.train(vectors)
    return np.asarray(kmeans.centroids, np.float32)


def posted_cells(vectors: Floats, seed: int) -> Floats:
    """Cells for the index of posted items, which workers fill but never train."""
    return cluster(vectors, max(1, min(_CELLS, len(vectors) // 32)), seed)
