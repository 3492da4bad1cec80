"""The catalogue."""

import time
from collections.abc import Sequence
from typing import Any

from fastapi import APIRouter, Request, Response

from model.changes import ItemDeletion, ItemWrite
from model.errors import InputError
from service import limits
from service.answers import Deleted, ItemsWritten, Json, StoredItem, details
from service.bodies import Body
from service.catalogue import find_item, patch_items, put_items, refuse_alias, stored_write
from service.context import Operator, Reader
from service.errors import Refusal
from service.schemas import ItemPatch, NamedPatch, NewItem

router = APIRouter(tags=["items"])
ITEMS, PATCHES, PATCH = Body(NewItem, limits.ITEMS_PER_BATCH), Body(NamedPatch, limits.ITEMS_PER_BATCH), Body(ItemPatch)
THUMBNAIL: dict[int | str, dict[str, Any]] = {200: {"content": {"image/jpeg": {}}}, 204: {"description": "No photo."}}


def written(writes: Sequence[ItemWrite]) -> Json:
    bare = [write.item.id for write in writes if not write.features]
    return Json({"written": len(writes), "ids": [write.item.id for write in writes], "without_content": bare})


@router.post("/items", response_model=ItemsWritten, openapi_extra=ITEMS.openapi())
async def add_items(caller: Operator, request: Request) -> Json:
    """Add or replace one item, or a list of them: all or none."""
    return written(await put_items(await ITEMS.many(request), caller.service.live, caller.service.encoders))


@router.patch("/items", response_model=ItemsWritten, openapi_extra=PATCHES.openapi())
async def patch_several(caller: Operator, request: Request) -> Json:
    """Merge a list of patches, each with its `id`: all or none."""
    patches = [(patch.id, patch) for patch in await PATCHES.many(request)]
    return written(await patch_items(patches, caller.service.live, caller.service.encoders))


@router.get("/items/{item:id}", response_model=StoredItem)
async def get_item(caller: Operator, item: str) -> Json:
    live = caller.service.live
    found = find_item(live.current(), item)
    return Json(live.marked({"id": found.id, **details(found)}))


@router.patch("/items/{item:id}", response_model=ItemsWritten, openapi_extra=PATCH.openapi())
async def patch_item(caller: Operator, item: str, request: Request) -> Json:
    """Merge a patch (RFC 7396). Only what it changes is encoded again."""
    patch = await PATCH.one(request)
    if patch.id not in (None, item):
        raise InputError("id: cannot be changed")
    return written(await patch_items([(item, patch)], caller.service.live, caller.service.encoders))


@router.delete("/items/{item:id}", response_model=Deleted)
async def delete_item(caller: Operator, item: str) -> Json:
    """Remove an item from every version, also from those that alone know it."""
    live = caller.service.live
    found = live.level().state.item(item)
    refuse_alias(found, item)
    await live.write([ItemDeletion(item, time.time())])
    return Json({"deleted": item, "existed": found is not None})


@router.get("/thumbnails/{item:id}", response_class=Response, responses=THUMBNAIL)
async def thumbnail(caller: Reader, item: str) -> Response:
    """A small copy of the item's photo."""
    live = caller.service.live
    item = find_item(live.current(), item).id
    changes = {} if live.trouble else await live.call(lambda store: store.item_changes([item]))
    assert live.loaded
    write = stored_write(live.loaded, item, changes.get(item))
    if write and write.thumbnail:
        return Response(write.thumbnail, media_type="image/jpeg", headers={"Cache-Control": "private, no-cache"})
    if live.trouble:
        raise Refusal(503, live.trouble)
    return Response(status_code=204)
