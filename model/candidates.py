"""Choosing a user's candidates: by the network, by links from their history, by trend, and among posted items."""

from typing import NamedTuple

import numpy as np

from model.arrays import Array, Floats, Ints
from model.compiled import lean, row_dot
from model.records import Encodings, Links
from model.selection import Pool

BY_NETWORK, BY_LINKS, BY_TREND, BY_POPULARITY, BY_REPEAT = 80, 80, 40, 16, 32
MAX_CANDIDATES = 320
# Links are followed from this many of the newest liked items.
FOLLOWED = 100
# Each candidate is compared with this many of them, one by one.
COMPARED = 12

# Bits of `Scratch.flags`.
HIDDEN, CHOSEN, TOUCHED = 1, 2, 4
# Columns of `Scratch.marks`: how strongly the history points at an item, by each kind of link, and its own weight.
BY_TOGETHER, BY_NEAR, OWN, BY_WALK, BY_TOGETHER_MOST = range(5)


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
    # The history's mean content, and the directions of its newest items.
    taste: Floats
    recent: Floats


def new_scratch(items: int, groups: int, encodings: Encodings) -> Scratch:
    return Scratch(
        np.zeros(items, np.uint8),
        np.zeros((items, 5), np.float32),
        np.zeros(groups + 1, np.bool_),
        np.zeros(items, np.int32),
        np.zeros(items + 1, np.int32),
        np.zeros(items + 1, np.int32),
        np.zeros(max(items + 1, MAX_CANDIDATES), np.float32),
        np.zeros(MAX_CANDIDATES, np.int32),
        np.zeros(encodings.content.shape[1], np.float32),
        np.zeros((COMPARED, encodings.vectors.shape[1]), np.float32),
    )


@lean
def hide(scratch: Scratch, items: Array, rows: Ints, hidden: bool) -> None:
    """Set or clear the marks on seen items. Seeing one of a group is seeing all."""
    for row in rows:
        scratch.flags[row] = HIDDEN * hidden
        scratch.hidden_groups[items[row]["group"]] = hidden
    scratch.hidden_groups[0] = False


@lean
def _touch(flags: Array, touched: Ints, count: int, row: int) -> int:
    touched[count] = row
    count += not flags[row] & TOUCHED
    flags[row] |= TOUCHED
    return count


@lean
def spread(
    scratch: Scratch, base: Encodings, posted: Encodings, links: Links, items: Array, liked: Ints, weights: Floats
) -> int:
    """Follow the history's links into `marks`; return how many rows were `touched`."""
    flags, marks, touched, count = scratch.flags, scratch.marks, scratch.touched, 0
    for place in range(min(len(liked), FOLLOWED)):
        source, weight, slot = liked[place], weights[place], items[liked[place]]["slot"]
        count = _touch(flags, touched, count, source)
        marks[source, OWN] = weight
        neighbours = base.neighbours[source] if slot < 0 else posted.neighbours[slot]
        similarities = base.similarities[source] if slot < 0 else posted.similarities[slot]
        for link in range(len(neighbours)):
            count = _touch(flags, touched, count, neighbours[link])
            marks[neighbours[link], BY_NEAR] += weight * similarities[link]
        if source >= len(links.together):
            continue
        for link in range(links.together.shape[1]):
            row, strength = links.together[source, link], weight * links.together_weights[source, link]
            count = _touch(flags, touched, count, row)
            marks[row, BY_TOGETHER] += strength
            marks[row, BY_TOGETHER_MOST] = max(marks[row, BY_TOGETHER_MOST], strength)
        for link in range(links.walks.shape[1]):
            count = _touch(flags, touched, count, links.walks[source, link])
            marks[links.walks[source, link], BY_WALK] += weight * links.walk_weights[source, link]
    return count


@lean
def clear(scratch: Scratch, touched: int, chosen: int) -> None:
    for row in scratch.touched[:touched]:
        scratch.flags[row] = 0
        for column in range(5):
            scratch.marks[row, column] = 0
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
def _take_best(scratch: Scratch, pool: Pool, items: Array, size: int, count: int, wanted: int) -> int:
    """Choose about the `wanted` best of `scratch.rows[:size]` by `scratch.values`.

    A threshold found by bisection costs a few vectorised passes, far less than a partial sort.
    """
    rows, values, most = scratch.rows, scratch.values[:size], wanted + wanted // 8
    low, high = np.float32(np.inf), np.float32(-np.inf)
    for value in values:
        low, high = min(low, value), max(high, value)
    above = size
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
        rows[kept] = rows[place]
        kept += values[place] >= low
    return _take_first(scratch, pool, items, rows[:kept], count, most)


@lean
def _scan(scratch: Scratch, base: Floats, posted: Floats, items: Array, rows: Ints, vector: Floats, own: bool) -> int:
    """Score the unseen `rows` exactly, into `scratch.rows` and `values`. `own` rows are all posted, the others none."""
    size = 0
    for row in rows:
        scratch.rows[size] = row
        scratch.values[size] = row_dot(base, posted, row, items[row]["slot"] if own else -1, vector, 0, len(vector))
        size += not scratch.flags[row] & HIDDEN
    return size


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
    size = _scan(scratch, base, posted, items, pool.scanned, vector, False)
    count = _take_best(scratch, pool, items, size, count, BY_NETWORK)

    size, marks = 0, scratch.marks
    for row in scratch.touched[:touched]:
        strength = marks[row, BY_WALK] + marks[row, BY_TOGETHER] + np.float32(0.1) * marks[row, BY_NEAR]
        scratch.rows[size], scratch.values[size] = row, strength
        size += pool.allowed[row] & (strength > 0) & (not scratch.flags[row] & HIDDEN)
    count = _take_best(scratch, pool, items, size, count, BY_LINKS)

    count = _take_first(scratch, pool, items, pool.trending, count, BY_TREND if dated else BY_POPULARITY)
    count = _take_first(scratch, pool, items, pool.popular, count, BY_POPULARITY)
    count = _take_first(scratch, pool, items, repeats, count, BY_REPEAT)

    count = _take_first(scratch, pool, items, retrieved_posted, count, pool.novelty)
    size = _scan(scratch, base, posted, items, pool.scanned_posted, vector, True)
    return _take_best(scratch, pool, items, size, count, pool.novelty)
