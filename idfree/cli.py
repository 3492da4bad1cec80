"""Parse the command line, run the command, and turn its errors into exit statuses."""

import argparse
import importlib
import sys
from collections.abc import Sequence

from model.errors import InputError

COMMANDS = {
    "demo": "make a small synthetic shop, train on it and serve it",
    "check": "say how the files are understood, without training",
    "train": "train a new version and activate it",
    "evaluate": "score a model on held-out data, beside baselines",
    "serve": "answer HTTP requests",
    "retrain": "train on the active version's data plus the store's",
    "sync": "bring the live catalogue in line with an export, without training",
    "models": "list, activate, roll back or prune versions",
    "recommend": "write the top K for every user to a file",
    "store": "back up or restore the store",
}


def build_parser(chosen: str | None) -> argparse.ArgumentParser:
    """Only the chosen command's module is imported."""
    parser = argparse.ArgumentParser(prog="idfree", description="Recommendations from interactions, text and images.")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, summary in COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        if name == chosen:
            module = importlib.import_module(f"idfree.commands.{name}")
            module.add_arguments(command)
            command.set_defaults(run=module.run)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    words = sys.argv[1:] if argv is None else argv
    arguments = build_parser(words[0] if words else None).parse_args(words)
    try:
        arguments.run(arguments)
    except (InputError, OSError) as error:
        print(f"idfree: {error}", file=sys.stderr)
        return 2 if isinstance(error, InputError) else 1
    except KeyboardInterrupt:
        print("idfree: interrupted", file=sys.stderr)
        return 1
    return 0
