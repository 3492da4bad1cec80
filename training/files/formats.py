"""Any supported file as batches of text cells, each row with its line number."""

import gzip
import io
import itertools
import json
import re
import zlib
from collections.abc import Iterator
from typing import IO, Any, cast

import orjson
import polars as pl
from tqdm import tqdm

from training.files.columns import Roles
from training.files.delimited import BROKEN, blocks, read_delimited
from training.files.header import SEARCHED_ROWS, best_header, column_names
from training.files.summary import LINE, FileReport, quoted
from training.files.values import structured

BATCH_ROWS = 500_000
SPREADSHEETS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


def read_batches(report: FileReport, roles: Roles, encoding: str | None) -> Iterator[pl.DataFrame]:
    """The format is told from the first bytes, whatever the file is called."""
    try:
        with report.path.open("rb") as file:
            stream = cast(io.BufferedReader, gzip.open(file)) if file.peek(2)[:2] == b"\x1f\x8b" else file  # noqa: SIM115
            magic = stream.peek(4)[:4]
            if magic == b"PAR1":
                yield from _parquet(stream.read() if stream is not file else file, report)
            elif magic in SPREADSHEETS:
                yield from _spreadsheet(stream.read(), roles, report)
            else:
                text = io.TextIOWrapper(stream, encoding or json.detect_encoding(magic))
                yield from _text(_with_progress(blocks(text), file, report), roles, report)
    except UnicodeError:
        raise report.error(
            f"the text is not {encoding or 'UTF-8'}. Name its encoding, as in --encoding {roles.kind}=cp1252 "
            "(Western Windows and Excel; also Latin-1), or save it as UTF-8"
        ) from None
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise report.error(f"the gzip data is damaged or cut short ({error})") from None
    except OSError as error:
        raise report.error(f"cannot read the {roles.kind} file: {error.strerror or error}") from None


def _with_progress(text: Iterator[str], file: IO[bytes], report: FileReport) -> Iterator[str]:
    size = report.path.stat().st_size
    with tqdm(total=size, desc=f"Reading {report.path.name}", unit="B", unit_scale=True, delay=2, leave=False) as bar:
        for block in text:
            yield block
            if file.seekable():
                bar.update(file.tell() - bar.n)


def _text(text: Iterator[str], roles: Roles, report: FileReport) -> Iterator[pl.DataFrame]:
    first = next(text, "").removeprefix("\ufeff")
    opening = re.sub(r"\A(\s*(```|//|#).*)*\s*", "", first[:1000])
    if not first.strip():
        raise report.error("the file is empty")
    if opening.startswith("<"):
        raise report.error("this is XML or a web page; export the table as CSV, TSV, Parquet, JSON Lines or xlsx")
    if opening.startswith("[") and opening[1:].lstrip().startswith(("{", "]")):
        report.format = "JSON"
        try:
            records = orjson.loads(first + "".join(text))
        except orjson.JSONDecodeError as error:
            raise report.error(f"not valid JSON: {error}") from None
        yield _records(records).with_row_index(LINE, 1)
    elif re.match(r"""\{\s*['"}]""", opening):
        report.format = "JSON Lines"
        line = 1
        for block in itertools.chain([first], text):
            yield _json_lines(block, roles).with_row_index(LINE, line)
            line += block.count("\n")
    else:
        yield from read_delimited(first, text, roles, report)


def _json_lines(block: str, roles: Roles) -> pl.DataFrame:
    """A row for each line. Catalogues go through Python, since their nested fields differ from row to row."""
    if roles.kind == "interactions":
        data = block.encode()
        try:
            schema = pl.scan_ndjson(data, infer_schema_length=None).collect_schema()
            frame = pl.read_ndjson(data, schema=dict.fromkeys(schema, pl.String))
            if len(frame) == block.count("\n"):
                frame.columns = column_names(frame.columns)
                return frame
        except pl.exceptions.PolarsError:
            pass
    return _records([_json_record(line) for line in block.split("\n")[:-1]])


