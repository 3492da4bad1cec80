"""Frozen features, centred and cut down to their leading components before training."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from model.arrays import Floats
from training.network.position import leading_eigenvectors

SAMPLE = 8_192
_BLOCK = 4_096


class Reduction(nn.Module):
    mean: Tensor
    axes: Tensor

    def __init__(self, dimensions: int, kept: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(dimensions))
        self.register_buffer("axes", torch.zeros(dimensions, kept))

    def fit(self, features: Floats) -> None:
        present = torch.from_numpy(features.any(axis=1)).nonzero().ravel()
        rows = present[torch.randperm(len(present))[:SAMPLE]].sort().values.numpy()
        if len(rows):
            sample = F.normalize(torch.from_numpy(features[rows]).to(self.mean))
            self.mean = sample.mean(0)
            sample -= self.mean
            size, kept = self.axes.shape
            if size <= 4 * kept:
                self.axes = torch.linalg.eigh((sample.T @ sample).double())[1].flip(1)[:, :kept].float()
            else:
                self.axes = leading_eigenvectors(
                    lambda block: sample.T @ (sample @ block), size, kept, sample.device, 1
                )[1]

    def forward(self, features: Floats) -> Tensor:
        """[items, kept] in float16, of length sqrt(kept); zero for an item without this modality."""
        reduced = self.axes.new_empty((len(features), self.axes.shape[1]), dtype=torch.float16)
        for start in range(0, len(features), _BLOCK):
            block = F.normalize(torch.tensor(features[start : start + _BLOCK]).to(self.mean))
            centred = F.normalize((block - self.mean) @ self.axes, eps=1e-4) * block.any(dim=1, keepdim=True)
            reduced[start : start + _BLOCK] = centred * self.axes.shape[1] ** 0.5
        return reduced
