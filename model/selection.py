"""The items that a filter lets through, with what candidate retrieval needs to know about them."""

from typing import NamedTuple

import numpy as np

from model.arrays import Array, Ints, Mask
from model.catalogue import Catalogue
from model.records import BLANK, IN_BUNDLE, TRENDING

# Results asked of FAISS for a short history and no filter.
RETRIEVED = 128
# Up to this many items are scored one by one: approximate search would return short pages.
_SCANNED = 3000
_LEADERS = 256
# Posted items get candidates' places by their share of the selection.
_FEWEST_POSTED, _MOST_POSTED = 16, 128


class Pool(NamedTuple):
    allowed: Mask
    # Bundle items and posted items to score exactly; each is empty where FAISS is asked instead.
    scanned: Ints
    scanned_posted: Ints
    # How many candidates are posted items.
    novelty: int
    # The leaders, best first.
    trending: Ints
    popular: Ints
    # The trending leaders again, by latest debut: the next hit is not yet near the top.
    young: Ints


def best_first(items: Array, rows: Ints, scores: Array, count: int) -> Array:
    """Places in `rows` of the `count` best, with ties broken alike in every worker."""
    top = np.arange(len(rows))
    if count < len(rows):
        top = np.flatnonzero(scores >= np.partition(scores, -count)[-count])
    return top[np.lexsort((items["key"][rows[top]], -scores[top]))][:count]


class Selection:
    def __init__(self, catalogue: Catalogue, allowed: Mask, events: int) -> None:
        items = catalogue.items
        self.rows = np.flatnonzero(allowed).astype(np.int32)
        slots = items["slot"][self.rows]
        trained, posted = self.rows[slots == IN_BUNDLE], self.rows[slots > BLANK]
        # How many times deeper FAISS must look for enough results to pass the filter; 0 if it is not asked.
        self.thinning = _thinning(len(trained), catalogue.trained)
        self.posted_thinning = _thinning(len(posted), catalogue.posted.index.ntotal)
        self.trained, self.posted = trained, posted
        scanned_posted = posted[:0] if self.posted_thinning else posted[np.argsort(items["key"][posted])]
        novelty = max(_FEWEST_POSTED, _MOST_POSTED * len(posted) // max(len(self.rows), 1))
        scanned = trained[:0] if self.thinning else trained
        self.pool = Pool(allowed, scanned, scanned_posted, novelty, self.rows, self.rows, self.rows)
        self._events = events
        self.lead(items, self.rows, self.rows)

    def follow(self, items: Array, events: Array) -> None:
        """Bring the leaders up to date. Only an item with a new event can have overtaken another."""
        if self._events < len(events):
            touched = items["target"][events["item"][self._events :]]
            self._events = len(events)
            touched = touched[self.pool.allowed[touched]]
            trending, popular = self.pool.trending, self.pool.popular
            if len(touched) and (
                items["trend"][touched, TRENDING].max() >= items["trend"][trending[-1], TRENDING]
                or items["likes"][touched].max() >= items["likes"][popular[-1]]
            ):
                self.lead(items, np.union1d(trending, touched), np.union1d(popular, touched))

    def lead(self, items: Array, trending: Ints, popular: Ints) -> None:
        trending = trending[best_first(items, trending, items["trend"][trending, TRENDING], _LEADERS)]
        liked = trending[items["likes"][trending] > 0]
        self.pool = self.pool._replace(
            trending=trending,
            popular=popular[best_first(items, popular, items["likes"][popular], _LEADERS)],
            young=liked[best_first(items, liked, items["debut"][liked], _LEADERS)],
        )


def _thinning(allowed: int, indexed: int) -> int:
    if allowed <= _SCANNED:
        return 0
    thinning = round(indexed / allowed)
    return 0 if thinning > 1 and allowed <= _SCANNED * thinning else thinning
