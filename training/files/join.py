"""Match the ids in the interactions to the catalogue's."""

import polars as pl

from model.errors import InputError
from training.files.summary import EXAMPLES, LINE, FileReport, quoted
from training.files.values import identifiers, map_distinct

MINIMUM_JOINED = 0.2
ROUNDED = r"^\d([.,]\d+)?E\+\d\d$"
# What may have happened to ids on one side, and how to undo it on both to see whether it did.
CAUSES = {
    "one file has lost its leading zeros, as happens in a spreadsheet": pl.first().str.strip_chars_start("0"),
    "the ids differ in letter case": pl.first().str.to_lowercase(),
    "one file writes the ids as decimal numbers": pl.first().str.replace(r"[.,]0+$", ""),
    "one file adds a prefix to the ids": pl.first().str.replace(r"^.*\D0*(\d+)$|^0+", "$1"),
    "the ids differ in spaces or punctuation": pl.first().str.replace_all(r"[\W_]", ""),
}


def best_pair(sides: dict[str, pl.Series], pools: dict[str, pl.Series]) -> tuple[str, str]:
    """The column of `sides` and that of `pools` that join the most rows; among equals, the first."""
    joined = {}
    for ours, cells in sides.items():
        counts = cells.alias("id").value_counts()
        ids = identifiers(counts["id"].cast(pl.String))
        for theirs, pool in pools.items():
            joined[ours, theirs] = counts["count"].filter(ids.is_in(pool.implode())).sum()
    return max(joined, key=joined.__getitem__)


def resolve(frame: pl.DataFrame, column: str, names: pl.DataFrame | None, report: FileReport) -> pl.DataFrame:
    """Add `item_id`, with aliases followed, and `listed`. `names` has each `name` for an `id`, and its `title`."""
    cells = frame[column]
    rounded = map_distinct(cells, lambda ids: ids.str.contains(ROUNDED)).fill_null(False)
    reason = "a spreadsheet has rounded the item id; export it again with ids as text"
    report.record("kept", reason, frame[LINE].filter(rounded), cells.filter(rounded))
    if names is None:
        frame = frame.with_columns(item_id=map_distinct(cells, identifiers), listed=True)
        if "item_name" in frame.columns:
            frame = frame.with_columns(pl.col("item_id").fill_null(pl.col("item_name").cast(pl.String)))
        return report.skip(frame, pl.col("item_id").is_null(), "no item id")

    def own_id(ids: pl.Series) -> pl.Series:
        return identifiers(ids).replace_strict(names["name"], names["id"], default=None, return_dtype=pl.String)

    ids = map_distinct(cells, own_id)
    if "item_name" in frame.columns:
        by_title = map_distinct(frame["item_name"], lambda titles: _by_title(titles, names))
        report.record("kept", "matched by product name", frame[LINE].filter(ids.is_null() & by_title.is_not_null()))
        ids = ids.fill_null(by_title)
    listed = ids.is_not_null()
    if not listed.all():
        ids = ids.fill_null(map_distinct(cells, identifiers))
    return report.skip(frame.with_columns(item_id=ids, listed=listed), pl.col("item_id").is_null(), "no item id")


def _by_title(lines: pl.Series, names: pl.DataFrame) -> pl.Series:
    """Shopify names an order's line `Title` or `Title - Variant`. A title that two products share names neither."""
    titles = names.select("title", "id").drop_nulls().unique().unique("title", keep="none")
    whole, shortened = (
        text.replace_strict(titles["title"], titles["id"], default=None, return_dtype=pl.String)
        for text in (lines, lines.str.replace(r"^(.*) - .*$", "$1"))
    )
    return whole.fill_null(shortened)


def check_join(frame: pl.DataFrame, known: pl.Series, reports: dict[str, FileReport]) -> int:
    """How many rows name an item outside the catalogue. Too many, and the files are refused."""
    outside = frame.select(LINE, "item_id").filter(~frame["listed"])
    if outside.is_empty():
        return 0
    strangers = outside["item_id"].unique(maintain_order=True)
    cause = _likely_cause(strangers, known)
    if len(frame) - len(outside) < MINIMUM_JOINED * len(frame):
        sides = [
            f"  {report.path}, column {report.columns['item_id'][0]!r}: {quoted(ids.head(EXAMPLES).to_list())}"
            for report, ids in ((reports["interactions"], strangers), (reports["items"], known))
        ]
        cause = cause or "the files use different kinds of id (choose with --column item_id=NAME), or are unrelated"
        opening = f"only {len(frame) - len(outside):,} of {len(frame):,} interactions name an item in the catalogue"
        raise InputError("\n".join([opening, *sides, f"Likely cause: {cause}."]))
    report = reports["interactions"]
    reason = "the item is not in the catalogue, so it informs histories and is never recommended"
    report.record("kept", reason, outside[LINE], strangers)
    if cause:
        report.notes.append(f"likely cause of the items outside the catalogue: {cause}")
    return len(outside)


def _likely_cause(strangers: pl.Series, known: pl.Series) -> str | None:
    if strangers.str.contains(ROUNDED).sum() > len(strangers) / 2 or known.str.contains(ROUNDED).sum() > len(known) / 2:
        return "a spreadsheet has rounded long ids; export them again as text"
    for cause, undo in CAUSES.items():
        ours, theirs = (ids.to_frame().select(undo).to_series() for ids in (strangers, known))
        if ours.is_in(theirs.implode()).sum() > min(len(strangers), len(known)) / 2:
            return cause
    return None
