"""The default recipe's encoder. The graph is crossed before training, so a step costs the same at any size."""

import math
from collections.abc import Iterator
from functools import cached_property
from itertools import cycle, islice
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from model.arrays import Array
from model.placement import DAMPING, NEIGHBOUR_SHARE
from training.network import position
from training.network.base import Inputs, Network, Vectors, fold_in_users, to_numpy
from training.network.config import NetworkConfig
from training.network.graph import Graph
from training.network.losses import MASKED, alignment_loss, log_sum_exp
from training.network.reduction import Reduction
from training.network.views import STATISTICS, TrainingView, View, training_views, whole_view

CONTENT_DIMENSIONS = 256
HIDDEN = 256
# An epoch has a step for every so many pairs, within these bounds.
PAIRS_FOR_A_STEP, FEWEST_STEPS, MOST_STEPS = 2_500, 3, 25
# A step reads at most this many pairs a user, and about this many for each place in the batch.
LONGEST_HISTORY, MEAN_HISTORY = 512, 24
MODALITY_DROPOUT = 0.1
ALIGNMENT_WEIGHT, ALIGNED_ITEMS = 0.02, 512
_BLOCK = 16_384


class PrecomputedNetwork(Network):
    averaging = 0.95

    def __init__(self, inputs: Inputs, config: NetworkConfig) -> None:
        sizes = [matrix.shape[1] for matrix in inputs.features.values()]
        kept = [min(size, CONTENT_DIMENSIONS // min(len(sizes), 2)) for size in sizes]
        super().__init__(inputs, kept, config)
        self.inputs, width = inputs, config.width
        self.local = ("position_map",) if config.position == "graph" else ()
        self.reductions = nn.ModuleList(map(Reduction, sizes, kept))
        # Both maps feed the encoding directly (the first `width` outputs) and through the hidden layer.
        self.position_map = nn.Linear(2 * position.DIMENSIONS, width + HIDDEN, bias=False)
        self.content_map = nn.Linear(width + STATISTICS, width + HIDDEN)
        self.output = nn.Linear(HIDDEN, width + 2)
        self.gates = nn.Sequential(nn.Linear(STATISTICS, 32), nn.ReLU(), nn.Linear(32, 4))
        # Untrained, the network is a low-pass filter on the graph, which already ranks well.
        with torch.no_grad():
            for parameter in (
                self.content_map.weight[:width],
                self.content_map.bias,
                *self.output.parameters(),
                *self.gates[2].parameters(),
            ):
                parameter.zero_()
            self.position_map.weight.zero_()[:width] = torch.eye(width, 2 * position.DIMENSIONS)
            self.content_map.weight[:width, :width] = 0.1 * torch.eye(width)
            self.content_map.weight[width:] *= 8
        self.to(self.device)

    def fit_reductions(self) -> None:
        for reduction, features in zip(self.reductions, self.inputs.features.values(), strict=True):
            assert isinstance(reduction, Reduction)
            reduction.fit(features)

    @cached_property
    def content(self) -> list[Tensor]:
        return [
            reduce(features) for reduce, features in zip(self.reductions, self.inputs.features.values(), strict=True)
        ]

    @cached_property
    def whole(self) -> View:
        return whole_view(self.inputs, self.content, self.config)

    @cached_property
    def views(self) -> list[TrainingView]:
        return training_views(self.inputs, self.content, self.config, self.whole)

    @cached_property
    def turns(self) -> Iterator[TrainingView]:
        return cycle(self.views)

    def finish_training(self) -> None:
        self.views, self.turns = [], iter(())

    def optimiser(self) -> torch.optim.Optimizer:
        """The gates have few weights and far to go, so they learn faster."""
        rate = self.config.learning_rate
        rest = [parameter for name, parameter in self.named_parameters() if not name.startswith("gates")]
        groups: list[dict[str, Any]] = [{"params": rest}, {"params": self.gates.parameters(), "lr": 10 * rate}]
        return torch.optim.Adam(groups, rate, fused=True)

    def embed(self, items: Tensor) -> tuple[list[Tensor], Tensor]:
        """Eq. 4 for each modality, and which of them each item has."""
        content = [reduced.index_select(0, items).float() for reduced in self.content]
        embeddings = self.activate([project(rows) for project, rows in zip(self.projections, content, strict=True)])
        return embeddings, self.present[items]

    def forward(self, view: View, items: Tensor, content: Tensor) -> tuple[Tensor, Tensor]:
        """The items' encodings and fold-in vectors, which differ in length only."""
        statistics, width = view.statistics[items], self.config.width
        with torch.autocast(self.device.type, enabled=False):
            gates = self.gates(statistics)
        dtype = torch.bfloat16 if torch.is_autocast_enabled(self.device.type) else torch.float32
        own, around = (table.index_select(0, items).to(dtype) for table in (view.positions, view.around))
        # An item without interactions has no position of its own, like one that is posted later.
        own_share = gates[:, :1].exp() * (1 - statistics[:, :1])
        around_share = NEIGHBOUR_SHARE + gates[:, 1:2] * self.config.adaptive_graph
        mixed = torch.addcmul(own * own_share.to(dtype), around, around_share.to(dtype))
        mapped = self.position_map(torch.cat([mixed, around], dim=1))
        mapped = mapped + self.content_map(torch.cat([content / width**0.5, statistics], dim=1))
        direct, hidden = torch.split(mapped, [width, HIDDEN], dim=1)
        correction, lengths = torch.split(self.output(hidden.relu()).float() * DAMPING, [width, 2], dim=1)
        direction, lengths = F.normalize(direct + correction), (gates[:, 2:] + lengths).exp()
        return direction * lengths[:, :1], direction * lengths[:, 1:]

    def steps(self) -> int:
        return min(max(len(self.liked.rows) // PAIRS_FOR_A_STEP, FEWEST_STEPS), MOST_STEPS) if self.views else 0

    def losses(self, share: float) -> Iterator[Tensor]:
        # Each item is drawn as a negative with this chance, independently.
        weights = (torch.bincount(self.liked.columns, minlength=self.liked.shape[1]) + 1).sqrt()
        chance = (weights * self.config.negatives / weights.sum()).clamp(max=1)
        if len(chance) <= self.config.negatives:
            chance.fill_(1)
        for view in islice(self.turns, self.steps()):
            yield self._loss(view, chance, math.ceil(self.config.batch_size * share))

    def _loss(self, view: TrainingView, chance: Tensor, batch_size: int) -> Tensor:
        users = view.users[torch.randperm(len(view.users), device=self.device)[:batch_size]]
        read = view.histories.counts[users].clamp(max=LONGEST_HISTORY)
        users = users[read.cumsum(0) - read < batch_size * MEAN_HISTORY]
        histories, targets = view.histories.take(users, LONGEST_HISTORY), view.targets.take(users, LONGEST_HISTORY)
        drawn = torch.rand_like(chance) < chance
        drawn[targets.columns[0]] |= ~drawn.any()
        negatives = drawn.nonzero().ravel()

        wanted = [histories.columns, targets.columns, negatives.int()]
        items, places = torch.unique(torch.cat(wanted), return_inverse=True)
        history_at, target_at, negative_at = torch.split(places.int(), [len(part) for part in wanted])
        embeddings, present = self.embed(items)
        vectors, fold_in = self(view.items, items, self.fuse(embeddings, _drop_modalities(present)))
        histories_here = Graph(histories.rows, history_at, histories.values, (len(users), len(items)))
        user_vectors = F.normalize(fold_in_users(histories_here, fold_in)) / self.config.tau

        positive = (user_vectors.index_select(0, targets.rows) * vectors.index_select(0, target_at)).sum(1)
        positive = positive + view.oversampling[targets.columns]
        correction = view.oversampling[negatives] - chance[negatives].log()
        logits = F.linear(user_vectors, vectors.index_select(0, negative_at), correction)
        with torch.no_grad():
            for known in (histories, targets):
                known = known.keep(drawn[known.columns])
                logits[known.rows, torch.searchsorted(negatives, known.columns.long())] = MASKED
        if self.config.loss == "bpr":
            terms = F.softplus(logits.index_select(0, targets.rows).float() - (positive[:, None] + correction)).mean(1)
        else:
            terms = F.softplus(log_sum_exp(logits).index_select(0, targets.rows) - positive)
        # Between counting every pair and every user alike.
        weights = targets.counts[targets.rows] ** -0.5
        loss = (terms * weights).sum() / weights.sum()
        if self.config.alignment:
            some = torch.randperm(len(items), device=self.device)[:ALIGNED_ITEMS]
            aligned = [embedding.index_select(0, some) for embedding in embeddings]
            loss = loss + ALIGNMENT_WEIGHT * alignment_loss(aligned, present[some], self.config.tau)
        return loss

    def encode(self) -> Vectors:
        items, fold_in = torch.empty(2, self.liked.shape[1], self.config.width, device=self.device)
        for rows in torch.split(torch.arange(len(items), device=self.device), _BLOCK):
            items[rows], fold_in[rows] = self(self.whole, rows, self.fuse(*self.embed(rows)))
        return Vectors(items, fold_in, None)

    def placement(self, vectors: Vectors) -> dict[str, Array]:
        tables = {
            "position_map.weight": self.position_map.weight,
            "positions": self.whole.positions,
            "popularity": self.whole.popularity,
            "adaptive": torch.tensor([float(self.config.adaptive_graph)]),
        }
        return super().placement(vectors) | {name: to_numpy(table) for name, table in tables.items()}


def _drop_modalities(present: Tensor) -> Tensor:
    """Hide a modality now and then, never an item's last, so that one posted without it still lands well."""
    kept = present & (torch.rand(present.shape, device=present.device) > MODALITY_DROPOUT)
    return kept.where(kept.any(dim=1, keepdim=True), present)
