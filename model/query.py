"""A request for a list, and its answer."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

MAX_K = 1000

Source = Literal["personal", "trending"]


@dataclass(slots=True, frozen=True)
class ListOptions:
    k: int = 10
    offset: int = 0
    cursor: str | None = None
    categories: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()
    only: tuple[str, ...] | None = None
    # Conditions as users write them: "price<50", "colour=red".
    where: tuple[str, ...] = ()
    include_seen: bool = False
    diversity: float = 0.0
    explain: bool = False


@dataclass(slots=True)
class Query:
    """The user's history, then `history` (oldest first). With neither, the trending list."""

    user: str | None = None
    history: Sequence[str] = ()
    options: ListOptions = ListOptions()


@dataclass(slots=True)
class Explanation:
    # History items behind the result, strongest first.
    because: list[str]
    # What each group of signals added to the score, largest first.
    signals: dict[str, float]


@dataclass(slots=True)
class Ranking:
    ids: list[str]
    scores: list[float]
    source: Source
    # Pass it back for the next page; None after the last one.
    cursor: str | None = None
    ignored: list[str] = field(default_factory=list)
    explanations: list[Explanation] | None = None
