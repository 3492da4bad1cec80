"""The account of how the files were understood, for people and as JSON."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Literal

import polars as pl

from model.errors import InputError

# The column that holds each row's line in its file. Names from files are stripped, so none can equal it.
LINE = " line"
EXAMPLES = 5
# Merged and skipped rows were read; what is ignored is not data, such as a totals row.
Outcome = Literal["skipped", "merged", "ignored", "kept"]


@dataclass
class Finding:
    outcome: Outcome
    reason: str
    count: int = 0
    # The first few only.
    lines: list[int] = field(default_factory=list)
    examples: list[str] = field(default_factory=list)

    def __str__(self) -> str:
        more = ", ..." if self.count > len(self.lines) else ""
        where = f"line{'s' * (self.count > 1)} {', '.join(map(str, self.lines))}{more}"
        return f"{self.reason} ({where}{': ' if self.examples else ''}{quoted(self.examples)})"


@dataclass
class FileReport:
    path: Path
    format: str = ""
    header: list[str] = field(default_factory=list)
    rows: int = 0
    columns: dict[str, list[str]] = field(default_factory=dict)
    findings: list[Finding] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def record(self, outcome: Outcome, reason: str, lines: pl.Series, values: pl.Series | None = None) -> None:
        """Add these lines to the finding with this reason."""
        if lines.is_empty():
            return
        finding = next((each for each in self.findings if each.reason == reason), None)
        if finding is None:
            self.findings.append(finding := Finding(outcome, reason))
        finding.count += len(lines)
        finding.lines = (finding.lines + lines.head(EXAMPLES).to_list())[:EXAMPLES]
        if values is not None:
            shown = values.head(1000).drop_nulls().cast(pl.String).to_list()
            finding.examples = list(dict.fromkeys(finding.examples + shown))[:EXAMPLES]

    def skip(self, frame: pl.DataFrame, where: pl.Expr, reason: str, show: str | None = None) -> pl.DataFrame:
        """The frame without the rows that match, which are recorded."""
        mask = frame.with_columns(_mask=where.fill_null(False))["_mask"]
        if not mask.any():
            return frame
        self.record("skipped", reason, frame[LINE].filter(mask), frame[show].filter(mask) if show else None)
        return frame.filter(~mask)

    def count(self, outcome: Outcome) -> int:
        return sum(finding.count for finding in self.findings if finding.outcome == outcome)

    def error(self, message: str) -> InputError:
        return InputError(f"{self.path}: {message}")

    def describe(self) -> list[str]:
        return [
            *(f"{role} <- {quoted(names)}" for role, names in sorted(self.columns.items(), key=_ids_first)),
            f"{self.rows:,} rows read, {self.count('merged'):,} merged, {self.count('skipped'):,} skipped",
            *(f"{finding.count:,} {finding.outcome}: {finding}" for finding in self.findings),
            *self.notes,
        ]


@dataclass
class Summary:
    files: dict[str, FileReport] = field(default_factory=dict)
    # Rows read from the interactions file, and those that remain.
    interactions: int = 0
    interactions_kept: int = 0
    users: int = 0
    items: int = 0
    # Rows by event type, and the types that no rule knows.
    event_types: dict[str, int] = field(default_factory=dict)
    unknown_event_types: list[str] = field(default_factory=list)
    interactions_outside_catalogue: int = 0
    items_unavailable: int = 0
    items_without_text: int = 0
    items_without_image: int = 0

    def to_json(self) -> dict[str, Any]:
        document = asdict(self)
        for report in document["files"].values():
            report["path"] = str(report["path"])
        return document

    def __str__(self) -> str:
        lines = []
        for kind, report in self.files.items():
            lines += [f"{kind}: {report.path} ({report.format})", *(f"  {line}" for line in report.describe())]
        lines.append(f"{self.interactions_kept:,} interactions, {self.users:,} users, {self.items:,} items")
        if "items" in self.files:
            lines.append(
                f"{self.items_unavailable:,} items unavailable, {self.items_without_text:,} without text, "
                f"{self.items_without_image:,} without an image"
            )
        return "\n".join(lines)


def _ids_first(column: tuple[str, list[str]]) -> tuple[bool, bool]:
    return column[0] != "user_id", column[0] != "item_id"


def quoted(values: Sequence[str], limit: int = 40) -> str:
    """A file's own words, cut short, with control characters spelled out so that they cannot drive a terminal."""
    shown = [repr(value if len(value) <= 70 else value[:67] + "...") for value in values[:limit]]
    return ", ".join(shown) + ", ..." * (len(values) > limit)
