"""What a request may say: one schema for validation and for OpenAPI."""

import binascii
import math
import re
import time
from datetime import UTC, datetime
from typing import Annotated, Any, Self

import orjson
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainValidator,
    StrictBool,
    model_validator,
)

from model.query import MAX_K, ListOptions
from service import limits

# Clients and proxies resolve dot segments, so an id with one could be written and never read back.
UNREACHABLE = re.compile(r"[\x00-\x1f\x7f]|(?:^|/)\.\.?(?:/|$)")
LARGEST_FLOAT32 = 3e38


def number_as_text(value: object) -> object:
    return str(value) if type(value) is int else value


def reachable(identifier: str) -> str:
    if UNREACHABLE.search(identifier):
        raise ValueError("an id with a control character, or with . or .. as a path segment, cannot be read by URL")
    return identifier


def picture_bytes(value: object) -> bytes:
    if isinstance(value, bytes):  # A multipart file.
        return value
    if isinstance(value, str):
        encoded = value.partition(",")[2] if value.startswith("data:") else value
        try:
            return binascii.a2b_base64("".join(encoded.split()), strict_mode=True)
        except ValueError:
            pass
    raise ValueError("should be the picture itself in base64; the service fetches no URL and opens no path")


def epoch_seconds(value: object) -> float:
    if isinstance(value, bool) or not isinstance(value, int | float | str):
        raise ValueError("should be seconds since 1970 or an ISO 8601 date")
    if isinstance(value, str):
        try:
            moment = datetime.fromisoformat(value)
        except ValueError:
            raise ValueError("should be an ISO 8601 date, or a number of seconds since 1970") from None
        value = moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    if not 0 <= value <= time.time() + limits.FUTURE_SECONDS:
        raise ValueError("should lie between 1970 and a day from now (a number counts seconds, not milliseconds)")
    return float(value)


def check_values(value: object, depth: int) -> None:
    if isinstance(value, dict | list):
        if depth == limits.ATTRIBUTE_DEPTH:
            raise ValueError(f"nested more than {limits.ATTRIBUTE_DEPTH} deep")
        for inner in value.values() if isinstance(value, dict) else value:
            check_values(inner, depth + 1)
    elif isinstance(value, float) and not math.isfinite(value):
        raise ValueError("numbers should be finite")
    elif isinstance(value, int) and abs(value) >= 2**63:
        raise ValueError("whole numbers should fit in 64 bits")


def storable(attributes: dict[str, Any]) -> dict[str, Any]:
    check_values(attributes, 0)
    if len(attributes) > limits.ATTRIBUTES or len(orjson.dumps(attributes)) > limits.ATTRIBUTE_BYTES:
        raise ValueError(f"at most {limits.ATTRIBUTES} attributes, of {limits.ATTRIBUTE_BYTES} bytes in all")
    return attributes


IdText = Annotated[str, Field(min_length=1, max_length=limits.ID_LENGTH)]
Id = Annotated[IdText, BeforeValidator(number_as_text, json_schema_input_type=IdText | int)]
NewId = Annotated[Id, AfterValidator(reachable)]
Name = Annotated[str, Field(max_length=limits.NAME_LENGTH)]
Text = Annotated[str, Field(max_length=limits.TEXT_LENGTH)]
Picture = Annotated[bytes, PlainValidator(picture_bytes, json_schema_input_type=str)]
Timestamp = Annotated[float, PlainValidator(epoch_seconds, json_schema_input_type=float | datetime)]
Number = Annotated[float, Field(strict=True, allow_inf_nan=False, ge=-LARGEST_FLOAT32, le=LARGEST_FLOAT32)]
Vector = Annotated[list[Number], Field(fail_fast=True)]
Attributes = Annotated[dict[Name, Any], AfterValidator(storable)]
Count = Annotated[int, Field(ge=1, le=MAX_K, description="How many to return.")]
Offset = Annotated[int, Field(ge=0, le=limits.OFFSET, description="How many to skip.")]


def example(**fields: Any) -> ConfigDict:
    return ConfigDict(json_schema_extra={"examples": [fields]})


class Closed(BaseModel, extra="forbid"):
    """A misspelt name is an error, not a silently missing filter."""


