"""What the ranker learns from: lists for users whose next likings are known, with and without posted items."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from model.arrays import Ints
from model.bundle import INDEX, Bundle
from model.changes import Change, ItemDeletion, ItemWrite
from model.query import ListOptions
from model.ranker import INPUTS
from model.records import COUNTS
from model.state import LiveState
from training.evaluation.metrics import Pairs
from training.indexes import build_index
from training.ranker.config import RankerConfig
from training.ranker.lists import Lists, collect

# The share of the catalogue, and the most items, that are posted anew.
_REPOSTED, _MOST_REPOSTED = 0.1, 10_000


class Practice:
    """`targets` are the held-out likings of users who have a history in the bundle."""

    def __init__(self, bundle: Bundle, targets: Pairs, config: RankerConfig, seed: int, period: int = 0) -> None:
        self.state = LiveState(bundle)
        self.users: Ints = np.random.default_rng(seed).permutation(np.flatnonzero(np.diff(targets.indptr)))
        self._targets, self._config, self._seed, self._period = targets, config, seed, period

    @property
    def new_ids(self) -> tuple[str, ...]:
        return self._reposted[1]

    def lists(
        self, users: Ints, recency: float, reposted: bool = False, only_new: bool = False, keep_all: bool = False
    ) -> Lists:
        state = self._reposted[0] if reposted else self.state
        state.recency = recency
        options = ListOptions(only=self.new_ids if only_new else None, include_seen=self._config.repeats)
        lists = collect(state, users, self._targets, options, keep_all)
        lists.inputs[:, [group in self._config.without_signals for group in INPUTS.values()]] = 0
        lists.periods[:] = self._period
        return lists

    def among_posted(self, users: Ints, recency: float) -> Lists:
        """For half of the users, so that the usual lists weigh more."""
        return self.lists(users[::2], recency, reposted=True)

    @cached_property
    def _reposted(self) -> tuple[LiveState, tuple[str, ...]]:
        return _with_reposted_items(self.state, self._seed)


def _with_reposted_items(original: LiveState, seed: int) -> tuple[LiveState, tuple[str, ...]]:
    """A state in which some items have been deleted and posted as new, and their new ids.

    Half of them keep their likes, as if they had gathered those since. Their old ids live on as aliases.
    """
    rng, bundle = np.random.default_rng(seed), original.bundle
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
    for field in COUNTS:
        items[field][items["target"][established]] = bundle.arrays["items"][field][established]
    return state, tuple(write.item.id for write in writes if isinstance(write, ItemWrite))
