"""Delimited text, a block at a time: Polars where each line is a regular row, the csv module where not."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import TextIO

import polars as pl

from training.files.columns import HEADERLESS, Roles
from training.files.header import SEARCHED_ROWS, best_header, column_names, widest_row
from training.files.summary import LINE, FileReport

SEPARATORS = {",": "commas", "\t": "tabs", ";": "semicolons", "|": "bars", "::": "::", " ": "spaces"}
BLOCK_CHARACTERS = 8 << 20
CELL_CHARACTERS = 16 << 20
# Set on a row that could not be split into the header's columns.
BROKEN = " broken"
# Parsers take one character as the separator, so it stands in for "::".
UNIT_SEPARATOR = "\x1f"


@dataclass
class Dialect:
    separator: str
    names: list[str]
    # Lines before the first row of data.
    start: int


def blocks(stream: TextIO) -> Iterator[str]:
    """Whole lines, several megabytes at a time."""
    while block := stream.read(BLOCK_CHARACTERS):
        block += stream.readline()
        yield block if block.endswith("\n") else block + "\n"


def read_delimited(first: str, rest: Iterator[str], roles: Roles, report: FileReport) -> Iterator[pl.DataFrame]:
    csv.field_size_limit(CELL_CHARACTERS)
    dialect = _detect(first.split("\n", SEARCHED_ROWS)[:-1], roles, report)
    line = dialect.start + 1
    block: str | None = first.split("\n", dialect.start)[-1]
    while block is not None:
        frame, lines = _parse_regular(block, dialect), block.count("\n")
        if frame is None:
            frame, lines, strays = _parse_irregular(block, rest, dialect)
            report.record("kept", "the quotation marks are irregular", pl.Series(strays, dtype=pl.UInt32) + line)
        yield frame.with_columns(pl.col(LINE) + line)
        line += lines
        block = next(rest, None)


def _split(line: str, separator: str) -> list[str]:
    """One line on its own. Quotation marks that do not enclose a cell are part of its text."""
    if separator == "::":
        return line.split(separator)
    unpadded = re.sub(f'" +(?={re.escape(separator)}|$)', '"', line)
    for escape in (None, "\\"):
        with suppress(csv.Error):
            cells = csv.reader([unpadded], delimiter=separator, escapechar=escape, skipinitialspace=True, strict=True)
            return next(cells, [])
    if line.startswith('"') and line.endswith('"') and f'"{separator}"' in line:
        return line[1:-1].split(f'"{separator}"')
    return [cell[1:-1] if re.fullmatch('"[^"]*"', cell) else cell for cell in line.split(separator)]


def _detect(lines: list[str], roles: Roles, report: FileReport) -> Dialect:
    """The separator is the one that reveals the most known column names."""
    tables = {separator: [_split(line[:100_000], separator) for line in lines] for separator in SEPARATORS}
    headers = {separator: best_header(rows, roles) for separator, rows in tables.items()}
    # Spaces would find words in any title, so they count only when every word is a known name.
    if headers[" "][0] < max(headers[" "][1], 2):
        del headers[" "], tables[" "]
    separator = max(headers, key=lambda each: headers[each][:2] if each != " " else (headers[each][0] - 1.5, 0))
    known, _, index = headers[separator]
    if not known:
        widths = {each: widest_row(rows)[0] for each, rows in tables.items()}
        separator = "::" if widths["::"] > 1 else max(widths, key=widths.__getitem__)
        index = widest_row(tables[separator])[1]
    cells = tables[separator][index]
    report.format = f"text separated by {SEPARATORS[separator]}"
    if not known and (names := _headerless(cells, separator, roles)):
        report.format += ", no header"
        return Dialect(separator, names, index)
    if index:
        report.notes.append(f"the header is on line {index + 1}")
    return Dialect(separator, column_names(cells), index + 1)


def _headerless(cells: list[str], separator: str, roles: Roles) -> list[str]:
    """Names for a file whose first row is data; none where that is not plain to see."""
    numbers = [str(number) for number in range(1, len(cells) + 1)]
    if any(name.isdigit() for name in roles.overrides.values()):
        return numbers
    like_ratings = roles.kind == "interactions" and re.fullmatch(r"\d\d?(\.\d+)? \d{9,13}", " ".join(cells[2:]))
    names: tuple[str, ...] = ()
    if separator == "::" or like_ratings:
        names = HEADERLESS[roles.kind]
    elif roles.kind == "items" and len(cells) > 1 and cells[0].isdigit() and any(map(str.isalpha, cells[1])):
        names = HEADERLESS["items"][:2]
    return [*names[: len(cells)], *numbers[len(names) :]] if names else []


def _parse_regular(block: str, dialect: Dialect) -> pl.DataFrame | None:
    """None unless every line is one row, no wider than the header."""
    separator, quote = dialect.separator, '"' if '"' in block else None
    if separator == "::":
        block, separator, quote = block.replace("::", UNIT_SEPARATOR), UNIT_SEPARATOR, None
    if separator == " " or (quote and not _plainly_quoted(block, separator)):
        return None
    # Polars takes the width from the first line, which may be short or blank.
    header = separator.join(map(str, range(len(dialect.names)))) + "\n"
    try:
        frame = pl.read_csv((header + block).encode(), separator=separator, quote_char=quote, infer_schema=False)
    except pl.exceptions.PolarsError:
        return None
    frame.columns = dialect.names
    return frame.with_row_index(LINE) if len(frame) == block.count("\n") else None


def _plainly_quoted(block: str, separator: str) -> bool:
    """Whether every quotation mark belongs to a quoted cell that ends on its own line."""
    escaped = f"\\x{ord(separator):02x}"
    cell = f'(?:"(?:[^"\\n]|"")*"|[^"\\n{escaped}]*)'
    return bool(pl.Series([block]).str.contains(f"^(?:{cell}[\\n{escaped}])*$").item())


def _parse_irregular(block: str, rest: Iterator[str], dialect: Dialect) -> tuple[pl.DataFrame, int, list[int]]:
    """The rows, how many lines they took, and those with stray quotes. A long cell draws in the next block."""
    lines = io.StringIO(block).readlines()
    width = len(dialect.names)

    def lines_from(position: int) -> Iterator[str]:
        while True:
            if position == len(lines):
                lines.extend(io.StringIO(next(rest, "")))
                if position == len(lines):
                    return
            yield lines[position]
            position += 1

    rows: list[list[str]] = []
    starts: list[int] = []
    strays: list[int] = []
    position = 0
    while position < len(lines):
        if dialect.separator != "::":
            base = position
            reader = csv.reader(lines_from(base), delimiter=dialect.separator, skipinitialspace=True, strict=True)
            try:
                while position < len(lines):
                    rows.append(next(reader))
                    starts.append(position)
                    position = base + reader.line_num
                break
            except csv.Error:
                strays.append(position)
        # A stray quotation mark must not swallow the rows below it.
        rows.append(_split(lines[position].rstrip("\n"), dialect.separator))
        starts.append(position)
        position += 1
    # Empty cells past the header are harmless where every row has them; in one row they mean that it has shifted.
    usual = Counter(map(len, filter(None, rows))).most_common(1)
    harmless = {width, *(length for length, _ in usual)}
    broken = [len(row) > width and bool("".join(row[width if len(row) in harmless else 0 :]).strip()) for row in rows]
    rows = [row if len(row) == width else (row + [""] * width)[:width] for row in rows]
    frame = pl.DataFrame(rows, schema=dict.fromkeys(dialect.names, pl.String), orient="row")
    marks = pl.Series(LINE, starts, pl.UInt32), pl.Series(BROKEN, broken, pl.Boolean)
    return frame.with_columns(marks), len(lines), strays
