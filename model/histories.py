"""From a user's events to what they like, what to hide from them, and their vector (the fold-in)."""

import numpy as np

from model.arrays import Array, Floats, Ints
from model.candidates import AHEAD
from model.compiled import add_row, compiled, lean, normalise, prefetch
from model.records import BLANK, Log

_WITHDRAWN = -1


@compiled
def _timeline(log: Log, events: Array, user: int, newest: int, as_of: int, extra: Ints) -> tuple[Ints, Floats, Array]:
    """One user's (item, weight, hides), oldest first: the bundle's rows and the later events by time, then `extra`."""
    start, stop = (log.offsets[user], log.offsets[user + 1]) if user >= 0 else (0, 0)
    dated, event = stop - start, newest
    while event >= 0:
        dated += events[event]["sequence"] <= as_of
        event = events[event]["previous"]
    size = dated + len(extra)
    item, weight, hides = np.empty(size, np.int32), np.ones(size, np.float32), np.ones(size, np.bool_)
    time = np.full(size, np.inf)
    for place in range(stop - start):
        row = start + place
        item[place], weight[place], hides[place] = log.item[row], log.weight[row], log.hides[row]
        time[place] = -np.inf if np.isnan(log.time[row]) else log.time[row]
    place, event = dated, newest
    while event >= 0:
        record = events[event]
        if record["sequence"] <= as_of:
            place -= 1
            item[place], weight[place], hides[place] = record["item"], record["weight"], record["hides"]
            time[place] = record["time"]
        event = record["previous"]
    for place in range(len(extra)):
        item[dated + place] = extra[place]
    for place in range(1, dated):
        if time[place] < time[place - 1]:
            order = np.argsort(time, kind="mergesort")
            return item[order], weight[order], hides[order]
    return item, weight, hides


@compiled
def merge_events(
    log: Log, events: Array, items: Array, users: Array, extra: Ints, as_of: int, places: Ints
) -> tuple[Array, Ints, Floats, Array, Ints]:
    """The first five fields of `Histories`.

    A row of `users` is (row in the bundle, newest later event, end of its part of `extra`). An item's weight is the
    largest since it was last withdrawn. `places` is scratch space, a zero for each item.
    """
    size = len(extra)
    for query in range(len(users)):
        user, event = users[query, 0], users[query, 1]
        size += log.offsets[user + 1] - log.offsets[user] if user >= 0 else 0
        while event >= 0:
            size += 1
            event = events[event]["previous"]
    liked, weights, hidden = np.empty(size, np.int32), np.empty(size, np.float32), np.empty(size, np.int32)
    liked_offsets, hidden_offsets = np.zeros(len(users) + 1, np.int64), np.zeros(len(users) + 1, np.int64)
    likes = hiddens = extra_start = 0
    for query in range(len(users)):
        user, newest, extra_stop = users[query, 0], users[query, 1], users[query, 2]
        named, weight, hides = _timeline(log, events, user, newest, as_of, extra[extra_start:extra_stop])
        for step in range(len(named) - 1, -1, -1):
            item = items[named[step]]["target"]
            if hides[step]:
                hidden[hiddens] = item
                hiddens += 1
            if weight[step] < 0:
                places[item] = _WITHDRAWN
            elif places[item] > 0:
                weights[places[item] - 1] = max(weights[places[item] - 1], weight[step])
            elif places[item] == 0 and weight[step] > 0 and items[item]["slot"] != BLANK:
                liked[likes], weights[likes] = item, weight[step]
                likes += 1
                places[item] = likes
        for row in named:
            places[items[row]["target"]] = 0
        liked_offsets[query + 1], hidden_offsets[query + 1], extra_start = likes, hiddens, extra_stop
    return liked_offsets, liked[:likes], weights[:likes], hidden_offsets, hidden[:hiddens]


@lean
def fold_in(
    base: Floats,
    posted: Floats,
    items: Array,
    offsets: Array,
    liked: Ints,
    weights: Floats,
    recency: float,
    out: Floats,
) -> None:
    """Add each user's unit vector to `out`. `weights` are faded by age and scaled to length one, in place."""
    for query in range(len(out)):
        start, stop = offsets[query], offsets[query + 1]
        if recency:
            for age in range(stop - start):
                weights[start + age] *= (1.0 + age) ** -recency
        normalise(weights[start:stop])
        for place in range(start, stop):
            prefetch(base, liked[min(place + AHEAD, len(liked) - 1)])
            add_row(out[query], base, posted, liked[place], items[liked[place]]["slot"], weights[place])
        normalise(out[query])
