"""`idfree store`: back up or restore what arrived after training."""

import argparse
from pathlib import Path

from idfree.commands.store_option import add_store_actions
from model.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parsers = add_store_actions(
        parser,
        ("backup", _back_up, "copy the store, which may be in use, to one new file"),
        ("restore", _restore, "put a backup into the store, keeping its newer writes; also moves SQLite to Redis"),
        ("accept", _accept, "go on with a store that was emptied, without what it held"),
    )
    parsers["backup"].add_argument("file", type=Path, metavar="FILE")
    parsers["restore"].add_argument("file", type=Path, metavar="FILE", help="a backup, or a SQLite store's own file")
    parsers["restore"].add_argument(
        "--discard-newer", action="store_true", help="drop the writes that the backup lacks, except erasures"
    )


def run(arguments: argparse.Namespace) -> None:
    if not arguments.models.is_dir():
        raise InputError(f"{arguments.models} is not a folder of models")
    arguments.action(arguments)


def _back_up(arguments: argparse.Namespace) -> None:
    from service.store import open_folder_store
    from service.store.backup import back_up

    with open_folder_store(arguments.models, arguments.store) as store:
        back_up(store, arguments.file)
    print(f"Backed up to {arguments.file} ({arguments.file.stat().st_size:,} bytes)")


def _restore(arguments: argparse.Namespace) -> None:
    from service.store import open_store, remember_store, resolve_store, without_password
    from service.store.backup import restore

    url = resolve_store(arguments.models, arguments.store)
    with open_store(url) as store:
        newer = restore(store, arguments.file, arguments.discard_newer)
        remember_store(arguments.models, url, store.head().epoch)
    fate = "discarded, except erasures" if arguments.discard_newer else "kept"
    print(f"Restored {arguments.file} into {without_password(url)}. Writes that it lacked: {newer:,}, {fate}")


def _accept(arguments: argparse.Namespace) -> None:
    from service.store import open_store, remember_store, resolve_store, without_password

    url = resolve_store(arguments.models, arguments.store)
    with open_store(url) as store:
        remember_store(arguments.models, url, store.head().epoch)
    print(f"Accepted {without_password(url)} as it is. Repeat any erasure or deletion made since the last training")
