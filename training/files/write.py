"""Write a table as Parquet, or as CSV that a spreadsheet cannot run."""

import os
from pathlib import Path

import polars as pl
import polars.selectors as cs

from model.errors import InputError

SEPARATORS = {".csv": ",", ".tsv": "\t"}
# Spreadsheets skip leading spaces, some take full-width signs for plain ones, and where the list separator is a
# semicolon they start a new cell after one.
FORMULA = r"(^|[;\t\r\n])(\s*[=+\-@\uff1d\uff0b\uff0d\uff20])"
NEGATIVE_INTEGER = r"^'(-\d+)$"


def check_table_path(path: Path) -> None:
    """Refuse a path that `write_table` would, before the work of making the table."""
    if path.suffix.lower() not in (".parquet", *SEPARATORS):
        raise InputError(f"{path}: name the output .parquet, .csv or .tsv")
    if not path.parent.is_dir() or path.is_dir():
        raise InputError(f"{path}: not a file in an existing folder")


def write_table(frame: pl.DataFrame | pl.LazyFrame, path: Path) -> None:
    """The suffix chooses the format. An existing file is replaced only by a whole one."""
    check_table_path(path)
    partial = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        if separator := SEPARATORS.get(path.suffix.lower()):
            text = (cs.string() | cs.categorical() | cs.enum()).cast(pl.String)
            guarded = frame.lazy().with_columns(
                text.str.replace_all(FORMULA, "$1'$2").str.replace(NEGATIVE_INTEGER, "$1")
            )
            guarded.sink_csv(partial, separator=separator)
        else:
            frame.lazy().sink_parquet(partial)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
