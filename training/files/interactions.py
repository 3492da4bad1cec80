"""The interactions file: who did what to which item, and when."""

import re
from dataclasses import dataclass

import polars as pl

from training.files.arguments import FileOptions
from training.files.columns import SPELLINGS, Roles, key, named
from training.files.rows import read_rows, refuse_if_empty, require_columns
from training.files.summary import LINE, FileReport, quoted
from training.files.times import cut_times, settle_times
from training.files.values import (
    NULLS,
    Categories,
    category,
    distinct_texts,
    identifiers,
    is_placeholder,
    map_distinct,
    numbers,
)

SPLITS = {
    **dict.fromkeys(["train", "training", "0"], "train"),
    **dict.fromkeys(["valid", "validation", "val", "dev", "1"], "valid"),
    **dict.fromkeys(["test", "testing", "2"], "test"),
}
# With more unreadable times or splits than this, the column is misunderstood and the file is refused.
UNREADABLE_SHARE = 0.1
ORDER_ROLES = ("quantity", "cancelled", "order_status")
UNDONE = r"(?i)^(wc-)?(refunded|voided|cancell?ed|failed|returned)$"
EMAILS = "email customer_email billing_email email_billing"


@dataclass
class Log:
    """Interactions whose item column is not chosen yet."""

    # `LINE`, the columns of `INTERACTIONS` that the file has but for item_id, and `item_columns`.
    frame: pl.DataFrame
    # The file's name for each column that could be the item id, to its name in `frame`.
    item_columns: dict[str, str]


def read_interactions(report: FileReport, options: FileOptions) -> Log:
    roles = Roles("interactions", options.overrides("interactions"))
    cells, times = _load(report, roles, options)
    # A column without a value gives way to the next spelling.
    filled = [name for name in cells.columns if cells[name].count()]

    def find(role: str) -> list[str]:
        return roles.candidates(role, filled) or roles.candidates(role, report.header)

    frame = cells.select(LINE).with_columns(user_id=_users(cells, find("user_id"), roles, report))
    item_columns = {name: f"item {number}" for number, name in enumerate(find("item_id"))}
    frame = frame.with_columns(cells[name].alias(short) for name, short in item_columns.items())
    report.columns["item_id"] = list(item_columns)
    for role in ("event_type", "rating", "split", *ORDER_ROLES, "item_name"):
        for name in roles.candidates(role, filled)[:1]:
            report.columns[role] = [name]
            frame = frame.with_columns(cells[name].alias(role))
    if "timestamp" in report.columns:
        frame = frame.with_columns(timestamp=settle_times(times, report.columns["timestamp"][0], options.dates, report))
    del cells, times
    frame = _with_order_events(frame, report)
    _note_unused(report)
    frame = report.skip(frame, pl.col("user_id").is_null(), "no user id")
    frame = _checked_times(frame, report)
    frame = _checked_splits(_with_ratings(frame, report), report)
    refuse_if_empty(frame, report)
    return Log(frame, item_columns)


def labels(values: pl.Series) -> pl.Series:
    return values.str.normalize("NFKC").str.to_lowercase().str.strip_chars_end(".")


def _load(report: FileReport, roles: Roles, options: FileOptions) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The known columns, each distinct value stored once, and the parts of the times."""
    batches, times = [], []
    cell_types, time_types = Categories(category), Categories(category)
    for batch in read_rows(report, roles, options):
        if "JSON" not in report.format:
            require_columns(report, roles)
        batch = _filled_down(batch, roles)
        dates = roles.candidates("timestamp", batch.columns)
        if "timestamp" not in report.columns and (filled := [name for name in dates if batch[name].count()]):
            report.columns["timestamp"] = filled[:1] + (named(filled, "time") if key(filled[0]) == "date" else [])
        times.append(batch.select(LINE))
        if names := [name for name in report.columns.get("timestamp", []) if name in batch.columns]:
            times[-1] = times[-1].hstack(cut_times(_time_cells(batch, names), time_types))
        known = sorted(
            {name for role in SPELLINGS[roles.kind] for name in roles.candidates(role, batch.columns)} - set(dates)
        )
        batches.append(batch.select(LINE, *(pl.col(name).cast(cell_types[name]) for name in known)))
    require_columns(report, roles)
    return pl.concat(batches, how="diagonal"), pl.concat(times, how="diagonal")


def _time_cells(batch: pl.DataFrame, names: list[str]) -> pl.Series:
    cells = batch[names[0]]
    if len(names) == 1:
        return cells
    # A spreadsheet gives the date a midnight, and the time of day a date in 1899.
    clock = batch[names[1]].str.replace(r"^1899-\S+ ", "")
    return (cells.str.strip_suffix(" 00:00:00") + " " + clock).fill_null(cells)


def _filled_down(batch: pl.DataFrame, roles: Roles) -> pl.DataFrame:
    """Shopify gives an order's details on the first of its lines only."""
    order = named(batch.columns, "name")
    if not order or not named(batch.columns, "lineitem_name lineitem_sku"):
        return batch
    details = {
        name for role in ("user_id", "timestamp", *ORDER_ROLES[1:]) for name in roles.candidates(role, batch.columns)
    }
    return batch.with_columns(pl.col(name).forward_fill().over(order[0]) for name in details)


