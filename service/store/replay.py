"""Live state is a bundle plus the store's later writes."""

from model.bundle import Bundle
from model.changes import Position
from model.state import LiveState
from service.store.base import Store, StoreReplaced, unused_sequence


def catch_up(state: LiveState, store: Store, position: Position) -> Position:
    """Apply what was written after `position`. On StoreReplaced the state is untouched: call `load_state`."""
    pages = list(store.pages(position.sequence))
    first = pages[0]
    if first.reached.epoch != position.epoch or not first.restored_at <= position.sequence <= first.head:
        raise StoreReplaced("the store was emptied or restored")
    # Read whole before any is applied, so that a store that fails midway leaves the state at `position`.
    state.apply([change for page in pages for change in page.changes])
    return pages[-1].reached


def load_state(bundle: Bundle, store: Store) -> tuple[LiveState, Position]:
    while True:
        state = LiveState(bundle)
        epoch, head = store.head()
        start = state.first_sequence(epoch)
        if start > head:
            # The store was put back to an older copy. New writes must not take numbers that the bundle skips.
            store.skip_to(unused_sequence(start))
        try:
            for page in store.pages(start):
                state.apply(page.changes)
        except StoreReplaced:
            continue
        if page.reached.epoch == epoch:
            return state, page.reached
