"""A file's rows of data: cells trimmed, and blank rows, totals and repeated headers left out."""

import re
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import polars as pl

from training.files.arguments import FileOptions
from training.files.columns import REQUIRED, Roles
from training.files.delimited import BROKEN
from training.files.formats import read_batches
from training.files.summary import LINE, FileReport, quoted

# Each row's position among the rows of data, from 0.
ROW = " row"
PADDING = " \t\n\r\0\x1a\xa0\u2007\u202f\u3000\u200b\ufeff"
TOTALS = {"total", "totals", "grand total", "sum", "summe", "gesamt", "totaal", "totale", "合計", "合计", "итого"}


def read_rows(report: FileReport, roles: Roles, options: FileOptions) -> Iterator[pl.DataFrame]:
    """Batches of text cells, null where empty, with `LINE` and `ROW`. Their columns can differ in JSON."""
    batches = _ahead(map(_trimmed, read_batches(report, roles, options.encoding(roles.kind))))
    batch = next(batches, None)
    while batch is not None:
        following = next(batches, None)
        names = [name for name in batch.columns if name not in (LINE, BROKEN)]
        report.header += [name for name in names if name not in report.header]
        if names:
            batch = _without_furniture(batch, names, following is None, report)
        batch = batch.with_row_index(ROW, report.rows)
        report.rows += len(batch)
        reason = "not a JSON object" if "JSON" in report.format else "more cells than the header has"
        yield report.skip(batch, pl.col(BROKEN), reason).drop(BROKEN)
        batch = following


def require_columns(report: FileReport, roles: Roles) -> None:
    if not report.header and report.rows:
        raise report.error("no line is a JSON object; write one object on each line, or one array of them")
    for role in REQUIRED[roles.kind]:
        if not roles.candidates(role, report.header):
            raise report.error(
                f"no {role} column among {quoted(report.header) or 'none'}. Name it with --column {role}=NAME, "
                f"or by number in a file without a header: --column {roles.kind}.{role}=1"
            )


def refuse_if_empty(frame: pl.DataFrame, report: FileReport) -> None:
    if frame.is_empty():
        reasons = "; ".join(str(finding) for finding in report.findings if finding.outcome == "skipped")
        raise report.error(f"every row was skipped: {reasons}" if report.rows else "there are no rows below the header")


def _ahead(batches: Iterator[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    """Read the next batch on another core while the caller works on this one."""
    with ThreadPoolExecutor(1) as pool:
        pending = pool.submit(next, batches, None)
        while (batch := pending.result()) is not None:
            pending = pool.submit(next, batches, None)
            yield batch


def _trimmed(batch: pl.DataFrame) -> pl.DataFrame:
    if BROKEN not in batch.columns:
        batch = batch.with_columns(pl.lit(False).alias(BROKEN))
    cells = pl.col(pl.String)
    batch = batch.with_columns(cells.str.strip_chars(PADDING).replace("", None))
    return batch.filter(pl.any_horizontal(cells.is_not_null(), pl.col(BROKEN)))


def _without_furniture(batch: pl.DataFrame, names: list[str], last: bool, report: FileReport) -> pl.DataFrame:
    # Exports that were joined end to end repeat their header.
    headers = pl.all_horizontal(pl.col(name).eq_missing(name) for name in names[:3])
    unwanted = {"the header again": headers}
    if last and len(batch) > 1 and _is_footer([cell for cell in batch.select(names).row(-1) if cell]):
        unwanted["a totals row or footer"] = pl.col(LINE) == batch[LINE][-1]
    if len(batch) > 1 and not report.rows and _is_units(batch.select(names).row(0)):
        unwanted["a row of units"] = pl.col(LINE) == batch[LINE][0]
    for reason, where in unwanted.items():
        if len(lines := batch.select(pl.col(LINE).filter(where)).to_series()):
            report.record("ignored", reason, lines)
            batch = batch.filter(~where)
    return batch


def _is_units(cells: tuple[str | None, ...]) -> bool:
    """Dashes, or Markdown's rule, under most of the names, the first among them."""
    dashes = [bool(re.fullmatch(r":?-+:?", cell)) for cell in cells if cell]
    return sum(dashes) > len(dashes) / 2 and dashes[0]


def _is_footer(cells: list[str]) -> bool:
    words = [cell.lower().rstrip(":") for cell in cells if any(map(str.isalpha, cell))]
    return cells == ["```"] or (len(words) == 1 and words[0] in TOTALS)
