"""`idfree serve`: answer HTTP requests."""

import argparse

from pydantic import ValidationError

from model.errors import InputError
from service.errors import describe
from service.settings import Settings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "Each option is also an environment variable, such as IDFREE_API_KEY. Give keys that way."
    for name, field in Settings.model_fields.items():
        shown = f" (default: {field.default})" if field.default and not field.is_required() else ""
        parser.add_argument(
            f"--{name.replace('_', '-')}",
            action="store_true" if field.annotation is bool else "store",
            default=argparse.SUPPRESS,
            help=f"{field.description}{shown}",
        )


def run(arguments: argparse.Namespace) -> None:
    from service.server import serve

    try:
        settings = Settings(**{name: value for name, value in vars(arguments).items() if name in Settings.model_fields})
    except ValidationError as error:
        raise InputError(describe(error.errors())) from None
    serve(settings, on_ready=lambda url: print(f"Serving on {url}", flush=True))
