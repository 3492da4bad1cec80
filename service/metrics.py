"""Request counts and latencies, added up across workers.

Each worker counts in its own part of one memory-mapped file, with no lock; a replacement carries on in the same part.
"""

import mmap
import os
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from prometheus_client.core import CounterMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.utils import floatToGoString

from model.arrays import Array

OTHER = "other"
BOUNDS = (0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10, float("inf"))
# A route's row: one cell for each latency bucket, the total seconds, and from 100 on one for each status.
SECONDS, FIRST_STATUS, ROW = len(BOUNDS), 100, 600


class Metrics:
    def __init__(self, path: Path, routes: Sequence[str], worker: int, workers: int) -> None:
        self.routes = [*routes, OTHER]
        size = workers * len(self.routes) * ROW * 8
        with path.open("a+b") as file:
            os.ftruncate(file.fileno(), size)
            shared = mmap.mmap(file.fileno(), size)
        self.cells = memoryview(shared).cast("d")
        self.table = np.frombuffer(shared).reshape(workers, len(self.routes), ROW)
        self.starts = {route: (worker * len(self.routes) + row) * ROW for row, route in enumerate(self.routes)}

    def count(self, route: str, status: int, seconds: float) -> None:
        cells, start = self.cells, self.starts[route]
        cells[start + bisect_left(BOUNDS, seconds)] += 1
        cells[start + SECONDS] += seconds
        cells[start + status] += 1

    def totals(self) -> dict[str, Array]:
        return {route: row for route, row in zip(self.routes, self.table.sum(axis=0), strict=True) if row.any()}

    def families(self) -> Iterator[Metric]:
        requests = CounterMetricFamily("idfree_requests", "Requests answered.", labels=["route", "status"])
        latency = HistogramMetricFamily("idfree_request_seconds", "Time taken to answer.", labels=["route"])
        for route, row in self.totals().items():
            for status in np.flatnonzero(row[FIRST_STATUS:]) + FIRST_STATUS:
                requests.add_metric([route, str(status)], row[status])
            buckets = zip(map(floatToGoString, BOUNDS), row[:SECONDS].cumsum(), strict=True)
            latency.add_metric([route], list(buckets), row[SECONDS])
        yield from (requests, latency)

    def summary(self) -> dict[str, dict[str, Any]]:
        return {route: summarise(row) for route, row in self.totals().items()}


def summarise(row: Array) -> dict[str, Any]:
    """Quantiles are interpolated within their bucket, as Prometheus does."""
    reached = np.r_[0, row[:SECONDS].cumsum()]
    edges = np.array([0, *BOUNDS[:-1], BOUNDS[-2]]) * 1000
    median, slowest = np.interp(reached[-1] * np.array([0.5, 0.99]), reached, edges).tolist()
    return {
        "requests": int(reached[-1]),
        "errors": int(row[500:].sum()),
        "mean_ms": float(1000 * row[SECONDS] / reached[-1]),
        "p50_ms": median,
        "p99_ms": slowest,
    }
