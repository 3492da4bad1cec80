"""Training speed at the paper's feature sizes: an epoch of its recipe, and the default recipe from files to bundle."""

import argparse
import shutil
import statistics
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.datasets import BUILD, Files, built, print_table, published, run_idfree
from benchmarks.paper import BABY, SPORTS, read_problem

SIZES = {"text": 384, "image": 4096}
PAPER_STEP = ("batch_size=1024", "L=4", "learning_rate=0.001")


def widened(name: str) -> Files:
    """A copy whose stand-in features are projected to the paper's sizes by a random matrix."""
    source = published(name)

    def write(folder: Path) -> None:
        for path in (source.interactions, source.items):
            shutil.copyfile(path, folder / path.name)
        rng = np.random.default_rng(0)
        for modality, size in SIZES.items():
            narrow = np.load(source.features[modality]).astype(np.float32)
            np.save(
                folder / f"{modality}.npy",
                narrow @ rng.standard_normal((narrow.shape[1], size), np.float32) / size**0.5,
            )

    return built(BUILD / "data" / f"{name}-wide", write)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", choices=[BABY, SPORTS], default=BABY)
    parser.add_argument("--device", default="auto")
    parser.add_argument("--quick", action="store_true", help="one epoch of each recipe")
    arguments = parser.parse_args()
    files, device = widened(arguments.data), f"device={arguments.device}"

    with tempfile.TemporaryDirectory() as models:
        shortened = ["--set=max_epochs=1"] if arguments.quick else []
        cost = run_idfree("train", *files.arguments(), f"--models={models}", f"--set={device}", *shortened)
    epochs = 1 if arguments.quick else 3
    curve = read_problem(files, "given").fit("paper", [*PAPER_STEP, device, f"patience={epochs}"], epochs=epochs).curve
    epoch = statistics.median(record["seconds"] for record in curve)
    print_table(
        [f"{arguments.data}, 384 + 4,096 dimensions", "Seconds", "Peak GB"],
        [
            [f"`paper`, an epoch of the train rows at batch 1,024 and L=4 (median of {epochs})", f"{epoch:.1f}", ""],
            ["`default`, `idfree train` from files to bundle", f"{cost.seconds:.0f}", f"{cost.peak_gigabytes:.2f}"],
        ],
    )


if __name__ == "__main__":
    main()
