"""Find the header among the first rows of a file."""

from collections import Counter
from collections.abc import Sequence

from training.files.columns import Roles

# How far down a header may stand, below titles and export details.
SEARCHED_ROWS = 40
Row = Sequence[str | None]


def best_header(rows: Sequence[Row], roles: Roles) -> tuple[int, int, int]:
    """The count of known names, the width and the index of the first row that names the most known columns."""
    scores = [(0, 0, 0)]
    for index, row in enumerate(rows[:SEARCHED_ROWS]):
        cells = [cell for cell in row if cell and cell.strip()]
        known = len(roles.recognised(cell for cell in cells if len(cell) < 80))
        names_id = known and roles.candidates("item_id", cells)
        if known > 1 or names_id or (known and index == 0):
            scores.append((known, len(cells), index))
    return max(scores, key=lambda score: (score[0], -score[2]))


def widest_row(rows: Sequence[Row]) -> tuple[int, int]:
    """The usual width of the rows, and the index of the first row that is as wide."""
    widths = [len(row) if any(row) else 0 for row in rows]
    usual = max(Counter(filter(None, widths)).most_common(1), default=(0, 0))[0]
    return usual, widths.index(usual) if widths else 0


def column_names(cells: Row) -> list[str]:
    """A distinct name for every column; one without a name goes by its number."""
    names: dict[str, None] = {}
    for number, cell in enumerate(cells, 1):
        name = " ".join((cell or "").replace("\ufeff", "").split())
        # Polars takes ^...$ for a pattern and * for every column.
        name = name.lstrip("^*") or str(number)
        while name in names:
            name = f"{name} ({number})"
        names[name] = None
    return list(names)
