"""Validation users' candidate lists, made by the serving path, with their held-out items marked."""

from dataclasses import dataclass

import numpy as np
from tqdm import trange

from model.arrays import Array, Floats, Ints, Mask
from model.candidates import MAX_CANDIDATES
from model.query import ListOptions, Query
from model.ranker import INPUT_COUNT, Ranker, score
from model.scoring import gather, score_candidates
from model.state import LiveState
from training.evaluation.metrics import Pairs

TOP = 20
_BATCH = 512


@dataclass
class Lists:
    # [lists, inputs, MAX_CANDIDATES]; only the first `sizes` columns of each mean anything.
    inputs: Floats
    sizes: Ints
    wanted: Mask
    # Each list's user, and how many held-out items they have, among the candidates or not.
    users: Ints
    targets: Ints
    # The candidates' rows, and how many periods before the latest each list was made.
    items: Ints
    periods: Ints

    def take(self, chosen: Array | slice) -> "Lists":
        return Lists(*(values[chosen] for values in vars(self).values()))

    def scores(self, ranker: Ranker) -> Floats:
        scores = np.full(self.wanted.shape, -np.inf, np.float32)
        for inputs, size, line in zip(self.inputs, self.sizes, scores, strict=True):
            score(ranker, inputs, size, line)
        return scores

    def gains(self, ranker: Ranker) -> Array:
        """Each list's NDCG at `TOP`. A tie counts against the held-out item."""
        top = np.lexsort((self.wanted, -self.scores(ranker)))[:, :TOP]
        discounts = 1 / np.log2(np.arange(TOP) + 2)
        best = np.cumsum(discounts)[np.clip(self.targets, 1, TOP) - 1]
        return np.asarray(np.take_along_axis(self.wanted, top, 1) @ discounts / best)


def joined(parts: list[Lists]) -> Lists:
    return Lists(*map(np.concatenate, zip(*(vars(part).values() for part in parts), strict=True)))


def collect(state: LiveState, users: Ints, targets: Pairs, options: ListOptions, keep_all: bool = False) -> Lists:
    """`targets` is [all users, bundle items]. A list that holds none of them teaches nothing, and is left out."""
    selection, items = state.select(options), state.catalogue.items
    nothing = np.zeros(0, np.int32)
    parts = [
        Lists(
            np.zeros((0, INPUT_COUNT, MAX_CANDIDATES), np.float32),
            nothing,
            np.zeros((0, MAX_CANDIDATES), bool),
            nothing,
            nothing,
            np.zeros((0, MAX_CANDIDATES), np.int32),
            nothing,
        )
    ]
    for start in trange(0, len(users), _BATCH, desc="Candidates", unit="batch", delay=1, leave=False):
        batch = users[start : start + _BATCH]
        histories = gather(state, [Query(state.bundle.user_ids[user]) for user in batch.tolist()])[0]
        scored = score_candidates(state, histories, selection, options.include_seen, 1, keep_inputs=True)
        line, item = targets[batch].nonzero()
        pairs = np.arange(len(batch))[:, None] * len(items) + scored.candidates
        present = scored.candidates >= 0
        wanted = np.isin(pairs, line.astype(np.int64) * len(items) + items["target"][item]) & present
        sizes, counts = present.sum(axis=1, dtype=np.int32), np.bincount(line, minlength=len(batch)).astype(np.int32)
        lists = Lists(scored.inputs, sizes, wanted, batch, counts, scored.candidates, np.zeros_like(counts))
        parts.append(lists.take(np.flatnonzero(sizes if keep_all else wanted.sum(axis=1))))
    return joined(parts)