def _json_record(line: str) -> Any:
    try:
        return orjson.loads(line.strip().rstrip(",") or "{}")
    except orjson.JSONDecodeError:
        # Python's json writes NaN, and Amazon's older metadata is Python literals.
        return structured(line.strip().lstrip("\ufeff"))


def _records(records: list[Any]) -> pl.DataFrame:
    broken = [not isinstance(record, dict) for record in records]
    records = [{} if bad else record for record, bad in zip(records, broken, strict=True)]
    keys = list(dict.fromkeys(itertools.chain.from_iterable(records)))
    columns = {
        name: pl.Series([_cell(record.get(key)) for record in records], dtype=pl.String)
        for name, key in zip(column_names([str(key) for key in keys]), keys, strict=True)
    }
    return pl.DataFrame({**columns, BROKEN: pl.Series(broken, dtype=pl.Boolean)})


def _cell(value: Any) -> str | None:
    if value is None or isinstance(value, str):
        return value
    if value in ([], {}) or value != value:
        return None
    return json.dumps(value, ensure_ascii=False, default=str)


def _parquet(source: bytes | IO[bytes], report: FileReport) -> Iterator[pl.DataFrame]:
    report.format = "Parquet"
    try:
        table = pl.scan_parquet(source)
        for start in range(0, max(table.select(pl.len()).collect().item(), 1), BATCH_ROWS):
            batch = table.slice(start, BATCH_ROWS).collect()
            batch.columns = column_names(batch.columns)
            yield pl.DataFrame([_as_text(column) for column in batch]).with_row_index(LINE, start + 1)
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        raise report.error(f"cannot read it as Parquet: {str(error).splitlines()[0]}") from None


def _as_text(column: pl.Series) -> pl.Series:
    if column.dtype.is_nested():
        return pl.Series(column.name, [_cell(value) for value in column.to_list()], pl.String)
    if column.dtype.is_float():
        return column.fill_nan(None).cast(pl.String).str.strip_suffix(".0")
    if column.dtype == pl.Duration:
        return column.dt.total_seconds().cast(pl.String)
    if column.dtype == pl.Binary:
        return pl.Series(column.name, [value and value.hex() for value in column.to_list()], pl.String, strict=False)
    return column.cast(pl.String)


def _spreadsheet(data: bytes, roles: Roles, report: FileReport) -> Iterator[pl.DataFrame]:
    """The sheet with the best header, and those that continue it under the same one."""
    import fastexcel

    report.format = "spreadsheet"
    try:
        book = fastexcel.read_excel(data)
        sheets = {
            name: pl.DataFrame(book.load_sheet(name, header_row=None, skip_rows=0, dtypes="string"))
            for name in book.sheet_names
        }
    except fastexcel.FastExcelError as error:
        raise report.error(f"not a readable spreadsheet; unpack it if it is a zip archive ({error})") from None
    found = {name: best_header(sheet.head(SEARCHED_ROWS).rows(), roles) for name, sheet in sheets.items() if len(sheet)}
    if not found:
        raise report.error("the file is empty")
    headers = {name: column_names(sheets[name].row(index)) for name, (_, _, index) in found.items()}

    def merit(name: str) -> tuple[bool, int]:
        has_users = bool(Roles("interactions", roles.overrides).candidates("user_id", headers[name]))
        return found[name][0] > 0 and has_users == (roles.kind == "interactions"), found[name][0]

    header = headers[max(found, key=merit)]
    used = [name for name in found if headers[name] == header]
    if len(found) > 1:
        report.notes.append(f"read {quoted(used)} of the sheets {quoted(list(found))}; lines are counted across them")
    offset = 1
    for name in used:
        sheets[name].columns = header
        yield sheets[name].with_row_index(LINE, offset).slice(found[name][2] + 1)
        offset += len(sheets[name])
