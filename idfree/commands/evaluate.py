"""`idfree evaluate`: train on part of the data, and score on the rest beside baselines."""

import argparse
import os
import sys
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING

from idfree.commands.options import add_training_options, load_dataset
from model.errors import InputError

if TYPE_CHECKING:
    from training.evaluation.run import Evaluation

SPLITS = ("time", "user-time", "random", "given", "cold-items", "cold-users")
# In a manifest's `validation`: the split of the evaluation that made this version.
MARK = "evaluation"
POSTED_AT_ONCE = 1000


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--split", choices=SPLITS, help="what to hold out (default: time where there are timestamps, else random)")
    add("--json", type=Path, metavar="F.json", help="write every figure here")
    add("--report", type=Path, metavar="F.html", help="write a self-contained page here")
    add("--max-users", type=int, metavar="N", help="score at most N users (default: all, unless the catalogue is huge)")
    add("--models", type=Path, metavar="DIR", help="keep the scored model as a version in this folder")
    add("--store", default=os.environ.get("IDFREE_STORE"), metavar="URL", help="the store that goes with --models")
    add_training_options(parser)


def run(arguments: argparse.Namespace) -> None:
    import orjson

    from model.versions import training_lock

    _check_options(arguments)
    with training_lock(arguments.models) if arguments.models else nullcontext():
        if arguments.models and arguments.split == "cold-items":
            _refuse_live_catalogue(arguments)
        dataset, config = load_dataset(arguments)
        # Only now, so that wrong input is refused without waiting for torch.
        from training.evaluation.page import render_page
        from training.evaluation.run import evaluate
        from training.evaluation.terminal import print_report

        evaluation = evaluate(dataset, config, arguments.split, arguments.items is not None, arguments.max_users)
        print_report(evaluation.report)
        if arguments.json:
            arguments.json.write_bytes(orjson.dumps(evaluation.report, option=orjson.OPT_INDENT_2) + b"\n")
        if arguments.models:
            _keep(evaluation, arguments)
    if arguments.report:
        page = render_page(evaluation.report, evaluation.bundle, arguments.interactions.name)
        arguments.report.write_text(page, encoding="utf-8")


def _check_options(arguments: argparse.Namespace) -> None:
    """Before the training, which a mistyped path would waste."""
    if arguments.max_users is not None and arguments.max_users < 1:
        raise InputError("--max-users must be at least 1")
    taken = [path.resolve() for path in (arguments.interactions, arguments.items, arguments.config) if path]
    for option, path in (("--json", arguments.json), ("--report", arguments.report)):
        if path is None:
            continue
        if path.is_dir() or not path.parent.is_dir():
            raise InputError(f"{option}: {path} must name a file in a folder that exists")
        if path.resolve() in taken:
            raise InputError(f"{option}: writing {path} would overwrite another of this command's files")
        taken.append(path.resolve())


def _active_split(models: Path) -> str | None:
    """The split of the evaluation that made the active version: empty if training made it, None if there is none."""
    from model.bundle import read_manifest
    from model.versions import active_version

    version = active_version(models)
    return str(read_manifest(models / version).validation.get(MARK, "")) if version else None


def _refuse_live_catalogue(arguments: argparse.Namespace) -> None:
    from service.store import open_folder_store

    active = _active_split(arguments.models)
    with open_folder_store(arguments.models, arguments.store) as store:
        if active == "" or (store.head().sequence and active != "cold-items"):
            raise InputError(
                "--split cold-items posts its cold items to the store, over whatever is served from it: "
                "give --models a new folder, and --store an empty store"
            )


def _keep(evaluation: "Evaluation", arguments: argparse.Namespace) -> None:
    from model.versions import publish
    from service.store import open_folder_store

    models, posted = arguments.models, evaluation.posted
    with open_folder_store(models, arguments.store) as store:
        for start in range(0, len(posted), POSTED_AT_ONCE):
            store.append(posted[start : start + POSTED_AT_ONCE])
    # This model has not seen the test rows, so it never displaces one that was trained for serving.
    activate = _active_split(models) != ""
    evaluation.bundle.manifest.validation = evaluation.bundle.manifest.validation | {MARK: evaluation.report.split}
    version = publish(evaluation.bundle, models, activate)
    outcome = "active" if activate else "written, but not activated,"
    print(f"Version {version} is {outcome} in {models}", file=sys.stderr)
