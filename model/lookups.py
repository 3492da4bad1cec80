"""Lists that start from an item or from content, not from a user: similar items, search, and an item's audience."""

from collections.abc import Callable, Sequence
from itertools import islice

import numpy as np

from model.arrays import Array, Floats, Ints, unit_rows
from model.compiled import compiled, dots
from model.errors import InputError
from model.paging import in_order, take_page, then_the_rest
from model.posted import stack_features
from model.query import Explanation, ListOptions, Query, Ranking
from model.scoring import gather
from model.state import LiveState

_SHORTLIST = 256
# Beside a content cosine, the weight of the network's cosine: with the item, and with the searching user.
_BEHAVIOUR, _PERSONAL = 0.5, 0.15

Signals = Callable[[Ints], dict[str, Floats]]


def network_vectors(state: LiveState, queries: Sequence[Query]) -> tuple[Floats, Floats]:
    """The queries' user vectors, and an item vector for each of the catalogue's rows."""
    catalogue = state.catalogue
    return gather(state, queries)[0].vectors, catalogue.encodings_at(np.arange(len(catalogue.items))).vectors


def similar(state: LiveState, item_id: str, options: ListOptions) -> Ranking:
    """Items that look alike and appeal to the same people."""
    catalogue, row = state.catalogue, _listed_row(state, item_id)
    own = catalogue.encodings_at(np.array([row]))
    vector = unit_rows(own.vectors[0])

    def signals(rows: Ints) -> dict[str, Floats]:
        behaviour = dots(
            catalogue.base.vectors, catalogue.posted.encodings.vectors, catalogue.items, rows, vector, True
        )
        return {"similar content": _content_cosines(state, own.content[0], rows), "taste": _BEHAVIOUR * behaviour}

    return _rank_by(state, signals, own.content[0], vector, options, [catalogue.items["family"].item(row)])


def search(state: LiveState, features: dict[str, Floats], user: str | None, options: ListOptions) -> Ranking:
    """Items whose content matches, leaning towards the user's taste. What they have seen can still be found."""
    catalogue = state.catalogue
    content = catalogue.space.encode(stack_features([features], state.bundle.manifest.sources), 1)[0]
    vector = gather(state, [Query(user)])[0].vectors[0]

    def signals(rows: Ints) -> dict[str, Floats]:
        taste = dots(catalogue.base.vectors, catalogue.posted.encodings.vectors, catalogue.items, rows, vector, True)
        return {"similar content": _content_cosines(state, content, rows), "taste": _PERSONAL * taste}

    return _rank_by(state, signals, content, vector, options, [])


def audience(state: LiveState, item_id: str, k: int, offset: int = 0) -> Ranking:
    """The users whose vectors lie closest to the item's, less those who have seen it."""
    catalogue, activity, row = state.catalogue, state.activity, _listed_row(state, item_id)
    vector = unit_rows(catalogue.encodings_at(np.array([row])).vectors)
    families, trained = catalogue.items["family"], state.bundle.user_ids
    depth = max(4 * (k + offset), _SHORTLIST)
    while True:
        labels = state.bundle.user_index.search(vector, depth)[1][0]
        names = {trained[label] for label in labels[labels >= 0].tolist()} | _keenest_active(state, vector[0], depth)
        users = sorted(names)
        histories = gather(state, [Query(user) for user in users])[0]
        # An erased user has no history left, and so drops out here.
        wanted = np.diff(histories.liked_offsets) > 0
        owners = np.repeat(np.arange(len(users)), np.diff(histories.hidden_offsets))
        wanted[owners[families[histories.hidden] == families[row]]] = False
        if wanted.sum() >= k + offset or depth >= max(len(trained), len(activity.active)):
            break
        depth *= 4
    scores = (histories.vectors * vector).sum(axis=1)
    best = np.flatnonzero(wanted)[np.argsort(-scores[wanted], kind="stable")][offset : offset + k]
    return Ranking([users[place] for place in best], [round(score, 5) for score in scores[best].tolist()], "personal")


def _keenest_active(state: LiveState, vector: Floats, count: int) -> set[str]:
    """Users whose events since training lean most towards the vector: the user index has not heard of those."""
    catalogue, events, active = state.catalogue, state.activity.events, state.activity.active
    if len(active) <= count:
        return set(active)
    rows, inverse = np.unique(catalogue.items["target"][events["item"]], return_inverse=True)
    pull = dots(catalogue.base.fold_in, catalogue.posted.encodings.fold_in, catalogue.items, rows, vector, True)
    newest = np.fromiter((event for _, event in active.values()), np.int64, len(active))
    keenness = _chain_means(events, newest, pull[inverse])
    names = list(active)
    return {names[place] for place in np.argpartition(-keenness, count)[:count]}


@compiled
def _chain_means(events: Array, newest: Array, values: Floats) -> Array:
    means = np.zeros(len(newest))
    for user, event in enumerate(newest):
        steps = 0
        while event >= 0:
            means[user] += values[event]
            steps, event = steps + 1, events[event]["previous"]
        means[user] /= steps
    return means


def _listed_row(state: LiveState, item_id: str) -> int:
    row = state.catalogue.find(item_id)
    if row is None or not state.catalogue.items[row]["listed"]:
        raise InputError(f"there is no item {item_id!r}")
    return row


def _content_cosines(state: LiveState, content: Array, rows: Ints) -> Floats:
    """The weighted mean of the cosines in the modalities that `content` has."""
    catalogue = state.catalogue
    weighted = content * catalogue.space.column_weights
    query = weighted / max(float(weighted @ content), 1e-9)
    return dots(catalogue.base.content, catalogue.posted.encodings.content, catalogue.items, rows, query, False)


def _rank_by(
    state: LiveState, signals: Signals, content: Array, vector: Floats, options: ListOptions, dropped: list[int]
) -> Ranking:
    catalogue, selection = state.catalogue, state.select(options)

    def scored(rows: Ints) -> tuple[Ints, Floats]:
        return rows, np.sum(list(signals(rows).values()), axis=0)

    shortlist = selection.rows
    if selection.thinning:
        depth = _SHORTLIST * selection.thinning
        by_content = state.bundle.content_index.search(catalogue.space.fused(content[None]), depth)[1][0]
        by_network = state.bundle.item_index.search(vector[None], depth)[1][0] if vector.any() else by_content
        found = np.unique(np.concatenate([by_content, by_network, selection.posted])).astype(np.int32)
        shortlist = found[(found >= 0) & selection.pool.allowed[found]]
    head = islice(in_order(catalogue.items, *scored(shortlist)), _SHORTLIST // 2)
    stream = then_the_rest(head, catalogue.items, lambda: scored(selection.rows))
    ranking = take_page(catalogue, stream, options, "personal", state.sequence, dropped)
    if options.explain:
        parts = signals(np.array([catalogue.find(item_id) for item_id in ranking.ids], np.int32))
        ranking.explanations = [
            Explanation([], {name: round(float(values[place]), 3) for name, values in parts.items()})
            for place in range(len(ranking.ids))
        ]
    return ranking
