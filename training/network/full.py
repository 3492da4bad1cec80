"""The paper's encoder (Eq. 1-10): every step propagates over the whole graph of users and items.

Nodes are the users, followed by the items.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from model.arrays import Array
from training.network import position
from training.network.base import Inputs, Network, Vectors, to_numpy
from training.network.config import NetworkConfig
from training.network.graph import Graph, edge_products, inverse_root, propagate
from training.network.losses import alignment_loss, bpr_loss, softmax_loss
from training.network.peers import agreed
from training.network.similarity import similarity_graph, summed

_REDRAWS = 4


class FullNetwork(Network):
    local = ("features", "ids", "position_map")

    def __init__(self, inputs: Inputs, config: NetworkConfig) -> None:
        super().__init__(inputs, [matrix.shape[1] for matrix in inputs.features.values()], config)
        self.inputs, self.sizes, width = inputs, list(inputs.liked.shape), config.width
        self.nodes = sum(self.sizes)
        self.features = nn.ParameterList(
            nn.Parameter(torch.tensor(matrix, dtype=torch.float32), requires_grad=config.train_features)
            for matrix in inputs.features.values()
        )
        self.edge_maps = nn.ModuleList(nn.Linear(width, width) for _ in range(2))
        self.ids = nn.Parameter(0.1 * torch.randn(self.nodes, width)) if config.id_embeddings else None
        self.position_map = nn.Linear(position.DIMENSIONS, width, bias=False) if config.position == "graph" else None
        # Eq. 1, over the items that have the modality.
        self.means = [self.liked.keep(has[self.liked.columns]).averaging() for has in self.present.T]
        self.node_has = F.pad(self.present, (0, 0, self.sizes[0], 0))
        for number, mean in enumerate(self.means):
            self.node_has[: self.sizes[0], number] = mean.counts > 0
        self.to(self.device)

    @cached_property
    def frozen_halves(self) -> list[Tensor]:
        """Autocast would convert the features anew in every step."""
        return [features.bfloat16() for features in self.features]

    @cached_property
    def coordinates(self) -> Tensor:
        """Of each node, before any learned map."""
        if self.config.position == "row":
            return torch.cat([row_positions(size, self.config.width) for size in self.sizes]).to(self.device)
        similar = Graph.of_neighbours(
            self.inputs.neighbours[:, : self.config.k], self.inputs.similarities[:, : self.config.k]
        )
        with torch.autocast(self.device.type, enabled=False):
            items = position.graph_positions(position.item_operator(self.liked, similar), self.sizes[1], 2, self.device)
        return agreed(torch.cat([self.liked.averaging() @ items, items]) * math.sqrt(position.DIMENSIONS))

    @cached_property
    def static_graph(self) -> Graph:
        """Eq. 9 over the similarity graphs of the frozen features, without the weights of Eq. 7."""
        originals = (
            torch.tensor(matrix, dtype=torch.float32, device=self.device) for matrix in self.inputs.features.values()
        )
        return self.augmented((mean @ items, items) for mean, items in zip(self.means, originals, strict=True))

    def augmented(self, vectors: Iterable[Sequence[Tensor]]) -> Graph:
        """The interactions, plus similarity edges for each given (users, items) pair of matrices."""
        first_item = self.sizes[0]
        blocks = [(self.liked, 0, first_item), (self.liked.T, first_item, 0)]
        for users, items in vectors if self.config.augmented_graph else []:
            blocks.append((similarity_graph(users, self.config.k), 0, 0))
            blocks.append((similarity_graph(items, self.config.k), first_item, first_item))
        return summed(blocks, self.nodes)

    @property
    def adapts(self) -> bool:
        return self.config.adaptive_graph and self.config.augmented_graph and bool(self.modalities)

    def content(self) -> list[Tensor]:
        """Eq. 1 and 4 for each modality, [nodes, d]. The mean commutes with the linear map, and is cheaper after it."""
        frozen = torch.is_autocast_enabled(self.device.type) and not self.config.train_features
        projected = []
        for features, linear, mean in zip(
            self.frozen_halves if frozen else self.features, self.projections, self.means, strict=True
        ):
            items = F.linear(features, linear.get_parameter("weight")).float()
            projected.append(torch.cat([propagate(mean, items), items]).add_(linear.get_parameter("bias")))
        return self.activate(projected)

    def embed(self) -> tuple[list[Tensor], Tensor]:
        """Eq. 6 for each modality, and their fusion by Eq. 8."""
        embeddings = self.content()
        fused = self.fuse(embeddings, self.node_has)
        if self.config.position != "none":
            positions = self.coordinates if self.position_map is None else self.position_map(self.coordinates)
            embeddings, fused = [embedding + positions for embedding in embeddings], fused + positions
        return embeddings, fused if self.ids is None else fused + self.ids

    def adapted(self, graph: Graph, embeddings: Sequence[Tensor]) -> Graph:
        """Eq. 7: scale each similarity edge by the text at its start and the image at its end."""
        starts, ends = self.edge_maps[0](embeddings[0]), self.edge_maps[1](embeddings[-1])
        similar = ((graph.rows < self.sizes[0]) == (graph.columns < self.sizes[0])).nonzero().ravel()
        weights = edge_products(graph.keep(similar), starts.relu().float(), ends.relu().float()).sigmoid()
        return graph.weighted(graph.values * torch.ones_like(graph.values).index_copy(0, similar, weights))

    @cached_property
    def survival(self) -> Tensor:
        """Each edge's chance to outlast denoising: in proportion to its normalised weight, and 1 - rho on average."""
        chance = normalised(self.static_graph).values
        if self.config.rho == 0:
            return torch.ones_like(chance)
        for _ in range(30):
            chance = (chance * (1 - self.config.rho) / chance.mean()).clamp(max=1)
        return chance

    def denoised(self) -> Graph:
        return self.static_graph.keep((torch.rand_like(self.survival) < self.survival).nonzero().ravel())

    def layer_means(self, graph: Graph, fused: Tensor, nodes: Tensor) -> tuple[Tensor, Tensor]:
        """Eq. 9 and 10 for `nodes`, the only rows that the last layer needs; and each node's sum of the others."""
        graph, inner = normalised(graph), fused
        for _ in range(self.config.L - 1):
            inner = propagate(graph, inner).add_(fused)
        return (fused.index_select(0, nodes) + propagate(graph.take(nodes), inner)) / (self.config.L + 1), inner

    def loss(self, graph: Graph, users: Tensor, positives: Tensor, negatives: Tensor) -> Tensor:
        """Eq. 14 for triples of nodes."""
        config, (embeddings, fused) = self.config, self.embed()
        wanted = [users, positives, negatives if config.loss == "bpr" else negatives[: config.negatives]]
        distinct, places = torch.unique(torch.cat(wanted), return_inverse=True)
        means, _ = self.layer_means(self.adapted(graph, embeddings) if self.adapts else graph, fused, distinct)
        encoded = torch.split(means.index_select(0, places), [len(part) for part in wanted])
        loss = (
            bpr_loss(*encoded) if config.loss == "bpr" else softmax_loss(encoded[0], encoded[1], encoded[2], config.tau)
        )
        if config.alignment:
            groups = [torch.unique(nodes[: config.negatives]) for nodes in (users, positives)]
            picked = [
                torch.split(each.index_select(0, torch.cat(groups)), [len(group) for group in groups])
                for each in embeddings
            ]
            for side, nodes in enumerate(groups):
                loss = loss + alignment_loss([each[side] for each in picked], self.node_has[nodes], config.tau)
        return loss

    def steps(self) -> int:
        learns = bool(self.modalities) or self.ids is not None or self.position_map is not None
        return math.ceil(len(self.liked.rows) / self.config.batch_size) if learns and len(self.survival) else 0

    def losses(self, share: float) -> Iterator[Tensor]:
        for batch in torch.split(torch.randperm(len(self.liked.rows), device=self.device), self.config.batch_size):
            batch = batch[: math.ceil(len(batch) * share)]
            users, positives = self.liked.rows[batch].long(), self.liked.columns[batch].long()
            yield self.loss(self.denoised(), users, positives + self.sizes[0], self.unliked(users) + self.sizes[0])

    @cached_property
    def pair_keys(self) -> Tensor:
        return (self.liked.rows.long() * self.sizes[1] + self.liked.columns).sort().values

    def unliked(self, users: Tensor) -> Tensor:
        """A random item for each user, redrawn a few times if it is one of theirs."""
        items = torch.randint_like(users, self.sizes[1])
        for _ in range(_REDRAWS):
            keys = users * self.sizes[1] + items
            taken = self.pair_keys[torch.searchsorted(self.pair_keys[:-1], keys)] == keys
            items = torch.randint_like(users, self.sizes[1]).where(taken, items)
        return items

    def encode(self) -> Vectors:
        _, fused = self.embed()
        graph = self.augmented([torch.split(fused, self.sizes)]) if self.adapts else self.static_graph
        means, inner = self.layer_means(graph, fused, torch.arange(self.nodes, device=self.device))
        users, items = torch.split(means, self.sizes)
        # What an item hands to a user, which leaves out the user's own features, position and similar users.
        handed = inner * inverse_root(graph.degrees)[:, None] / (self.config.L + 1)
        return Vectors(items, handed[self.sizes[0] :], users)

    def placement(self, vectors: Vectors) -> dict[str, Array]:
        own_share = 1 / (self.config.L + 1)
        own = self.fuse(self.content(), self.node_has)[self.sizes[0] :] * own_share
        tables = {"propagated": vectors.items - own, "fold_in": vectors.fold_in, "own_share": torch.tensor([own_share])}
        return super().placement(vectors) | {name: to_numpy(table) for name, table in tables.items()}


def row_positions(count: int, width: int) -> Tensor:
    """Eq. 5."""
    angles = torch.arange(count, dtype=torch.float64)[:, None] / 10_000 ** (torch.arange(0, width, 2).double() / width)
    return torch.stack([angles.sin(), angles.cos()], dim=2).flatten(1).float()


def normalised(graph: Graph) -> Graph:
    """Eq. 9."""
    scale = inverse_root(graph.degrees)
    return graph.scaled(scale, scale)
