"""Timestamps in any usual spelling, as seconds since 1970 in UTC.

A cell is cut at its first colon. Both halves repeat a great deal, so only their distinct values are parsed.
"""

import polars as pl

from model.errors import InputError
from training.files.summary import LINE, FileReport
from training.files.values import NULLS, Categories, category, map_distinct, numbers

YEAR_2100 = 4_102_444_800
# Earlier than this (March 1973) among real dates is a default value, not a time.
EARLIEST_REAL = 1e8
SPREADSHEET_DAYS_TO_1970 = 25_569
NOT_A_TIME = float("nan")

CERTAIN = (
    *("%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%Y%m%d", "%Y年%m月%d日", "%Y%m%d %H%M%S%#z", "%d.%m.%Y", "%d.%m.%y"),
    *("%d %B %Y", "%B %d %Y", "%d-%B-%Y", "%d-%B-%y", "%d/%B/%Y", "%d %B %y"),
)
ORDERS = {"day-first": ("%d/%m/%Y", "%d-%m-%Y", "%d/%m/%y"), "month-first": ("%m/%d/%Y", "%m-%d-%Y", "%m/%d/%y")}
HOUR = r" (\d\d?):$"
AFTER_HOUR = (
    r"(?i)^(?<minute>[0-5]\d)(?::(?<second>[0-5]\d|60))?\s*(?:(?<half>[ap])\.?m\.?)?\s*(?:Z|UTC|GMT)?"
    r"(?:(?<sign>[+-])(?<hours>[01]?\d):?(?<minutes>[0-5]\d)?)?(?: ?\(.*\)|\[.*\]| UTC)?$"
)


def cut_times(cells: pl.Series, categories: Categories) -> pl.DataFrame:
    """One batch's cells as `number`, or as `date` (with the hour), `clock` (the rest) and `fraction`."""
    cells = cells.replace(NULLS, None)
    number = cells.cast(pl.Float64, strict=False).alias("number")
    if number.count() == cells.count():
        return number.to_frame()
    halves = cells.set(number.is_not_null(), None).str.splitn(":", 2).struct.rename_fields(["date", "clock"])
    date, clock = pl.col("date"), pl.col("clock")
    parts = halves.struct.unnest().with_columns(pl.when(clock.is_null()).then(date).otherwise(date + ":"))
    if parts["clock"].str.contains(r"[.,]\d").any():
        fraction = ("0." + clock.str.extract(r"^\d\d:\d\d[.,](\d+)")).cast(pl.Float32, strict=False)
        parts = parts.with_columns(clock.str.replace(r"[.,]\d+", ""), fraction=fraction)
    parts = parts.with_columns(date.cast(categories["date"]), clock.cast(categories["clock"]))
    return parts.with_columns(number) if number.count() else parts


def settle_times(parts: pl.DataFrame, column: str, order: str | None, report: FileReport) -> pl.Series:
    """Seconds from the whole file's `cut_times`: null for an empty cell, NaN for one that is no real time."""
    times, seconds = _read(parts, column, order, report).to_frame(), pl.col("seconds")
    real = times.select((seconds > EARLIEST_REAL).mean()).item() or 0
    plausible = seconds.is_between(EARLIEST_REAL if real > 0.5 else 0, YEAR_2100)
    return times.select(pl.when(~plausible).then(NOT_A_TIME).otherwise(seconds)).to_series()


def iso_dates(cells: pl.Series, lines: pl.Series, order: str | None, report: FileReport) -> pl.Series | None:
    """An attribute's dates in ISO form, which filters can compare. None if it holds anything else."""
    parts = cut_times(cells, Categories(category)).with_columns(lines)
    scratch = FileReport(report.path)
    try:
        seconds = _read(parts, cells.name, order, scratch)
    except InputError as error:
        report.notes.append(f"kept as text: {str(error).removeprefix(f'{report.path}: ')}")
        return None
    if not seconds.drop_nulls().is_between(-1e10, 1e11).all():
        return None
    moments = pl.from_epoch(seconds.cast(pl.Int64))
    return moments.dt.strftime("%FT%TZ" if (seconds % 86_400 != 0).any() else "%F")


def _read(parts: pl.DataFrame, column: str, order: str | None, report: FileReport) -> pl.Series:
    readings = [_from_numbers(parts["number"], column, report)] if "number" in parts.columns else []
    if "date" in parts.columns:
        readings.append(_from_text(parts, column, order, report))
    return pl.select(seconds=pl.coalesce(readings)).to_series()


