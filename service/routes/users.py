"""Users: their events, their histories, and erasure."""

import time
from typing import Annotated, Any

from fastapi import APIRouter, Query, Request

from model.changes import Erasure, Event, user_key
from service import limits
from service.answers import Deleted, EventsWritten, History, Json, Users, details
from service.bodies import Body
from service.context import Operator
from service.errors import Refusal
from service.schemas import HistoryParameters, NewEvent, SampleParameters

router = APIRouter(tags=["users"])
EVENTS = Body(NewEvent, limits.EVENTS_PER_BATCH)


@router.post("/events", response_model=EventsWritten, openapi_extra=EVENTS.openapi())
async def add_events(caller: Operator, request: Request) -> Json:
    """Record one event, or a list of them: all or none. An event may come before its item."""
    live, posted = caller.service.live, await EVENTS.many(request)
    now = time.time()
    events = [
        Event(
            new.user_id,
            new.item_id,
            # A microsecond apart, so that the list keeps its order wherever events are sorted by time.
            now + number * 1e-6 if new.timestamp is None else new.timestamp,
            new.event_type or "",
            new.rating,
            new.event_id,
        )
        for number, new in enumerate(posted)
    ]
    duplicates = await caller.service.events.write(events)
    assert live.loaded
    state = live.loaded.state
    items, types = dict.fromkeys(event.item_id for event in events), dict.fromkeys(event.event_type for event in events)
    answer: EventsWritten = {
        "accepted": len(events) - duplicates,
        "duplicates": duplicates,
        "unknown_items": [item_id for item_id in items if state.item(item_id) is None],
        "unknown_event_types": [name for name in types if not state.rules.knows(name)],
    }
    return Json(answer)


@router.get("/users", response_model=Users)
async def sample_users(caller: Operator, parameters: Annotated[SampleParameters, Query()]) -> Json:
    """Some user ids, drawn at random."""
    live = caller.service.live
    state = live.current()
    drawn = dict.fromkeys(state.random_user() for _ in range(4 * parameters.sample))
    return Json(live.marked({"users": [user for user in drawn if user is not None][: parameters.sample]}))


@router.get("/users/{user:id}", response_model=History)
async def get_user(caller: Operator, user: str, parameters: Annotated[HistoryParameters, Query()]) -> Json:
    """The user's history, oldest first."""
    live = caller.service.live
    state = live.current()
    events = state.history(user)
    if events is None:
        raise Refusal(404, "user: has no history")
    history: list[dict[str, Any]] = [
        {"item_id": event.item_id, "timestamp": event.timestamp, "event_type": event.event_type, "rating": event.rating}
        for event in events[-min(parameters.last or len(events), len(events)) :]
    ]
    if parameters.details:
        for entry in history:
            item = state.item(entry["item_id"])
            entry["item"] = item and details(item)
    return Json(live.marked({"user": user, "count": len(events), "history": history}))


@router.delete("/users/{user:id}", response_model=Deleted)
async def erase_user(caller: Operator, user: str) -> Json:
    """Erase a user from every route and every later model, also if only tomorrow's export knows them."""
    live = caller.service.live
    existed = live.level().state.history(user) is not None
    await live.write([Erasure(user_key(user), time.time())])
    return Json({"deleted": user, "existed": existed})
