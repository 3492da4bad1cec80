"""Top 10 for every user: `idfree recommend` beside implicit's batch `recommend`: python -m benchmarks.batch

Both get one core. implicit ranks by 64 ALS factors and drops seen items; idfree runs its whole pipeline.
"""

import argparse
import os
import tempfile
import timeit
from pathlib import Path

import numpy as np
from implicit.cpu.als import AlternatingLeastSquares
from scipy import sparse
from threadpoolctl import threadpool_limits

from benchmarks.datasets import BUILD, print_table, run_idfree, scrambled
from benchmarks.load import SERVER_CORE
from idfree.export import export_lists
from model.query import ListOptions
from model.state import LiveState
from model.versions import active_version, open_version
from training.assemble import from_bundle
from training.evaluation.metrics import pair_matrix

K = 10


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", type=Path, help="a trained models folder (default: train one on amazon-sports)")
    parser.add_argument("--repeats", type=int, default=3, help="the best of this many runs counts")
    arguments = parser.parse_args()
    models = arguments.models or BUILD / "serving"
    if not arguments.models and not active_version(models):
        run_idfree("train", *scrambled("amazon-sports", 0).arguments(), f"--models={models}")
    os.sched_setaffinity(0, {SERVER_CORE})
    threadpool_limits(1)

    bundle = open_version(models)
    dataset, state = from_bundle(bundle), LiveState(bundle)
    users, options = dataset.user_ids, ListOptions(k=K)
    seen = sparse.csr_matrix(pair_matrix(dataset.user, dataset.item, len(users), len(dataset.items)))
    als = AlternatingLeastSquares(factors=64, iterations=3, num_threads=1, random_state=0)
    als.fit(seen, show_progress=False)
    export_lists(state, users[:100], options, False)

    with tempfile.TemporaryDirectory() as folder:
        command = ["recommend", f"--models={models}", f"--store=sqlite:///{folder}/store.db", f"-k{K}"]
        steps = {
            "implicit's `recommend` call": lambda: als.recommend(np.arange(len(users)), seen, N=K),
            "idfree's ranking, into a table": lambda: export_lists(state, users, options, False),
            "`idfree recommend`, from start-up to Parquet": lambda: run_idfree(*command, f"--out={folder}/top.parquet"),
        }
        seconds = {name: min(timeit.repeat(step, number=1, repeat=arguments.repeats)) for name, step in steps.items()}
    theirs = next(iter(seconds.values()))
    print_table(
        [f"{len(users):,} users, {len(dataset.items):,} items", "Seconds", "Users a second", "Speed, x implicit"],
        (
            [name, f"{taken:.2f}", f"{len(users) / taken:,.0f}", f"{theirs / taken:.2f}"]
            for name, taken in seconds.items()
        ),
    )


if __name__ == "__main__":
    main()
