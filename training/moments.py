"""Likings in batches of about one time, each with its user's profile as it stood just before."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from model.arrays import Array, Floats, Ints, Mask
from model.compiled import add_row, compiled, normalise
from training.timelines import Timelines

_MOST_LIKINGS, _BATCH = 100_000, 1000
# As shares of all likings: how fast a moment's weight fades, and the stretch within which a user's likings are damped.
_HALF_LIFE, _STRETCH = 0.2, 0.125


class Moment(NamedTuple):
    # A line for each liking, laid out as `Scratch.profile`.
    profiles: Floats
    # The distinct items liked, and each liking's place among them.
    items: Ints
    chosen: Array
    # [likings, items]: what the user had liked already.
    known: Mask
    # Each liking's share of the moment, and what the moment counts for.
    shares: Floats
    weight: float


def moments(seen: Timelines, ages: Array, fold_in: Floats, content: Array, first_width: int, seed: int) -> list[Moment]:
    """The latest first. A user's first liking follows no taste, and is left out."""
    rng, user = np.random.default_rng(seed), seen.user
    likings = np.flatnonzero(user[:-1] == user[1:])
    if not len(likings):
        return []
    likings = np.sort(rng.choice(likings, min(len(likings), _MOST_LIKINGS), replace=False))
    user, age = user[likings], ages[likings]
    profiles = _earlier_profiles(seen.offsets, seen.item, seen.weights, fold_in, content, first_width, likings, user)
    # A busy user counts for less than their likings, as in the metrics.
    _, stretch, sizes = np.unique(user / _STRETCH + age // _STRETCH, return_inverse=True, return_counts=True)
    weights = (sizes[stretch] ** -0.5).astype(np.float32)
    places = sparse.csr_array((np.arange(len(ages)), seen.item, seen.offsets), (len(seen.offsets) - 1, len(fold_in)))

    def moment(part: Array) -> Moment:
        items, chosen = np.unique(seen.item[likings[part]], return_inverse=True)
        users, line = np.unique(user[part], return_inverse=True)
        known = places[users][:, items].toarray()[line] > likings[part, None]
        weight = float(weights[part] @ 0.5 ** (age[part] / _HALF_LIFE))
        return Moment(profiles[part], items, chosen, known, weights[part] / weights[part].sum(), weight)

    latest_first = np.lexsort((rng.random(len(age)), age))
    return [moment(part) for part in np.array_split(latest_first, -(-len(age) // _BATCH))]


@compiled
def _earlier_profiles(
    offsets: Array,
    liked: Ints,
    weights: Floats,
    fold_in: Floats,
    content: Array,
    first_width: int,
    likings: Array,
    users: Ints,
) -> Floats:
    """`likings` are places in `liked`, in order. Walking them backwards takes each user from oldest to newest."""
    width, split = fold_in.shape[1], fold_in.shape[1] + first_width
    profiles = np.empty((len(likings), width + content.shape[1] + 1), np.float32)
    sums, user, added = np.zeros(profiles.shape[1], np.float32), -1, 0
    for line in range(len(likings) - 1, -1, -1):
        if users[line] != user:
            user = users[line]
            sums[:], added = 0, offsets[user + 1]
        while added > likings[line] + 1:
            added -= 1
            add_row(sums[:width], fold_in, fold_in, liked[added], -1, weights[added])
            add_row(sums[width:], content, content, liked[added], -1, weights[added])
        profile = profiles[line]
        profile[:] = sums
        normalise(profile[:width])
        normalise(profile[width:split])
        normalise(profile[split:-1])
        profile[-1] = np.log(offsets[user + 1] - added)
    return profiles
