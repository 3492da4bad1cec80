"""The options that say how to read the files. Imports no table library, so `--help` stays quick."""

import argparse
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from model.errors import InputError
from training.files.columns import SPELLINGS, Kind


@dataclass(frozen=True)
class FileOptions:
    # Role to column name. "item_id" applies to each file that has the column, "items.item_id" to one file.
    columns: Mapping[str, str] = field(default_factory=dict)
    # By file ("items", "interactions"), or under "" for both.
    encodings: Mapping[str, str] = field(default_factory=dict)
    text: tuple[str, ...] = ()
    dates: Literal["day-first", "month-first"] | None = None
    images: Path | None = None
    image_hosts: tuple[str, ...] = ()
    image_cache: Path = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache").expanduser() / "idfree" / "images"

    def __post_init__(self) -> None:
        for name in self.columns:
            kind, _, role = name.rpartition(".")
            roles = dict.fromkeys(role for each, table in SPELLINGS.items() if kind in ("", each) for role in table)
            if role not in roles:
                choices = ", ".join(roles) or "items.ROLE, interactions.ROLE"
                raise InputError(f"--column {name}: no such role; choose from {choices}")
        for kind, encoding in self.encodings.items():
            if kind not in ("", *SPELLINGS):
                raise InputError(f"--encoding {kind}={encoding}: write NAME, items=NAME or interactions=NAME")
            try:
                "a".encode(encoding)
            except LookupError:
                raise InputError(f"--encoding {encoding}: no such encoding; try cp1252 or shift_jis") from None

    def overrides(self, kind: Kind) -> dict[str, str]:
        """The columns that the user named for this file, by role."""
        named = {role: self.columns.get(f"{kind}.{role}", self.columns.get(role)) for role in SPELLINGS[kind]}
        return {role: name for role, name in named.items() if name is not None}

    def encoding(self, kind: Kind) -> str | None:
        return self.encodings.get(kind, self.encodings.get(""))


def add_file_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("files").add_argument
    add("--interactions", type=Path, metavar="F", help="who did what: CSV, TSV, Parquet, JSON Lines, xlsx or gzip")
    add("--items", type=Path, metavar="F", help="the catalogue, in any of the same formats")
    add(
        "--column",
        action="append",
        default=[],
        metavar="ROLE=NAME",
        help="the column for a role, as in item_id=SKU; items.item_id=SKU is for one file; rating= uses none",
    )
    add("--text", action="append", default=[], metavar="COLUMNS", help="item columns that make the text, with commas")
    add(
        "--encoding",
        action="append",
        default=[],
        metavar="[FILE=]NAME",
        help="for text that is not UTF-8: cp1252 for both files, items=cp1252 or interactions=cp1252 for one",
    )
    add("--dates", choices=["day-first", "month-first"], help="how to read 01/02/2024 where the file cannot tell")
    add("--images", type=Path, metavar="DIR", help="pictures named by item id (default: images/ beside the items file)")
    add("--image-host", action="append", default=[], metavar="HOST", help="fetch picture URLs on this host; repeatable")


def file_options(arguments: argparse.Namespace) -> FileOptions:
    for pair in arguments.column:
        if "=" not in pair:
            raise InputError(f"--column {pair}: write ROLE=NAME, as in item_id=SKU")
    return FileOptions(
        columns=dict(pair.split("=", 1) for pair in arguments.column),
        encodings=dict(pair.rpartition("=")[::2] for pair in arguments.encoding),
        text=tuple(name.strip() for names in arguments.text for name in names.split(",") if name.strip()),
        dates=arguments.dates,
        images=arguments.images,
        image_hosts=tuple(arguments.image_host),
    )
