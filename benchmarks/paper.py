"""Reproduce the paper's tables, and write them into docs/paper.md.

Each run is saved under build/benchmarks/paper, so an interrupted command carries on where it stopped.
"""

import argparse
import contextlib
import io
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Any

import numpy as np

from benchmarks.datasets import BUILD, ROOT, Files, load, print_table, published, saved, scrambled
from model.arrays import Array, Features, Ints
from training.config import load_config
from training.evaluation import baselines, metrics
from training.evaluation.splits import make_split
from training.network.fit import Encodings, fit_network
from training.space import fit_content

PAGE = ROOT / "docs" / "paper.md"
NAMES = {"amazon-baby": "Baby", "amazon-sports": "Sports", "amazon-clothing": "Clothing"}
BABY, SPORTS, CLOTHING = NAMES
MEASURES = {
    "R@5": (metrics.recall, 5),
    "R@20": (metrics.recall, 20),
    "N@5": (metrics.ndcg, 5),
    "N@20": (metrics.ndcg, 20),
}
# The paper's choices for each data set, but for Baby's L=15, which has a row among the ablations.
TUNED = {BABY: (), SPORTS: ("k=5",), CLOTHING: ("k=5", "L=3")}
# The paper's Table 2, in the order of `MEASURES`.
REPORTED = {
    BABY: (0.0888, 0.1471, 0.0688, 0.0855),
    SPORTS: (0.0910, 0.1505, 0.0683, 0.0856),
    CLOTHING: (0.0882, 0.1268, 0.0720, 0.0830),
}
PLAIN = ("augmented_graph=false", "alignment=false", "rho=0")
# The paper's table, our settings, and the paper's Recall@5 and Recall@20 on Baby.
ABLATIONS: list[tuple[str, tuple[str, ...], tuple[float | None, float | None]]] = [
    ("2", (), (0.0888, 0.1471)),
    ("3", ("position=none",), (0.0353, 0.0869)),
    ("", ("position=graph",), (None, None)),
    ("3", ("adaptive_graph=false",), (0.0414, 0.1049)),
    ("3", ("augmented_graph=false",), (0.0530, 0.1166)),
    ("3", ("alignment=false",), (0.0557, 0.1159)),
    ("4", ("id_embeddings=true",), (None, 0.1457)),
    ("", ("train_features=true",), (None, None)),
    ("8", (*PLAIN, "loss=bpr"), (0.0550, 0.1102)),
    ("8", PLAIN, (0.0542, 0.1185)),
    ("10", ("modality=text",), (None, None)),
    ("10", ("modality=image",), (None, None)),
    *(("", (one,), (None, None)) for one in ("k=5", "L=15", "rho=0.7", "tau=0.1", "alpha=0.7")),
]
SEEDS = (0, 1, 2)


@dataclass
class Problem:
    features: Features
    neighbours: Ints
    similarities: Array
    train: metrics.Pairs
    valid: metrics.Pairs
    test: metrics.Pairs

    def fit(self, recipe: str, settings: Sequence[str], **options: Any) -> Encodings:
        (user, item), (valid_user, valid_item) = self.train.nonzero(), self.valid.nonzero()
        tables, config = (self.neighbours, self.similarities), load_config(recipe, settings=settings)
        return fit_network(
            user, item, self.train.shape[0], self.features, *tables, config, (valid_user, valid_item), **options
        )

    @property
    def users(self) -> Array:
        """Those who are scored."""
        return np.flatnonzero((np.diff(self.test.indptr) > 0) & (np.diff(self.train.indptr) > 0))

    def measure(self, top: Ints) -> dict[str, float]:
        return {name: float(measure(top, self.test[self.users], k).mean()) for name, (measure, k) in MEASURES.items()}

    def score(self, fitted: Encodings) -> dict[str, float]:
        users = self.train @ fitted.fold_in if fitted.users is None else fitted.users
        everything = np.ones(len(fitted.items), bool)
        top = baselines.by_vectors(users[self.users], fitted.items, self.train[self.users], everything, 20)
        return self.measure(top) | {"epochs": fitted.best_epoch}


@lru_cache(maxsize=2)
def problem(name: str, renumbered: bool = False) -> Problem:
    return read_problem(scrambled(name, 0) if renumbered else published(name), "given" if name in NAMES else "random")


def read_problem(files: Files, split_name: str) -> Problem:
    dataset, _ = load(files)
    split = make_split(dataset, split_name)
    shape, features = (len(dataset.user_ids), len(dataset.items)), dataset.content.features
    parts = [
        metrics.pair_matrix(dataset.user[rows], dataset.item[rows], *shape)
        for rows in (split.train, split.valid, split.test)
    ]
    content = fit_content(features, shape[1], dataset.user[split.train], dataset.item[split.train], 0)
    return Problem(features, content.neighbours, content.similarities, *parts)


def remembered(label: Sequence[str], measure: Callable[[], dict[str, float]]) -> dict[str, float]:
    return dict(saved(BUILD / "paper" / f"{'_'.join(label)}.json", measure))


