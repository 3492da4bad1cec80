"""What the network is in both recipes: a projection for each modality, their fusion, and a trainer's view of it."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from model.arrays import Array, Features
from training.network.config import NetworkConfig
from training.network.graph import Graph, inverse_root


@dataclass
class Inputs:
    liked: Graph
    # Text first, then by name.
    features: Features
    # [items, k], best first, -1 where there is none.
    neighbours: Tensor
    similarities: Tensor


class Vectors(NamedTuple):
    items: Tensor
    fold_in: Tensor
    # None where folding in is exact.
    users: Tensor | None


def fold_in_users(histories: Graph, fold_in: Tensor) -> Tensor:
    return (histories @ fold_in) * inverse_root(histories.counts)[:, None]


def to_numpy(tensor: Tensor) -> Array:
    return tensor.detach().cpu().numpy()


class Network(nn.Module, ABC):
    """Subclasses differ in when they propagate over the graph."""

    # Parameters with these prefixes mean nothing in another catalogue.
    local: tuple[str, ...] = ()
    # How slowly the exported weights follow the trained ones; 0 exports the last step's.
    averaging = 0.0

    def __init__(self, inputs: Inputs, dimensions: Sequence[int], config: NetworkConfig) -> None:
        super().__init__()
        self.config, self.liked, self.modalities = config, inputs.liked, list(inputs.features)
        self.device = inputs.neighbours.device
        self.projections = nn.ModuleList(nn.Linear(size, config.width) for size in dimensions)
        self.norms = nn.ModuleList(nn.LayerNorm(config.width) for _ in dimensions)
        self.shares = torch.tensor(_fusion_shares(self.modalities, config.alpha), device=self.device)
        has = np.array([matrix.any(axis=1) for matrix in inputs.features.values()], dtype=bool)
        self.present = torch.tensor(has.reshape(len(dimensions), self.liked.shape[1]).T, device=self.device)

    def activate(self, projected: Sequence[Tensor]) -> list[Tensor]:
        """The rest of Eq. 4, after each modality's linear map."""
        return [norm(linear.float().tanh()) for norm, linear in zip(self.norms, projected, strict=True)]

    def fuse(self, embeddings: Sequence[Tensor], present: Tensor) -> Tensor:
        """Eq. 8, over the modalities that each row has ([rows, modalities])."""
        shares = present * self.shares
        # F.normalize takes milliseconds over so many short rows.
        shares = shares / shares.sum(1, keepdim=True).clamp(min=1e-12)
        total = torch.zeros(len(present), self.config.width, device=self.device)
        for share, embedding in zip(shares.T, embeddings, strict=True):
            total = torch.addcmul(total, embedding, share[:, None])
        return total

    def portable_weights(self) -> dict[str, Array]:
        weights = {
            name: to_numpy(value) for name, value in self.state_dict().items() if not name.startswith(self.local)
        }
        return weights | {"modalities": np.array(self.modalities, dtype=str)}

    def placement(self, vectors: Vectors) -> dict[str, Array]:
        """What `model.placement` needs."""
        return self.portable_weights() | {"shares": to_numpy(self.shares)}

    def optimiser(self) -> torch.optim.Optimizer:
        return torch.optim.Adam(self.parameters(), self.config.learning_rate, fused=True)

    def fit_reductions(self) -> None:
        """Learn what needs no gradient. Given weights take its place."""

    def finish_training(self) -> None:
        """Free what only training needs."""

    @abstractmethod
    def steps(self) -> int:
        """In an epoch. The first call prepares the training data."""

    @abstractmethod
    def losses(self, share: float) -> Iterator[Tensor]:
        """One epoch: each step's loss, over this process's share of the batch."""

    @abstractmethod
    def encode(self) -> Vectors:
        """From the whole graph, with nothing hidden."""


def _fusion_shares(modalities: Sequence[str], alpha: float) -> list[float]:
    if len(modalities) < 2 or "text" not in modalities:
        return [1.0] * len(modalities)
    return [alpha if name == "text" else (1 - alpha) / (len(modalities) - 1) for name in modalities]
