"""The losses of Eq. 11-13."""

from collections.abc import Sequence
from itertools import combinations
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

# A logit that counts for nothing, yet leaves a row of them finite.
MASKED = -1e4


def alignment_loss(embeddings: Sequence[Tensor], present: Tensor, tau: float) -> Tensor:
    """Eq. 11 for each pair of modalities' embeddings [batch, d], over the rows that have both ([batch, modalities])."""
    total = torch.zeros((), device=present.device)
    for first, second in combinations(range(len(embeddings)), 2):
        both = present[:, first] & present[:, second]
        if both.any():
            ours, theirs = F.normalize(embeddings[first][both]) / tau, F.normalize(embeddings[second][both])
            total = total + (log_sum_exp(ours @ theirs.T) - (ours * theirs).sum(1)).mean()
    return total


def softmax_loss(users: Tensor, positives: Tensor, negatives: Tensor, tau: float) -> Tensor:
    """Eq. 13, with every negative serving every row."""
    users = F.normalize(users) / tau
    return (log_sum_exp(users @ F.normalize(negatives).T) - (users * F.normalize(positives)).sum(1)).mean()


def bpr_loss(users: Tensor, positives: Tensor, negatives: Tensor) -> Tensor:
    return F.softplus((users * (negatives - positives)).sum(1)).mean()


def log_sum_exp(logits: Tensor) -> Tensor:
    """Over each row. It passes over the matrix half as often as torch's, and returns float32 for any input."""
    result: Tensor = _LogSumExp.apply(logits)  # type: ignore[no-untyped-call]
    return result


class _LogSumExp(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, logits: Tensor) -> Tensor:
        shares = logits.softmax(1, dtype=logits.dtype)
        context.save_for_backward(shares)
        return logits.amax(1).float() - shares.amax(1).float().log()

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> Tensor:
        shares: Tensor = context.saved_tensors[0]
        return shares * gradient[:, None].to(shares.dtype)
