"""What the service says back. These types describe the answers to OpenAPI; orjson writes them unchecked."""

from collections.abc import Collection
from typing import Any, Literal, NamedTuple, NotRequired

import orjson
from starlette.exceptions import HTTPException
from starlette.responses import Response
from typing_extensions import TypedDict

from model.errors import InputError
from model.filters import parse_condition
from model.items import Item
from model.query import Explanation, Query, Ranking
from model.state import LiveState
from service.access import Role
from service.errors import Refusal
from service.schemas import ListParameters
from service.settings import Settings


class Problem(TypedDict):
    detail: str


class Read(TypedDict):
    # Present while the store cannot be reached: the answer may lack the newest writes.
    degraded: NotRequired[Literal[True]]


class Details(TypedDict, total=False):
    title: str
    description: str
    categories: list[str]
    brand: str
    attributes: dict[str, Any]
    available: bool
    group_id: str | None
    aliases: list[str]


class StoredItem(Details, Read):
    id: str


class Scored(TypedDict):
    id: str
    score: float


class ListedItem(Scored, Details):
    explanation: NotRequired[Explanation]


class ItemList(Read):
    user: NotRequired[str]
    source: Literal["personal", "trending"]
    model: str
    items: list[ListedItem]
    cursor: str | None
    ignored: NotRequired[list[str]]


class Audience(Read):
    item: str
    model: str
    users: list[Scored]


class PastEvent(TypedDict):
    item_id: str
    timestamp: float | None
    event_type: str
    rating: float | None
    item: NotRequired[Details | None]


class History(Read):
    user: str
    count: int
    history: list[PastEvent]


class Users(Read):
    users: list[str]


class ItemsWritten(TypedDict):
    written: int
    ids: list[str]
    without_content: list[str]


class EventsWritten(TypedDict):
    accepted: int
    duplicates: int
    unknown_items: list[str]
    unknown_event_types: list[str]


class Deleted(TypedDict):
    deleted: str
    existed: bool


class Json(Response):
    media_type = "application/json"

    def render(self, content: object) -> bytes:
        return orjson.dumps(content)


class View(NamedTuple):
    """How much of each listed item to show."""

    details: bool
    # None: all of them.
    attributes: Collection[str] | None


def allowed_view(parameters: ListParameters, role: Role, settings: Settings, names_user: bool) -> View:
    if role is Role.OPERATOR:
        return View(parameters.details, None)
    if parameters.explain and names_user:
        raise Refusal(403, "explain: it shows a user's history, which the read key may not see")
    for condition in map(parse_condition, parameters.where):
        if condition.attribute != "brand" and condition.attribute not in settings.public_attributes:
            raise Refusal(403, f"where: {condition.attribute!r} is not among the public attributes")
    return View(parameters.details, settings.public_attributes)


def details(item: Item, visible: Collection[str] | None = None) -> Details:
    return {
        "title": item.title,
        "description": item.description,
        "categories": item.categories,
        "brand": item.brand,
        "attributes": {name: value for name, value in item.attributes.items() if visible is None or name in visible},
        "available": item.available,
        "group_id": item.group_id,
        "aliases": item.aliases,
    }


def item_list(state: LiveState, ranking: Ranking, view: View, query: Query) -> dict[str, Any]:
    items: list[dict[str, Any]] = [
        {"id": item_id, "score": score} for item_id, score in zip(ranking.ids, ranking.scores, strict=True)
    ]
    if view.details:
        for entry in items:
            if item := state.item(entry["id"]):
                entry |= details(item, view.attributes)
    if ranking.explanations:
        for entry, explanation in zip(items, ranking.explanations, strict=True):
            entry["explanation"] = explanation
    answer: dict[str, Any] = {} if query.user is None else {"user": query.user}
    answer["source"] = ranking.source
    answer["model"] = state.bundle.manifest.version
    answer["items"] = items
    answer["cursor"] = ranking.cursor
    if query.history:
        answer["ignored"] = ranking.ignored
    return answer


def refusal_for(error: Exception) -> Refusal:
    if isinstance(error, Refusal):
        return error
    if isinstance(error, InputError):
        return Refusal(422, str(error))
    if isinstance(error, HTTPException):
        return Refusal(error.status_code, error.detail)
    return Refusal(500, "something went wrong; the service's log has it under this answer's X-Request-Id")


def refusal_response(error: Exception) -> Response:
    refusal = refusal_for(error)
    headers = {401: {"WWW-Authenticate": "Bearer"}, 429: {"Retry-After": "1"}, 503: {"Retry-After": "1"}}
    return Json({"detail": refusal.detail}, refusal.status, getattr(error, "headers", headers.get(refusal.status)))
