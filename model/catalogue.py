"""The live catalogue: the bundle's items, with later writes and deletions laid over them."""

from collections.abc import Iterator, Sequence
from functools import lru_cache, partial

import numpy as np

from model.arrays import Array, Floats, Mask
from model.bundle import Bundle
from model.changes import ItemDeletion, ItemWrite
from model.content import ContentSpace
from model.filters import Postings
from model.items import Item
from model.posted import PostedItems, encode_new, stack_features
from model.records import BLANK, IN_BUNDLE, Encodings, hash_family, hash_id, with_room
from model.vocabulary import Vocabulary

_STANDING = ["listed", "available", "slot"]


class Catalogue:
    """A row for every id that the bundle, a write or an event has named. Rows are never reused."""

    def __init__(self, bundle: Bundle) -> None:
        self.bundle = bundle
        arrays = bundle.arrays
        self.trained = len(bundle.item_ids)
        self.items = bundle.writable("items")
        self.base = Encodings(*(arrays[f"encodings.{name}"] for name in Encodings._fields))
        self.posted = PostedItems(self.base, arrays["cells"])
        self.space = ContentSpace(list(bundle.manifest.sources), bundle.section("space"))
        self.postings = Postings(arrays)
        self._new_ids: list[str] = []
        self.id_at = lru_cache(maxsize=1 << 16)(partial(_id_at, bundle.item_ids, self._new_ids))
        self._new_rows: dict[str, int] = {}
        self._written: dict[int, Item] = {}
        self._trained_aliases = Vocabulary(arrays, "aliases")
        self._alias_claims: dict[str, list[int]] = {}
        self._trained_groups = Vocabulary(arrays, "groups")
        self._new_groups: dict[str, int] = {}
        # Set when earlier events come to mean another item, until popularity has been recounted.
        self.retargeted = False

    @property
    def groups(self) -> int:
        return len(self._trained_groups) + len(self._new_groups)

    @property
    def eligible(self) -> Mask:
        return np.asarray(self.items["listed"] & self.items["available"])

    def find(self, name: str) -> int | None:
        """The row that an id or alias means, listed or not. A listed item's own id beats an alias."""
        own = self._own_row(name)
        if own is not None and self.items[own]["listed"]:
            return own
        if claims := self._alias_claims.get(name):
            return claims[-1]
        if (alias := self._trained_aliases.get(name)) is not None:
            row = int(self.bundle.arrays["aliases.rows"][alias])
            if not self.items[row]["rewritten"]:
                return row
        return own

    def row_named(self, name: str) -> int:
        """The row of this very name, made if need be: an event may arrive before its item."""
        if (row := self._own_row(name)) is not None:
            return row
        row, target = self.trained + len(self._new_ids), self.find(name)
        self._new_ids.append(name)
        self._new_rows[name] = row
        self.items = with_room(self.items, row + 1)
        record = self.items[row]
        record["slot"], record["target"] = BLANK, row if target is None else target
        record["key"] = record["family"] = hash_id(name)
        return row

    def item_at(self, row: int) -> Item | None:
        if not self.items[row]["listed"]:
            return None
        return self._written.get(row) or Item.from_json(self.bundle.item_fields[row])

    def listed_ids(self) -> Iterator[str]:
        return map(self.id_at, np.flatnonzero(self.items["listed"]).tolist())

    def trained_features(self, row: int) -> dict[str, Floats]:
        return {name: np.array(matrix[row]) for name, matrix in self.bundle.features.items() if matrix[row].any()}

    def encodings_at(self, rows: Array) -> Encodings:
        slots = self.items["slot"][rows]
        inside, tables = slots == IN_BUNDLE, []
        for base, posted in zip(self.base, self.posted.encodings, strict=True):
            tables.append(posted[np.maximum(slots, BLANK)])
            tables[-1][inside] = base[rows[inside]]
        return Encodings(*tables)

    def apply(self, writes: Sequence[ItemWrite | ItemDeletion]) -> bool:
        """Take at most one write of each item. False if only fields changed, and no item came, went or moved."""
        changed, moved = {}, False
        for write in writes:
            if isinstance(write, ItemDeletion):
                if (row := self._own_row(write.item_id)) is not None:
                    moved |= self._set_fields(row, None)
                continue
            row = self.row_named(write.item.id)
            moved |= self._set_fields(row, write.item)
            if row >= self.trained or not self._as_trained(row, write.features):
                changed[row] = write.features
        if changed:
            self._encode(np.array(list(changed)), list(changed.values()))
        return moved or bool(changed)

    def _own_row(self, name: str) -> int | None:
        row = self.bundle.item_ids.get(name)
        return self._new_rows.get(name) if row is None else row

    def _as_trained(self, row: int, features: dict[str, Floats]) -> bool:
        return all(
            np.allclose(features.get(name, 0), matrix[row], atol=1e-6) for name, matrix in self.bundle.features.items()
        )

    def _set_fields(self, row: int, item: Item | None) -> bool:
        """Put an item's fields in place (None deletes it), with the bundle's encoding. True if lists must notice."""
        old, written, record = self.item_at(row), self._written.pop(row, None), self.items[row]
        before = record[_STANDING].item()
        self.postings.replace(row, written, item)
        for alias in written.aliases if written else ():
            self._alias_claims[alias].remove(row)
        if record["slot"] > BLANK:
            self.posted.remove(row, int(record["slot"]))
        record["slot"] = IN_BUNDLE if row < self.trained else BLANK
        record["listed"], record["rewritten"] = item is not None, True
        if item is None:
            trained = self.bundle.arrays["items"][row] if row < self.trained else {"group": 0, "family": record["key"]}
            record["group"], record["family"] = trained["group"], trained["family"]
        else:
            self._written[row] = item
            record["available"], record["family"] = item.available, hash_family(item)
            record["group"] = self._group_number(item.group_id) if item.group_id else 0
            for alias in item.aliases:
                self._alias_claims.setdefault(alias, []).append(row)
        for name in {self.id_at(row), *(old.aliases if old else ()), *(item.aliases if item else ())}:
            if (own := self._own_row(name)) is not None and self.items[own]["target"] != (target := self.find(name)):
                self.items[own]["target"] = target
                self.retargeted = True
        return bool(before != record[_STANDING].item())

    def _group_number(self, group_id: str) -> int:
        row = self._trained_groups.get(group_id)
        return self._new_groups.setdefault(group_id, self.groups + 1) if row is None else row + 1

    def _encode(self, rows: Array, features: list[dict[str, Floats]]) -> None:
        new = encode_new(self.bundle, self.space, stack_features(features, self.bundle.manifest.sources), len(rows))
        # An edited item keeps what its interactions taught, as far as its content is still the same.
        edited = np.flatnonzero(rows < self.trained)
        before, after = self.space.fused(self.base.content[rows[edited]]), self.space.fused(new.content[edited])
        kept = np.where(before.any(axis=1), np.maximum((before * after).sum(axis=1), 0) ** 2, 0.5)[:, None]
        for placed, trained in ((new.vectors, self.base.vectors), (new.fold_in, self.base.fold_in)):
            placed[edited] += kept * (trained[rows[edited]] - placed[edited])
        self.items["slot"][rows] = self.posted.add(rows, new)


def _id_at(trained: Vocabulary, later: list[str], row: int) -> str:
    return trained[row] if row < len(trained) else later[row - len(trained)]
