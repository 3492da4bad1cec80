"""What the benchmarks share: the public data sets, scrambled copies of them, saved results and Markdown tables."""

import json
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import polars as pl

from idfree.cli import build_parser
from idfree.commands.options import load_dataset

if TYPE_CHECKING:
    from training.config import Config
    from training.dataset import Dataset

ROOT = Path(__file__).resolve().parent.parent
DATA = Path(os.environ.get("IDFREE_DATA", ROOT.parent / "shared" / "data"))
BUILD = ROOT / "build" / "benchmarks"


@dataclass
class Files:
    interactions: Path
    items: Path
    features: dict[str, Path] = field(default_factory=dict)

    def arguments(self) -> list[str]:
        """As `idfree train` and `idfree evaluate` take them."""
        features = [f"--features={name}={path}" for name, path in self.features.items()]
        return [f"--interactions={self.interactions}", f"--items={self.items}", *features]


def files_in(folder: Path) -> Files:
    interactions, items = (next(folder.glob(f"{name}.*"), None) for name in ("interactions", "items"))
    if interactions is None or items is None:
        raise SystemExit(f"No data set in {folder}: set IDFREE_DATA to the folder that holds {folder.name}")
    return Files(interactions, items, {path.stem: path for path in sorted(folder.glob("*.npy"), reverse=True)})


def built(folder: Path, write: Callable[[Path], None]) -> Files:
    """The data set that `write` puts in a folder, made on first use. An interrupted one is started again."""
    if not folder.exists():
        draft = folder.with_name(f"{folder.name}.unfinished")
        shutil.rmtree(draft, ignore_errors=True)
        draft.mkdir(parents=True)
        write(draft)
        draft.rename(folder)
    return files_in(folder)


def published(name: str) -> Files:
    return files_in(DATA / name)


def scrambled(name: str, seed: int) -> Files:
    """A copy with users and items renumbered from 0 at random, and the rows of both files shuffled."""
    source = published(name)

    def write(folder: Path) -> None:
        rng = np.random.default_rng(seed)
        interactions, items = (pl.read_csv(path, infer_schema=False) for path in (source.interactions, source.items))

        def renamed(column: str, *frames: pl.DataFrame) -> pl.Expr:
            old = pl.concat([frame[column] for frame in frames]).unique(maintain_order=True)
            return pl.col(column).replace_strict(old, rng.permutation(len(old)))

        new_user, new_item = renamed("user_id", interactions), renamed("item_id", items, interactions)
        interactions = interactions.with_columns(new_user, new_item)
        interactions[rng.permutation(len(interactions))].write_csv(folder / "interactions.csv")
        order = rng.permutation(len(items))
        items.with_columns(new_item)[order].write_csv(folder / "items.csv")
        for path in source.features.values():
            np.save(folder / path.name, np.load(path)[order])
        if "image" in items.columns:
            shutil.copytree(DATA / name / "images", folder / "images", copy_function=shutil.copyfile)
            (folder / "images").chmod(0o755)

    return built(BUILD / "data" / f"{name}-{seed}", write)


def load(files: Files, *options: str) -> tuple["Dataset", "Config"]:
    """The data set and configuration that `idfree evaluate` would have, given these files and further options."""
    return load_dataset(build_parser("evaluate").parse_args(["evaluate", *files.arguments(), *options]))


def saved(path: Path, measure: Callable[[], Any]) -> Any:
    """The JSON result in `path`, measured first if it is not there: what makes a long benchmark resumable."""
    if not path.exists():
        result = json.dumps(measure(), indent=1)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(result, encoding="utf-8")
    return json.loads(path.read_bytes())


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    lines = [header, ["---"] * len(header), *rows]
    print("\n".join(f"| {' | '.join(map(str, line))} |" for line in lines), end="\n\n", flush=True)


class Cost(NamedTuple):
    seconds: float
    peak_gigabytes: float


def run_idfree(*words: str) -> Cost:
    """Run the real command. A small process in between measures it, as a child's peak starts from its parent's size."""
    watcher = (
        "import resource, subprocess, sys; subprocess.run(sys.argv[1:], stdout=sys.stderr, check=True);"
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    started = time.perf_counter()
    kibibytes = subprocess.check_output([sys.executable, "-c", watcher, sys.executable, "-m", "idfree", *words])
    return Cost(time.perf_counter() - started, int(kibibytes) * 1024 / 1e9)
