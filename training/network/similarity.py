"""The similarity graphs of Eq. 2 and 3."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional as F

from model.neighbours import nearest
from training.network.base import to_numpy
from training.network.graph import Graph

_SCORES_AT_ONCE = 2**27


def similarity_graph(vectors: Tensor, k: int) -> Graph:
    """Eq. 2. A node is among its own k nearest, and the graph is not made symmetric."""
    if vectors.is_cuda:
        rows, cosines = nearest_on_device(vectors, k - 1)
    else:
        rows, cosines = map(torch.from_numpy, nearest(to_numpy(vectors), k - 1))
    itself = torch.arange(len(vectors), device=vectors.device)[:, None]
    rows, cosines = torch.cat([itself, rows], dim=1), torch.cat([vectors.any(dim=1, keepdim=True), cosines], dim=1)
    # A negative weight would leave the square root of Eq. 9 undefined.
    return Graph.of_neighbours(rows.where(cosines > 0, -1), cosines)


def nearest_on_device(vectors: Tensor, k: int) -> tuple[Tensor, Tensor]:
    """Exact, in blocks of rows. Unlike `nearest`, it marks missing neighbours only by a cosine of 0 or less."""
    vectors, found = F.normalize(vectors), []
    for rows in torch.split(torch.arange(len(vectors), device=vectors.device), max(_SCORES_AT_ONCE // len(vectors), 1)):
        with torch.autocast(vectors.device.type, enabled=False):
            cosines = (vectors[rows] @ vectors.T).scatter_(1, rows[:, None], 0)
        found.append(cosines.topk(min(k, len(vectors))))
    return torch.cat([block.indices for block in found]), torch.cat([block.values for block in found])


def summed(blocks: Sequence[tuple[Graph, int, int]], size: int) -> Graph:
    """The sum of graphs, each placed at a first row and column of a square matrix (Eq. 3 and 9)."""
    keys = torch.cat([(graph.rows.long() + row) * size + graph.columns + column for graph, row, column in blocks])
    keys, edge = torch.unique(keys, return_inverse=True)
    values = torch.cat([graph.values for graph, _, _ in blocks])
    values = values.new_zeros(len(keys)).index_add(0, edge, values)
    return Graph((keys // size).int(), (keys % size).int(), values, (size, size))
