"""FAISS indexes whose type follows their size, tuned until they find what exact search finds."""

from collections.abc import Iterator

import faiss
import numpy as np

from model.arrays import Array, Floats
from model.candidates import BY_NETWORK

# The share of the exact top `_TOP` that must be among the results which become candidates: 98%, and a
# margin for the luck of the sample.
RECALL = 0.984
_TOP = 20
_QUERIES = 500
FLAT_UP_TO, UNDIVIDED_UP_TO = 3000, 60_000
_POSTED_CELLS, _ITERATIONS = 1024, 6
_PROBES = (4, 6, 8, 12, 16, 24, 32, 48, 64, 96, 128, 192, 256, 384, 512)


def build_index(vectors: Floats, queries: Floats, seed: int, hot: bool = False) -> Array:
    """The cheapest inner-product index that reaches `RECALL` for a sample of `queries`, serialised.

    Each worker holds its own copy of a fast-scan index, so a large one is kept for the `hot` path.
    """
    rng = np.random.default_rng(seed)
    queries = queries[rng.permutation(np.flatnonzero(queries.any(axis=1)))[:_QUERIES]]
    if len(vectors) > FLAT_UP_TO and len(queries):
        exact = _exact_scores(vectors, queries)
        for index in _cheapest_first(vectors, rng, hot):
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


def _flat_index(dimensions: int) -> faiss.Index:
    """For the heavy parts of a build, clustering and exact search: on the GPUs where faiss-gpu is installed."""
    index = faiss.IndexFlatIP(dimensions)
    return faiss.index_cpu_to_all_gpus(index) if faiss.get_num_gpus() else index


def _exact_scores(vectors: Floats, queries: Floats) -> Floats:
    index = _flat_index(vectors.shape[1])
    index.add(vectors)
    return np.asarray(index.search(queries, _TOP)[0])


def _cheapest_first(vectors: Floats, rng: np.random.Generator, hot: bool) -> Iterator[faiss.Index]:
    size, dimensions = vectors.shape
    cells = 0 if size <= UNDIVIDED_UP_TO else 1 << round(np.log2(size**0.5))
    sample = vectors[np.sort(rng.permutation(size)[: max(40 * cells, FLAT_UP_TO)])]
    # A random rotation spreads each vector's length over all of its 4-bit codes. In cells, coding the difference
    # from the centre keeps the precision that dense regions need.
    widths = [width for width in (2, 1) if dimensions % width == 0]
    layouts = [f"PQ{dimensions // width}x4fs" for width in widths]
    if cells:
        layouts = [f"IVF{cells},{coding}" for coding in (*(f"{layout}r" for layout in layouts if hot), "SQ8")]
    assigner = _flat_index(dimensions)
    for layout in layouts:
        index = faiss.index_factory(dimensions, f"RR{dimensions},{layout}", faiss.METRIC_INNER_PRODUCT)
        divided = faiss.try_extract_index_ivf(index)
        if divided:
            divided.cp.niter, divided.cp.min_points_per_centroid = _ITERATIONS, 1
            divided.clustering_index = assigner
        index.train(sample)
        index.add(vectors)
        for probes in _PROBES if divided else [0]:
            if divided:
                divided.nprobe = min(probes, cells)
            yield index


def posted_cells(vectors: Floats, seed: int) -> Floats:
    """Centres for the index of posted items, which workers fill but never train."""
    cells = max(1, min(_POSTED_CELLS, len(vectors) // 32))
    limits = {"min_points_per_centroid": 1, "max_points_per_centroid": 40}
    kmeans = faiss.Kmeans(vectors.shape[1], cells, niter=_ITERATIONS, spherical=True, seed=seed % (1 << 31), **limits)
    kmeans.train(vectors)
    return np.asarray(kmeans.centroids, np.float32)
