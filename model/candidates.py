"""Choosing a user's candidates: by the network, by links from their history, by trend, and among posted items."""

from typing import NamedTuple

import numpy as np

from model.arrays import Array, Floats, Ints
from model.compiled import lean, prefetch, row_dot
from model.records import Encodings, Fans, Links
from model.selection import Pool

BY_NETWORK, BY_LINKS, BY_TREND, BY_YOUTH, BY_POPULARITY, BY_REPEAT = 80, 80, 64, 24, 16, 32
MAX_CANDIDATES = 352
# Links are followed from this many of the newest liked items.
FOLLOWED = 100
# Each candidate is compared with this many of them, one by one.
COMPARED = 12
# What each of those says about the next liking, relative to the one after it.
_FADE = np.float32(0.7)
# How many items ahead their rows are fetched.
AHEAD = 6

# Bits of `Scratch.flags`.
HIDDEN, CHOSEN = 1, 2
# Columns of `Scratch.marks`: how strongly the history points at an item, by each kind of link, and its own weight.
BY_TOGETHER, BY_NEAR, OWN, BY_WALK, BY_TOGETHER_MOST, BY_FOLLOWING, _LAST_TOUCH = range(7)
_MARKS = 8
_LEFT_OUT = np.float32(-np.inf)


class Scratch(NamedTuple):
    """Working memory. `flags`, `marks` and `hidden_groups` are all zero between users."""

    flags: Array
    marks: Floats
    hidden_groups: Array
    places: Ints
    touched: Ints
    rows: Ints
    values: Floats
    chosen: Ints
    # The user's vector, their history's mean content and the logarithm of its length, side by side.
    profile: Floats
    # The directions of the history's newest items.
    recent: Floats
    # The units of `Fans`' tower, then its outputs.
    tower: Floats


def new_scratch(items: int, groups: int, encodings: Encodings, links: Links, fans: Fans) -> Scratch:
    touches = FOLLOWED * (1 + encodings.neighbours.shape[1] + links.together.shape[1] + links.walks.shape[1])
    touches += COMPARED * links.following.shape[1]
    return Scratch(
        np.zeros(items, np.uint8),
        np.zeros((items, _MARKS), np.float32),
        np.zeros(groups + 1, np.bool_),
        np.zeros(items, np.int32),
        np.zeros(touches, np.int32),
        np.zeros(max(items, touches) + 1, np.int32),
        np.zeros(max(items, touches), np.float32),
        np.zeros(MAX_CANDIDATES, np.int32),
        np.zeros(encodings.vectors.shape[1] + encodings.content.shape[1] + 1, np.float32),
        np.zeros((COMPARED, encodings.vectors.shape[1]), np.float32),
        np.zeros(len(fans.bias) + len(fans.centre), np.float32),
    )


@lean
def hide(scratch: Scratch, items: Array, rows: Ints, hidden: bool) -> None:
    """Set or clear the marks on seen items. Seeing one of a group is seeing all."""
    for row in rows:
        scratch.flags[row] = HIDDEN * hidden
        scratch.hidden_groups[items[row]["group"]] = hidden
    scratch.hidden_groups[0] = False


@lean
def _mark(scratch: Scratch, count: int, column: int, rows: Ints, strengths: Floats, weight: np.float32) -> int:
    """Add one item's links to a column of `marks`, and list their rows in `touched`, repeats and all."""
    marks, touched = scratch.marks, scratch.touched[count:]
    for link in range(len(rows)):
        row, strength = np.uint32(rows[link]), weight * strengths[link]
        touched[link] = row
        marks[row, column] += strength
        marks[row, _LAST_TOUCH] = count + link
        if column == BY_TOGETHER:
            marks[row, BY_TOGETHER_MOST] = max(marks[row, BY_TOGETHER_MOST], strength)
    return count + len(rows)


@lean
def _prefetch_links(base: Encodings, links: Links, source: int) -> None:
    prefetch(base.neighbours, source)
    prefetch(base.similarities, source)
    prefetch(links.together, source)
    prefetch(links.together_weights, source)
    prefetch(links.walks, source)
    prefetch(links.walk_weights, source)


@lean
def spread(
    scratch: Scratch, base: Encodings, posted: Encodings, links: Links, items: Array, liked: Ints, weights: Floats
) -> int:
    """Follow the history's links into `marks`; return how many rows were `touched`."""
    count = 0
    for source in liked[:COMPARED]:
        _prefetch_links(base, links, source)
        prefetch(links.following, source)
        prefetch(links.following_weights, source)
        prefetch(base.vectors, source)
        prefetch(base.content, source)
    followed = min(len(liked), FOLLOWED)
    for place in range(followed):
        if place + COMPARED < followed:
            _prefetch_links(base, links, liked[place + COMPARED])
        source, weight, slot = liked[place], weights[place], items[liked[place]]["slot"]
        scratch.marks[source, OWN], scratch.marks[source, _LAST_TOUCH], scratch.touched[count] = weight, count, source
        neighbours = base.neighbours[source] if slot < 0 else posted.neighbours[slot]
        similarities = base.similarities[source] if slot < 0 else posted.similarities[slot]
        count = _mark(scratch, count + 1, BY_NEAR, neighbours, similarities, weight)
        if source < len(links.together):
            count = _mark(scratch, count, BY_TOGETHER, links.together[source], links.together_weights[source], weight)
            count = _mark(scratch, count, BY_WALK, links.walks[source], links.walk_weights[source], weight)
    return _mark_following(scratch, count, links, liked[:COMPARED], weights)


