"""A catalogue item, and the text that the encoder reads for it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import orjson

TEXT_FIELDS = ("title", "brand", "categories", "description")


@dataclass(slots=True)
class Item:
    id: str
    title: str = ""
    description: str = ""
    categories: list[str] = field(default_factory=list)
    brand: str = ""
    attributes: dict[str, Any] = field(default_factory=dict)
    available: bool = True
    group_id: str | None = None
    # Other ids that mean this item, such as its variants' SKUs.
    aliases: list[str] = field(default_factory=list)

    def to_json(self) -> bytes:
        return orjson.dumps(self)

    @classmethod
    def from_json(cls, data: bytes) -> "Item":
        return cls(**orjson.loads(data))

    def text(self, fields: Sequence[str] = TEXT_FIELDS) -> str:
        """Join the named fields or attributes; empty when the item has none of them."""
        values = (getattr(self, name) if name in TEXT_FIELDS else self.attributes.get(name) for name in fields)
        parts = (", ".join(map(str, value)) if isinstance(value, list) else value for value in values)
        return ". ".join(str(part) for part in parts if part not in (None, ""))
