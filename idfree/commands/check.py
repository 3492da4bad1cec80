"""`idfree check`: say how the files are understood."""

import argparse
import json

from training.files.arguments import add_file_options, file_options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_file_options(parser)
    parser.add_argument("--json", action="store_true", help="print the summary as JSON")


def run(arguments: argparse.Namespace) -> None:
    from training.files.read import read_tables

    _, summary = read_tables(arguments.interactions, arguments.items, file_options(arguments))
    print(json.dumps(summary.to_json(), indent=2) if arguments.json else summary)
