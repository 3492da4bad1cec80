"""Uvicorn's HTTP protocol, with a shortcut for GET /recommend/{user} and bounds on a request's head.

The shortcut makes no task and no ASGI call. It takes only plain, valid requests: anything else goes on to FastAPI,
which uses the same schema, batcher and wording.
"""

import asyncio
import time
from functools import lru_cache
from typing import Any
from urllib.parse import parse_qs, unquote_to_bytes

import orjson
from uvicorn.protocols.http.httptools_impl import STATUS_LINE, HttpToolsProtocol

from model.errors import InputError
from model.query import ListOptions, Query
from service import limits
from service.access import Role, require
from service.answers import View, allowed_view, refusal_for
from service.batcher import Outcome
from service.bodies import field_shapes
from service.context import Service
from service.errors import Refusal
from service.schemas import ListParameters
from service.settings import Settings

PREFIX = b"/recommend/"
ROUTE = "GET /recommend/{user}"
NEEDS_FASTAPI = frozenset([b"content-length", b"transfer-encoding", b"origin", b"upgrade", b"expect"])
ANSWER = (
    b"%b%bcontent-type: application/json\r\ncontent-length: %d\r\n"
    b"x-request-id: %b\r\nx-content-type-options: nosniff\r\n%b\r\n%b"
)
LONGEST_CACHED_QUERY = 512
REPEATABLE = {name for name in ListParameters.model_fields if list in field_shapes(ListParameters, name)}


class Parser:
    """Query strings to options. A site sends the same few over and over, so the short ones are remembered."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.cached = lru_cache(maxsize=4096)(self.parse)

    def parse(self, query: bytes, role: Role) -> tuple[ListOptions, View]:
        require(role, Role.READER)
        fields = parse_qs(query.decode(), keep_blank_values=True, errors="strict")
        parameters = ListParameters.model_validate(
            {name: values if name in REPEATABLE else values[-1] for name, values in fields.items()}
        )
        return parameters.options(), allowed_view(parameters, role, self.settings, names_user=True)


class Protocol(HttpToolsProtocol):
    def __init__(self, service: Service, queries: Parser, **uvicorns: Any) -> None:
        super().__init__(**uvicorns)
        self.service, self.queries = service, queries
        self.head_bytes = 0
        self.head_timer: asyncio.TimerHandle | None = None
        self.took_shortcut = False
        # The shortcut's unanswered request: its id, and when it came.
        self.pending: tuple[bytes, float] | None = None

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        # Uvicorn closes an idle connection only after its first answer.
        self.timeout_keep_alive_task = self.loop.call_later(self.timeout_keep_alive, self.timeout_keep_alive_handler)

    def connection_lost(self, exc: Exception | None) -> None:
        self.end_head()
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        self.head_bytes += len(data)
        super().data_received(data)
        if self.head_bytes > limits.HEAD_BYTES:
            self.refuse_and_close(431, f"URL and headers: larger than {limits.HEAD_BYTES // 1024} KiB")
        elif self.head_bytes and not self.head_timer:
            self.head_timer = self.loop.call_later(limits.HEAD_SECONDS, self.refuse_slow_head)

    def end_head(self) -> None:
        self.head_bytes = 0
        if self.head_timer:
            self.head_timer.cancel()
            self.head_timer = None

    def refuse_slow_head(self) -> None:
        if self.cycle is None or self.cycle.response_complete:
            self.refuse_and_close(408, f"URL and headers: did not arrive within {limits.HEAD_SECONDS} seconds")
        else:  # An earlier request on this connection must be answered first.
            self.head_timer = self.loop.call_later(limits.HEAD_SECONDS, self.refuse_slow_head)

    def on_message_begin(self) -> None:
        if self.pending:  # Pipelined requests are answered in order.
            self.service.batcher.flush()
            self._unset_keepalive_if_required()
        super().on_message_begin()

    def on_headers_complete(self) -> None:
        self.end_head()
        self.took_shortcut = self.url.startswith(PREFIX) and self.take_shortcut()
        if not self.took_shortcut:
            super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        self.end_head()
        super().on_body(body)

    def on_message_complete(self) -> None:
        if not self.took_shortcut:
            self.end_head()  # The end of a chunked body is not the start of a head.
            super().on_message_complete()

    def take_shortcut(self) -> bool:
        started, parser, service, headers = time.perf_counter(), self.parser, self.service, dict(self.headers)
        if (
            parser.get_method() != b"GET"
            or not parser.should_keep_alive()
            or parser.get_http_version() != "1.1"
            or not NEEDS_FASTAPI.isdisjoint(headers)
            or self.flow.write_paused
            or (self.cycle is not None and not self.cycle.response_complete)
        ):
            return False
        path, _, query = self.url[len(PREFIX) :].partition(b"#")[0].partition(b"?")
        parse = self.queries.cached if len(query) <= LONGEST_CACHED_QUERY else self.queries.parse
        try:
            user = (unquote_to_bytes(path) if b"%" in path else path).decode()
            options, view = parse(query, service.access.role(headers))
        except (ValueError, InputError, Refusal):
            return False
        if not user:
            return False
        self.pending = service.journal.request_id(headers), started
        service.batcher.submit(Query(user, (), options), view, self.answer)
        return True

    def answer(self, outcome: Outcome) -> None:
        assert self.pending
        (request_id, started), self.pending = self.pending, None
        if isinstance(outcome, Exception):
            refusal = refusal_for(outcome)
            retry = b"retry-after: 1\r\n" if refusal.status == 503 else b""
            self.write(refusal.status, {"detail": refusal.detail}, request_id, retry)
            self.service.journal.record(request_id, ROUTE, refusal.status, started, outcome)
        else:
            self.write(200, outcome, request_id)
            self.service.journal.record(request_id, ROUTE, 200, started)
        self.on_response_complete()

    def write(self, status: int, content: object, request_id: bytes, headers: bytes = b"") -> None:
        if not self.transport.is_closing():
            body, dated = orjson.dumps(content), self.server_state.default_headers
            date = b"%b: %b\r\n" % dated[0] if dated else b""
            self.transport.write(ANSWER % (STATUS_LINE[status], date, len(body), request_id, headers, body))

    def send_400_response(self, msg: str) -> None:
        self.refuse_and_close(400, f"not valid HTTP, or a URL longer than {limits.HEAD_BYTES // 1024} KiB")

    def refuse_and_close(self, status: int, detail: str) -> None:
        self.write(status, {"detail": detail}, self.service.journal.request_id({}), b"connection: close\r\n")
        self.transport.close()

    def shutdown(self) -> None:
        self.service.batcher.flush()
        super().shutdown()