@lean
def _mark_following(scratch: Scratch, count: int, links: Links, newest: Ints, weights: Floats) -> int:
    total = np.float32(0)
    for place in range(len(newest)):
        total += weights[place] * _FADE**place
    for place, source in enumerate(newest):
        if source < len(links.following):
            share = np.float32(weights[place] * _FADE**place / total)
            count = _mark(scratch, count, BY_FOLLOWING, links.following[source], links.following_weights[source], share)
    return count


@lean
def clear(scratch: Scratch, touched: int, chosen: int) -> None:
    for row in scratch.touched[:touched]:
        for column in range(_MARKS):
            scratch.marks[np.uint32(row), column] = 0
    for row in scratch.chosen[:chosen]:
        scratch.flags[row] = 0


@lean
def _take_first(scratch: Scratch, pool: Pool, items: Array, rows: Array, count: int, wanted: int) -> int:
    """Choose the first `wanted` of `rows` that may be shown; one that is already chosen counts towards them."""
    flags, allowed, chosen, hidden_groups = scratch.flags, pool.allowed, scratch.chosen, scratch.hidden_groups
    grouped = len(hidden_groups) > 1
    for row in rows:
        if wanted == 0 or count == MAX_CANDIDATES or row < 0:
            break
        if allowed[row] and not flags[row] & HIDDEN and not (grouped and hidden_groups[items[row]["group"]]):
            wanted -= 1
            chosen[count] = row
            count += not flags[row] & CHOSEN
            flags[row] |= CHOSEN
    return count


@lean
def _take_best(scratch: Scratch, pool: Pool, items: Array, rows: Ints, count: int, wanted: int) -> int:
    """Choose about the `wanted` best of `rows` by `scratch.values`.

    A threshold found by bisection costs a few vectorised passes, far less than a partial sort.
    """
    size, values, most = len(rows), scratch.values, wanted + wanted // 8
    low, high, above = np.float32(np.inf), _LEFT_OUT, 0
    for place in range(size):
        value = values[place]
        low, high = min(low, value if value > _LEFT_OUT else np.float32(np.inf)), max(high, value)
        above += value > _LEFT_OUT
    for _ in range(24):
        if above <= most:
            break
        middle, passing = (low + high) * np.float32(0.5), 0
        for place in range(size):
            passing += values[place] >= middle
        if passing >= wanted:
            low, above = middle, passing
        else:
            high = middle
    kept = 0
    for place in range(size):
        scratch.rows[kept] = rows[place]
        kept += values[place] >= low
    return _take_first(scratch, pool, items, scratch.rows[:kept], count, most)


@lean
def _scan(scratch: Scratch, base: Floats, posted: Floats, items: Array, rows: Ints, vector: Floats, own: bool) -> None:
    """Score the unseen `rows` exactly, into `scratch.values`. `own` rows are all posted, the others none."""
    for place, row in enumerate(rows):
        prefetch(base, rows[min(place + AHEAD, len(rows) - 1)])
        value = row_dot(base, posted, row, items[row]["slot"] if own else -1, vector, 0, len(vector))
        scratch.values[place] = _LEFT_OUT if scratch.flags[row] & HIDDEN else value


@lean
def _weigh_links(scratch: Scratch, pool: Pool, touched: int) -> None:
    """Put each touched row's strength in `scratch.values`, once."""
    marks, flags, allowed = scratch.marks, scratch.flags, pool.allowed
    for place in range(touched):
        row = np.uint32(scratch.touched[place])
        strength = marks[row, BY_WALK] + marks[row, BY_TOGETHER] + np.float32(0.1) * marks[row, BY_NEAR]
        strength += marks[row, BY_FOLLOWING]
        wanted = (marks[row, _LAST_TOUCH] == place) & (strength > 0) & allowed[row] & (flags[row] & HIDDEN == 0)
        scratch.values[place] = strength if wanted else _LEFT_OUT


@lean
def choose(
    scratch: Scratch,
    base: Floats,
    posted: Floats,
    items: Array,
    pool: Pool,
    vector: Floats,
    retrieved: Array,
    retrieved_posted: Array,
    repeats: Ints,
    touched: int,
    dated: bool,
) -> int:
    """Fill `scratch.chosen`, and return how many there are."""
    count = _take_first(scratch, pool, items, retrieved, 0, BY_NETWORK)
    _scan(scratch, base, posted, items, pool.scanned, vector, False)
    count = _take_best(scratch, pool, items, pool.scanned, count, BY_NETWORK)

    _weigh_links(scratch, pool, touched)
    count = _take_best(scratch, pool, items, scratch.touched[:touched], count, BY_LINKS)

    count = _take_first(scratch, pool, items, pool.trending, count, BY_TREND if dated else BY_POPULARITY)
    count = _take_first(scratch, pool, items, pool.young, count, BY_YOUTH if dated else 0)
    count = _take_first(scratch, pool, items, pool.popular, count, BY_POPULARITY)
    count = _take_first(scratch, pool, items, repeats, count, BY_REPEAT)

    count = _take_first(scratch, pool, items, retrieved_posted, count, pool.novelty)
    _scan(scratch, base, posted, items, pool.scanned_posted, vector, True)
    return _take_best(scratch, pool, items, pool.scanned_posted, count, pool.novelty)
