"""`--models` and `--store`, which commands take from the environment as the service does."""

import argparse
import os
from collections.abc import Callable
from pathlib import Path


def add_store_options(parser: argparse.ArgumentParser) -> None:
    models = os.environ.get("IDFREE_MODELS") or None
    parser.add_argument(
        "--models", type=Path, default=models, required=not models, metavar="DIR", help="the folder of versions"
    )
    parser.add_argument(
        "--store",
        default=os.environ.get("IDFREE_STORE"),
        metavar="URL",
        help="sqlite:///PATH or redis://HOST (default: the one last served from, or a file in DIR)",
    )


def add_store_actions(
    parser: argparse.ArgumentParser, *actions: tuple[str, Callable[..., object], str]
) -> dict[str, argparse.ArgumentParser]:
    """A subcommand with the store options for each (name, function, summary). The function becomes `action`."""
    subcommands = parser.add_subparsers(required=True, metavar="ACTION")
    parsers = {}
    for name, action, summary in actions:
        parsers[name] = subcommands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        parsers[name].set_defaults(action=action)
        add_store_options(parsers[name])
    return parsers