class ListParameters(Closed):
    k: Count = 10
    offset: Offset = 0
    cursor: str | None = Field(
        None, max_length=limits.CURSOR_LENGTH, description="The last page's cursor; unlike `offset` it survives clicks."
    )
    category: list[Name] = Field([], max_length=limits.CATEGORY_FILTERS, description="In any of these categories.")
    exclude: list[Id] = Field([], max_length=limits.LISTED_IDS, description="None of these items.")
    only: list[Id] | None = Field(None, max_length=limits.LISTED_IDS, description="Rank only these items.")
    where: list[Name] = Field(
        [], max_length=limits.CONDITIONS, description="All of these conditions, such as `price<50` or `colour=red`."
    )
    include_seen: bool = Field(False, description="Also list items from the history.")
    diversity: float = Field(0.0, ge=0, le=1, description="How much relevance to trade for variety.")
    explain: bool = Field(False, description="Say why each item is listed.")
    details: bool = Field(False, description="Return each item's fields.")

    @model_validator(mode="after")
    def one_way_to_page(self) -> Self:
        if self.offset and self.cursor:
            raise ValueError("offset: cannot be combined with cursor")
        return self

    def options(self) -> ListOptions:
        return ListOptions(
            k=self.k,
            offset=self.offset,
            cursor=self.cursor or None,
            categories=tuple(self.category),
            exclude=tuple(self.exclude),
            only=None if self.only is None else tuple(self.only),
            where=tuple(self.where),
            include_seen=self.include_seen,
            diversity=self.diversity,
            explain=self.explain,
        )


class RecommendRequest(ListParameters):
    model_config = example(history=["sku-1", "sku-7"], k=10)

    history: list[Id] = Field([], max_length=limits.HISTORY_LENGTH, description="Item ids, oldest first.")
    user: Id | None = Field(None, description="A user whose own history comes first.")


class SearchParameters(ListParameters):
    q: Name = Field(min_length=1, description="What to look for.", examples=["warm wool jumper"])
    user: Id | None = Field(None, description="Personalise the order for this user.")


class SearchRequest(ListParameters):
    model_config = example(q="warm wool jumper", k=10)

    q: Name = Field("", description="What to look for.")
    image: Picture | None = Field(None, description="A photo to match, in base64.")
    features: dict[Name, Vector] = Field({}, description="Vectors to match, for a model on precomputed features.")
    user: Id | None = Field(None, description="Personalise the order for this user.")


class AudienceParameters(Closed):
    k: Count = 10
    offset: Offset = 0


class HistoryParameters(Closed):
    last: int | None = Field(None, ge=1, description="Only this many of the newest events.")
    details: bool = Field(False, description="Return each item's fields.")


class SampleParameters(Closed):
    sample: int = Field(10, ge=1, le=MAX_K, description="At most this many, drawn at random.")


class NewItem(Closed):
    model_config = example(
        id="sku-1", title="Red wool jumper", categories=["Clothing > Knitwear"], attributes={"price": 19.5}
    )

    id: NewId
    title: Text = ""
    description: Text = ""
    categories: list[Name] = Field([], max_length=limits.LABELS)
    brand: Name = ""
    attributes: Attributes = Field({}, description="Anything else; `where` filters by these.")
    available: StrictBool = Field(True, description="An item that is not available is in no list.")
    group_id: Id | None = Field(None, description="Items of one group appear once in a list.")
    aliases: list[NewId] = Field([], max_length=limits.LABELS, description="Other ids that mean this item.")
    image: Picture | None = Field(None, description="A photo, in base64.")
    features: dict[Name, Vector] = Field({}, description="Vectors by name, for a model on precomputed features.")


class ItemPatch(Closed):
    """RFC 7396: what is left out stays, `null` removes, and attributes merge."""

    model_config = example(attributes={"price": 14.5})

    id: Id | None = Field(None, description="Must be the item's own, if given.")
    title: Text | None = None
    description: Text | None = None
    categories: list[Name] | None = Field(None, max_length=limits.LABELS)
    brand: Name | None = None
    attributes: Attributes | None = None
    available: StrictBool | None = None
    group_id: Id | None = None
    aliases: list[NewId] | None = Field(None, max_length=limits.LABELS)
    image: Picture | None = None
    features: dict[Name, Vector | None] | None = None


class NamedPatch(ItemPatch):
    model_config = example(id="sku-1", available=False)

    id: Id


class NewEvent(Closed):
    model_config = example(user_id="alice", item_id="sku-1", event_type="purchase", event_id="order-1041")

    user_id: NewId
    item_id: NewId
    timestamp: Timestamp | None = Field(None, description="Seconds since 1970 or ISO 8601 (UTC unless zoned); now.")
    event_type: Annotated[str, Field(max_length=limits.ID_LENGTH)] | None = None
    rating: Number | None = None
    event_id: Id | None = Field(None, description="Events with the same id count once, so a retry is safe.")
