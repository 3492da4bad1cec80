"""Refusals, and their wording."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

SHOWN_PROBLEMS = 5


class Refusal(Exception):
    """An answer other than success. An `InputError` is one too, with status 422."""

    def __init__(self, status: int, detail: str) -> None:
        super().__init__(detail)
        self.status, self.detail = status, detail


def describe(problems: Sequence[Mapping[str, Any]]) -> str:
    """Pydantic's errors as one line: "[3].title: Input should be a valid string"."""
    lines = []
    for problem in problems[:SHOWN_PROBLEMS]:
        field = "".join(f"[{part}]" if isinstance(part, int) else f".{part[:100]}" for part in problem["loc"])
        cause = "unknown name" if problem["type"] == "extra_forbidden" else problem["msg"].removeprefix("Value error, ")
        lines.append(f"{field.removeprefix('.')}: {cause}" if field else cause)
    if len(problems) > SHOWN_PROBLEMS:
        lines.append(f"and {len(problems) - SHOWN_PROBLEMS} more")
    return "; ".join(lines)


class Capacity:
    """A bounded queue's length: what does not fit is refused at once."""

    def __init__(self, what: str, size: int) -> None:
        self.what, self.free = what, size

    @contextmanager
    def take(self, amount: int = 1) -> Iterator[None]:
        if amount > self.free:
            raise Refusal(429, f"too many {self.what} at once; try again shortly")
        self.free -= amount
        try:
            yield
        finally:
            self.free += amount
