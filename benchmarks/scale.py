"""Training and serving as the data grows tenfold, and on a real grocery log: python -m benchmarks.scale [NAME ...]

Training and serving are each saved under build/ as they end, so the command can be stopped and started again.
"""

import argparse
import os
import re
import shutil
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import faiss
import numpy as np
from tqdm import trange

from benchmarks.datasets import BUILD, Files, print_table, run_idfree, saved
from benchmarks.generated import generated, grocery
from benchmarks.load import LOAD_CORE, ON_SERVER_CORE, Client, wrk
from benchmarks.serving import recommend_paths
from model.bundle import Bundle
from model.query import Query
from model.scoring import gather
from model.state import LiveState
from model.versions import open_version
from service.limits import ITEMS_PER_BATCH
from tests.running_service import RunningService
from training.indexes import found_share

Figures = dict[str, Any]
DATA_SETS: dict[str, Callable[[], Files]] = {
    "100k": partial(generated, 100_000),
    "1m": partial(generated, 1_000_000),
    "grocery": grocery,
    "quick": partial(generated, 4000),
}
POSTED, ASKED_USERS = 100_000, 100_000
LINES = {
    "Items": "{items:,}",
    "Users": "{users:,}",
    "Events": "{interactions:,}",
    "Training, files to bundle": "{seconds:,.0f} s",
    "Peak memory": "{peak_gigabytes:.2f} GB",
    "Bundle": "{bundle_gigabytes:.2f} GB",
    "Validation Recall@20": "{validation}",
    "Index": "{index}",
    "Exact top 20 that it finds": "{found:.1%}",
    "Ready in": "{ready_seconds:.1f} s",
    "Requests a second, one core": "{per_second:,.0f} (p99 {p99_ms:.1f} ms)",
    "With items posted": "{posted_per_second:,.0f} ({posted_share:.0%}, {posted:,} items)",
    "Ready again with those in": "{posted_ready_seconds:.1f} s",
    "A second worker's own memory": "{worker_megabytes:,.0f} MB",
}


def training(name: str, models: Path) -> Figures:
    shutil.rmtree(models, ignore_errors=True)
    settings = ["--set=repeats=true"] if name == "grocery" else []
    cost = run_idfree("train", *DATA_SETS[name]().arguments(), f"--models={models}", *settings)
    bundle = open_version(models)
    manifest = bundle.manifest
    recalls = (f"{method} {each['recall@20']:.3f}" for method, each in manifest.validation["results"].items())
    return {
        **cost._asdict(),
        **manifest.model_dump(include={"items", "users", "interactions"}),
        "bundle_gigabytes": sum(record.size for record in manifest.files.values()) / 1e9,
        "validation": ", ".join(recalls),
        **index_quality(bundle),
    }


def some_users(bundle: Bundle, count: int) -> list[str]:
    rows = np.random.default_rng(1234).permutation(len(bundle.user_ids))[:count]
    return [bundle.user_ids[row] for row in rows.tolist()]


def index_quality(bundle: Bundle) -> Figures:
    """On another sample of users than the index was tuned for."""
    users = gather(LiveState(bundle), [Query(user) for user in some_users(bundle, 1000)])[0].vectors
    items, index = bundle.arrays["encodings.vectors"], bundle.item_index
    exact = faiss.knn(users, items, 20, faiss.METRIC_INNER_PRODUCT)[0]
    inner = faiss.downcast_index(index.index) if isinstance(index, faiss.IndexPreTransform) else index
    probes = f", {inner.nprobe} of {inner.nlist} cells" if isinstance(inner, faiss.IndexIVF) else ""
    return {"index": type(inner).__name__ + probes, "found": found_share(index, items, users, exact[:, -1])}


@contextmanager
def timed_start(models: Path, store: str) -> Iterator[tuple[str, float]]:
    started = time.perf_counter()
    with RunningService(models, store, prefix=ON_SERVER_CORE) as service:
        service.client.get("/readyz").raise_for_status()
        yield service.url, time.perf_counter() - started


