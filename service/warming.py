"""Compile the kernels and open the indexes before a request has to wait for that."""

import time

import numpy as np

from model.bundle import Bundle
from model.changes import Change, Erasure, Event, ItemWrite, user_key
from model.items import Item
from model.lookups import search, similar
from model.query import ListOptions, Query
from model.ranking import recommend
from model.state import LiveState

NAME = "rehearsal"


def warm_up(bundle: Bundle) -> None:
    """Rehearse writes and reads on a state that is then thrown away."""
    state, now, sources = LiveState(bundle), time.time(), bundle.manifest.sources
    features = {name: np.ones(source.dimensions, np.float32) for name, source in sources.items()}
    fingerprints = {name: source.fingerprint for name, source in sources.items()}
    state.apply([Change(1, ItemWrite(Item(NAME), features, fingerprints, None, now))])
    recommend(state, [Query()])
    state.apply([Change(2, Event(NAME, NAME, now)), Change(3, Event(NAME, bundle.item_ids[0], now))])
    recommend(state, [Query(NAME), Query(NAME, options=ListOptions(offset=500, explain=True))])
    similar(state, NAME, ListOptions())
    if features:
        search(state, features, NAME, ListOptions())
    state.apply([Change(4, Erasure(user_key(NAME), now))])
