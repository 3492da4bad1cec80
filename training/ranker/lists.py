"""Validation users' candidate lists, made by the serving path, with their held-out items marked."""

from dataclasses import dataclass, replace

import numpy as np
from tqdm import trange

from model.arrays import Array, Floats, Ints, Mask
from model.bundle import INDEX, Bundle
from model.candidates import MAX_CANDIDATES
from model.changes import Change, ItemDeletion, ItemWrite
from model.query import ListOptions, Query
from model.ranker import INPUT_COUNT, Ranker, score
from model.scoring import gather, score_candidates
from model.state import LiveState
from training.evaluation.metrics import Pairs
from training.indexes import build_index

TOP = 20
_BATCH = 512
# The share of the catalogue, and the most items, that are posted anew for practice.
_REPOSTED, _MOST_REPOSTED = 0.1, 10_000


@dataclass
class Lists:
    # [lists, inputs, MAX_CANDIDATES]; only the first `sizes` columns of each mean anything.
    inputs: Floats
    sizes: Ints
    wanted: Mask
    # Each list's user, and how many held-out items they have, among the candidates or not.
    users: Ints
    targets: Ints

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
        lists = Lists(scored.inputs, sizes, wanted, batch, counts)
        parts.append(lists.take(np.flatnonzero(sizes if keep_all else wanted.sum(axis=1))))
    return joined(parts)


def with_reposted_items(bundle: Bundle, seed: int) -> tuple[LiveState, tuple[str, ...]]:
    """A state in which some items have been deleted and posted as new, and their new ids.

    Half of them keep their likes, as if they had gathered those since. Their old ids live on as aliases.
    """
    rng, original = np.random.default_rng(seed), LiveState(bundle)
    eligible = np.flatnonzero(original.catalogue.eligible)
    rows = rng.permutation(eligible)[: min(int(_REPOSTED * len(eligible)), _MOST_REPOSTED)]
    # Or each would find its old self as its nearest neighbour.
    content = bundle.arrays["encodings.content"].copy()
    content[rows] = 0
    fused = original.catalogue.space.fused(content)
    masked = {"encodings.content": content, f"content{INDEX}": build_index(fused, fused, seed)}
    state = LiveState(Bundle(bundle.manifest, bundle.arrays | masked))

    writes: list[ItemWrite | ItemDeletion] = []
    for row in rows.tolist():
        if write := original.item_write(bundle.item_ids[row]):
            item = replace(write.item, id=f"\0{row}", aliases=[write.item.id])
            writes += [ItemDeletion(write.item.id, 0), replace(write, item=item)]
    state.apply([Change(0, write) for write in writes])
    items, established = state.catalogue.items, rows[::2]
    for field in ("likes", "trend"):
        items[field][items["target"][established]] = bundle.arrays["items"][field][established]
    return state, tuple(write.item.id for write in writes if isinstance(write, ItemWrite))