def post_items(url: str, bundle: Bundle, count: int) -> None:
    """New items, each resembling one in the catalogue."""
    rng = np.random.default_rng(0)
    with closing(Client(url)) as client:
        for start in trange(0, count, ITEMS_PER_BATCH, desc="Posting", unit="batch"):
            items = []
            for number, row in enumerate(rng.integers(len(bundle.item_ids), size=ITEMS_PER_BATCH), start):
                features = {name: rng.normal(matrix[row], 1).tolist() for name, matrix in bundle.features.items()}
                items.append({"id": f"posted-{number}", "features": features})
            client.call("POST", "/items", items)


def own_megabytes(pid: int) -> float:
    """Anonymous memory: all that a process holds apart from mapped files, which workers share."""
    [kibibytes] = re.findall(r"^Anonymous: +(\d+)", Path(f"/proc/{pid}/smaps_rollup").read_text(), re.MULTILINE)
    return int(kibibytes) * 1024 / 1e6


def serving(models: Path, seconds: int, posted: int) -> Figures:
    bundle, cores = open_version(models), os.sched_getaffinity(0)
    paths = recommend_paths(some_users(bundle, ASKED_USERS))
    with tempfile.TemporaryDirectory(dir=models.parent) as folder:
        # Posted items must not outlast the run, so serve a copy of the folder, linked to spare the disk.
        models = shutil.copytree(models, Path(folder, "models"), copy_function=os.link)
        store = f"sqlite:///{folder}/posted.db"
        try:
            # This start also compiles the kernels, which the timed ones then find cached.
            with RunningService(models, store, workers=2) as service:
                wrk(service.url, paths, seconds)
                figures: Figures = {"worker_megabytes": max(map(own_megabytes, service.worker_pids()))}
            os.sched_setaffinity(0, {LOAD_CORE})
            with timed_start(models, store) as (url, figures["ready_seconds"]):
                wrk(url, paths, 1)
                figures |= wrk(url, paths, seconds)._asdict()
                if any(source.encoder for source in bundle.manifest.sources.values()):
                    return figures
                post_items(url, bundle, posted)
                wrk(url, paths, 1)
                rate = wrk(url, paths, seconds).per_second
            figures |= {"posted": posted, "posted_per_second": rate, "posted_share": rate / figures["per_second"]}
            with timed_start(models, store) as (_, figures["posted_ready_seconds"]):
                return figures
        finally:
            os.sched_setaffinity(0, cores)


def cell(template: str, figures: Figures) -> str:
    try:
        return template.format_map(figures)
    except KeyError:
        return ""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("names", nargs="*", default=["100k", "1m", "grocery"], metavar="NAME", help=", ".join(DATA_SETS))
    add("--again", choices=["training", "serving"], help="forget the saved figures from this step on")
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(DATA_SETS):
        parser.error(f"no data set is called {unknown.pop()}")
    results = {}
    for name in arguments.names:
        folder = BUILD / "scale" / name
        if arguments.again:
            for step in {arguments.again, "serving"}:
                (folder / f"{step}.json").unlink(missing_ok=True)
        seconds, posted = (1, ITEMS_PER_BATCH) if name == "quick" else (10, POSTED)
        results[name] = saved(folder / "training.json", partial(training, name, folder / "models"))
        results[name] |= saved(folder / "serving.json", partial(serving, folder / "models", seconds, posted))
    rows = ([label, *(cell(template, figures) for figures in results.values())] for label, template in LINES.items())
    print_table(["", *results], rows)
    if {"100k", "1m"} <= results.keys():
        slower, larger = (results["1m"][key] / results["100k"][key] for key in ("seconds", "peak_gigabytes"))
        print(f"Ten times the data takes {slower:.1f} times as long, and {larger:.1f} times the memory.")


if __name__ == "__main__":
    main()
