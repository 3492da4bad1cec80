"""Cells as people write them, turned into ids, numbers, flags, lists and plain text."""

import ast
import html
import json
import re
from collections import defaultdict
from collections.abc import Callable
from typing import Any

import polars as pl

from training.files.summary import FileReport

# What stands for "no value" in a column of numbers or dates. In an id or a title these are text.
PLACEHOLDERS = ["na", "n/a", "#n/a", "nan", "nat", "null", "none", "\\n", "-", "\u2013", "\u2014"]
# As databases write an empty cell.
NULLS = ["NULL", "null", "\\N"]
CURRENCY = (
    r"(?:[A-Z]{0,2}\p{Sc}|USD|EUR|GBP|CAD|AUD|NZD|CHF|SEK|NOK|DKK|PLN|CZK|HUF|RON|JPY|CNY|HKD|SGD|INR|KRW|BRL|MXN|"
    r"ZAR|TRY|AED|kr\.?|zł|Kč|円|元)"
)
YES = """true t yes y on x ja oui si sí sim wahr vrai verdadero instock available active publish published visible
    enabled live preorder backorder onbackorder limitedavailability lowstock continue"""
NO = """false f no n off nein non nee não falsch faux falso outofstock soldout unavailable notavailable notinstock
    discontinued inactive draft archived unlisted unpublished hidden private disabled deleted trash deny"""
FLAGS = dict.fromkeys(YES.split(), True) | dict.fromkeys(NO.split(), False)
INLINE_TAGS = "a|b|i|u|em|strong|span|font|sub|sup|small|mark"
BLOCK_TAGS = "p|br|hr|div|ul|ol|li|dl|dt|dd|h[1-6]|table|thead|tbody|tr|td|th|blockquote|pre|center|section|html|body"


def category() -> pl.Categorical:
    """A type that stores each distinct text once, apart from every other column's."""
    return pl.Categorical(pl.Categories.random())


Categories = defaultdict[str, pl.Categorical]


def distinct_texts(values: pl.Series) -> pl.Series:
    """Of a `category()` column, in the order of their codes."""
    if not isinstance(values.dtype, pl.Categorical):
        return values.unique().drop_nulls()
    codes = pl.select(
        pl.int_range(pl.lit(values.to_physical()).max().cast(pl.Int64).fill_null(-1) + 1, dtype=pl.UInt32)
    )
    return codes.to_series().cat.to(values.dtype).cast(pl.String)


def map_distinct(values: pl.Series, convert: Callable[[pl.Series], pl.Series]) -> pl.Series:
    """Convert each distinct value once."""
    distinct = distinct_texts(values)
    converted = convert(distinct)
    if distinct.is_empty():
        return converted.extend_constant(None, len(values)).alias(values.name)
    if values.dtype == pl.Categorical:
        return converted.gather(values.to_physical()).alias(values.name)
    return values.replace_strict(distinct, converted, default=None, return_dtype=converted.dtype)


def identifiers(values: pl.Series) -> pl.Series:
    """Ids without the guards that keep them from a spreadsheet: '007 and ="007"."""
    values = values.str.replace(r'^="(.+)"$', "$1").str.replace(r"^'([\d=+@-].*[^']|\d)$", "$1")
    # A data frame with a gap in a column of integers writes every one of them so.
    floats = values.str.contains(r"^\d+\.0$").all()
    return values.str.strip_suffix(".0") if floats else values


def is_placeholder(values: pl.Series) -> pl.Series:
    return values.str.to_lowercase().is_in(PLACEHOLDERS)


