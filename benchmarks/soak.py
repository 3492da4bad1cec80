"""Fifteen minutes of writes, reads and swaps on each store, watching memory and the log: python -m benchmarks.soak

The load goes round a fixed set of items and users, whom it also deletes and erases, so the live data does not grow:
anything that does is a leak.
"""

import argparse
import statistics
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx
import psutil
from tqdm import tqdm

from benchmarks.datasets import print_table
from benchmarks.faults import train_shop
from service.store import open_store
from tests.faults.ledger import item_body
from tests.faults.rig import QUICK, Rig, running_rig
from tests.stores import BACK_ENDS, all_changes

ITEMS, USERS = 100, 100
PAUSE = 0.1
SWAPS = 20
MEASURES = ("worker memory, MB", "log entries", "store, MB")
LARGEST_GROWTH = {"worker memory, MB": 1.1, "log entries": 1.5}


def one_round(rig: Rig, client: httpx.Client) -> list[httpx.Response]:
    chance = rig.chance
    user, item = f"soak-user-{chance.randrange(USERS)}", f"soak-item-{chance.randrange(ITEMS)}"
    events = [{"user_id": user, "item_id": f"item-{chance.randrange(200)}"} for _ in range(4)]
    return [
        client.post("/items", json=item_body(item, chance.randrange(100), rig.ledger.sources)),
        client.post("/events", json=[*events, {"user_id": user, "item_id": item}]),
        client.get(f"/recommend/{user}", params={"where": f"price<{chance.randrange(10, 100)}"}),
        client.get(f"/similar/{item}"),
        client.delete(chance.choice([f"/users/{user}", f"/items/{item}"])),
    ]


def measure(rig: Rig) -> tuple[float, ...]:
    memory = max(psutil.Process(pid).memory_info().rss for pid in rig.service.worker_pids())
    with open_store(rig.store) as store:
        entries = len(all_changes(store))
    if rig.redis:
        size = rig.redis.command("INFO", "memory")["used_memory"]
    else:
        size = sum(path.stat().st_size for path in rig.folder.glob("live.sqlite*"))
    return memory / 1e6, entries, size / 1e6


def soak(back_end: str, trained: Path, minutes: float) -> tuple[Counter[int], list[tuple[float, ...]]]:
    statuses, samples = Counter[int](), []
    with running_rig(back_end, trained, trained.with_name(back_end)) as rig, rig.service.each_worker() as clients:
        workers, started = rig.service.worker_pids(), time.monotonic()
        for swap in tqdm(range(1, SWAPS + 1), desc=back_end, unit="swap"):
            command = rig.start("retrain", *QUICK, "--keep", 3) if swap % 3 else rig.start("models", "rollback")
            while command.is_alive() or time.monotonic() < started + swap * minutes * 60 / SWAPS:
                statuses.update(answer.status_code for answer in one_round(rig, rig.chance.choice(clients)))
                time.sleep(PAUSE)
            if command.exitcode or rig.service.worker_pids() != workers:
                sys.exit(f"{back_end}: a command failed or a worker died\n{(rig.folder / 'commands.log').read_text()}")
            for client in clients:
                rig.await_ready(client)
            samples.append(measure(rig))
    return statuses, samples


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=15)
    minutes = parser.parse_args().minutes
    with TemporaryDirectory() as scratch, ThreadPoolExecutor() as pool:
        trained = train_shop(Path(scratch, "trained"), encoders=False)
        results = list(pool.map(lambda back_end: soak(back_end, trained, minutes), BACK_ENDS))
    rows, flat = [], True
    for back_end, (statuses, samples) in zip(BACK_ENDS, results, strict=True):
        failed = statuses.total() - statuses[200]
        row = [back_end, f"{statuses.total():,}", failed, SWAPS]
        for name, series in zip(MEASURES, zip(*samples, strict=True), strict=True):
            early, late = statistics.mean(series[SWAPS // 4 : SWAPS // 2]), statistics.mean(series[-SWAPS // 4 :])
            row.append(f"{early:,.1f} → {late:,.1f}")
            flat &= not failed and late <= early * LARGEST_GROWTH.get(name, float("inf"))
        rows.append(row)
    print("Means over the second quarter → the last quarter.\n")
    print_table(("store", "requests", "failed", "swaps", *MEASURES), rows)
    if not flat:
        sys.exit("requests failed, or something grew")


if __name__ == "__main__":
    main()
