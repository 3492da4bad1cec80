"""`idfree sync`: bring the live catalogue in line with an export, without training."""

import argparse
import sys

from idfree.commands.options import add_features_option, feature_files
from idfree.commands.store_option import add_store_options
from model.errors import InputError
from training.files.arguments import add_file_options, file_options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_store_options(parser)
    add_file_options(parser)
    add_features_option(parser)
    parser.add_argument("--prune", action="store_true", help="remove the live items that the export lacks")
    parser.add_argument("--force", action="store_true", help="let --prune remove over a quarter of the catalogue")
    parser.add_argument("--dry-run", action="store_true", help="say what would change, and change nothing")
    parser.add_argument("--device", default="auto", help="for the encoders: cpu or cuda (default: CUDA when present)")


def run(arguments: argparse.Namespace) -> None:
    from idfree.sync import sync
    from model.versions import open_version
    from service.store import open_folder_store
    from training.files.read import read_tables

    if arguments.items is None or arguments.interactions:
        raise InputError("sync takes --items alone; `idfree retrain --interactions` adds interactions")
    bundle = open_version(arguments.models)
    tables, summary = read_tables(None, arguments.items, file_options(arguments), known_ids=bundle.item_ids)
    print(summary, file=sys.stderr)
    options = {name: getattr(arguments, name) for name in ("device", "prune", "force", "dry_run")}
    with open_folder_store(arguments.models, arguments.store) as store:
        print(sync(bundle, store, tables, summary, feature_files(arguments), **options))
