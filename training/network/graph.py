"""Sparse matrices as lists of edges in row order, on any device."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from model.arrays import Array
from model.compiled import compiled


@dataclass(frozen=True)
class Graph:
    rows: Tensor
    columns: Tensor
    values: Tensor
    shape: tuple[int, int]

    @classmethod
    def of(cls, rows: Tensor, columns: Tensor, shape: tuple[int, int], values: Tensor | None = None) -> "Graph":
        """From edges in any order. An edge given twice counts twice."""
        rows, order = rows.int().sort(stable=True)
        values = torch.ones(len(rows), device=rows.device) if values is None else values[order]
        return cls(rows, columns.int()[order], values, shape)

    @classmethod
    def of_neighbours(cls, neighbours: Tensor, values: Tensor) -> "Graph":
        """From tables [n, k] in which -1 stands for no neighbour."""
        count, linked = len(neighbours), neighbours >= 0
        rows = torch.arange(count, dtype=torch.int32, device=neighbours.device)[:, None].expand_as(neighbours)
        return cls(rows[linked], neighbours[linked].int(), values[linked], (count, count))

    @cached_property
    def counts(self) -> Tensor:
        return torch.bincount(self.rows, minlength=self.shape[0])

    @cached_property
    def offsets(self) -> Tensor:
        return F.pad(self.counts.cumsum(0), (1, 0)).int()

    @property
    def degrees(self) -> Tensor:
        return self.values.new_zeros(self.shape[0]).index_add(0, self.rows, self.values)

    @cached_property
    def T(self) -> "Graph":
        return Graph.of(self.columns, self.rows, (self.shape[1], self.shape[0]), self.values)

    def __matmul__(self, dense: Tensor) -> Tensor:
        # An embedding bag is a sparse product, and several times quicker than torch.sparse's on a CPU.
        weights = self.values.to(dense.dtype)
        return F.embedding_bag(
            self.columns,
            dense.contiguous(),
            self.offsets,
            mode="sum",
            per_sample_weights=weights,
            include_last_offset=True,
        )

    def keep(self, edges: Tensor) -> "Graph":
        """Only the edges that a mask, or a rising list of their numbers, selects."""
        return Graph(self.rows[edges], self.columns[edges], self.values[edges], self.shape)

    def weighted(self, values: Tensor) -> "Graph":
        return Graph(self.rows, self.columns, values, self.shape)

    def scaled(self, by_row: Tensor, by_column: Tensor | None = None) -> "Graph":
        values = self.values * by_row.index_select(0, self.rows)
        return self.weighted(values if by_column is None else values * by_column.index_select(0, self.columns))

    def averaging(self) -> "Graph":
        """Each row scaled to sum to one."""
        return self.scaled(1 / self.degrees.clamp(min=1e-12))

    def take(self, rows: Tensor, most: int | None = None) -> "Graph":
        """These rows, renumbered from 0. One with more than `most` edges gives an even sample of them."""
        available = self.counts[rows]
        counts = available if most is None else available.clamp(max=most)
        row = torch.repeat_interleave(counts)
        place = torch.arange(len(row), device=row.device) - (counts.cumsum(0) - counts)[row]
        if most is not None:
            place = (
                place * available[row] + (torch.randint_like(rows, 2**30) % available.clamp(min=1))[row]
            ) // counts[row]
        edges = self.offsets[rows][row] + place
        return Graph(row.int(), self.columns[edges], self.values[edges], (len(rows), self.shape[1]))


def inverse_root(degrees: Tensor) -> Tensor:
    """One over the square root, and zero for a node without edges."""
    return degrees.clamp(min=1e-12).rsqrt() * (degrees > 0)


def propagate(graph: Graph, dense: Tensor) -> Tensor:
    """`graph @ dense`, with gradients for both that use the graph's stored transpose."""
    result: Tensor = _Product.apply(graph.values, dense, graph)  # type: ignore[no-untyped-call]
    return result


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, values: Tensor, dense: Tensor, graph: Graph) -> Tensor:
        context.graph = graph
        context.save_for_backward(dense)
        return graph @ dense

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, Tensor, None]:
        graph, (dense,) = context.graph, context.saved_tensors
        by_value = _edge_products(graph, gradient, dense) if context.needs_input_grad[0] else None
        return by_value, graph.T @ gradient, None


def edge_products(graph: Graph, starts: Tensor, ends: Tensor) -> Tensor:
    """For each edge, the inner product of its row of `starts` and its column's row of `ends`."""
    result: Tensor = _EdgeProducts.apply(starts, ends, graph)  # type: ignore[no-untyped-call]
    return result


class _EdgeProducts(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, starts: Tensor, ends: Tensor, graph: Graph) -> Tensor:
        context.graph = graph
        context.save_for_backward(starts, ends)
        return _edge_products(graph, starts, ends)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, Tensor, None]:
        graph, (starts, ends) = context.graph.weighted(gradient), context.saved_tensors
        return graph @ ends, graph.T @ starts, None


def _edge_products(graph: Graph, starts: Tensor, ends: Tensor) -> Tensor:
    if starts.is_cuda:
        return (starts[graph.rows] * ends[graph.columns]).sum(dim=1)
    arrays = (tensor.detach().contiguous().numpy() for tensor in (graph.rows, graph.columns, starts, ends))
    return torch.from_numpy(_row_products(*arrays))


@compiled
def _row_products(rows: Array, columns: Array, starts: Array, ends: Array) -> Array:
    """On a CPU, gathering the rows first would take far longer than multiplying them."""
    products = np.empty(len(rows), starts.dtype)
    for edge in range(len(rows)):
        start, end, total = starts[rows[edge]], ends[columns[edge]], starts.dtype.type(0)
        for column in range(len(start)):
            total += start[column] * end[column]
        products[edge] = total
    return products
