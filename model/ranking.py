"""The one way from a query to a list, for the service, evaluation and batch export alike."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from model.arrays import Floats, Ints
from model.candidates import MAX_CANDIDATES
from model.compiled import dots
from model.explain import explain
from model.paging import in_order, read_cursor, take_page, then_the_rest, write_cursor
from model.query import Explanation, ListOptions, Query, Ranking
from model.records import TRENDING, Histories
from model.scoring import NOW, gather, score_candidates
from model.selection import Selection
from model.state import LiveState

_BATCH = 512


def recommend(state: LiveState, queries: Sequence[Query]) -> list[Ranking]:
    """Queries that have the same options share their FAISS call and their kernel call."""
    groups: dict[ListOptions, list[int]] = {}
    options, group = None, list[int]()
    for number, query in enumerate(queries):
        if query.options is not options:
            options, group = query.options, groups.setdefault(query.options, [])
        group.append(number)
    rankings: dict[int, Ranking] = {}
    for options, group in groups.items():
        for start in range(0, len(group), _BATCH):
            batch = group[start : start + _BATCH]
            rankings.update(zip(batch, _rank(state, [queries[number] for number in batch], options), strict=True))
    return [rankings[number] for number in range(len(queries))]


def _hidden(histories: Histories, query: int, options: ListOptions) -> Ints:
    start, stop = histories.hidden_offsets[query : query + 2]
    return histories.hidden[start : start if options.include_seen else stop]


def _rank(state: LiveState, queries: list[Query], options: ListOptions) -> list[Ranking]:
    selection = state.select(options)
    if not options.cursor:
        return _rank_as_of(NOW, state, selection, queries, options)
    as_of = read_cursor(options.cursor).as_of
    with state.rewound(as_of, selection) as earlier:
        return _rank_as_of(as_of, state, earlier, queries, options)


def _rank_as_of(
    as_of: int, state: LiveState, selection: Selection, queries: list[Query], options: ListOptions
) -> list[Ranking]:
    catalogue = state.catalogue
    histories, ignored = gather(state, queries, as_of)
    current = gather(state, queries)[0] if options.cursor else histories
    # With nothing to skip, the kernel's first k are the page.
    direct = not (options.offset or options.cursor or options.exclude or options.diversity)
    depth = min(options.k, MAX_CANDIDATES) if direct else MAX_CANDIDATES
    score = partial(score_candidates, state, histories, selection, options.include_seen)
    scored = score(depth, options.explain, one_per_group=direct)
    counts, families = scored.counts.tolist(), catalogue.items["family"]
    if direct:
        all_rows, all_scores = scored.rows.tolist(), scored.scores.astype(np.float64).round(5).tolist()
        all_families = families[scored.rows].tolist()
        if catalogue.groups and any(0 < count < options.k for count in counts):
            # A short page goes on below the lowest candidate, which may be a variant that was left out.
            scored = score(MAX_CANDIDATES, options.explain)

    rankings = []
    for query, count in enumerate(counts):
        if direct and count == options.k:
            cursor = write_cursor(state.sequence, all_families[query])
            ranking = Ranking(list(map(catalogue.id_at, all_rows[query])), all_scores[query], "personal", cursor)
        else:
            dropped = families[_hidden(current, query, options)].tolist()
            if histories.liked_offsets[query] == histories.liked_offsets[query + 1]:
                ranking = take_page(
                    catalogue, _trending(state, selection), options, "trending", state.sequence, dropped
                )
            else:
                size = scored.counts[query]
                head = zip(scored.rows[query, :size].tolist(), scored.scores[query, :size].tolist(), strict=True)
                rest = partial(_by_network, state, selection, histories.vectors[query])
                stream = then_the_rest(head, catalogue.items, rest)
                ranking = take_page(catalogue, stream, options, "personal", state.sequence, dropped)
        if ignored:
            ranking.ignored = ignored.get(query, [])
        if options.explain:
            ranking.explanations = (
                explain(state, histories, scored, query, ranking)
                if ranking.source == "personal"
                else [Explanation([], {"trending": score}) for score in ranking.scores]
            )
        rankings.append(ranking)
    return rankings


def _by_network(state: LiveState, selection: Selection, vector: Floats) -> tuple[Ints, Floats]:
    catalogue = state.catalogue
    posted = catalogue.posted.encodings
    return selection.rows, dots(catalogue.base.vectors, posted.vectors, catalogue.items, selection.rows, vector, False)


def _trending(state: LiveState, selection: Selection) -> Iterator[tuple[int, float]]:
    items, leaders = state.catalogue.items, selection.pool.trending
    trend, growth = items["trend"][:, TRENDING], state.popularity.growth[TRENDING]
    yield from zip(leaders.tolist(), np.log1p(trend[leaders] / growth).tolist(), strict=True)
    rest = np.setdiff1d(selection.rows, leaders, assume_unique=True)
    yield from in_order(items, rest, np.log1p(trend[rest] / growth))
