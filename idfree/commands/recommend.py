"""`idfree recommend`: write the top K for every user to a file."""

import argparse
from pathlib import Path

from pydantic import ValidationError

from idfree.commands.store_option import add_store_options
from model.errors import InputError
from service.errors import describe
from service.schemas import ListParameters


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_store_options(parser)
    parser.add_argument("--out", type=Path, required=True, metavar="FILE", help="a .parquet or .csv file")
    parser.add_argument("--users", type=Path, metavar="FILE", help="only these users; erased ones are left out")
    parser.add_argument("--version", help="use this version instead of the active one")
    lists = parser.add_argument_group("list options, as over HTTP")
    actions = {"category": "append", "exclude": "append", "only": "append", "where": "append"}
    for name, field in ListParameters.model_fields.items():
        if name != "cursor":
            flags = ("-k", "--k") if name == "k" else (f"--{name.replace('_', '-')}",)
            action = "store_true" if field.annotation is bool else actions.get(name, "store")
            lists.add_argument(*flags, action=action, default=argparse.SUPPRESS, help=field.description)


def run(arguments: argparse.Namespace) -> None:
    from idfree.export import export_lists, without_erased
    from model.versions import open_version
    from service.store import open_folder_store
    from service.store.replay import load_state
    from training.files.read import read_user_ids
    from training.files.write import check_table_path, write_table

    given = {name: value for name, value in vars(arguments).items() if name in ListParameters.model_fields}
    try:
        parameters = ListParameters.model_validate(given)
    except ValidationError as error:
        raise InputError(describe(error.errors())) from None
    check_table_path(arguments.out)
    named = read_user_ids(arguments.users) if arguments.users else None
    bundle = open_version(arguments.models, arguments.version)
    with open_folder_store(arguments.models, arguments.store) as store:
        state, _ = load_state(bundle, store)
        users = list(state.user_ids()) if named is None else without_erased(named, state, store)
    table = export_lists(state, users, parameters.options(), parameters.details)
    write_table(table, arguments.out)
    erased = f", leaving out {len(named) - len(users):,} erased" if named and len(named) > len(users) else ""
    print(f"Wrote {len(table):,} rows for {len(users):,} users to {arguments.out}{erased}")
