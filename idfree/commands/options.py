"""The options that `train` and `evaluate` share, and the data and settings that they lead to."""

import argparse
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from model.errors import InputError
from training.files.arguments import add_file_options, file_options

if TYPE_CHECKING:
    from training.config import Config
    from training.dataset import Dataset


def add_training_options(parser: argparse.ArgumentParser) -> None:
    add_file_options(parser)
    add = parser.add_argument_group("training").add_argument
    add_features_option(parser)
    add("--recipe", choices=["default", "paper"], default="default", help="paper is for reproduction")
    add("--config", type=Path, metavar="F.toml", help="settings, as in docs/configuration.md")
    add("--set", action="append", default=[], metavar="KEY=VALUE", help="one setting; repeatable")
    add("--seed", type=int, help="default: 0")
    add("--device", help="cpu, cuda or cuda:N (default: CUDA when present)")


def add_features_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--features",
        action="append",
        default=[],
        metavar="NAME=F.npy",
        help="precomputed vectors in place of the encoders, a row for each row of the items file; repeatable",
    )


def feature_files(arguments: argparse.Namespace) -> dict[str, Path]:
    files: dict[str, Path] = {}
    for pair in arguments.features:
        name, _, path = pair.partition("=")
        if not name or not path or name in files:
            raise InputError(f"--features {pair}: write NAME=FILE.npy, with each name once")
        files[name] = Path(path)
    if files and arguments.items is None:
        raise InputError("--features needs --items, whose rows it follows")
    return files


def load_dataset(arguments: argparse.Namespace, whole_store: bool = False) -> tuple["Dataset", "Config"]:
    """The files, less what the store has erased or deleted; with `whole_store`, plus its items and events."""
    from model.changes import Erasure, ItemDeletion
    from service.store import open_folder_store
    from training.assemble import absorb, assemble
    from training.config import load_config
    from training.features import encode_content
    from training.files.read import read_tables

    if arguments.interactions is None:
        raise InputError("--interactions is required")
    config = load_config(arguments.recipe, arguments.config, arguments.set, arguments.seed, arguments.device)
    precomputed = feature_files(arguments)
    tables, summary = read_tables(arguments.interactions, arguments.items, file_options(arguments), rules=config)
    print(summary, file=sys.stderr)
    dataset = assemble(tables, encode_content(tables, precomputed, config, config.device))
    if getattr(arguments, "models", None) is None:
        return dataset, config
    arguments.models.mkdir(parents=True, exist_ok=True)
    with open_folder_store(arguments.models, getattr(arguments, "store", None)) as store:
        pages = list(store.pages())
    changes = [change for page in pages for change in page.changes]
    if not whole_store:
        removals = [change for change in changes if isinstance(change.write, Erasure | ItemDeletion)]
        return absorb(dataset, removals, None), config
    exported_at = arguments.items.stat().st_mtime if arguments.items else 0.0
    return absorb(dataset, changes, pages[-1].reached, exported_at), config
