"""Name each request, and count and log its answer."""

import itertools
import logging
import os
import re
import time

from service.access import Headers
from service.logs import log
from service.metrics import Metrics

CALLERS_ID = re.compile(rb"[\w.:-]{1,64}")
# Events are too many to log one by one.
WRITES = ("POST /items", "PATCH", "DELETE")


class Journal:
    def __init__(self, metrics: Metrics, log_everything: bool) -> None:
        self.metrics, self.log_everything = metrics, log_everything
        self.template = f"{os.urandom(6).hex()}-%x".encode()
        self.numbers = itertools.count()

    def request_id(self, headers: Headers) -> bytes:
        """The caller's own, or this worker's name and a number."""
        offered = headers.get(b"x-request-id")
        return offered if offered and CALLERS_ID.fullmatch(offered) else self.template % next(self.numbers)

    def record(
        self, request_id: bytes, route: str, status: int, started: float, error: Exception | None = None
    ) -> None:
        seconds = time.perf_counter() - started
        self.metrics.count(route, status, seconds)
        if status >= 400 or self.log_everything or route.startswith(WRITES):
            log(
                "request",
                logging.ERROR if status == 500 else logging.INFO,
                error if status == 500 else None,
                request_id=request_id.decode(),
                route=route,
                status=status,
                milliseconds=round(seconds * 1000, 2),
            )
