"""Products as `Item`s: their text, categories and attributes."""

import gc
import re
from collections.abc import Sequence
from typing import Any

import orjson
import polars as pl

from model.items import TEXT_FIELDS, Item
from training.files.columns import attribute_name, key, named
from training.files.products import GROUP, ID, IN_STOCK, PRICE, PUBLISHED, ItemRows
from training.files.summary import LINE, FileReport, quoted
from training.files.times import iso_dates
from training.files.values import composed, is_placeholder, map_distinct, numbers, plain_text, structured, unlisted

# A column that plays one of these roles is kept as an attribute too, unless it has the role's own name.
LABEL_ROLES = ("categories", "brand", "available", "published", "stock", "stock_policy", "group_id", "aliases")
OWN_NAMES = "categories genres brand available group_id"
# Digits that name something are not an amount.
CODES = r"(^|_)(id|sku|barcode|gtin|ean|upc|isbn|mpn|asin|zip|postcode|phone)$"
DATES = (
    r"^(\d\d?[/.-]\d\d?[/.-]\d{4}|\d\d?/\d\d?/\d\d|\d{4}[/.]\d\d?[/.]\d\d?"
    r"|\d\d?[ -]\pL{3,9}[ -]\d+|\pL{3,9} \d\d?, \d{4})\b"
)
DATE_NAMES = r"date|added|created|updated|released|published|_at$"


def build_items(products: pl.DataFrame, aliases: pl.DataFrame, rows: ItemRows, dates: str | None) -> list[Item]:
    other_names = aliases.group_by("id").agg("name")
    fields = products.select(
        ID,
        title=_text(products, rows, "title"),
        description=_text(products, rows, "description"),
        categories=_categories(products, rows),
        brand=_text(products, rows, "brand"),
        available=pl.col(PUBLISHED) & pl.col(IN_STOCK).fill_null(True),
        group=GROUP,
    ).join(other_names, left_on=ID, right_on="id", how="left", maintain_order="left")
    # The collector would walk the growing list again and again, and none of these objects is in a cycle.
    collecting = gc.isenabled()
    gc.disable()
    try:
        return [
            Item(id, title, description, categories or [], brand, attributes, available, group, names or [])
            for (id, title, description, categories, brand, available, group, names), attributes in zip(
                fields.iter_rows(), _attributes(products, rows, dates), strict=True
            )
        ]
    finally:
        if collecting:
            gc.enable()


def _text(products: pl.DataFrame, rows: ItemRows, role: str) -> pl.Expr:
    names = rows.find(role)
    # Products often have one kind of description and lack another.
    if role != "description" or rows.roles.chosen(role, names):
        names = names[:1]
    texts = []
    for name in names:
        cells = products[name].str.replace_all("\\n", " ", literal=True) if rows.woocommerce else products[name]
        texts.append(plain_text(unlisted(cells, " ")))
        rows.report.columns.setdefault(role, []).append(name)
        if not texts[-1].has_nulls():
            break
    return pl.coalesce(*texts, pl.lit(""))


def _categories(products: pl.DataFrame, rows: ItemRows) -> pl.Expr:
    names = rows.find("categories")
    if not rows.roles.chosen("categories", names):
        names = [name for name in names if not (rows.woocommerce and key(name) == "type")]
        # Category numbers, such as Google's, serve only where there are no words.
        worded = [name for name in names if products[name].str.contains(r"\pL\pL|[^\x00-\x7f]").any()]
        names = named(names, "categories genres")[:1] or worded or names
    if not names:
        return pl.lit(None, pl.List(pl.String))
    rows.report.columns["categories"] = names
    parts = []
    for name in names:
        cells = unlisted(products[name], "|")
        if rows.woocommerce:
            cells = cells.str.replace_all(r"([^\\]),", "$1|").str.replace_all("\\,", ",", literal=True)
        elif re.search(r"(?i):token.seq$", name):
            # RecBole separates with spaces, but in its Amazon sets with commas between quoted names.
            commas = cells.str.contains(",", literal=True).any()
            cells = cells.str.replace_all(r"""^['"]|['"]$|['"]?, ?['"]?""" if commas else " ", "|")
        parts.append(map_distinct(cells, plain_text).replace("(no genres listed)", None))
    joined = pl.concat_str(parts, separator="|", ignore_nulls=True).str.replace_all(r" *> *", " > ")
    each = pl.element().str.strip_chars()
    return joined.str.split("|").list.eval(each.filter(each != "")).list.unique(maintain_order=True)


