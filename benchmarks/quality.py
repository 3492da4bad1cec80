"""Ranking quality of the default configuration, on data with scrambled ids: python -m benchmarks.quality [ROW ...]

Each run is saved under build/ as it ends, so the command can be stopped and started again.
"""

import argparse
import fnmatch
import re
import sys
import time
from collections.abc import Iterator
from dataclasses import asdict, replace
from functools import partial
from itertools import product
from statistics import mean
from typing import Any, NamedTuple, get_args

import numpy as np
from scipy import sparse
from threadpoolctl import threadpool_limits

from benchmarks.datasets import BUILD, load, print_table, saved, scrambled
from model.changes import Change, Event
from model.query import ListOptions, Query
from model.ranking import recommend
from model.state import LiveState
from training.config import Config
from training.dataset import Dataset
from training.evaluation import baselines, metrics
from training.evaluation.breakdowns import narrowed
from training.evaluation.holdout import Holdout, hold_out
from training.evaluation.report import BASELINES, HEADLINE, OURS
from training.evaluation.run import Evaluation, evaluate
from training.evaluation.splits import Split, make_split
from training.ranker.config import Signal

Run = dict[str, Any]


class Row(NamedTuple):
    data: str
    split: str
    settings: tuple[str, ...] = ()
    most_seeds: int | None = None


MOVIES_SPLITS = ("time", "user-time", "random", "cold-items", "cold-users")
ROWS = {
    **{name: Row(f"amazon-{name}", "given") for name in ("baby", "sports", "clothing")},
    "movietweetings": Row("movietweetings", "time"),
    **{f"clothing-{split}": Row("amazon-clothing", split) for split in ("cold-items", "cold-users")},
    **{f"movies-{split}": Row("movies", split) for split in MOVIES_SPLITS},
    **{
        f"no-images-movies-{split}": Row("movies", split, ("image_encoder=none",)) for split in ("random", "cold-items")
    },
    **{
        f"no-{signal.replace(' ', '-')}-{data.removeprefix('amazon-')}": Row(
            data, split, (f"without_signals=['{signal}']",), most_seeds=1
        )
        for data, split, signals in (
            ("amazon-baby", "given", [signal for signal in get_args(Signal) if signal != "trending"]),
            ("movietweetings", "time", ["trending", "liked together"]),
        )
        for signal in signals
    },
}
# Recall@20 and NDCG@20 of idfree, and Recall@20 of the encoder alone.
AMAZON_GOALS = {"baby": (0.112, 0.050, 0.090), "sports": (0.129, 0.059, 0.102), "clothing": (0.115, 0.053, 0.088)}
ALS_GRID = {"factors": (16, 64), "regularization": (1.0, 100.0, 300.0, 1000.0), "alpha": (1.0, 10.0, 30.0)}


def measure(row: Row, seed: int, settings: list[str]) -> Run:
    options = [f"--set={setting}" for setting in (*row.settings, *settings)]
    dataset, config = load(scrambled(row.data, seed), f"--seed={seed}", *options)
    started = time.perf_counter()
    evaluation = evaluate(dataset, config, row.split)
    run = asdict(evaluation.report) | {"seconds": time.perf_counter() - started}
    if row == ROWS["movietweetings"]:
        run |= {"als": tuned_als(dataset, config, evaluation.holdout), "unchanged": unchanged_by_one_event(evaluation)}
    return run


def tuned_als(dataset: Dataset, config: Config, test: Holdout) -> Run:
    """implicit's ALS with the settings that do best on the validation rows, refitted on them too."""
    from implicit.cpu.als import AlternatingLeastSquares

    def recall(holdout: Holdout, settings: dict[str, Any]) -> float:
        with threadpool_limits(1, "blas"):
            als = AlternatingLeastSquares(**settings, random_state=config.seed)
            als.fit(sparse.csr_matrix(holdout.liked), show_progress=False)
        top = baselines.by_vectors(als.user_factors[holdout.users], als.item_factors, holdout.seen, holdout.allowed, 20)
        scored = np.flatnonzero(np.diff(holdout.targets.indptr))
        return float(metrics.recall(top[scored], holdout.targets[scored], 20).mean())

    split = make_split(dataset, "time")
    earlier = Split("time", train=split.train, valid=split.test, test=split.valid)
    validation = hold_out(dataset, earlier, split.train, test.allowed, config, False, len(dataset.user_ids))
    grid = [dict(zip(ALS_GRID, values, strict=True)) for values in product(*ALS_GRID.values())]
    best = max(grid, key=lambda settings: recall(validation, settings))
    tried = test.likes > 0
    without = replace(test, allowed=test.allowed & tried, targets=narrowed(test.targets, items=tried))
    return {"settings": best, "with": recall(test, best), "without": recall(without, best)}


def unchanged_by_one_event(evaluation: Evaluation) -> float:
    """The share of other users' top 20 that stays after a stranger likes an obscure item today."""
    bundle, state = evaluation.bundle, LiveState(evaluation.bundle)
    queries = [Query(user, options=ListOptions(k=20)) for user in (None, *list(bundle.user_ids)[:2000])]
    before = recommend(state, queries)
    obscure = bundle.item_ids[int(bundle.arrays["items"]["likes"].argmin())]
    state.apply([Change(1, Event("a stranger", obscure, time.time()))])
    pairs = zip(before, recommend(state, queries), strict=True)
    return mean(len(set(old.ids) & set(new.ids)) / len(old.ids) for old, new in pairs)


def average(runs: list[Run], *path: str) -> float:
    return float(np.mean(each(runs, *path)))


def each(runs: list[Run], *path: str) -> list[Any]:
    for key in path:
        runs = [run[key] for run in runs]
    return runs


def best_baseline(runs: list[Run]) -> str:
    return max(BASELINES, key=lambda name: average(runs, "results", name, HEADLINE))


