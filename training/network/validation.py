"""Recall on held-out pairs after each epoch, and whether an epoch is worth keeping."""

import torch
from torch import Tensor

from training.network.base import Vectors, fold_in_users
from training.network.graph import Graph

TOP = 20
FEWEST_USERS, MOST_USERS = 1_000, 4_000
SCORES_AN_EPOCH, SCORES_AT_ONCE = 10**8, 2**25


class Validation:
    def __init__(self, liked: Graph, held_out: Graph) -> None:
        count = min(max(SCORES_AN_EPOCH // liked.shape[1], FEWEST_USERS), MOST_USERS)
        # Users without a history all tie, and say nothing about the network.
        users = ((held_out.counts > 0) & (liked.counts > 0)).nonzero().ravel()
        self.users = users[torch.randperm(len(users), generator=torch.Generator().manual_seed(0))[:count]]
        self.liked, self.held_out = liked, held_out
        self.best: Tensor | None = None

    def __len__(self) -> int:
        return len(self.users)

    def check(self, vectors: Vectors) -> tuple[float, bool]:
        """Recall@20, and whether it is within a standard error of the best so far.

        A bare maximum would stop on noise wherever the validation users are few.
        """
        blocks = torch.split(self.users, max(SCORES_AT_ONCE // len(vectors.items), 1))
        with torch.autocast(self.users.device.type, enabled=False):
            recalls = torch.cat([self._recalls(vectors, users) for users in blocks])
        if self.best is None or recalls.mean() >= self.best.mean():
            self.best = recalls
        fall = self.best - recalls
        return recalls.mean().item(), bool(fall.mean() <= fall.std(correction=0) / len(fall) ** 0.5)

    def _recalls(self, vectors: Vectors, users: Tensor) -> Tensor:
        histories, targets = self.liked.take(users), self.held_out.take(users)
        queries = fold_in_users(histories, vectors.fold_in) if vectors.users is None else vectors.users[users]
        scores = queries @ vectors.items.T
        scores[histories.rows, histories.columns] = -torch.inf
        top = scores.topk(min(TOP, scores.shape[1])).indices
        found = (top[targets.rows] == targets.columns[:, None]).any(dim=1)
        return targets.weighted(found.float()).degrees / targets.counts
