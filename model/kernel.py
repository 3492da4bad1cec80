"""The compiled heart of a request: candidates, their signals, their scores and their order."""

from model.arrays import Array, Floats, Ints
from model.candidates import Scratch, choose, clear, hide, spread
from model.compiled import lean
from model.ranker import Ranker, score
from model.records import Encodings, Histories, Links
from model.selection import Pool
from model.signals import Context, fill_signals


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
        fill_signals(signals, scratch, base, posted, items, context, vector, liked, weights, count)
        score(ranker, signals, count, scratch.values)
        counts[query] = _keep_best(items, scratch.chosen[:count], scratch.values, rows[query], scores[query])
        for place in range(count):
            candidates[query % len(candidates), place] = scratch.chosen[place]
        clear(scratch, touched, count)
        hide(scratch, items, hidden, False)