def _attributes(products: pl.DataFrame, rows: ItemRows, dates: str | None) -> list[dict[str, Any]]:
    report = rows.report
    used = {name for role, names in report.columns.items() if role not in LABEL_ROLES for name in names}
    used |= set(rows.find("image"))
    used -= set(report.columns.get("description", [])[1:])
    used |= set(named((name for names in report.columns.values() for name in names), OWN_NAMES))
    columns: dict[str, list[Any]] = {}
    if products[PRICE].count():
        columns["price"] = products[PRICE].to_list()
    for name in report.header:
        if name not in used and products[name].count():
            label = attribute_name(name) or "column"
            while label in columns:
                label += "_"
            iso = iso_dates(products[name], products[LINE], dates, report) if _is_dated(products[name], label) else None
            columns[label] = _typed(products[name], label, report) if iso is None else iso.to_list()
    if not columns:
        return [{} for _ in range(len(products))]
    report.notes.append(f"attributes: {quoted(list(columns))}")
    return [
        {name: value for name, value in zip(columns, values, strict=True) if value is not None}
        for values in zip(*columns.values(), strict=True)
    ]


def _is_dated(cells: pl.Series, label: str) -> bool:
    """Whether the column seems to hold dates in some form other than ISO."""
    sample = cells.drop_nulls().head(1000)
    serials = re.search(DATE_NAMES, label) and sample.str.contains(r"^[45]\d{4}(\.\d+)?$").all()
    return bool(serials or sample.str.contains(DATES).all())


def _typed(cells: pl.Series, label: str, report: FileReport) -> list[Any]:
    """Numbers in a column that is mostly numbers, flags in one of true and false, lists and objects as they are."""
    distinct = cells.drop_nulls().unique(maintain_order=True)
    stated = distinct.filter(~is_placeholder(distinct))
    if len(stated) and stated.str.to_lowercase().is_in(["true", "false"]).all():
        truth = {"true": True, "false": False}
        return cells.str.to_lowercase().replace_strict(truth, default=None, return_dtype=pl.Boolean).to_list()
    sample = stated.head(1000)
    numeric = len(sample) and numbers(sample).count() >= len(sample) / 2
    if numeric and not re.search(CODES, label) and not stated.str.contains(r"^[0+]\d+$|^\d{16,}$").any():
        amounts = map_distinct(cells, lambda text: numbers(text, report)).to_list()
        words = cells.set(is_placeholder(cells).fill_null(False), None).to_list()
        return [
            word if amount is None else int(amount) if amount.is_integer() and abs(amount) < 2**53 else amount
            for amount, word in zip(amounts, words, strict=True)
        ]
    if distinct.str.contains(r"^[\[{]").any():
        return [cell and _plain_json(cell) for cell in cells.to_list()]
    if label == "tags":
        return composed(cells).str.replace_all(r"\s*[,|]\s*", "|").str.split("|").to_list()
    return map_distinct(cells, plain_text).to_list()


def _plain_json(cell: str) -> Any:
    try:
        return orjson.loads(orjson.dumps(structured(cell)))
    except TypeError:
        return cell


def text_fields(chosen: Sequence[str], items: list[Item], report: FileReport) -> list[str]:
    """The fields and attributes behind the columns that the user chose for the text."""
    fields = {key(name): role for role in TEXT_FIELDS for name in report.columns.get(role, [])}
    if chosen:
        fields |= {key(name): name for name in {name for item in items for name in item.attributes}}
    fields |= {role: role for role in TEXT_FIELDS if role in report.columns}
    if unknown := [name for name in chosen if key(name) not in fields]:
        raise report.error(f"--text {quoted(unknown)}: no such column with text among {quoted(report.header)}")
    names = list(dict.fromkeys(fields[key(name)] for name in chosen)) or list(TEXT_FIELDS)
    present = [name for name in names if chosen or name in report.columns]
    report.notes.append(f"text: {', '.join(present)}" if present else "no text: choose columns with --text NAME,NAME")
    return names
