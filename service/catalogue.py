"""Turn posted items, patches and searches into the model's terms, encoding only what is new."""

import asyncio
import random
import time
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np

from model.arrays import Floats
from model.changes import Change, ItemWrite
from model.errors import InputError
from model.items import Item
from model.manifest import Manifest
from model.state import LiveState
from service.bodies import Body, validate
from service.encoding.client import Encoders
from service.errors import Refusal
from service.live import Live, Loaded
from service.schemas import ItemPatch, NewItem, SearchRequest
from service.store import Conflict

ITEM = Body(NewItem)
CONTENT = {"image", "features"}
PATCH_SECONDS = 10
# Shorter than this, a vector has no direction in 32 bits.
SHORTEST_VECTOR = 1e-12


@dataclass
class Draft:
    """An item's content on its way to the store. `place` is how errors name it: "[3]." within a list."""

    place: str
    features: dict[str, Floats] = field(default_factory=dict)
    thumbnail: bytes | None = None
    # Of the features that are kept. They may include modalities that only another version uses.
    fingerprints: dict[str, str] = field(default_factory=dict)
    # Still to encode.
    text: str = ""
    picture: bytes | None = None


def places(count: int) -> list[str]:
    return [f"[{number}]." for number in range(count)] if count > 1 else [""] * count


def encodes(manifest: Manifest, modality: str) -> bool:
    return modality in manifest.sources and manifest.sources[modality].encoder is not None


def text_to_encode(item: Item, manifest: Manifest) -> str:
    return item.text(manifest.text_fields).strip() if encodes(manifest, "text") else ""


def add_features(draft: Draft, vectors: Mapping[str, list[float] | None], manifest: Manifest) -> None:
    """A vector that is given stands in for the text or photo; None removes one."""
    for name, numbers in vectors.items():
        blame = f"{draft.place}features.{name}"
        if name not in manifest.sources:
            raise InputError(f"{blame}: the model has no such features; it has {list(manifest.sources)}")
        if numbers is None:
            draft.features.pop(name, None)
            continue
        if len(numbers) != manifest.sources[name].dimensions:
            raise InputError(f"{blame}: has {len(numbers)} numbers, not {manifest.sources[name].dimensions}")
        length = np.linalg.norm(numbers)
        if not SHORTEST_VECTOR < length < 1 / SHORTEST_VECTOR:
            raise InputError(f"{blame}: is {'all zeros' if length < 1 else 'too large'}; leave it out if there is none")
        draft.features[name] = np.array(numbers, np.float32)
        if name == "text":
            draft.text = ""
        if name == "image" and draft.picture is not None and encodes(manifest, name):
            raise InputError(f"{blame}: send these or the image, not both")


async def encode(drafts: Sequence[Draft], manifest: Manifest, encoders: Encoders) -> None:
    photographed = [draft for draft in drafts if draft.picture is not None]
    # With a text encoder alone, a photo is still kept as the thumbnail.
    if photographed and not encodes(manifest, "image" if "image" in manifest.sources else "text"):
        advice = "send `features` instead" if manifest.sources else "leave the photo out"
        kind = "on precomputed features" if manifest.sources else "without content"
        raise InputError(f"{photographed[0].place}image: the model was trained {kind}, so {advice}")
    pictures = {f"{draft.place}image": draft.picture or b"" for draft in photographed}
    results = await encoders.encode("image", manifest.sources.get("image"), pictures)
    for draft, (vector, thumbnail) in zip(photographed, results, strict=True):
        draft.thumbnail, draft.picture = thumbnail, None
        if vector is not None:
            draft.features["image"] = vector
    written = [draft for draft in drafts if draft.text]
    results = await encoders.encode(
        "text", manifest.sources.get("text"), {draft.place: draft.text for draft in written}
    )
    for draft, (vector, _) in zip(written, results, strict=True):
        assert vector is not None
        draft.features["text"] = vector


async def finish(
    items: Sequence[Item], drafts: Sequence[Draft], manifest: Manifest, live: Live, encoders: Encoders
) -> list[ItemWrite]:
    await encode(drafts, manifest, encoders)
    if live.level().state.bundle.manifest.sources != manifest.sources:
        raise Refusal(503, "the model changed its encoders meanwhile; nothing was written, so try again")
    now, ours = time.time(), {name: source.fingerprint for name, source in manifest.sources.items()}
    writes = []
    for item, draft in zip(items, drafts, strict=True):
        fingerprints = {name: ours.get(name) or draft.fingerprints[name] for name in draft.features}
        writes.append(ItemWrite(item, draft.features, fingerprints, draft.thumbnail, now))
    return writes


