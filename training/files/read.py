"""Read an interactions file, an items file or both into `Tables`, with an account of what was done."""

from collections.abc import Iterable
from pathlib import Path

import polars as pl

from model.errors import InputError
from model.events import EventRules
from model.items import TEXT_FIELDS, Item
from training.dataset import INTERACTIONS, Tables
from training.files.arguments import FileOptions
from training.files.catalogue import build_items, text_fields
from training.files.columns import SPELLINGS, Roles, key
from training.files.interactions import Log, labels, read_interactions
from training.files.join import best_pair, check_join, resolve
from training.files.pictures import find_pictures
from training.files.products import ID, ItemRows, merge_products, read_item_rows
from training.files.rows import ROW, read_rows, refuse_if_empty
from training.files.summary import FileReport, Summary, quoted
from training.files.values import identifiers, map_distinct

DEFAULTS = FileOptions()


def read_tables(
    interactions: Path | None,
    items: Path | None,
    options: FileOptions = DEFAULTS,
    rules: EventRules | None = None,
    known_ids: Iterable[str] = (),
) -> tuple[Tables, Summary]:
    """Without an items file, the catalogue is the distinct ids in the order that the interactions name them.

    `known_ids` are an existing model's item ids. They stand in for the absent file in choosing the id column.
    """
    paths = {"interactions": interactions, "items": items}
    summary = Summary({kind: FileReport(Path(path)) for kind, path in paths.items() if path})
    if not summary.files:
        raise InputError("name a file with --interactions or --items")
    if not items and (options.text or options.images):
        raise InputError("--text and --images describe the catalogue, so they need --items")
    rows = read_item_rows(summary.files["items"], options) if items else None
    log = read_interactions(summary.files["interactions"], options) if interactions else None
    _check_overrides(options, summary)
    log_column, id_column = _id_columns(log, rows, known_ids, summary)
    tables = Tables(INTERACTIONS.to_frame(), [], [], [], 0, list(TEXT_FIELDS))
    names = None
    if rows:
        products, aliases = merge_products(rows, id_column)
        tables.items = build_items(products, aliases, rows, options.dates)
        tables.text_fields = text_fields(options.text, tables.items, rows.report)
        tables.source_rows, tables.item_rows_read = products[ROW].to_list(), rows.report.rows
        titles = pl.Series([item.title for item in tables.items])
        own = pl.DataFrame({"name": products[ID], "id": products[ID], "title": titles})
        names = pl.concat([own, aliases], how="diagonal")
    if log:
        tables.interactions = _finish(log, log_column, names, summary)
        _count_events(tables.interactions["event_type"], rules or EventRules(), summary)
    if rows:
        # Last, so that nothing is downloaded for files that are then refused.
        tables.images = find_pictures(products, [item.aliases for item in tables.items], rows, options)
        titled = "title" in tables.text_fields
        summary.items_unavailable = sum(not item.available for item in tables.items)
        summary.items_without_text = sum(
            not item.text(tables.text_fields) for item in tables.items if not (titled and item.title)
        )
        summary.items_without_image = tables.images.count(None)
    else:
        tables.items = [Item(id) for id in tables.interactions["item_id"].unique(maintain_order=True).to_list()]
        tables.item_rows_read = len(tables.items)
        tables.images, tables.source_rows = [None] * len(tables.items), list(range(len(tables.items)))
    summary.items = len(tables.items)
    return tables, summary


def _check_overrides(options: FileOptions, summary: Summary) -> None:
    for target, name in options.columns.items():
        only, _, role = target.rpartition(".")
        reports = [
            summary.files[k] for k in SPELLINGS if k in summary.files and only in ("", k) and role in SPELLINGS[k]
        ]
        if name and reports and not any(key(name) in map(key, report.header) for report in reports):
            headers = "; ".join(f"{report.path} has {quoted(report.header)}" for report in reports)
            raise InputError(f"--column {target}={name}: no such column. {headers}")


def _id_columns(log: Log | None, rows: ItemRows | None, known_ids: Iterable[str], summary: Summary) -> tuple[str, str]:
    """The item id's column in the interactions and in the catalogue."""
    known = {"": pl.Series([] if log and rows else list(known_ids), dtype=pl.String)}
    sides = {name: log.frame[short] for name, short in log.item_columns.items()} if log else known
    pools = rows.id_pools() if rows else known
    pair = best_pair(sides, pools) if len(sides) * len(pools) > 1 else (next(iter(sides)), next(iter(pools)))
    for kind, names, chosen in zip(SPELLINGS, (sides, pools), pair, strict=True):
        if others := [name for name in names if name != chosen]:
            why = "no other joins more rows" if (log and rows) or len(known[""]) else "it is the first choice"
            summary.files[kind].notes.append(f"the item id is {chosen!r}, not {quoted(others)}: {why}")
    return pair


def _finish(log: Log, column: str, names: pl.DataFrame | None, summary: Summary) -> pl.DataFrame:
    report = summary.files["interactions"]
    report.columns["item_id"] = [column]
    frame = resolve(log.frame, log.item_columns[column], names, report)
    refuse_if_empty(frame, report)
    if names is not None:
        summary.interactions_outside_catalogue = check_join(frame, names["name"], summary.files)
    summary.interactions, summary.interactions_kept = report.rows, len(frame)
    summary.users = frame["user_id"].n_unique()
    # Unlike a cast, this lets the rows of one user share one copy of the id.
    frame = frame.with_columns(map_distinct(frame["user_id"], pl.Series.clone))
    if "event_type" in frame.columns:
        frame = frame.with_columns(map_distinct(frame["event_type"], labels))
    return frame.select(
        name if name in frame.columns else pl.lit(None, dtype).alias(name) for name, dtype in INTERACTIONS.items()
    )


def _count_events(types: pl.Series, rules: EventRules, summary: Summary) -> None:
    counts = types.drop_nulls().value_counts().sort("count", types.name, descending=[True, False]).head(100)
    summary.event_types = dict(counts.iter_rows())
    summary.unknown_event_types = [name for name in summary.event_types if not rules.knows(name)]
    notes = summary.files["interactions"].notes
    if summary.event_types:
        notes.append("event types: " + ", ".join(f"{quoted([name])} {n:,}" for name, n in counts.head(12).iter_rows()))
    if unknown := quoted(summary.unknown_event_types, 12):
        notes.append(f"unknown event types count as views, unless event_weights is set for them: {unknown}")


def read_user_ids(path: Path, options: FileOptions = DEFAULTS) -> list[str]:
    """Distinct ids, in order, from a table with a user column or a plain list with one on each line."""
    report, roles = FileReport(path), Roles("interactions", options.overrides("interactions"))
    frame = pl.concat(read_rows(report, roles, options), how="diagonal")
    if names := roles.candidates("user_id", report.header):
        ids = frame[names[0]]
    elif len(report.header) != 1:
        raise report.error(f"no user_id column among {quoted(report.header)}")
    else:
        ids = frame[report.header[0]]
        if report.format.startswith("text") and key(ids.name) != "id":
            ids = pl.concat([pl.Series([ids.name]), ids])
    if report.count("skipped"):
        raise report.error("; ".join(map(str, report.findings)))
    return identifiers(ids.drop_nulls()).unique(maintain_order=True).to_list()
