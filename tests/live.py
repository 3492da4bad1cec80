"""Shorthand for writing to a `LiveState` and reading lists from it."""

import numpy as np

from model.changes import Change, Event, ItemWrite
from model.items import Item
from model.query import ListOptions, Query
from model.ranking import recommend
from model.scoring import gather, score_candidates
from tests.shop import START, theme_features

LATER = float(START + 100 * 86400)


def write(state, *writes):
    state.apply([Change(sequence, entry) for sequence, entry in enumerate(writes, state.sequence + 1)])


def event(user, item, event_type="", at=LATER, rating=None):
    return Event(user, item, at, event_type, rating)


def posting(state, item_id, theme=0, seed=0, **fields):
    features = theme_features(theme, np.random.default_rng([seed, 99]))
    fingerprints = {name: source.fingerprint for name, source in state.bundle.manifest.sources.items()}
    return ItemWrite(Item(item_id, **fields), features, fingerprints, None, LATER)


def ranking(state, user=None, history=(), **options):
    return recommend(state, [Query(user, history, ListOptions(**options))])[0]


def ids(state, user=None, history=(), **options):
    return ranking(state, user, history, **options).ids


def signal_of(state, signal, item, history=("item-1",)):
    histories = gather(state, [Query(None, history)])[0]
    scored = score_candidates(state, histories, state.select(ListOptions(only=(item,))), False, 1, True)
    assert scored.counts[0] == 1
    return scored.inputs[0, signal, 0]
