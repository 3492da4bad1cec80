"""The graph as the default recipe sees it: whole, for export, and with parts hidden, for training.

Positions computed from an edge would give that edge away, and a network trained on it would trust them too much.
So each training view hides some edges, computes positions without them, and has them as its targets. It also
hides some items whole, which then look exactly as an item posted after training does.
"""

import math
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F

from model.placement import NEIGHBOUR_WEIGHTS
from training.network import position
from training.network.base import Inputs
from training.network.config import NetworkConfig
from training.network.graph import Graph
from training.network.peers import agreed

MOST_VIEWS = 5
# Large data needs fewer views to reach this many targets.
ENOUGH_TARGETS = 1_000_000
COLD_ITEMS = 0.06
# A cold item's other edges stay in their users' histories, though not in the graph.
COLD_TARGETS = 0.5
STATISTICS = 5


@dataclass
class View:
    """Each item's inputs: its position, its similar items' mean position (both float16), and a few numbers."""

    positions: Tensor
    around: Tensor
    popularity: Tensor
    statistics: Tensor


@dataclass
class TrainingView:
    items: View
    histories: Graph
    targets: Graph
    # Those who have both.
    users: Tensor
    # Log of how much more often an item's edges were made targets, which its score must not learn.
    oversampling: Tensor


def whole_view(inputs: Inputs, content: list[Tensor], config: NetworkConfig) -> View:
    nothing = torch.zeros(len(inputs.neighbours), dtype=torch.bool, device=inputs.neighbours.device)
    return _view(inputs, content, config, inputs.liked, nothing, None)


def training_views(inputs: Inputs, content: list[Tensor], config: NetworkConfig, whole: View) -> list[TrainingView]:
    liked, views = inputs.liked, []
    edge_draw, item_draw = torch.rand_like(liked.values), torch.rand(liked.shape[1], device=liked.values.device)
    count = min(MOST_VIEWS, math.ceil(ENOUGH_TARGETS / max(len(edge_draw) * config.rho, 1)))
    for number in range(count):
        cold = (item_draw + number / count) % 1 < COLD_ITEMS
        cold_edge = cold[liked.columns]
        hidden = (edge_draw + number / count) % 1 < torch.where(cold_edge, COLD_TARGETS, config.rho)
        histories, targets = liked.keep(~hidden), liked.keep(hidden)
        users = ((histories.counts > 0) & (targets.counts > 0)).nonzero().ravel()
        if len(users):
            items = _view(inputs, content, config, liked.keep(~hidden & ~cold_edge), cold, whole)
            views.append(TrainingView(items, histories, targets, users, cold * math.log(COLD_TARGETS / config.rho)))
    return views


def _view(
    inputs: Inputs, content: list[Tensor], config: NetworkConfig, liked: Graph, cold: Tensor, whole: View | None
) -> View:
    # Nothing links to a cold item, so its neighbours' lists close up.
    linked = (inputs.neighbours >= 0) & ~cold[inputs.neighbours]
    rank = (linked.cumsum(1, dtype=torch.int32) - 1).clamp(min=0)
    similar = None
    if config.augmented_graph:
        edges = inputs.neighbours.where(linked & (rank < config.k) & ~cold[:, None], -1)
        similar = Graph.of_neighbours(edges, inputs.similarities)
    positions = _positions(position.item_operator(liked, similar), content, config, len(cold), cold.device, whole)

    weights = F.normalize(linked * torch.as_tensor(NEIGHBOUR_WEIGHTS, device=cold.device)[rank], p=1)
    mean = Graph.of_neighbours(inputs.neighbours, weights)
    around = torch.cat([(mean @ block.float()).half() for block in torch.split(positions, 64, dim=1)], dim=1)
    counts = torch.bincount(liked.columns, minlength=len(cold))
    warm = counts > 0
    popularity = (counts.log1p() - counts[warm].log1p().mean().nan_to_num()) * warm
    lengths = torch.linalg.vector_norm(positions, dim=1).float() * warm
    # `model.placement` makes the same list for a posted item.
    statistics = [
        ~warm,
        popularity,
        lengths.log1p(),
        (mean @ popularity[:, None])[:, 0],
        (weights * inputs.similarities).sum(1),
    ]
    return View(positions, around, popularity, torch.stack(statistics, dim=1))


def _positions(
    operator: position.Operator,
    content: list[Tensor],
    config: NetworkConfig,
    items: int,
    device: torch.device,
    whole: View | None,
) -> Tensor:
    if config.position == "graph":
        positions = position.graph_positions(operator, items, config.L, device)
        return (agreed(positions) if whole is None else position.align(positions, whole.positions)).half()
    # The modalities take turns, so that the leading columns are each one's leading components.
    columns = torch.zeros(items, position.DIMENSIONS, device=device)
    for number, reduced in enumerate(content):
        own = columns[:, number :: len(content)][:, : reduced.shape[1]]
        own.copy_(reduced[:, : own.shape[1]])
    return position.propagated(operator, columns, config.L).half()