async def put_items(posted: Sequence[NewItem], live: Live, encoders: Encoders) -> list[ItemWrite]:
    manifest = live.level().state.bundle.manifest
    items = [Item(**new.model_dump(exclude=CONTENT)) for new in posted]
    drafts = []
    for place, new, item in zip(places(len(posted)), posted, items, strict=True):
        drafts.append(Draft(place, text=text_to_encode(item, manifest), picture=new.image))
        add_features(drafts[-1], new.features, manifest)
    writes = await finish(items, drafts, manifest, live, encoders)
    await live.write(writes)
    return writes


def merge(target: Any, patch: Any) -> Any:
    """RFC 7396."""
    if not isinstance(patch, dict):
        return patch
    merged = dict(target) if isinstance(target, dict) else {}
    for name, value in patch.items():
        if value is None:
            merged.pop(name, None)
        else:
            merged[name] = merge(merged.get(name), value)
    return merged


def find_item(state: LiveState, item_id: str, place: str = "") -> Item:
    item = state.item(item_id)
    if item is None:
        raise Refusal(404, f"{place}id: no item {item_id!r}")
    return item


def refuse_alias(item: Item | None, item_id: str, place: str = "") -> None:
    """Selling out or deleting one variant must not do so to the whole product."""
    if item and item.id != item_id:
        raise Refusal(409, f"{place}id: {item_id!r} is an alias; to change the whole item, name {item.id!r}")


def stored_write(loaded: Loaded, item_id: str, change: Change | None) -> ItemWrite | None:
    """The item's vectors and thumbnail: the store's if they came after the bundle, else the bundle's."""
    _, state, position = loaded
    if change and isinstance(change.write, ItemWrite) and change.sequence > state.first_sequence(position.epoch):
        return change.write
    return state.item_write(item_id)


def apply_patch(item: Item, draft: Draft, patch: ItemPatch, manifest: Manifest) -> Item:
    """Returns the new item, and notes in `draft` what has to be encoded."""
    patched = Item(**merge(asdict(item), patch.model_dump(exclude_unset=True, exclude={"id", *CONTENT})))
    if patch.attributes:  # Patches must not grow an item past the limits.
        validate(ITEM.single, {"id": "patched", "attributes": patched.attributes})
    if (text := text_to_encode(patched, manifest)) != text_to_encode(item, manifest):
        draft.text = text
        draft.features.pop("text", None)
    if "image" in patch.model_fields_set:
        draft.picture, draft.thumbnail = patch.image, None
        if encodes(manifest, "image") or "image" not in manifest.sources:
            draft.features.pop("image", None)
    if "features" in patch.model_fields_set:
        precomputed = dict.fromkeys(name for name in manifest.sources if not encodes(manifest, name))
        add_features(draft, precomputed if patch.features is None else patch.features, manifest)
    return patched


async def patch_items(patches: Sequence[tuple[str, ItemPatch]], live: Live, encoders: Encoders) -> list[ItemWrite]:
    """Read, merge and write; if another write to one of the items came between, start again from that."""
    deadline, ids = time.monotonic() + PATCH_SECONDS, {item_id for item_id, _ in patches}
    while True:
        changes = await live.call(lambda store: store.item_changes(ids))
        loaded = live.level()
        state = loaded.state
        items: dict[str, Item] = {}
        drafts: dict[str, Draft] = {}
        for place, (item_id, patch) in zip(places(len(patches)), patches, strict=True):
            if item_id not in items:
                items[item_id] = find_item(state, item_id, place)
                refuse_alias(items[item_id], item_id, place)
                old = stored_write(loaded, item_id, changes.get(item_id))
                drafts[item_id] = (
                    Draft(place, dict(old.features), old.thumbnail, old.fingerprints) if old else Draft(place)
                )
            items[item_id] = apply_patch(items[item_id], drafts[item_id], patch, state.bundle.manifest)
        writes = await finish(list(items.values()), list(drafts.values()), state.bundle.manifest, live, encoders)
        try:
            await live.write(writes, {name: changes[name].sequence if name in changes else 0 for name in ids})
        except Conflict:
            if time.monotonic() > deadline:
                raise Refusal(409, "id: others keep writing the same item; nothing was written, so try again") from None
            await asyncio.sleep(random.uniform(0, 0.02))
        else:
            return writes


async def search_features(search: SearchRequest, manifest: Manifest, encoders: Encoders) -> dict[str, Floats]:
    draft = Draft("", text=search.q.strip(), picture=search.image)
    for name, modality, given in (("q", "text", draft.text), ("image", "image", draft.picture is not None)):
        if given and not encodes(manifest, modality):
            advice = ": it was trained on precomputed features, so POST those" if modality in manifest.sources else ""
            raise InputError(f"{name}: the model has no {modality} encoder{advice}")
    add_features(draft, search.features, manifest)
    await encode([draft], manifest, encoders)
    if not draft.features:
        raise InputError("q: give some words, an image or features to search by")
    return draft.features
