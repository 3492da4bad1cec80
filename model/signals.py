"""The ranker's inputs for one user's candidates. None depends on the scale of the data, so they survive a refit."""

from typing import NamedTuple

import numpy as np

from model import ranker as signal
from model.arrays import Array, Floats, Ints
from model.candidates import (
    AHEAD,
    BY_FOLLOWING,
    BY_NEAR,
    BY_TOGETHER,
    BY_TOGETHER_MOST,
    BY_WALK,
    COMPARED,
    FOLLOWED,
    OWN,
    Scratch,
)
from model.compiled import add_row, lean, normalise, prefetch, row_dot
from model.content import SCALE
from model.placement import NEIGHBOUR_WEIGHTS
from model.records import NEIGHBOURS, TRENDS, Encodings, Fans, Links

# Added to an item's likes where they divide, so that one event does not make a trend.
PRIOR_LIKES = np.float32(5)
_LENT = NEIGHBOUR_WEIGHTS / NEIGHBOUR_WEIGHTS.sum()
_ZERO, _ONE = np.float32(0), np.float32(1)


class Context(NamedTuple):
    """What signals need besides the tables."""

    dated: bool
    # Content columns that belong to the first modality.
    first_width: int
    mean_likes: float
    growth: Array
    clock: float
    # The likings that make an item one step older.
    age_unit: float
    # A weight for each content column, or none without timestamps.
    vogue: Floats


@lean
def fill_signals(
    inputs: Floats,
    scratch: Scratch,
    base: Encodings,
    posted: Encodings,
    links: Links,
    fans: Fans,
    items: Array,
    context: Context,
    vector: Floats,
    liked: Ints,
    weights: Floats,
    count: int,
) -> None:
    """Fill `inputs[:, :count]`. Signals that need timestamps stay zero without them."""
    chosen, profile = scratch.chosen[:count], scratch.profile
    for column in range(len(vector)):
        profile[column] = vector[column]
    profile[-1] = length = np.log(np.float32(len(liked)))
    taste = profile[len(vector) : -1]
    _from_network(inputs, scratch.recent, base, posted.vectors, items, chosen, vector, liked, context.dated)
    _from_content(inputs, taste, base.content, posted.content, items, chosen, liked, weights, context)
    _from_links(inputs, scratch.marks, base, posted, items, chosen)
    _from_order(inputs, scratch.marks, links.chances, chosen)
    _from_counts(inputs, items, chosen, liked, length, context, len(base.vectors))
    _from_fans(inputs, scratch.tower, fans, chosen, profile)


