"""Make a ranker order posted items well, and give them a fair share of its lists."""

import numpy as np

from model.ranker import POPULARITY, POSTED, Ranker
from training.ranker.learn import FEWEST_LISTS, learn_posted
from training.ranker.lists import TOP, Lists
from training.ranker.practice import Practice

# Items that nobody has liked yet get, of the top places, this much of their share of the catalogue.
_NEW_EXPOSURE = (0.8, 1.2)
_USERS_TO_ORDER, _USERS_TO_SHARE = 10_000, 1000


def fit_to_new_items(ranker: Ranker, practice: Practice, recency: float, seed: int) -> Ranker:
    among_new = practice.lists(practice.users[:_USERS_TO_ORDER], recency, reposted=True, only_new=True)
    if len(among_new.users) >= FEWEST_LISTS:
        ranker = learn_posted(ranker, among_new, seed)
    state = practice.state
    # Half of the reposted items have no likes.
    share = len(practice.new_ids) / max(int(state.catalogue.eligible.sum()), 1) / 2
    anyone = np.random.default_rng(seed).permutation(len(state.bundle.user_ids))[:_USERS_TO_SHARE].astype(np.int32)
    return _fair(ranker, practice.lists(anyone, recency, reposted=True, keep_all=True), share)


def _fair(ranker: Ranker, lists: Lists, share: float) -> Ranker:
    """Shift posted items' scores, if need be, so that they are neither buried nor flood the lists."""
    scores = lists.scores(ranker)
    new = (lists.inputs[:, POSTED] == 1) & (lists.inputs[:, POPULARITY] == 0) & np.isfinite(scores)
    enough = (np.isfinite(scores) & ~new).sum(axis=1) >= TOP
    scores, new = scores[enough], new[enough]
    # A list's n-th best new item gets in once it passes the old item that would be n-th from the end.
    old = -np.sort(-np.where(new, -np.inf, scores), axis=1)[:, :TOP]
    fresh = -np.sort(-np.where(new, scores, -np.inf), axis=1)[:, :TOP]
    needed = (old[:, ::-1] - fresh).ravel()
    possible = np.sort(needed[np.isfinite(needed)])
    if not len(possible):
        return ranker
    least, most = (possible[min(int(exposure * share * len(needed)), len(possible) - 1)] for exposure in _NEW_EXPOSURE)
    linear = ranker.linear.copy()
    linear[POSTED] += np.clip(0, least, most)
    return ranker._replace(linear=linear)
