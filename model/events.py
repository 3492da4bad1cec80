"""What each kind of event says about a user's taste."""

import re
from functools import lru_cache

from pydantic import BaseModel, Field

WITHDRAWN = -1.0

_KINDS = {
    1.0: "view click watch play read listen rate rating review detail-view page-view view-item product-view",
    2.0: "cart add-to-cart like favorite favourite save wishlist add-to-wishlist bookmark share begin-checkout",
    3.0: "purchase purchased buy order checkout transaction subscribe",
    0.0: "impression shown view-item-list remove-from-cart",
    WITHDRAWN: "return returned refund refunded dislike disliked unlike cancel canceled cancelled not-interested",
}


@lru_cache(maxsize=1024)
def _plain(event_type: str) -> str:
    """`Add to cart`, `add_to_cart` and `addtocart` are one type."""
    return re.sub(r"[\s_-]", "", event_type.casefold())


_WEIGHTS = {_plain(name): weight for weight, names in _KINDS.items() for name in names.split()} | {"": 1.0}


class EventRules(BaseModel):
    event_weights: dict[str, float] = Field(
        default={},
        description="weights by event type, over the built-in ones: 0 says nothing, below 0 withdraws a liking",
    )
    event_hides: dict[str, bool] = Field(
        default={}, description="whether an event type hides its item afterwards; by default, unless its weight is 0"
    )
    min_rating: float | None = Field(default=None, description="a rating below this is no liking")

    def knows(self, event_type: str | None) -> bool:
        name = _plain(event_type or "")
        return name in _WEIGHTS or name in map(_plain, self.event_weights)

    def meaning(self, event_type: str | None, rating: float | None = None) -> tuple[float, bool]:
        """The event's weight, and whether it hides the item. An unknown type counts as a view."""
        name = _plain(event_type or "")
        weight = next((w for key, w in self.event_weights.items() if _plain(key) == name), _WEIGHTS.get(name, 1.0))
        hides = next((h for key, h in self.event_hides.items() if _plain(key) == name), weight != 0)
        if rating is not None and self.min_rating is not None and rating < self.min_rating:
            return WITHDRAWN, hides
        return weight, hides
