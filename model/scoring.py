"""A batch of queries through fold-in, FAISS and the ranking kernel."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from model.arrays import Array, Floats, Ints
from model.candidates import BY_NETWORK, MAX_CANDIDATES
from model.histories import fold_in, merge_events
from model.kernel import rank_candidates
from model.query import Query
from model.ranker import INPUT_COUNT
from model.records import BLANK, Histories
from model.selection import RETRIEVED, Selection
from model.state import LiveState

NOW = np.iinfo(np.int64).max
# Past this depth, scoring every allowed item is cheaper than asking FAISS.
_DEEPEST = 4096


class Scored(NamedTuple):
    """A line for each query: its `counts` best candidates in order, then all of them with their inputs."""

    rows: Ints
    scores: Floats
    counts: Ints
    candidates: Ints
    inputs: Floats


def gather(state: LiveState, queries: Sequence[Query], as_of: int = NOW) -> tuple[Histories, dict[int, list[str]]]:
    """Each query's history and vector, and by query the ids in its `history` that mean nothing."""
    catalogue, activity = state.catalogue, state.activity
    users: list[int] = []
    extra: list[int] = []
    ignored: dict[int, list[str]] = {}
    for number, query in enumerate(queries):
        for name in query.history:
            row = catalogue.find(name)
            if row is None or catalogue.items[row]["slot"] == BLANK:
                ignored.setdefault(number, []).append(name)
            else:
                extra.append(row)
        users += (-1, -1) if query.user is None else activity.locate(query.user)
        users.append(len(extra))
    located, items = np.array(users, np.int64).reshape(-1, 3), catalogue.items
    merged = merge_events(
        activity.log, activity.events, items, located, np.array(extra, np.int32), as_of, state.scratch.places
    )
    vectors = np.zeros((len(queries), catalogue.base.fold_in.shape[1]), np.float32)
    fold_in(catalogue.base.fold_in, catalogue.posted.encodings.fold_in, items, *merged[:3], state.recency, vectors)
    if (stored := state.bundle.arrays.get("user_vectors")) is not None:
        # Row positions and user neighbours make fold-in inexact: use the trained vector while it still holds.
        unchanged = (located[:, 0] >= 0) & (located[:, 1] < 0) & (np.diff(located[:, 2], prepend=0) == 0)
        vectors[unchanged] = stored[located[unchanged, 0]]
    return Histories(*merged, vectors), ignored


def score_candidates(
    state: LiveState,
    histories: Histories,
    selection: Selection,
    include_seen: bool,
    depth: int,
    keep_inputs: bool,
    one_per_group: bool = False,
) -> Scored:
    """Order the best `depth` candidates of each query that likes anything."""
    catalogue, size = state.catalogue, len(histories.vectors)
    kept = size if keep_inputs else 1
    scored = Scored(
        np.zeros((size, depth), np.int32),
        np.zeros((size, depth), np.float32),
        np.zeros(size, np.int32),
        np.full((kept, MAX_CANDIDATES), -1, np.int32),
        np.zeros((kept, INPUT_COUNT, MAX_CANDIDATES), np.float32),
    )
    for reach, queries in _by_reach(histories).items():
        vectors, pool = histories.vectors[queries], selection.pool
        retrieved = posted = np.empty((len(queries), 0), np.int64)
        if reach * selection.thinning > _DEEPEST:
            pool = pool._replace(scanned=selection.trained)
        elif selection.thinning:
            retrieved = state.bundle.item_index.search(vectors, reach * selection.thinning)[1]
        if selection.posted_thinning:
            posted = catalogue.posted.search(vectors, 2 * pool.novelty, selection.posted_thinning)
        rank_candidates(
            state.scratch,
            catalogue.base,
            catalogue.posted.encodings,
            state.links,
            state.fans,
            catalogue.items,
            state.context,
            state.ranker,
            pool,
            histories,
            queries,
            retrieved,
            posted,
            include_seen,
            one_per_group,
            *scored,
        )
    return scored


def _by_reach(histories: Histories) -> dict[int, Array]:
    """Queries by how deep FAISS must look past their seen items. That depends on the query alone, never its batch."""
    groups: dict[int, list[int]] = {}
    liked, hidden = histories.liked_offsets.tolist(), histories.hidden_offsets.tolist()
    for query in range(len(histories.vectors)):
        if liked[query + 1] > liked[query]:
            needed = BY_NETWORK + (hidden[query + 1] - hidden[query]) // 2
            reach = RETRIEVED if needed <= RETRIEVED else min(1 << needed.bit_length(), _DEEPEST // 2)
            groups.setdefault(reach, []).append(query)
    return {reach: np.array(queries) for reach, queries in groups.items()}