def _from_text(parts: pl.DataFrame, column: str, order: str | None, report: FileReport) -> pl.Series:
    def days(cells: pl.Series) -> pl.Series:
        text = _tidied(cells).str.replace(HOUR, "")
        seconds = _parse(text, CERTAIN)
        either = {name: _parse(text, formats) for name, formats in ORDERS.items()}
        if any(reading.count() for reading in either.values()):
            chosen = order or _date_order(pl.DataFrame({"date": cells, **either}), parts, column, report)
            report.notes.append(f"dates are read {chosen}")
            seconds = seconds.fill_null(either[chosen])
        # What remains may be a number with thousands separators.
        if seconds.has_nulls():
            seconds = seconds.fill_null(_from_numbers(numbers(cells.set(seconds.is_not_null(), None)), column, report))
        return seconds.fill_null(NOT_A_TIME)

    def hours(cells: pl.Series) -> pl.Series:
        return _tidied(cells).str.extract(HOUR).cast(pl.UInt8, strict=False)

    hour, twelve = pl.lit(map_distinct(parts["date"], hours)), pl.lit(map_distinct(parts["clock"], _is_twelve_hour))
    hour = pl.when(twelve & (hour == 12)).then(0).when(hour <= pl.when(twelve).then(12).otherwise(24)).then(hour)
    clock = hour.cast(pl.Float64) * 3600 + map_distinct(parts["clock"], _after_hour)
    if "fraction" in parts.columns:
        clock += pl.col("fraction").fill_null(0).cast(pl.Float64).round(6)
    clock = pl.when(pl.col("clock").is_null()).then(0).otherwise(clock.fill_null(NOT_A_TIME))
    return parts.select(clock + map_distinct(parts["date"], days)).to_series()


def _tidied(text: pl.Series) -> pl.Series:
    text = text.str.normalize("NFKC").str.replace(r"^(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun)[a-z]*,? |^'", "")
    text = text.str.replace(r"(\d)(?:st|nd|rd|th)\b", "$1").str.replace(r"(\d)[Tt](\d)", "$1 $2")
    return text.str.replace_all(r"[,.]? +(?:at +)?", " ").str.replace(r"\bSept\b", "Sep")


def _parse(text: pl.Series, formats: tuple[str, ...]) -> pl.Series:
    def seconds(pattern: str) -> pl.Expr:
        moment = pl.first().str.to_datetime(pattern, time_unit="ms", strict=False).dt.epoch("ms") / 1e3
        # %Y also takes the 24 of 01/02/24 for a year.
        return pl.when(moment > -1e10).then(moment)

    return text.to_frame().select(pl.coalesce(map(seconds, formats))).to_series()


def _is_twelve_hour(clocks: pl.Series) -> pl.Series:
    return clocks.str.extract_groups(AFTER_HOUR).struct.field("half").is_not_null()


def _after_hour(clocks: pl.Series) -> pl.Series:
    """Seconds past the hour, with the afternoon's twelve hours, less the offset from UTC."""
    minute, second, hours, minutes = (
        pl.col(name).cast(pl.Int32, strict=False) for name in ("minute", "second", "hours", "minutes")
    )
    offset = (hours * 3600 + minutes.fill_null(0) * 60) * pl.when(pl.col("sign") == "-").then(-1).otherwise(1)
    afternoon = pl.when(pl.col("half").is_in(["p", "P"])).then(12 * 3600).otherwise(0)
    fields = clocks.str.extract_groups(AFTER_HOUR).struct.unnest()
    return fields.select(minute * 60 + second.fill_null(0) + afternoon - offset.fill_null(0)).to_series()


def _date_order(readings: pl.DataFrame, parts: pl.DataFrame, column: str, report: FileReport) -> str:
    def example(dates: pl.DataFrame) -> str:
        wanted = map_distinct(parts["date"], lambda text: text.is_in(dates["date"].implode()))
        row = wanted.arg_true()[0]
        return f"{_tidied(pl.Series([parts['date'][row]])).str.replace(HOUR, '')[0]!r} on line {parts[LINE][row]}"

    day, month = map(pl.col, ORDERS)
    only_day = readings.filter(day.is_not_null() & month.is_null())
    only_month = readings.filter(month.is_not_null() & day.is_null())
    advice = "Say which with --dates day-first or --dates month-first"
    if len(only_day) and len(only_month):
        both = f"the day first in {example(only_day)} and the month first in {example(only_month)}"
        raise report.error(f"{column!r} has {both}. {advice}")
    if not len(only_day) and not len(only_month) and len(unclear := readings.filter(day != month)):
        raise report.error(f"in {column!r}, {example(unclear)} could be day-first or month-first. {advice}")
    return "month-first" if len(only_month) else "day-first"


def _from_numbers(values: pl.Series, column: str, report: FileReport) -> pl.Series:
    """Numbers count from 1970 in the unit that their size shows, unless they spell dates."""
    if not values.count():
        return values
    for scale, pattern in ((1, "%Y%m%d"), (1e6, "%Y%m%d%H%M%S")):
        if values.is_between(19700101 * scale, 21000101 * scale).sum() > 0.9 * values.count():
            dates = _parse(values.cast(pl.Int64, strict=False).cast(pl.String), (pattern,))
            if dates.count() > 0.9 * values.count():
                report.notes.append(f"numbers in {column!r} are read as dates, year first")
                return dates.fill_null(values * NOT_A_TIME)
    # From 1990 to 2099.
    if values.is_between(32_874, 73_050).sum() > 0.9 * values.count():
        report.notes.append(f"numbers in {column!r} are read as a spreadsheet's days since 1900")
        return ((values - SPREADSHEET_DAYS_TO_1970) * 86_400).round()
    value = pl.first()
    unit = pl.when(value > 1e17).then(1e9).when(value > 1e14).then(1e6).when(value > 1e11).then(1e3).otherwise(1.0)
    return values.to_frame().select(value / unit).to_series()
