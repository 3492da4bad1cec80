"""The compiled heart of a request: candidates, their signals, their scores and their order."""

from model.arrays import Array, Floats, Ints
from model.candidates import Scratch, choose, clear, hide, spread
from model.compiled import lean
from model.ranker import Ranker, score
from model.records import Encodings, Fans, Histories, Links
from model.selection import Pool
from model.signals import Context, fill_signals


@lean
def _beats(items: Array, row: int, value: float, other: int, others_value: float) -> bool:
    return value > others_value or (value == others_value and items[row]["key"] < items[other]["key"])


@lean
def _keep_best(items: Array, chosen: Ints, values: Floats, one_per_group: bool, rows: Ints, scores: Floats) -> int:
    """Insert the candidates into `rows` and `scores`, best first; return how many fit."""
    kept = 0
    for place in range(len(chosen)):
        row, value = chosen[place], values[place]
        # The place that it frees: its group's, else the next, else the last.
        spot = min(kept, len(rows) - 1)
        if one_per_group and items[row]["group"]:
            for taken in range(kept):
                spot = taken if items[rows[taken]]["group"] == items[row]["group"] else spot
        if spot == kept:
            kept += 1
        elif not _beats(items, row, value, rows[spot], scores[spot]):
            continue
        while spot > 0 and _beats(items, row, value, rows[spot - 1], scores[spot - 1]):
            rows[spot], scores[spot] = rows[spot - 1], scores[spot - 1]
            spot -= 1
        rows[spot], scores[spot] = row, value
    return kept


@lean
def rank_candidates(
    scratch: Scratch,
    base: Encodings,
    posted: Encodings,
    links: Links,
    fans: Fans,
    items: Array,
    context: Context,
    ranker: Ranker,
    pool: Pool,
    histories: Histories,
    queries: Array,
    retrieved: Array,
    retrieved_posted: Array,
    include_seen: bool,
    one_per_group: bool,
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
        fill_signals(signals, scratch, base, posted, links, fans, items, context, vector, liked, weights, count)
        score(ranker, signals, count, scratch.values)
        chosen = scratch.chosen[:count]
        counts[query] = _keep_best(items, chosen, scratch.values, one_per_group, rows[query], scores[query])
        for place in range(count):
            candidates[query % len(candidates), place] = chosen[place]
        clear(scratch, touched, count)
        hide(scratch, items, hidden, False)
