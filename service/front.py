"""The ASGI layer around FastAPI: it names, admits, counts and logs every request."""

import time
from contextlib import ExitStack
from urllib.parse import unquote_to_bytes

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from model.errors import InputError
from service import limits
from service.answers import refusal_response
from service.context import Service
from service.errors import Capacity
from service.metrics import OTHER


class Front:
    def __init__(self, app: ASGIApp, service: Service) -> None:
        self.app, self.service = app, service
        self.open_requests = Capacity("requests", limits.OPEN_REQUESTS)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        started, journal = time.perf_counter(), self.service.journal
        headers = dict(scope["headers"])
        request_id = journal.request_id(headers)
        status, failure = None, None

        async def send_named(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                message["headers"] += [(b"x-request-id", request_id), (b"x-content-type-options", b"nosniff")]
            await send(message)

        try:
            # What the request holds of the worker's bounded room is given back when it ends.
            with ExitStack() as held:
                held.enter_context(self.open_requests.take())
                scope["state"] |= {"service": self.service, "role": self.service.access.role(headers), "held": held}
                check_spelling(scope["raw_path"] + b"?" + scope["query_string"])
                await self.app(scope, receive, send_named)
        except Exception as error:
            failure = error
            if status is None:
                await refusal_response(error)(scope, receive, send_named)
        route = f"{scope['method']} {getattr(scope.get('route'), 'path_format', '')}"
        journal.record(request_id, route if route in journal.metrics.starts else OTHER, status or 500, started, failure)


def check_spelling(url: bytes) -> None:
    """The server replaces bytes that are not UTF-8, which would make different ids the same."""
    try:
        unquote_to_bytes(url).decode()
    except UnicodeDecodeError:
        raise InputError("URL: should be UTF-8, percent-encoded") from None
