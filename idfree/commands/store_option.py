"""`--models` and `--store`, which commands take from the environment as the service does."""

import argparse
import os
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