def run(name: str, recipe: str, *settings: str, renumbered: bool = False) -> dict[str, float]:
    def measure() -> dict[str, float]:
        data = problem(name, renumbered)
        return data.score(data.fit(recipe, settings))

    return remembered([name, recipe, "renumbered" if renumbered else "published", *settings], measure)


def cells(values: Any) -> list[str]:
    values = [values[name] for name in MEASURES] if isinstance(values, dict) else values
    return ["" if value is None else f"{value:.4f}" for value in values]


def guess_from_numbers(data: Problem) -> dict[str, float]:
    """A user's lowest-numbered item is at most that of any later user: guess the largest that this allows."""
    user, item = data.train.nonzero()
    lowest = np.full(data.train.shape[0], data.train.shape[1] - 1)
    np.minimum.at(lowest, user, item)
    guess = np.minimum.accumulate(lowest[::-1])[::-1]
    return {"R@1": float(metrics.recall(guess[data.users, None].astype(np.int32), data.test[data.users], 1).mean())}


Table = Iterator[Sequence[object]]


def headline(names: Sequence[str]) -> Table:
    yield ["Data", "Network", "Numbering", *MEASURES]
    for name in names:
        yield [f"**{NAMES[name]}**", "the paper's Table 2", "published", *cells(REPORTED[name])]
        yield ["", "`paper`", "published", *cells(run(name, "paper", *TUNED[name]))]
        yield ["", "`paper`", "renumbered", *cells(run(name, "paper", *TUNED[name], renumbered=True))]
        yield ["", "`default`", "renumbered", *cells(run(name, "default", "seed=0", renumbered=True))]


def leak(names: Sequence[str]) -> Table:
    def guessed(name: str, renumbered: bool) -> float:
        return remembered([name, "guess", str(renumbered)], lambda: guess_from_numbers(problem(name, renumbered)))[
            "R@1"
        ]

    yield ["Recall@1 of the guess", *(NAMES[name] for name in names)]
    for label, renumbered in (("published numbering", False), ("renumbered", True)):
        yield [label, *cells([guessed(name, renumbered) for name in names])]


def ablations() -> Table:
    yield ["`--set`", *MEASURES, "Paper's table", "Its R@5", "Its R@20"]
    for table, settings, reported in ABLATIONS:
        label = ", ".join(f"`{setting}`" for setting in settings) or "nothing"
        yield [label, *cells(run(BABY, "paper", *settings)), table, *cells(reported)]


def renumbering() -> Table:
    yield ["Numbering", *(f"Seed {seed}" for seed in SEEDS), "Mean", "Range"]
    for label, renumbered in (("published", False), ("renumbered", True)):
        recalls = [run(BABY, "default", f"seed={seed}", renumbered=renumbered)["R@20"] for seed in SEEDS]
        yield [label, *cells([*recalls, np.mean(recalls), np.ptp(recalls)])]


def transfer() -> Table:
    @cache
    def target() -> Problem:
        return problem("movietweetings")

    def popular() -> dict[str, float]:
        data = target()
        everything = np.ones(data.train.shape[1], bool)
        return data.measure(baselines.popular(data.train.indices, data.train[data.users], everything, 20))

    def applied(recipe: str, weights: str) -> dict[str, float]:
        settings = ["position=none", *TUNED[CLOTHING]] if recipe == "paper" else []

        def measure() -> dict[str, float]:
            given = problem(CLOTHING, True).fit(recipe, settings).weights if weights == "from Clothing" else None
            epochs = None if weights == "trained on it" else 0
            return target().score(target().fit(recipe, settings, epochs=epochs, weights=given))

        return remembered(["transfer", recipe, weights.replace(" ", "-")], measure)

    yield ["Network", "Weights", *MEASURES]
    for recipe, label in (("paper", "`paper`, `position=none`"), ("default", "`default`")):
        for weights in ("untrained", "from Clothing", "trained on it"):
            yield [label, weights, *cells(applied(recipe, weights))]
    yield ["most popular", "", *cells(remembered(["transfer", "popular"], popular))]


def markdown(table: Table) -> str:
    header, *rows = table
    with contextlib.redirect_stdout(io.StringIO()) as text:
        print_table(list(map(str, header)), rows)
    return text.getvalue().strip()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="print Baby's main rows, and leave the page alone")
    if parser.parse_args().quick:
        print(markdown(headline([BABY])), markdown(leak([BABY])), sep="\n\n")
        return
    tables = {
        "renumbering": renumbering(),
        "headline": headline(list(NAMES)),
        "leak": leak(list(NAMES)),
        "transfer": transfer(),
        "ablations": ablations(),
    }
    for name, table in tables.items():
        text = markdown(table)
        print(text, end="\n\n", flush=True)
        marked = rf"(?s)(?<=<!-- {name} -->\n).*?(?=<!-- end -->)"
        page = re.sub(marked, f"\n{text}\n\n", PAGE.read_text(encoding="utf-8"), count=1)
        PAGE.write_text(page, encoding="utf-8")


if __name__ == "__main__":
    main()
