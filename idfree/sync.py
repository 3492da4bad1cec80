"""Bring the live catalogue in line with an export, encoding and writing only what differs."""

import time
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from tqdm import tqdm

from model.arrays import Floats
from model.bundle import Bundle
from model.changes import ItemDeletion, ItemWrite
from model.errors import InputError
from model.items import Item
from model.manifest import FeatureSource
from model.state import LiveState
from service.store import Store
from service.store.replay import load_state
from training.dataset import Tables
from training.features import EncoderConfig, encode_content
from training.files.summary import Summary

BATCH = 500
# A truncated export looks just like a clearance.
LARGEST_PRUNED_SHARE = 0.25
_OPTIONAL_FIELDS = ("title", "description", "categories", "brand", "group_id", "aliases")


class Columns(NamedTuple):
    """What an export says anything about."""

    fields: set[str]
    attributes: set[str]


@dataclass
class Plan:
    added: list[ItemWrite] = field(default_factory=list)
    changed: list[ItemWrite] = field(default_factory=list)
    unchanged: int = 0
    # Live items that the export lacks.
    absent: list[str] = field(default_factory=list)
    # By modality, the writes that still need encoding, under their rows in the export.
    stale: dict[str, dict[int, ItemWrite]] = field(default_factory=dict)


def sync(
    bundle: Bundle,
    store: Store,
    tables: Tables,
    summary: Summary,
    features: dict[str, Path],
    *,
    device: str = "auto",
    prune: bool = False,
    force: bool = False,
    dry_run: bool = False,
) -> str:
    """Returns a line that says what was done."""
    tables = replace(tables, text_fields=bundle.manifest.text_fields)
    config = EncoderConfig.model_validate(bundle.manifest.config)
    plan = _plan(load_state(bundle, store)[0], store, tables, _columns(tables, summary), features, config)
    live = len(plan.changed) + plan.unchanged + len(plan.absent)
    mass_deletion = prune and not force and len(plan.absent) > max(LARGEST_PRUNED_SHARE * live, 1)
    refusal = f"the export lacks {len(plan.absent):,} of the {live:,} live items: if it is whole, add --force"
    if mass_deletion and not dry_run:
        raise InputError(f"{refusal}. Nothing was changed")
    if not dry_run:
        for modality, writes in plan.stale.items():
            _encode(writes, tables, {modality: bundle.manifest.sources[modality]}, config, device)
        _write(store, [*plan.added, *plan.changed, *(ItemDeletion(name, time.time()) for name in plan.absent if prune)])
    absent = "removed" if prune else "not in the export and kept (--prune removes them)"
    counts = f"{len(plan.added):,} added, {len(plan.changed):,} changed, {plan.unchanged:,} unchanged, "
    counts += f"{len(plan.absent):,} {absent if plan.absent else 'removed'}"
    if dry_run:
        return f"Dry run, nothing written: {counts}" + (f". It would be refused: {refusal}" if mass_deletion else "")
    return f"Items: {counts}"


def _plan(
    state: LiveState, store: Store, tables: Tables, columns: Columns, features: dict[str, Path], config: EncoderConfig
) -> Plan:
    sources = state.bundle.manifest.sources
    precomputed = {name: source for name, source in sources.items() if source.encoder is None}
    # With no encoder among its sources, this makes thumbnails and checks the features, and loads no model.
    content = encode_content(tables, features, config, "cpu", precomputed if features else {})
    exported = {item.id for item in tables.items}
    live = set(state.item_ids())
    plan = Plan(absent=sorted(live - exported), stale={name: {} for name in sources.keys() - precomputed.keys()})
    current = _current(state, store, [item.id for item in tables.items], live)
    for row, (item, old) in enumerate(zip(tables.items, current, strict=True)):
        if old is None and precomputed and not features:
            raise InputError(f"item {item.id!r} is new, and this model needs --features {'=F, '.join(precomputed)}=F")
        new = ItemWrite(item, {}, {}, content.thumbnails[row] or None, time.time())
        if old:
            new.item = _completed(item, old.item, columns)
            new.features = {name: vector for name, vector in old.features.items() if name in sources}
            # A picture that cannot be found today is no reason to lose it.
            new.thumbnail = new.thumbnail or old.thumbnail
        for name, matrix in content.features.items():
            _set_vector(new, name, matrix[row])
        differs = {
            "text": not old or old.item.text(tables.text_fields) != new.item.text(tables.text_fields),
            "image": (old and old.thumbnail) != new.thumbnail,
        }
        for modality, writes in plan.stale.items():
            if differs[modality]:
                writes[row] = new
        new.fingerprints = {name: source.fingerprint for name, source in sources.items()}
        if old is None:
            plan.added.append(new)
        elif new.item != old.item or new.thumbnail != old.thumbnail or not _same_vectors(new, old, content.features):
            plan.changed.append(new)
        else:
            plan.unchanged += 1
    return plan


def _current(state: LiveState, store: Store, ids: list[str], live: set[str]) -> Iterable[ItemWrite | None]:
    absorbed = state.first_sequence(store.head().epoch)
    for start in range(0, len(ids), BATCH):
        posted = store.item_changes(some := ids[start : start + BATCH])
        for item_id in some:
            change = posted.get(item_id)
            if change and change.sequence > absorbed:
                yield change.write if isinstance(change.write, ItemWrite) else None
            else:
                yield state.item_write(item_id) if item_id in live else None


def _columns(tables: Tables, summary: Summary) -> Columns:
    roles = summary.files["items"].columns.keys()
    fields = {name for name in _OPTIONAL_FIELDS if name in roles or any(getattr(item, name) for item in tables.items)}
    if roles & {"available", "stock", "published"}:
        fields.add("available")
    return Columns(fields, {name for item in tables.items for name in item.attributes})


def _completed(item: Item, old: Item, columns: Columns) -> Item:
    """A column that the export lacks is left alone, so that a feed of prices wipes no title and restocks nothing."""
    kept = {name: getattr(old, name) for name in {*_OPTIONAL_FIELDS, "available"} - columns.fields}
    others = {name: value for name, value in old.attributes.items() if name not in columns.attributes}
    # Through JSON, as the live copy has been, so that equal values compare equal.
    return Item.from_json(replace(item, **kept, attributes=others | item.attributes).to_json())


def _same_vectors(new: ItemWrite, old: ItemWrite, names: Iterable[str]) -> bool:
    return all(np.allclose(new.features.get(name, 0), old.features.get(name, 0), atol=1e-6) for name in names)


def _set_vector(write: ItemWrite, modality: str, vector: Floats) -> None:
    if vector.any():
        write.features[modality] = vector
    else:
        write.features.pop(modality, None)


def _encode(
    writes: dict[int, ItemWrite], tables: Tables, source: dict[str, FeatureSource], config: EncoderConfig, device: str
) -> None:
    (modality,) = source
    images = [tables.images[row] if modality == "image" else None for row in writes]
    some = replace(tables, items=[write.item for write in writes.values()], images=images)
    if writes:
        vectors = encode_content(some, {}, config, device, source).features[modality]
        for write, vector in zip(writes.values(), vectors, strict=True):
            _set_vector(write, modality, vector)


def _write(store: Store, writes: list[ItemWrite | ItemDeletion]) -> None:
    """A batch at a time, so that the service's own writes get their turn. Running it again finishes the job."""
    with tqdm(total=len(writes), desc="Writing", unit="item", delay=1) as bar:
        for start in range(0, len(writes), BATCH):
            store.append(some := writes[start : start + BATCH])
            bar.update(len(some))
