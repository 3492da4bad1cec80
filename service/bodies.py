"""Read a request's body within the limits, as JSON or as a form, and describe it to OpenAPI."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import ExitStack
from typing import Annotated, Any, Generic, TypeVar, get_args, get_origin

from pydantic import BaseModel, Field, TypeAdapter, ValidationError
from pydantic_core import from_json
from starlette.datastructures import UploadFile
from starlette.formparsers import MultiPartException, MultiPartParser
from starlette.requests import ClientDisconnect, Request

from model.errors import InputError
from service import limits
from service.errors import Capacity, Refusal, describe

Model = TypeVar("Model", bound=BaseModel)
Parsed = TypeVar("Parsed")

OPEN_BODIES = Capacity("large requests", limits.OPEN_BODY_BYTES)
LISTED_PROBLEMS = 1_000


class Body(Generic[Model]):
    """One `model`, or a list of up to `batch`. A model with an image may also come as a multipart form."""

    def __init__(self, model: type[Model], batch: int = 0) -> None:
        self.model, self.batch = model, batch
        self.takes_forms = "image" in model.model_fields
        self.size = limits.BODY_BYTES_WITH_PHOTOS if self.takes_forms else limits.BODY_BYTES
        self.single = TypeAdapter(model)
        listed: Any = list[model]  # type: ignore[valid-type]
        self.several: TypeAdapter[list[Model]] = TypeAdapter(Annotated[listed, Field(max_length=batch, fail_fast=True)])

    async def one(self, request: Request) -> Model:
        return validate(self.single, await self.read(request))

    async def many(self, request: Request) -> list[Model]:
        data = await self.read(request)
        return validate(self.several, data) if isinstance(data, list) else [validate(self.single, data)]

    async def read(self, request: Request) -> object:
        chunks = limited_chunks(request, self.size)
        try:
            async with asyncio.timeout(limits.BODY_SECONDS):
                if self.takes_forms and request.headers.get("content-type", "").startswith("multipart/form-data"):
                    return await self.read_form(request, chunks)
                return parse_json("body", b"".join([chunk async for chunk in chunks]))
        except (TimeoutError, ClientDisconnect):
            raise Refusal(408, f"body: did not arrive within {limits.BODY_SECONDS} seconds") from None

    async def read_form(self, request: Request, chunks: Any) -> dict[str, Any]:
        """A repeated field makes a list, and an object is written as JSON."""
        try:
            form = await MultiPartParser(request.headers, chunks, max_files=1, max_fields=limits.LABELS).parse()
        except (MultiPartException, ValueError) as error:
            raise InputError(f"body: not a valid form: {error}") from None
        data: dict[str, Any] = {}
        for name, value in form.multi_items():
            shapes = field_shapes(self.model, name)
            if isinstance(value, UploadFile):
                if content := await value.read():  # A browser sends an empty file when none was chosen.
                    data[name] = content
            elif shapes & {dict, bool} or (list in shapes and value.startswith("[")):
                data[name] = parse_json(name, value.encode(errors="surrogatepass"))
            elif list in shapes:
                data.setdefault(name, []).append(value)
            else:
                data[name] = value
        await form.close()
        return data

    def openapi(self) -> dict[str, Any]:
        schema = self.model.model_json_schema()
        listed = {"type": "array", "items": schema, "maxItems": self.batch}
        content = {
            "application/json": {
                "schema": {"anyOf": [schema, listed]} if self.batch else schema,
                "example": schema["examples"][0],
            }
        }
        if self.takes_forms:
            image = {"type": "string", "format": "binary", "contentMediaType": "application/octet-stream"}
            content["multipart/form-data"] = {
                "schema": schema | {"properties": schema["properties"] | {"image": image}}
            }
        return {"requestBody": {"required": True, "content": content}}


def field_shapes(model: type[BaseModel], name: str) -> set[Any]:
    """Which of list, dict and bool a field takes: {list} for `list[str] | None`."""

    def shapes(annotation: Any) -> set[Any]:
        origin = get_origin(annotation) or annotation
        return {origin} if origin in (list, dict, bool) else set().union(*map(shapes, get_args(annotation)))

    return shapes(model.model_fields[name].annotation) if name in model.model_fields else set()


async def limited_chunks(request: Request, size: int) -> AsyncIterator[bytes]:
    too_large = Refusal(413, f"body: larger than {size // limits.MEBIBYTE} MiB")
    if int(request.headers.get("content-length", 0)) > size:
        raise too_large
    held: ExitStack = request.state.held
    async for chunk in request.stream():
        size -= len(chunk)
        if size < 0:
            raise too_large
        held.enter_context(OPEN_BODIES.take(len(chunk)))
        yield chunk


def parse_json(name: str, data: bytes) -> object:
    # Parsed, "[],[],..." takes twenty times its size, so values are counted first.
    if len(data) > limits.JSON_VALUES and sum(map(data.count, (b",", b"[", b"{"))) > limits.JSON_VALUES:
        raise Refusal(413, f"{name}: more than {limits.JSON_VALUES} JSON values")
    try:
        return from_json(data)
    except ValueError as error:
        raise InputError(f"{name}: not valid JSON: {error}") from None


def validate(adapter: TypeAdapter[Parsed], data: object) -> Parsed:
    try:
        return adapter.validate_python(data)
    except ValidationError as error:
        if error.error_count() > LISTED_PROBLEMS:
            raise InputError(f"body: {error.error_count()} fields are unknown or wrong") from None
        problems = error.errors(include_input=False, include_url=False)
        raise InputError(describe([{**problem, "loc": problem["loc"] or ["body"]} for problem in problems])) from None
