"""The compiled heart of a request: candidates, their signals, their scores and their order."""

from typing import NamedTuple

import numpy as np

from model import ranker as signal
from model.arrays import Array, Floats, Ints
from model.candidates import (
    BY_NEAR,
    BY_TOGETHER,
    BY_TOGETHER_MOST,
    BY_WALK,
    FOLLOWED,
    OWN,
    Scratch,
    choose,
    clear,
    hide,
    spread,
)
from model.compiled import add_row, lean, normalise, row_dot
from model.content import SCALE
from model.ranker import Ranker, score
from model.records import TRENDS, Encodings, Histories, Links
from model.selection import Pool


class Context(NamedTuple):
    """What signals need besides the tables."""

    dated: bool
    # Content columns that belong to the first modality.
    first_width: int
    mean_likes: float
    growth: Array


@lean
def _fill_signals(
    inputs: Floats,
    scratch: Scratch,
    base: Encodings,
    posted: Encodings,
    items: Array,
    context: Context,
    trained: int,
    vector: Floats,
    liked: Ints,
    weights: Floats,
    count: int,
) -> None:
    marks, taste, split = scratch.marks, scratch.taste, context.first_width
    for column in range(len(taste)):
        taste[column] = 0
    for place in range(min(len(liked), 4 * FOLLOWED)):
        add_row(taste, base.content, posted.content, liked[place], items[liked[place]]["slot"], weights[place])
    normalise(taste[:split])
    normalise(taste[split:])

    best, length = np.float32(-np.inf), np.log(np.float32(max(len(liked), 1)))
    per_like, per_unit = np.float32(1 / context.mean_likes), np.float32(1 / SCALE)
    for place in range(count):
        row = scratch.chosen[place]
        item = items[row]
        slot = item["slot"]
        network = row_dot(base.vectors, posted.vectors, row, slot, vector, 0, len(vector))
        best = max(best, network)
        inputs[signal.NETWORK, place] = network
        inputs[signal.FIRST_COSINE, place] = per_unit * row_dot(
            base.content, posted.content, row, slot, taste, 0, split
        )
        other = row_dot(base.content, posted.content, row, slot, taste, split, len(taste))
        inputs[signal.OTHER_COSINE, place] = per_unit * other

        # From the candidate's side, which works for a posted item too: nothing links to it yet.
        neighbours = base.neighbours[row] if slot < 0 else posted.neighbours[slot]
        similarities = base.similarities[row] if slot < 0 else posted.similarities[slot]
        own = together = near = np.float32(0)
        for link in range(len(neighbours)):
            neighbour = np.uint32(neighbours[link])
            own += similarities[link] * marks[neighbour, OWN]
            together += similarities[link] * marks[neighbour, BY_TOGETHER]
            near += similarities[link] * marks[neighbour, BY_NEAR]
        inputs[signal.HISTORY_NEAR, place] = own
        inputs[signal.NEIGHBOURS_TOGETHER, place] = np.sqrt(together)
        inputs[signal.NEIGHBOURS_NEAR, place] = np.sqrt(near)
        inputs[signal.NEAR_HISTORY, place] = marks[row, BY_NEAR]
        inputs[signal.TOGETHER, place] = np.sqrt(marks[row, BY_TOGETHER])
        inputs[signal.TOGETHER_MOST, place] = np.sqrt(marks[row, BY_TOGETHER_MOST])
        inputs[signal.WALK, place] = np.sqrt(marks[row, BY_WALK])

        inputs[signal.POPULARITY, place] = np.log(np.float32(1) + item["likes"] * per_like)
        for trend in range(TRENDS):
            recent = np.float32(1 + item["trend"][trend] / context.growth[trend])
            inputs[signal.TREND_SHORT + trend, place] = np.log(recent) if context.dated else 0
        inputs[signal.UNTRIED, place] = context.dated and item["untried"]
        inputs[signal.POSTED, place] = row >= trained
        inputs[signal.REPEAT, place] = marks[row, OWN] > 0
        inputs[signal.HISTORY_LENGTH, place] = length
    for place in range(count):
        inputs[signal.NETWORK_GAP, place] = np.sqrt(best - inputs[signal.NETWORK, place])


@lean
def _keep_best(items: Array, chosen: Ints, values: Floats, rows: Ints, scores: Floats) -> int:
    """Insert the candidates into `rows` and `scores`, best first; return how many fit."""
    kept = 0
    for place in range(len(chosen)):
        row, value, spot = chosen[place], values[place], kept
        while spot > 0 and (
            scores[spot - 1] < value or (scores[spot - 1] == value and items[rows[spot - 1]]["key"] > items[row]["key"])
        ):
            if spot < len(rows):
                rows[spot], scores[spot] = rows[spot - 1], scores[spot - 1]
            spot -= 1
        if spot < len(rows):
            rows[spot], scores[spot] = row, value
            kept = min(kept + 1, len(rows))
    return kept


@lean
def rank_candidates(
    scratch: Scratch,
    base: Encodings,
    posted: Encodings,
    links: Links,
    items: Array,
    context: Context,
    ranker: Ranker,
    pool: Pool,
    histories: Histories,
    queries: Array,
    retrieved: Array,
    retrieved_posted: Array,
    include_seen: bool,
    rows: Ints,
    scores: Floats,
    counts: Ints,
    candidates: Ints,
    inputs: Floats,
) -> None:
    """Rank each of `queries`, given FAISS's results for them, into its line of `rows`, `scores` and `counts`.

    `candidates` [n, MAX_CANDIDATES] and `inputs` [n, signals, MAX_CANDIDATES] get every query's, for fitting and
    explaining, or are reused if n is 1.
    """
    for turn in range(len(queries)):
        query = queries[turn]
        start, stop = histories.liked_offsets[query], histories.liked_offsets[query + 1]
        liked, weights, vector = histories.liked[start:stop], histories.weights[start:stop], histories.vectors[query]
        hidden = histories.hidden[histories.hidden_offsets[query] : histories.hidden_offsets[query + 1]]
        hidden, repeats = (hidden[:0], liked) if include_seen else (hidden, liked[:0])
        hide(scratch, items, hidden, True)
        touched = spread(scratch, base, posted, links, items, liked, weights)
        found, found_posted = retrieved[turn], retrieved_posted[turn]
        count = choose(
            scratch,
            base.vectors,
            posted.vectors,
            items,
            pool,
            vector,
            found,
            found_posted,
            repeats,
            touched,
            context.dated,
        )
        signals = inputs[query % len(inputs)]
        _fill_signals(signals, scratch, base, posted, items, context, len(base.vectors), vector, liked, weights, count)
        score(ranker, signals, count, scratch.values)
        counts[query] = _keep_best(items, scratch.chosen[:count], scratch.values, rows[query], scores[query])
        for place in range(count):
            candidates[query % len(candidates), place] = scratch.chosen[place]
        clear(scratch, touched, count)
        hide(scratch, items, hidden, False)
