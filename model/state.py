"""The live state: a bundle plus the writes that came after it, in this process's memory."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from copy import copy

import numpy as np

from model.activity import Activity
from model.bundle import Bundle
from model.candidates import Scratch, new_scratch
from model.catalogue import Catalogue
from model.changes import Change, Erasure, Event, ItemDeletion, ItemWrite
from model.events import EventRules
from model.items import Item
from model.popularity import Popularity
from model.posted import check_fingerprints
from model.query import ListOptions
from model.ranker import Ranker
from model.records import TRENDING, Fans, Links
from model.selection import Selection
from model.signals import Context

# Filters are remembered while their masks take no more than this many items in all.
_REMEMBERED_ITEMS = 4_000_000
_REMEMBERED_FILTERS = 256
_REWOUND_EVENTS = 2000


class LiveState:
    """Not thread-safe. Two states agree whenever they have applied the same store, however it was compacted."""

    def __init__(self, bundle: Bundle) -> None:
        self.bundle = bundle
        self.rules = EventRules.model_validate(bundle.manifest.config)
        self.catalogue = Catalogue(bundle)
        self.activity = Activity(bundle, self.rules)
        self.popularity = Popularity(bundle, self.activity.log)
        self.links = Links(**bundle.section("links"))
        self.fans = Fans(**bundle.section("fans"))
        self.ranker = Ranker(**bundle.section("ranker"))
        self.recency = float(bundle.arrays["recency"])
        # The newest change applied.
        self.sequence = 0
        self._selections: dict[tuple[object, ...], Selection] = {}
        self.scratch = self._new_scratch()
        self.context = self._new_context()

    def first_sequence(self, epoch: str) -> int:
        """Replay a store's changes after this number."""
        absorbed = self.bundle.manifest.absorbed
        return absorbed.sequence if absorbed and absorbed.epoch == epoch else 0

    def apply(self, changes: Sequence[Change]) -> None:
        """Apply all of them or, if an item's features do not suit the bundle, none."""
        if not changes:
            return
        catalogue, activity = self.catalogue, self.activity
        item_writes: dict[str, ItemWrite | ItemDeletion] = {}
        for _, write in changes:
            if isinstance(write, ItemWrite | ItemDeletion):
                item_id = write.item.id if isinstance(write, ItemWrite) else write.item_id
                item_writes.pop(item_id, None)
                item_writes[item_id] = write
        for write in item_writes.values():
            if isinstance(write, ItemWrite):
                check_fingerprints(write, self.bundle.manifest.sources)
        stale = catalogue.apply(list(item_writes.values()))

        counted, erased = len(activity.events), False
        events: list[tuple[int, Event]] = []
        for sequence, write in changes:
            if isinstance(write, Event):
                events.append((sequence, write))
            elif isinstance(write, Erasure):
                activity.add(events, catalogue.row_named)
                events = []
                erased |= activity.erase(write.user_key)
        activity.add(events, catalogue.row_named)

        self.popularity.add(catalogue.items, activity.events, counted)
        if erased or catalogue.retargeted:
            self.popularity.recount(catalogue.items, activity.events, catalogue.retargeted)
            catalogue.retargeted, stale = False, True
        grown = len(self.scratch.flags) != len(catalogue.items)
        if grown or len(self.scratch.hidden_groups) <= catalogue.groups:
            self.scratch = self._new_scratch()
        if grown or stale:
            self._selections.clear()
        elif item_writes:
            # A feed of new prices must not make a large catalogue select all of itself again for each.
            self._selections = {key: kept for key, kept in self._selections.items() if not any(key)}
        self.context = self._new_context()
        self.sequence = changes[-1].sequence

    def select(self, options: ListOptions) -> Selection:
        """The items that may be shown under the options' filters."""
        key, catalogue = (options.categories, options.where, options.only), self.catalogue
        selection = self._selections.pop(key, None)
        if selection is None:
            allowed = catalogue.eligible
            if options.categories or options.where:
                allowed &= catalogue.postings.matching(options.categories, options.where, catalogue.items["rewritten"])
            if options.only is not None:
                named = np.zeros_like(allowed)
                named[[row for name in options.only if (row := catalogue.find(name)) is not None]] = True
                allowed &= named
            selection = Selection(catalogue, allowed, len(self.activity.events))
            if len(self._selections) >= min(_REMEMBERED_FILTERS, max(_REMEMBERED_ITEMS // len(allowed), 8)):
                del self._selections[next(iter(self._selections))]
        self._selections[key] = selection
        selection.follow(catalogue.items, self.activity.events)
        return selection

    @contextmanager
    def rewound(self, sequence: int, selection: Selection) -> Iterator[Selection]:
        """For a moment, popularity as it stood at that place in the store, so that later pages continue the first."""
        items, recent, context = self.catalogue.items, self.activity.events[-_REWOUND_EVENTS:], self.context
        try:
            with self.popularity.without(items, recent[recent["sequence"] > sequence]):
                self.context, earlier = self._new_context(), copy(selection)
                earlier.lead(items, selection.pool.trending, selection.pool.popular)
                yield earlier
        finally:
            self.context = context

    def item(self, item_id: str) -> Item | None:
        """Follows aliases. None if the item is unknown or deleted."""
        row = self.catalogue.find(item_id)
        return None if row is None else self.catalogue.item_at(row)

    def item_write(self, item_id: str) -> ItemWrite | None:
        """The bundle's copy of an item. A newer one, if any, is in the store."""
        bundle = self.bundle
        row = bundle.item_ids.get(item_id)
        if row is None or not bundle.arrays["items"][row]["listed"]:
            return None
        features = self.catalogue.trained_features(row)
        fingerprints = {name: bundle.manifest.sources[name].fingerprint for name in features}
        item = Item.from_json(bundle.item_fields[row])
        return ItemWrite(item, features, fingerprints, bundle.thumbnails[row] or None, bundle.manifest.created_at)

    def item_ids(self) -> Iterator[str]:
        return self.catalogue.listed_ids()

    def user_ids(self) -> Iterator[str]:
        return self.activity.user_ids()

    def random_user(self) -> str | None:
        return self.activity.random_user()

    def history(self, user_id: str) -> list[Event] | None:
        """Oldest first, with NaN for the time of an undated row. None if the user is unknown or erased."""
        catalogue = self.catalogue
        return self.activity.history(user_id, lambda row: catalogue.id_at(int(catalogue.items[row]["target"])))

    def _new_scratch(self) -> Scratch:
        catalogue = self.catalogue
        return new_scratch(len(catalogue.items), 2 * catalogue.groups, catalogue.base, self.links, self.fans)

    def _new_context(self) -> Context:
        arrays, popularity = self.bundle.arrays, self.popularity
        return Context(
            dated=self.bundle.manifest.newest_timestamp is not None,
            first_width=self.catalogue.space.first_width,
            mean_likes=popularity.mean_likes,
            growth=popularity.growth,
            clock=popularity.clock,
            age_unit=float(arrays["half_lives"][TRENDING]) / 2,
            vogue=arrays["vogue"],
        )
