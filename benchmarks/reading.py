"""Time and peak memory of `idfree check` on large generated files: `python -m benchmarks.reading [--quick]`."""

import argparse
import json
import os
import subprocess
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.datasets import BUILD, Files, built, print_table

WORDS = "soft linen cotton wool shirt jacket boots blue green red travel kitchen steel organic classic light".split()  # noqa: SIM905
# The format of the interactions, whether ids are long and times ISO, and interactions per item.
CASES = {
    "CSV, numeric ids, epoch seconds": ("csv", False, 100),
    "CSV, 32-character user ids, ISO times": ("csv", True, 100),
    "The same as gzip": ("csv.gz", True, 100),
    "The same as Parquet": ("parquet", True, 100),
    "The same as JSON Lines": ("jsonl", True, 100),
    "CSV, numeric ids, a large catalogue": ("csv", False, 10),
}


def write_files(folder: Path, rows: int, suffix: str, wide: bool, items: int) -> None:
    rng = np.random.default_rng(0)

    def words(count: int) -> pl.Expr:
        return pl.concat_str(
            [pl.Series(WORDS).gather(rng.integers(len(WORDS), size=items)) for _ in range(count)], separator=" "
        )

    def item_ids(numbers: pl.Expr) -> pl.Expr:
        return "SKU-" + numbers.cast(pl.String).str.zfill(10) if wide else numbers

    pl.select(
        item_id=item_ids(pl.int_range(items)),
        title=words(5),
        description=words(15) + ", " + words(15),
        categories=words(1) + "|" + words(1),
        price=pl.Series(rng.integers(100, 20_000, items) / 100),
        colour=words(1),
    ).write_csv(folder / "items.csv")
    user, seconds = pl.col("user_id"), pl.col("timestamp")
    log = pl.LazyFrame(
        {
            "user_id": rng.integers(rows // 10, size=rows),
            "item_id": (items * rng.random(rows) ** 3).astype(np.int64),
            "timestamp": rng.integers(1_600_000_000, 1_700_000_000, rows),
            "event_type": pl.Series(["view", "view", "cart", "purchase"]).gather(rng.integers(4, size=rows)),
        }
    )
    if wide:
        log = log.with_columns(
            user.hash().cast(pl.String).str.zfill(32),
            item_ids(pl.col("item_id")).alias("item_id"),
            pl.from_epoch(seconds).dt.strftime("%Y-%m-%dT%H:%M:%S+01:00"),
        )
    sinks: dict[str, Callable[[Path], object]] = {
        "csv": log.sink_csv,
        "csv.gz": lambda path: log.sink_csv(path, compression="gzip", compression_level=1),
        "parquet": log.sink_parquet,
        "jsonl": log.sink_ndjson,
    }
    sinks[suffix](folder / f"interactions.{suffix}")


def generate(rows: int, suffix: str, wide: bool, items: int) -> Files:
    folder = BUILD / "data" / f"reading-{rows}-{items}-{'wide' if wide else 'narrow'}-{suffix}"
    return built(folder, lambda draft: write_files(draft, rows, suffix, wide, items))


def measure(files: Files, rows: int) -> list[str]:
    started = time.perf_counter()
    command = [sys.executable, "-m", "idfree", "check", "--json", *files.arguments()]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        output = process.stdout.read() if process.stdout else b""
        _, status, usage = os.wait4(process.pid, 0)
    if status or json.loads(output)["interactions_kept"] != rows:
        raise SystemExit(f"check did not keep all {rows:,} rows of {files.interactions}")
    seconds = time.perf_counter() - started, usage.ru_utime + usage.ru_stime
    return [*(f"{each:.1f}" for each in seconds), f"{usage.ru_maxrss * 1024 / 1e9:.2f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="100,000 interactions instead of 10 million")
    parser.add_argument("--only", default="", help="the cases whose name holds this text")
    arguments = parser.parse_args()
    rows = 100_000 if arguments.quick else 10_000_000
    table = []
    for name, (suffix, wide, per_item) in CASES.items():
        if arguments.only in name:
            # In a process of its own, since a child's peak memory starts from its parent's.
            with ProcessPoolExecutor(1, get_context("spawn")) as pool:
                files = pool.submit(generate, rows, suffix, wide, rows // per_item).result()
            size = f"{files.interactions.stat().st_size / 1e6:,.0f}"
            table.append([name, f"{rows:,}", f"{rows // per_item:,}", size, *measure(files, rows)])
    print_table(["Files", "Interactions", "Items", "MB", "Seconds", "CPU seconds", "Peak GB"], table)


if __name__ == "__main__":
    main()
