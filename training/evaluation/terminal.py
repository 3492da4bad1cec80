"""A report as tables for the terminal."""

from rich import box
from rich.console import Console
from rich.table import Column, Table

from training.evaluation.report import ENOUGH_USERS, HEADLINE, KS, OURS, Report


def print_report(report: Report) -> None:
    console = Console(markup=False, highlight=False)
    rows = ", ".join(f"{count:,} {part}" for part, count in report.rows.items())
    console.print(f"Split {report.split}: {report.users:,} users scored; rows: {rows}\n", soft_wrap=True)
    for table in (_results(report), _differences(report), *_breakdowns(report)):
        console.print(table, "")
    for line in (*report.notes, report.conclusion()):
        console.print(line, soft_wrap=True)


def _table(first: str, *others: str) -> Table:
    columns = (Column(name, justify="right", overflow="fold") for name in others)
    return Table(Column(first, overflow="fold"), *columns, box=box.SIMPLE_HEAD, show_edge=False, padding=(0, 0, 0, 1))


def _results(report: Report) -> Table:
    table = _table("", *report.results)
    for metric in report.results[OURS]:
        figures = (f"{results[metric]:.4f}" for results in report.results.values())
        table.add_row(metric, *figures, end_section=metric.endswith(f"@{KS[-1]}"))
    return table


def _differences(report: Report) -> Table:
    table = _table(HEADLINE, "95% interval", "idfree's lead", "idfree is")
    for name, intervals in report.intervals.items():
        cells = ["{:.4f} to {:.4f}".format(*intervals[HEADLINE])]
        if name != OURS:
            gap = report.paired[name][HEADLINE]
            cells += [f"{gap.low:+.4f} to {gap.high:+.4f}", gap.verdict]
        table.add_row(name, *cells)
    return table


def _breakdowns(report: Report) -> list[Table]:
    tables = []
    for topic, comparisons in report.breakdowns.items():
        tables.append(table := _table(f"{HEADLINE} {topic}", "users", *report.results))
        for label, part in comparisons.items():
            figures = (f"{part.results[name][HEADLINE]:.4f}" for name in report.results)
            table.add_row(label + (" (too few)" if part.users < ENOUGH_USERS else ""), f"{part.users:,}", *figures)
    return tables