def lead(runs: list[Run], baseline: str) -> tuple[float, float, str]:
    low, high = (average(runs, "paired", baseline, HEADLINE, end) for end in ("low", "high"))
    return low, high, f"{low:+.4f} to {high:+.4f}"


def summary(name: str, runs: list[Run]) -> list[object]:
    recalls, best = each(runs, "results", OURS, HEADLINE), best_baseline(runs)
    core = [part for run in runs if (part := run["breakdowns"]["by item's likings"].get("5+"))]
    return [
        name,
        len(runs),
        f"{average(runs, 'users'):,.0f}",
        f"{mean(recalls):.4f}" + (f" ({min(recalls):.4f} to {max(recalls):.4f})" if len(runs) > 1 else ""),
        f"{average(runs, 'results', OURS, 'ndcg@20'):.4f}",
        f"{average(runs, 'results', 'encoder', HEADLINE):.4f}",
        f"{best} {average(runs, 'results', best, HEADLINE):.4f}",
        lead(runs, best)[2],
        " / ".join(f"{average(core, 'results', who, HEADLINE):.4f}" for who in (OURS, best_baseline(core)))
        if core
        else "",
    ]


def goals(name: str, runs: list[Run]) -> Iterator[tuple[str, str, bool]]:
    """What the row should reach, what it did, and whether that is enough."""

    def at_least(goal: float, method: str = OURS, metric: str = HEADLINE) -> tuple[str, str, bool]:
        measured = average(runs, "results", method, metric)
        return f"{method} {metric} at least {goal:.3f}", f"{measured:.4f}", measured >= goal

    if name in AMAZON_GOALS:
        recall, ndcg, encoder = AMAZON_GOALS[name]
        yield from (at_least(recall), at_least(ndcg, metric="ndcg@20"), at_least(encoder, "encoder"))
    elif name == "movietweetings":
        for label in ("with", "without"):
            parts = each(runs, "breakdowns", "items unseen at the cut", label)
            als, ours = average(runs, "als", label), average(parts, "results", OURS, HEADLINE)
            ratio = f"{ours / als:.3f} times ({ours:.4f} to {als:.4f})"
            yield f"twice tuned ALS, {label} the items unseen at the cut", ratio, ours >= 2 * als
            low, _, shown = lead(parts, "trending")
            yield f"above trending, {label} the items unseen at the cut", shown, low > 0
        unchanged = average(runs, "unchanged")
        yield "99% of others' top 20 stay after one event today", f"{unchanged:.2%}", unchanged >= 0.99
    elif name == "clothing-cold-items":
        yield at_least(0.175)
        share = average(runs, "figures", "share_of_top_20", OURS)
        yield "the posted tenth takes 2% to 20% of top-20 places", f"{share:.1%}", 0.02 <= share <= 0.2
    elif name == "clothing-cold-users":
        ratio = average(runs, "figures", "cold_to_trained")
        ratios = ", ".join(f"{one:.1%}" for one in each(runs, "figures", "cold_to_trained"))
        yield "within 5% of trained users", f"{ratio:.1%} of theirs (by seed: {ratios})", ratio >= 0.95
    elif name.startswith("movies-"):
        _, high, shown = lead(runs, best_baseline(runs))
        yield "not below the best baseline by more than the interval", shown, high >= 0


def report(results: dict[str, list[Run]]) -> None:
    header = ["Row", "Seeds", "Users", "Recall@20 (range)", "NDCG@20", "Encoder", "Best baseline", "Lead, 95%"]
    header.append("Items with 5+ likings: ours / best baseline")
    print_table(header, (summary(name, runs) for name, runs in results.items()))
    changes = []
    for name, runs in results.items():
        whole = next(key for key, row in ROWS.items() if row == Row(*ROWS[name][:2]))
        if name != whole and whole in results:
            full, less = (average(some, "results", OURS, HEADLINE) for some in (results[whole][: len(runs)], runs))
            changes.append([name, f"{full:.4f}", f"{less:.4f}", f"{full - less:+.4f}"])
    if changes:
        print_table(["Left out", "Recall@20 with it", "Without", "It adds"], changes)
    checks = ((name, *goal) for name, runs in results.items() for goal in goals(name, runs))
    print_table(["Row", "Goal", "Measured", "Met"], ([*words, "yes" if met else "NO"] for *words, met in checks))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", default=["*"], metavar="ROW", help=f"names or patterns: {', '.join(ROWS)}")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help="saved apart from the default")
    parser.add_argument("--again", action="store_true", help="forget these rows' saved runs, as after a change of code")
    arguments = parser.parse_args()
    if unknown := [pattern for pattern in arguments.rows if not fnmatch.filter(ROWS, pattern)]:
        parser.error(f"no row is called {unknown[0]}")
    names = [name for name in ROWS if any(fnmatch.fnmatch(name, pattern) for pattern in arguments.rows)]
    folder = BUILD / "quality" / re.sub(r"[^\w=.,-]", "_", ",".join(arguments.set) or "default")
    for name in names if arguments.again else ():
        for path in folder.glob(f"{name}.*.json"):
            path.unlink()
    results: dict[str, list[Run]] = {name: [] for name in names}
    # Seed by seed, so that a run cut short still has every row.
    for seed, name in product(range(arguments.seeds), names):
        if seed < (ROWS[name].most_seeds or arguments.seeds):
            run = saved(folder / f"{name}.{seed}.json", partial(measure, ROWS[name], seed, arguments.set))
            results[name].append(run)
            print(
                f"{name}, seed {seed}: {run['results'][OURS][HEADLINE]:.4f} in {run['seconds']:.0f} s", file=sys.stderr
            )
    report(results)


if __name__ == "__main__":
    main()
