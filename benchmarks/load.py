"""Load on a loopback service: wrk for rates, and paced or one-at-a-time requests for latencies."""

import json
import os
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import urlsplit

import numpy as np
import orjson

SERVER_CORE, LOAD_CORE = min(os.sched_getaffinity(0)), max(os.sched_getaffinity(0))
ON_SERVER_CORE = ("taskset", "-c", str(SERVER_CORE))
SCRIPT = """
local requests = {}
function init(args)
  for path in io.lines(args[1]) do requests[#requests + 1] = wrk.format("GET", path) end
end
function request() return requests[math.random(#requests)] end
function done(summary, latency)
  local errors = summary.errors
  print(string.format("[%f, %f, %f, %d]", summary.requests / summary.duration * 1e6, latency:percentile(50) / 1e3,
    latency:percentile(99) / 1e3, errors.connect + errors.read + errors.write + errors.status + errors.timeout))
end
"""


class Figures(NamedTuple):
    per_second: float
    median_ms: float
    p99_ms: float


def figures(seconds: Sequence[float], elapsed: float) -> Figures:
    return Figures(len(seconds) / elapsed, *(np.percentile(seconds, [50, 99]) * 1000).tolist())


def wrk(url: str, paths: Iterable[str], seconds: int, connections: int = 32) -> Figures:
    """GET paths drawn evenly. Any failed request fails the benchmark."""
    with tempfile.TemporaryDirectory() as folder:
        script, listed = Path(folder, "script.lua"), Path(folder, "paths")
        script.write_text(SCRIPT)
        listed.write_text("\n".join(paths))
        command = ["wrk", "-t1", f"-c{connections}", f"-d{seconds}s", "--timeout=10s", "-s", script, url, "--", listed]
        output = subprocess.run(list(map(str, command)), capture_output=True, text=True, check=True).stdout
    *measured, failed = json.loads(output.splitlines()[-1])
    if failed:
        raise SystemExit(f"{failed} requests failed:\n{output}")
    return Figures(*measured)


class Client(HTTPConnection):
    """Lighter than httpx, which would take longer than the service does."""

    def __init__(self, url: str) -> None:
        super().__init__(urlsplit(url).netloc, timeout=120)

    def call(self, method: str, path: str, body: Any = None) -> Any:
        self.request(method, path, body if body is None or isinstance(body, bytes) else orjson.dumps(body))
        response = self.getresponse()
        content = response.read()
        if response.status != 200:
            raise SystemExit(f"{method} {path}: {response.status} {content.decode()}")
        return orjson.loads(content) if response.getheader("content-type") == "application/json" else content


# Makes the request with this number.
Step = Callable[[Client, int], object]


def one_at_a_time(url: str, step: Step, seconds: float) -> Figures:
    with closing(Client(url)) as client:
        step(client, 0)
        taken, started = list[float](), time.perf_counter()
        while (before := time.perf_counter()) < started + seconds or len(taken) < 3:
            step(client, len(taken) + 1)
            taken.append(time.perf_counter() - before)
    return figures(taken, before - started)


@contextmanager
def paced(url: str, step: Step, per_second: float, connections: int = 8) -> Iterator[list[Figures]]:
    """Make requests for as long as the block runs; the list then holds their figures.

    Each is timed from when it was due, so that a stall counts in full.
    """
    stop, numbers, started = threading.Event(), count(), time.perf_counter()
    taken: list[float] = []

    def send() -> None:
        with closing(Client(url)) as client:
            for number in numbers:
                due = started + number / per_second
                if stop.wait(due - time.perf_counter()):
                    return
                step(client, number)
                taken.append(time.perf_counter() - due)

    result: list[Figures] = []
    with ThreadPoolExecutor(connections) as pool:
        senders = [pool.submit(send) for _ in range(connections)]
        try:
            yield result
        finally:
            stop.set()
    for sender in senders:
        sender.result()
    result.append(figures(taken, time.perf_counter() - started))
