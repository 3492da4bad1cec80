"""Position in the graph: what tells look-alike items apart without a look at their ids."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional as F

from training.network.graph import Graph, inverse_root

Operator = Callable[[Tensor], Tensor]

DIMENSIONS = 256
# A small catalogue gets fewer: with one for each item, a position would be an id by another name.
ITEMS_A_DIMENSION, FEWEST_DIMENSIONS = 8, 32
# Added to each item's count, so that a pair of rare items does not pass for a strong pattern.
DEGREE_PRIOR = 5.0
SIMILARITY_WEIGHT = 0.09
ITERATIONS = 4
_BLOCK_ROWS, _BLOCK_COLUMNS = 65_536, 64


def item_operator(liked: Graph, similar: Graph | None) -> Operator:
    """One round of propagation among items: there and back through the users, and along similarity edges.

    It is symmetric and has no negative eigenvalue. Without similarity edges, its eigenvectors are the singular
    vectors of the normalised interactions.
    """
    counts = torch.bincount(liked.columns, minlength=liked.shape[1])
    liked = liked.scaled(inverse_root(liked.counts), inverse_root(counts + DEGREE_PRIOR))
    if similar is None:
        return lambda block: liked.T @ (liked @ block)
    ends = torch.cat([similar.rows, similar.columns]), torch.cat([similar.columns, similar.rows])
    both_ways = Graph.of(*ends, similar.shape)
    scale = inverse_root(both_ways.counts)
    both_ways = both_ways.scaled(scale * SIMILARITY_WEIGHT, scale)
    own = SIMILARITY_WEIGHT * (scale > 0)[:, None]
    return lambda block: (liked.T @ (liked @ block)).add_(both_ways @ block).addcmul_(own, block)


def leading_eigenvectors(
    operator: Operator, size: int, count: int, device: torch.device, iterations: int = ITERATIONS
) -> tuple[Tensor, Tensor]:
    """Eigenvalues [count], largest first, and vectors [size, count], by subspace iteration. Zeros past the rank."""
    vectors = torch.randn(size, count, device=device)
    for _ in range(iterations):
        for block in torch.split(vectors, _BLOCK_COLUMNS, dim=1):
            block.copy_(operator(operator(block.contiguous())))
        squares, axes = torch.linalg.eigh((vectors.T @ vectors).double())
        rotate(vectors, (axes * inverse_root(squares * (squares > 1e-7 * squares[-1]))).float())
    restricted = torch.cat(
        [vectors.T @ operator(block.contiguous()) for block in torch.split(vectors, _BLOCK_COLUMNS, 1)], 1
    )
    values, axes = torch.linalg.eigh(restricted.double())
    return values.flip(0).clamp(min=0).float(), rotate(vectors, axes.flip(1).float())


def graph_positions(operator: Operator, items: int, layers: int, device: torch.device) -> Tensor:
    """Coordinates [items, DIMENSIONS] whose inner products are the leading part of `layers` rounds of propagation."""
    count = min(max(items // ITEMS_A_DIMENSION, FEWEST_DIMENSIONS), DIMENSIONS)
    values, vectors = leading_eigenvectors(operator, items, count, device)
    vectors = _unit_scale(vectors.mul_((values / values[0].clamp(min=1e-12)) ** (layers / 2)))
    return vectors if count == DIMENSIONS else F.pad(vectors, (0, DIMENSIONS - count))


def propagated(operator: Operator, content: Tensor, layers: int) -> Tensor:
    """The stand-in for `position=none`: content spread over the graph, whose axes mean the same in any catalogue."""
    for _ in range((layers + 1) // 2):
        for block in torch.split(content, _BLOCK_COLUMNS, dim=1):
            block.copy_(operator(block.contiguous()))
    return _unit_scale(content)


def align(positions: Tensor, reference: Tensor) -> Tensor:
    """Turn `positions`, in place, as close to `reference` as a rotation can: eigenvectors' axes are arbitrary."""
    blocks = zip(torch.split(positions, _BLOCK_ROWS), torch.split(reference, _BLOCK_ROWS), strict=True)
    left, _, right = torch.linalg.svd(torch.stack([ours.T @ theirs.float() for ours, theirs in blocks]).sum(0).double())
    return rotate(positions, (left @ right).float())


def rotate(vectors: Tensor, square: Tensor) -> Tensor:
    """`vectors @ square` in place: at a million items a copy is a gigabyte."""
    for block in torch.split(vectors, _BLOCK_ROWS):
        block.copy_(block @ square)
    return vectors


def _unit_scale(vectors: Tensor) -> Tensor:
    return vectors.div_(vectors.norm(dim=1).square().mean().sqrt().clamp(min=1e-12))
