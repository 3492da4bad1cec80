"""From an ordered stream of items to one page, and the cursor that leads to the next."""

import base64
import binascii
import struct
from collections.abc import Callable, Collection, Iterable, Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np

from model.arrays import Array, Floats, Ints, unit_rows
from model.catalogue import Catalogue
from model.errors import InputError
from model.query import MAX_K, ListOptions, Ranking, Source
from model.selection import best_first

Stream = Iterable[tuple[int, float]]

# A list is diversified this far down.
_DIVERSIFIED = 200


class Cursor(NamedTuple):
    """It holds all that the next page needs, so any worker and any later version can follow it."""

    # Events after this place in the store do not reorder the list.
    as_of: int
    # The `family` of each item shown so far.
    shown: tuple[int, ...]


def read_cursor(text: str) -> Cursor:
    try:
        data = base64.urlsafe_b64decode(text + "==")
        as_of, count, *shown = struct.unpack(f"<qH{(len(data) - 10) // 4}I", data)
    except (binascii.Error, struct.error, ValueError):
        count, shown = -1, []
    if count != len(shown):
        raise InputError("cursor: pass the cursor of an earlier answer, unchanged")
    return Cursor(as_of, tuple(shown))


def write_cursor(as_of: int, shown: Collection[int]) -> str | None:
    if len(shown) > MAX_K:
        return None
    return base64.urlsafe_b64encode(struct.pack(f"<qH{len(shown)}I", as_of, len(shown), *shown)).decode().rstrip("=")


def in_order(items: Array, rows: Ints, scores: Array) -> Iterator[tuple[int, float]]:
    """Best first, sorting no more than is read."""
    done, count = 0, 64
    while done < len(rows):
        best = best_first(items, rows, scores, count)[done:]
        yield from zip(rows[best].tolist(), scores[best].tolist(), strict=True)
        done, count = count, count * 16


def then_the_rest(head: Stream, items: Array, rest: Callable[[], tuple[Ints, Floats]]) -> Iterator[tuple[int, float]]:
    """The head, then all other items by a score of their own, lowered to stay below the head's."""
    ranked = dict(head)
    yield from ranked.items()
    rows, scores = rest()
    fresh = ~np.isin(rows, list(ranked))
    rows, scores = rows[fresh], scores[fresh]
    if ranked and len(rows):
        scores = np.minimum(scores, scores - scores.max() + (min(ranked.values()) - 1e-4))
    yield from in_order(items, rows, scores)


def diversified(catalogue: Catalogue, stream: Stream, diversity: float) -> Iterator[tuple[int, float]]:
    """Maximal marginal relevance: each next item is the best after a penalty for resembling an earlier one."""
    stream = iter(stream)
    head = list(islice(stream, _DIVERSIFIED))
    if head:
        rows, scores = map(np.array, zip(*head, strict=True))
        encodings = catalogue.encodings_at(rows)
        looks = catalogue.space.fused(encodings.content) if encodings.content.any() else unit_rows(encodings.vectors)
        relevance = (1 - diversity) * (scores - scores.min()) / (np.ptp(scores) or 1)
        resemblance = np.zeros(len(rows))
        for _ in head:
            best = int(np.argmax(relevance - diversity * resemblance))
            yield head[best]
            relevance[best] = -np.inf
            resemblance = np.maximum(resemblance, looks @ looks[best])
    yield from stream


def take_page(
    catalogue: Catalogue,
    stream: Stream,
    options: ListOptions,
    source: Source,
    sequence: int,
    dropped: Iterable[int] = (),
) -> Ranking:
    """Skip excluded items, `dropped` families, second members of a group and earlier pages."""
    as_of, earlier = read_cursor(options.cursor) if options.cursor else (sequence, ())
    if options.diversity:
        stream = diversified(catalogue, stream, options.diversity)
    excluded = {catalogue.find(name) for name in options.exclude}
    shown, barred = dict.fromkeys(earlier), set(dropped)
    families, first = catalogue.items["family"], len(shown) + options.offset
    ids, scores = [], []
    for row, score in stream:
        family = families.item(row)
        if family in shown or family in barred or row in excluded:
            continue
        shown[family] = None
        if len(shown) > first:
            ids.append(catalogue.id_at(row))
            scores.append(round(score, 5))
            if len(ids) == options.k:
                return Ranking(ids, scores, source, write_cursor(as_of, shown))
    return Ranking(ids, scores, source)