def _users(cells: pl.DataFrame, names: list[str], roles: Roles, report: FileReport) -> pl.Series:
    report.columns = {"user_id": names[:1], **report.columns}
    users, kind = cells[names[0]], category()
    distinct = distinct_texts(users)
    if not identifiers(distinct).equals(distinct):
        users = map_distinct(users, lambda ids: identifiers(ids).cast(kind))
    emails = [name for name in named(names, EMAILS) if name != names[0]]
    if emails and key(names[0]) == "customerid":
        # WooCommerce calls every guest customer 0.
        guests = map_distinct(users, lambda ids: ids == "0").fill_null(True)
        report.record("kept", f"guests, known by {emails[0]!r}", cells[LINE].filter(guests))
        return cells[emails[0]].cast(pl.String).cast(users.dtype).zip_with(guests, users)
    if distinct.is_in(NULLS).any():
        nobody = map_distinct(users, lambda ids: ids.is_in(NULLS)).fill_null(False)
        report.record("kept", "the user id spells null, and counts as one user", cells[LINE].filter(nobody))
    if len(names) > 1:
        report.notes.append(f"the user could also be {quoted(names[1:])}: choose with --column user_id=NAME")
    return users


def _note_unused(report: FileReport) -> None:
    used = {name for names in report.columns.values() for name in names}
    dated = r"(?i:date|time|\b(?:day|when|datum|fecha)\b)|[_ ][aA]t$|[a-z]At$|[_ ]on$"
    if unused := [name for name in report.header if name not in used and re.search(dated, name)]:
        report.notes.append(f"not used as the time: {quoted(unused)}; choose one with --column timestamp=NAME")
    if "timestamp" not in report.columns:
        report.notes.append("no timestamps: trends and the order of histories are unknown")
    if others := [name for name in report.header if name not in used and name not in unused]:
        report.notes.append(f"other columns: {quoted(others, 12)}")


def _with_order_events(frame: pl.DataFrame, report: FileReport) -> pl.DataFrame:
    """A file with quantities and no event types lists the lines of orders."""
    if "quantity" in frame.columns and "event_type" not in frame.columns:
        undone = map_distinct(frame["quantity"], numbers) < 0
        if "cancelled" in frame.columns:
            undone |= frame["cancelled"].is_not_null()
        if "order_status" in frame.columns:
            undone |= map_distinct(frame["order_status"], lambda text: text.str.contains(UNDONE)).fill_null(False)
        report.notes.append("each row is a purchase, or a return if its quantity is negative or its order undone")
        kinds = pl.when(undone).then(pl.lit("return")).otherwise(pl.lit("purchase"))
        frame = frame.with_columns(event_type=kinds.cast(category()))
    else:
        for role in ORDER_ROLES:
            report.columns.pop(role, None)
    return frame.drop(ORDER_ROLES, strict=False)


def _skip_unreadable(frame: pl.DataFrame, where: pl.Expr, role: str, reason: str, report: FileReport) -> pl.DataFrame:
    kept = report.skip(frame, where, reason, show=role if role == "split" else None)
    if len(frame) - len(kept) > max(UNREADABLE_SHARE * len(frame), 1):
        raise report.error(
            f"in {len(frame) - len(kept):,} of {len(frame):,} rows, {report.findings[-1]}. Correct "
            f"{report.columns[role][0]!r}, name another column with --column {role}=NAME, or none with --column {role}="
        )
    return kept


def _checked_times(frame: pl.DataFrame, report: FileReport) -> pl.DataFrame:
    if "timestamp" not in frame.columns:
        return frame
    time = pl.col("timestamp")
    frame = _skip_unreadable(frame, time.is_nan(), "timestamp", "the timestamp is no date from 1970 to 2100", report)
    report.record("kept", "no timestamp, so taken as the oldest", frame[LINE].filter(frame["timestamp"].is_null()))
    if frame["timestamp"].count():
        ends = frame.select(pl.concat([time.min(), time.max()]).cast(pl.Int64)).to_series()
        first, last = pl.from_epoch(ends).dt.strftime("%Y-%m-%d %H:%M")
        report.notes.append(f"from {first} to {last} UTC")
    return frame


def _with_ratings(frame: pl.DataFrame, report: FileReport) -> pl.DataFrame:
    if "rating" not in frame.columns:
        return frame
    cells = frame["rating"]
    ratings = map_distinct(cells, lambda text: numbers(text.str.replace(r" (out of \d+ )?stars?$", ""), report))
    misfits = ratings.is_null() & ~map_distinct(cells, is_placeholder).fill_null(True)
    report.record("kept", "the rating is no number, so unrated", frame[LINE].filter(misfits), cells.filter(misfits))
    return frame.with_columns(rating=ratings.cast(pl.Float32))


def _checked_splits(frame: pl.DataFrame, report: FileReport) -> pl.DataFrame:
    if "split" not in frame.columns:
        return frame

    def convert(text: pl.Series) -> pl.Series:
        return labels(identifiers(text)).replace_strict(SPLITS, default=None, return_dtype=pl.String)

    frame = frame.with_columns(known=map_distinct(frame["split"], convert))
    misfits = pl.col("known").is_null() & pl.col("split").is_not_null()
    frame = _skip_unreadable(frame, misfits, "split", "the split is not train, valid or test", report)
    return frame.drop("split").rename({"known": "split"})
