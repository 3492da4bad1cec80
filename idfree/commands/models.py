"""`idfree models`: list, activate, roll back or prune versions. Running services follow."""

import argparse
from datetime import UTC, datetime

from idfree.commands.store_option import add_store_actions
from model.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parsers = add_store_actions(
        parser,
        ("list", _list, "show every version, oldest first"),
        ("activate", _activate, "serve this version"),
        ("rollback", _roll_back, "serve the version that was active before"),
        ("prune", _prune, "remove old versions, and with them the last copies of erased users"),
    )
    parsers["activate"].add_argument("version", metavar="VERSION")
    parsers["prune"].add_argument(
        "--keep", type=int, default=1, metavar="N", help="keep the newest N as well as the active one (default: 1)"
    )


def run(arguments: argparse.Namespace) -> None:
    if not arguments.models.is_dir():
        raise InputError(f"{arguments.models} is not a folder of models")
    arguments.action(arguments)


def _list(arguments: argparse.Namespace) -> None:
    from model.versions import active_version, list_versions

    row = "{:22}{:18}{:>11}{:>11}{:>14}  {}".format
    active = active_version(arguments.models)
    print(row("version", "created (UTC)", "users", "items", "interactions", "").rstrip())
    for manifest in list_versions(arguments.models):
        created = f"{datetime.fromtimestamp(manifest.created_at, UTC):%Y-%m-%d %H:%M}"
        sizes = (f"{size:,}" for size in (manifest.users, manifest.items, manifest.interactions))
        print(row(manifest.version, created, *sizes, "active" if manifest.version == active else "").rstrip())


def _activate(arguments: argparse.Namespace) -> None:
    from model.versions import activate

    _require_servable(arguments, arguments.version)
    activate(arguments.models, arguments.version)
    print(f"Activated {arguments.version}")


def _roll_back(arguments: argparse.Namespace) -> None:
    from model.versions import previous_version, rollback

    _require_servable(arguments, previous_version(arguments.models))
    print(f"Rolled back to {rollback(arguments.models)}")


def _require_servable(arguments: argparse.Namespace, version: str) -> None:
    """Do what a worker would, so that the version is refused here and not at the next restart."""
    from model.versions import open_version
    from service.store import open_folder_store
    from service.store.replay import load_state

    bundle = open_version(arguments.models, version)
    with open_folder_store(arguments.models, arguments.store) as store:
        load_state(bundle, store)


def _prune(arguments: argparse.Namespace) -> None:
    from model.versions import prune
    from service.store import open_folder_store

    if arguments.keep < 0:
        raise InputError("--keep cannot be negative")
    with open_folder_store(arguments.models, arguments.store) as store:
        removed = prune(arguments.models, arguments.keep)
        store.scrub()
    print(f"Removed {', '.join(removed) or 'nothing'}")