@lean
def _from_network(
    inputs: Floats,
    recent: Floats,
    tables: Encodings,
    posted: Floats,
    items: Array,
    chosen: Ints,
    vector: Floats,
    liked: Ints,
    dated: bool,
) -> None:
    base, compared = tables.vectors, min(len(liked), COMPARED)
    # Padded with the newest to a multiple of four, which are compared at once.
    for place in range(-(-compared // 4) * 4):
        row = liked[place if place < compared else 0]
        for column in range(len(vector)):
            recent[place, column] = 0
        add_row(recent[place], base, posted, row, items[row]["slot"], _ONE)
        normalise(recent[place])
    best = np.float32(-np.inf)
    for place in range(len(chosen)):
        ahead = chosen[min(place + AHEAD, len(chosen) - 1)]
        prefetch(items, ahead)
        prefetch(base, ahead)
        prefetch(tables.content, chosen[place])
        prefetch(tables.neighbours, chosen[place])
        prefetch(tables.similarities, chosen[place])
        slot = items[chosen[place]]["slot"]
        values = base[chosen[place]] if slot < 0 else posted[slot]
        network, squares = _ZERO, np.float32(1e-12)
        for column in range(len(values)):
            network += values[column] * vector[column]
            squares += values[column] * values[column]
        closest, farthest, newest = np.float32(-np.inf), np.float32(np.inf), _ZERO
        for first in range(0, compared, 4):
            a = b = c = d = _ZERO
            for column in range(len(values)):
                a += values[column] * recent[first, column]
                b += values[column] * recent[first + 1, column]
                c += values[column] * recent[first + 2, column]
                d += values[column] * recent[first + 3, column]
            closest, farthest = max(closest, a, b, c, d), min(farthest, a, b, c, d)
            newest = a if first == 0 and dated else newest
        best, per_length = max(best, network), _ONE / np.sqrt(squares)
        inputs[signal.NETWORK, place] = network
        inputs[signal.NETWORK_COSINE, place] = network * per_length
        inputs[signal.CLOSEST, place] = closest * per_length
        inputs[signal.FARTHEST, place] = farthest * per_length
        inputs[signal.NEWEST, place] = newest * per_length
    for place in range(len(chosen)):
        inputs[signal.NETWORK_GAP, place] = np.sqrt(best - inputs[signal.NETWORK, place])


@lean
def _from_content(
    inputs: Floats,
    taste: Floats,
    base: Array,
    posted: Array,
    items: Array,
    chosen: Ints,
    liked: Ints,
    weights: Floats,
    context: Context,
) -> None:
    split, vogue = context.first_width, context.vogue
    for column in range(len(taste)):
        taste[column] = 0
    for place in range(min(len(liked), 4 * FOLLOWED)):
        if place + COMPARED < len(liked):
            prefetch(base, liked[place + COMPARED])
        add_row(taste, base, posted, liked[place], items[liked[place]]["slot"], weights[place])
    normalise(taste[:split])
    normalise(taste[split:])
    per_unit = np.float32(1 / SCALE)
    for place, row in enumerate(chosen):
        slot = items[row]["slot"]
        inputs[signal.FIRST_COSINE, place] = per_unit * row_dot(base, posted, row, slot, taste, 0, split)
        inputs[signal.OTHER_COSINE, place] = per_unit * row_dot(base, posted, row, slot, taste, split, len(taste))
        inputs[signal.VOGUE, place] = row_dot(base, posted, row, slot, vogue, 0, len(vogue))


@lean
def _from_links(inputs: Floats, marks: Floats, base: Encodings, posted: Encodings, items: Array, chosen: Ints) -> None:
    for place, row in enumerate(chosen):
        # From the candidate's side, which works for a posted item too: nothing links to it yet.
        slot = items[row]["slot"]
        neighbours = base.neighbours[row] if slot < 0 else posted.neighbours[slot]
        similarities = base.similarities[row] if slot < 0 else posted.similarities[slot]
        own = together = near = _ZERO
        for link in range(NEIGHBOURS):
            neighbour, similarity = np.uint32(neighbours[link]), similarities[link]
            own += similarity * marks[neighbour, OWN]
            together += similarity * marks[neighbour, BY_TOGETHER]
            near += similarity * marks[neighbour, BY_NEAR]
        inputs[signal.HISTORY_NEAR, place] = own
        inputs[signal.NEIGHBOURS_TOGETHER, place] = np.sqrt(together)
        inputs[signal.NEIGHBOURS_NEAR, place] = np.sqrt(near)
        inputs[signal.NEAR_HISTORY, place] = marks[row, BY_NEAR]
        together, most, walk = marks[row, BY_TOGETHER], marks[row, BY_TOGETHER_MOST], marks[row, BY_WALK]
        if row >= len(base.vectors):
            together, most, walk = _borrowed(marks, neighbours, similarities)
        inputs[signal.TOGETHER, place] = np.sqrt(together)
        inputs[signal.TOGETHER_MOST, place] = np.sqrt(most)
        inputs[signal.TOGETHER_LIFT, place] = np.sqrt(together / np.sqrt(items[row]["trained_likes"] + PRIOR_LIKES))
        inputs[signal.WALK, place] = np.sqrt(walk)
        inputs[signal.REPEAT, place] = marks[row, OWN] > 0
        inputs[signal.POSTED, place] = row >= len(base.vectors)


@lean
def _borrowed(marks: Floats, neighbours: Ints, similarities: Floats) -> tuple[np.float32, np.float32, np.float32]:
    """A posted item has had no chance to be liked with anything, so it takes after its nearest neighbours."""
    together = most = walk = _ZERO
    for link in range(NEIGHBOURS):
        share = _LENT[link] if similarities[link] > 0 else _ZERO
        together += share * marks[neighbours[link], BY_TOGETHER]
        most += share * marks[neighbours[link], BY_TOGETHER_MOST]
        walk += share * marks[neighbours[link], BY_WALK]
    return together, most, walk


@lean
def _from_order(inputs: Floats, marks: Floats, chances: Floats, chosen: Ints) -> None:
    for place, row in enumerate(chosen):
        chance = marks[row, BY_FOLLOWING]
        inputs[signal.FOLLOWING, place] = np.sqrt(chance)
        inputs[signal.FOLLOWING_LIFT, place] = np.log(_ONE + chance / chances[row]) if chance > 0 else _ZERO


@lean
def _from_counts(
    inputs: Floats, items: Array, chosen: Ints, liked: Ints, length: np.float32, context: Context, trained: int
) -> None:
    per_like = np.float32(1 / context.mean_likes)
    short, medium, long = 1 / context.growth[0], 1 / context.growth[1], 1 / context.growth[2]
    popularity = freshness = _ZERO
    read = min(len(liked), FOLLOWED)
    for row in liked[:read]:
        popularity += np.log(_ONE + items[row]["likes"] * per_like) / read
        freshness += np.float32(items[row]["trend"][2] * long) / (items[row]["likes"] + PRIOR_LIKES) / read
    for place, row in enumerate(chosen):
        item = items[row]
        inputs[signal.HISTORY_LENGTH, place] = length
        inputs[signal.HISTORY_POPULARITY, place] = popularity
        inputs[signal.POPULARITY, place] = np.log(_ONE + item["likes"] * per_like)
        if context.dated:
            trend = item["trend"]
            recent = np.float32(trend[0] * short), np.float32(trend[1] * medium), np.float32(trend[2] * long)
            for span in range(TRENDS):
                inputs[signal.TREND_SHORT + span, place] = np.log(_ONE + recent[span])
            inputs[signal.FRESHNESS, place] = recent[2] / (item["likes"] + PRIOR_LIKES)
            inputs[signal.SURGE, place] = np.sqrt(recent[0] / (recent[2] + PRIOR_LIKES))
            inputs[signal.UNTRIED, place] = item["trained_likes"] == 0 and row < trained
            inputs[signal.HISTORY_FRESHNESS, place] = freshness
            age = np.float32((context.clock - item["debut"]) / context.age_unit) if item["likes"] > 0 else _ZERO
            inputs[signal.AGE, place] = np.log(_ONE + age)


@lean
def _from_fans(inputs: Floats, tower: Floats, fans: Fans, chosen: Ints, profile: Floats) -> None:
    for row in chosen:
        prefetch(fans.tastes, row)
    units, taste = tower[: len(fans.bias)], tower[len(fans.bias) :]
    for unit in range(len(units)):
        units[unit] = max(
            fans.bias[unit] + row_dot(fans.hidden, fans.hidden, unit, -1, profile, 0, len(profile)), _ZERO
        )
    for axis in range(len(taste)):
        taste[axis] = row_dot(fans.axes, fans.axes, axis, -1, units, 0, len(units)) - fans.centre[axis]
    for place, row in enumerate(chosen):
        known = row < len(fans.tastes)
        inputs[signal.FANS, place] = (
            row_dot(fans.tastes, fans.tastes, row, -1, taste, 0, len(taste)) if known else _ZERO
        )
