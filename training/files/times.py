"""Timestamps in any usual spelling, as seconds since 1970 in UTC."""

from functools import cache

import polars as pl

from training.files.summary import LINE, FileReport
from training.files.values import numbers

YEAR_2100 = 4_102_444_800
# Earlier than this (March 1973) among real dates is a default value, not a time.
EARLIEST_REAL = 1e8
SPREADSHEET_DAYS_TO_1970 = 25_569

CLOCKS = ("", " %H:%M", " %H:%M:%S%.f", " %H:%M:%S%.f%#z", " %H:%M%#z", " %I:%M %p", " %I:%M:%S %p")
CERTAIN_DATES = ("%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%d.%m.%Y", "%d.%m.%y", "%Y年%m月%d日", "%Y%m%d")
NAMED_DATES = ("%d %B %Y", "%B %d %Y", "%d-%B-%Y", "%d-%B-%y", "%d/%B/%Y", "%d %B %y")
DAY_FIRST_DATES = ("%d/%m/%Y", "%d-%m-%Y", "%d/%m/%y")
ISO = ("%Y-%m-%dT%H:%M:%S", "%Y-%m-%dT%H:%M:%SZ", "%Y-%m-%dT%H:%M:%S%.f", "%Y-%m-%dT%H:%M:%S%.f%#z", "%Y%m%dT%H%M%S%#z")
# One of these is set on a row whose time can be read; both of the last two where either order would do.
READINGS = ("number", "certain", "day-first", "month-first")


@cache
def _formats(reading: str) -> tuple[str, ...]:
    dates = CERTAIN_DATES + NAMED_DATES if reading == "certain" else DAY_FIRST_DATES
    if reading == "month-first":
        dates = tuple(date.replace("%d", "%_").replace("%m", "%d").replace("%_", "%m") for date in dates)
    return (ISO if reading == "certain" else ()) + tuple(date + clock for date in dates for clock in CLOCKS)


def read_times(cells: pl.Series) -> pl.DataFrame:
    """Every reading of one batch's cells. Which of them holds is settled over the whole file."""
    nothing = pl.Series(dtype=pl.Float64).extend_constant(None, len(cells))
    readings = dict.fromkeys(READINGS, nothing) | {"number": cells.cast(pl.Float64, strict=False)}

    def unread() -> pl.Series:
        return (cells.is_not_null() & unreadable(pl.DataFrame(readings))).arg_true()

    for tidy in (False, True):
        for group in (("certain",), ("day-first", "month-first")):
            if len(rows := unread()):
                text = _tidied(cells.gather(rows)) if tidy else cells.gather(rows)
                for reading in group:
                    readings[reading] = readings[reading].clone().scatter(rows, _parse(text, _formats(reading)))
    if len(rows := unread()):
        readings["number"].scatter(rows, numbers(cells.gather(rows)))
    return pl.DataFrame(readings)


def unreadable(readings: pl.DataFrame) -> pl.Series:
    return readings.select(pl.all_horizontal(pl.col(READINGS).is_null())).to_series()


def _tidied(text: pl.Series) -> pl.Series:
    text = text.str.normalize("NFKC").str.replace(r"^(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun)[a-z]*,? |^'", "")
    text = text.str.replace(r" ?(?:UTC|GMT)$", "").str.replace(r" ?(?:UTC|GMT)?([+-]\d\d:?\d\d)(?: \(.*\))?$", "$1")
    text = text.str.replace(r"(\d)(?:st|nd|rd|th)\b", "$1").str.replace(r"(\d)T(\d\d:)", "$1 $2")
    return text.str.replace(r"(:\d\d),(\d)", "$1.$2").str.replace_all(r",? (?:at )? *", " ")


def _seconds(text: pl.Expr, pattern: str) -> pl.Expr:
    moment = text.str.to_datetime(pattern, time_unit="us", strict=False, cache=False)
    # %Y also takes the 24 of 01/02/24 for a year.
    seconds = moment.dt.epoch("us") / 1e6
    return pl.when(seconds > -1e10).then(seconds)