def numbers(values: pl.Series, report: FileReport | None = None) -> pl.Series:
    """Floats, null where a cell is none. The column as a whole says whether a comma is the decimal mark."""
    text = values.str.normalize("NFKC").str.replace_all(f"^{CURRENCY} ?| ?{CURRENCY}$", "")
    text = text.str.replace(r"^'|[.,]-$", "").str.replace("\u2212", "-", literal=True)
    text = text.str.replace_all(r"[ '\u2019](\d{3})\b", "$1")
    # 1,234 and 1.234 can be read two ways. Any other number with a mark cannot.
    doubtful = text.str.contains(r"^[+-]?[1-9]\d{0,2}[.,]\d{3}$")
    with_point = text.str.contains(r"^[+-]?(\d*|[1-9]\d{0,2}(,\d{3})+)(\.\d*)?([eE][+-]?\d+)?$")
    with_comma = text.str.contains(r"^[+-]?(\d*|[1-9]\d{0,2}(\.\d{3})+)(,\d+)?([eE][+-]?\d+)?$")
    lead = int((with_comma & ~with_point).sum()) - int((with_point & ~with_comma).sum())
    comma = lead > 0 or (lead == 0 and report is not None and "semicolons" in report.format)
    parsed = (
        text.str.replace_all(".", "", literal=True)
        .str.replace(",", ".", literal=True)
        .zip_with(with_comma & (~with_point | comma), text.str.replace_all(",", "", literal=True))
        .cast(pl.Float64, strict=False)
    )
    parsed = parsed.set(~((with_point | with_comma) & parsed.is_finite()).fill_null(False), None)
    if report and not lead and doubtful.any() and report.format.startswith("text"):
        cell, number = values.filter(doubtful)[0], parsed.filter(doubtful)[0]
        report.notes.append(f"in {values.name!r} nothing shows the decimal mark: {cell!r} was read as {number:g}")
    return parsed


def flags(values: pl.Series) -> pl.Series:
    """True, false, or null for a word that says neither. A number is true above zero."""

    def convert(distinct: pl.Series) -> pl.Series:
        words = distinct.str.normalize("NFKC").str.to_lowercase().str.replace_all(r"^https?://schema.org/|[\W_]", "")
        return words.replace_strict(FLAGS, default=None, return_dtype=pl.Boolean).fill_null(numbers(distinct) > 0)

    return map_distinct(values, convert)


def structured(cell: str) -> Any:
    """The list or object that a cell spells in JSON or Python, or else the cell."""
    if cell[:1] + cell[-1:] in ("[]", "{}"):
        for parse in (json.loads, ast.literal_eval):
            try:
                value = parse(cell)
            except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
                continue
            if isinstance(value, list | dict):
                return value
    return cell


def leaves(value: Any) -> list[str]:
    """The texts in a nested list or object, in order."""
    if isinstance(value, dict | list):
        return [leaf for part in (value.values() if isinstance(value, dict) else value) for leaf in leaves(part)]
    return [] if value in (None, "") else [str(value)]


def rewrite(values: pl.Series, pattern: str, convert: Callable[[str], str]) -> pl.Series:
    """Run Python on the few cells that match."""
    rows = values.str.contains(pattern).fill_null(False).arg_true()
    if rows.is_empty():
        return values
    return values.clone().scatter(rows, pl.Series([convert(cell) for cell in values.gather(rows)], dtype=pl.String))


def unlisted(values: pl.Series, separator: str) -> pl.Series:
    """Cells that spell a list of texts, as one text. `[REC]` and `[1984]` are titles."""
    return rewrite(values, r"""^\[+\s*['"\]]""", lambda cell: separator.join(leaves(structured(cell))))


def plain_text(values: pl.Series) -> pl.Series:
    """Text as a reader of the page would see it: no markup, control codes or runs of spaces."""
    if values.str.contains("<", literal=True).any():
        values = (
            values.str.replace_all(r"(?is)<!--.*?-->|<script\b.*?</script>|<style\b.*?</style>", " ")
            .str.replace_all(f"(?i)</?(?:{INLINE_TAGS})(?:\\s[^<>]*=[^<>]*)?>", "")
            .str.replace_all(f"(?i)<(?:{BLOCK_TAGS})\\s*/?>|</[a-z][\\w:]*>|<[a-z][\\w:]*\\s[^<>]*=[^<>]*>", " ")
        )
    # Only with their semicolon: "R&D" and "Salt&notes" are text.
    entity = r"&(?:\w+|#\w+);"
    values = rewrite(values, entity, lambda cell: re.sub(entity, lambda match: html.unescape(match[0]), cell))
    values = values.str.replace_all(r"\x1b\[[\d;]*m", "")
    values = values.str.replace_all(r" [\s\p{Cc}]+|[[\s\p{Cc}]--[ ]][\s\p{Cc}]*", " ").str.strip_chars()
    return composed(values).replace("", None)


def composed(values: pl.Series) -> pl.Series:
    """Accents joined to their letters, which macOS stores apart."""
    return values if values.str.len_bytes().equals(values.str.len_chars()) else values.str.normalize("NFC")
