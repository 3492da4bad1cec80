"""`idfree retrain`: train on the active version's data plus the store's, once or at an interval."""

import argparse
import re
import sys
from pathlib import Path
from time import monotonic, sleep
from typing import Any

from idfree.commands.options import add_features_option, feature_files
from idfree.commands.store_option import add_store_options
from model.errors import InputError
from training.files.arguments import add_file_options, file_options

SECONDS = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86400}


def interval(text: str) -> float:
    match = re.fullmatch(r"(\d{1,6}(?:\.\d+)?)([smhd]?)", text)
    if not match or not float(match[1]):
        raise argparse.ArgumentTypeError(f"{text!r} is not an interval such as 90s, 30m, 6h or 1d")
    return float(match[1]) * SECONDS[match[2]]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_store_options(parser)
    add = parser.add_argument
    add("--every", type=interval, metavar="INTERVAL", help="go on, as in 6h; a round with nothing new is skipped")
    add("--keep", type=int, metavar="N", help="then prune to the newest N versions and the active one")
    add("--force", action="store_true", help="activate without comparing with the active model")
    add_file_options(parser)
    add_features_option(parser)
    add("--prune", action="store_true", help="remove the live items that --items lacks, as `idfree sync` does")
    add("--config", type=Path, metavar="F.toml", help="settings to change; the rest are the active version's")
    add("--set", action="append", default=[], metavar="KEY=VALUE", help="one setting to change; repeatable")
    add("--seed", type=int)
    add("--device", help="cpu, cuda or cuda:N (default: CUDA when present)")


def run(arguments: argparse.Namespace) -> None:
    from model.versions import open_version
    from training.config import load_config

    config = load_config("default", arguments.config, arguments.set, arguments.seed, arguments.device)
    settings = config.model_dump(exclude_unset=True)
    if settings.keys() & {"text_encoder", "image_encoder"}:
        raise InputError("a version keeps its encoders' outputs, not the pictures: changing one takes `idfree train`")
    if arguments.prune and not arguments.items:
        raise InputError("--prune needs --items")
    if (arguments.keep or 0) < 0:
        raise InputError("--keep cannot be negative")
    feature_files(arguments)
    open_version(arguments.models)
    if not arguments.every:
        _round(arguments, settings)
        return
    done = None
    while True:
        started = monotonic()
        try:
            done = _round(arguments, settings, done)
        except (InputError, OSError) as error:
            print(f"idfree: {error}; trying again in the next round", file=sys.stderr)
        sleep(max(arguments.every - (monotonic() - started), 0))


def _round(arguments: argparse.Namespace, settings: dict[str, Any], done: object = None) -> object:
    """Returns a mark of the data that it saw. A round whose mark is `done` has nothing to learn."""
    from idfree.retrain import retrain
    from idfree.sync import sync
    from model.events import EventRules
    from model.versions import open_version, prune, training_lock
    from service.store import open_folder_store
    from training.files.read import read_tables

    models = arguments.models
    with training_lock(models), open_folder_store(models, arguments.store) as store:
        active, export = open_version(models), None
        if arguments.interactions or arguments.items:
            rules = EventRules.model_validate(active.manifest.config | settings)
            tables, summary = read_tables(
                arguments.interactions, arguments.items, file_options(arguments), rules, active.item_ids
            )
            print(summary, file=sys.stderr)
            export = tables.interactions if arguments.interactions else None
            if arguments.items:
                options = {"device": arguments.device or "auto", "prune": arguments.prune}
                print(sync(active, store, tables, summary, feature_files(arguments), **options), flush=True)
        head = store.head()
        mark = (head, arguments.interactions and arguments.interactions.stat().st_mtime_ns)
        if arguments.every and (mark == done or (export is None and head == active.manifest.absorbed)):
            print("Nothing new to train on", flush=True)
        else:
            print(retrain(models, active, store, export, settings, compare=not arguments.force), flush=True)
    if arguments.keep is not None and (removed := prune(models, arguments.keep)):
        with open_folder_store(models, arguments.store) as store:
            store.scrub()
        print(f"Removed {', '.join(removed)}", flush=True)
    return mark