def _parse(text: pl.Series, formats: tuple[str, ...]) -> pl.Series:
    """Try every format on a sample, and on all the cells only the one that fitted most."""
    seconds = pl.Series(dtype=pl.Float64).extend_constant(None, len(text))
    pending = text.alias("text").to_frame().with_row_index()
    while len(pending):
        sample = pending.gather_every(len(pending) // 50 + 1)
        fits = sample.select(_seconds(pl.col("text"), pattern).count().alias(pattern) for pattern in formats).row(0)
        if not any(fits):
            break
        parsed = pending.with_columns(seconds=_seconds(pl.col("text"), formats[fits.index(max(fits))]))
        seconds.scatter(parsed["index"], parsed["seconds"])
        if not parsed["seconds"].count():
            break
        pending = pending.filter(parsed["seconds"].is_null())
    return seconds


def settle(frame: pl.DataFrame, column: str, order: str | None, report: FileReport) -> pl.Series:
    """Seconds from the `READINGS` in `frame`: null for an empty cell, NaN for one that is no real time."""
    dated = frame["certain"]
    if frame["day-first"].count() or frame["month-first"].count():
        order = order or _date_order(frame, column, report)
        report.notes.append(f"dates are read {order}")
        wrong_order = pl.when(pl.coalesce("day-first", "month-first").is_not_null()).then(float("nan"))
        dated = frame.select(pl.coalesce("certain", order, wrong_order)).to_series()
    seconds = pl.col("seconds")
    times = dated.fill_null(_from_numbers(frame["number"], column, report)).alias("seconds").to_frame()
    real = times.select((seconds > EARLIEST_REAL).mean()).item() or 0
    plausible = seconds.is_between(EARLIEST_REAL if real > 0.5 else 0, YEAR_2100)
    return times.select(pl.when(~plausible).then(float("nan")).otherwise(seconds)).to_series()


def _date_order(frame: pl.DataFrame, column: str, report: FileReport) -> str:
    day, month = pl.col("day-first"), pl.col("month-first")
    only_day, only_month, differs = (
        frame.select(pl.col(LINE).filter(where).first()).item()
        for where in (day.is_not_null() & month.is_null(), month.is_not_null() & day.is_null(), day != month)
    )
    advice = "Say which with --dates day-first or --dates month-first"
    if only_day and only_month:
        raise report.error(f"{column!r} has the day first on line {only_day}, the month on line {only_month}. {advice}")
    if differs and not only_day and not only_month:
        raise report.error(
            f"dates in {column!r}, as on line {differs}, could have the day or the month first. {advice}"
        )
    return "month-first" if only_month else "day-first"


def _from_numbers(values: pl.Series, column: str, report: FileReport) -> pl.Series:
    """Numbers count from 1970 in the unit that their size shows, unless they spell dates."""
    if not values.count():
        return values
    for low, high, pattern in ((19700101, 21000101, "%Y%m%d"), (19700101e6, 21000101e6, "%Y%m%d%H%M%S")):
        if values.is_between(low, high).sum() > 0.9 * values.count():
            report.notes.append(f"numbers in {column!r} are read as dates, year first")
            text = pl.first().cast(pl.Int64, strict=False).cast(pl.String)
            misfit = pl.when(pl.first().is_not_null()).then(float("nan"))
            return values.to_frame().select(pl.coalesce(_seconds(text, pattern), misfit)).to_series()
    if values.is_between(32_874, 73_051).all():
        report.notes.append(f"numbers in {column!r} are read as a spreadsheet's days since 1900")
        return ((values - SPREADSHEET_DAYS_TO_1970) * 86_400).round()
    value = pl.first()
    unit = pl.when(value > 1e17).then(1e9).when(value > 1e14).then(1e6).when(value > 1e11).then(1e3).otherwise(1.0)
    return values.to_frame().select(value / unit).to_series()
