"""Which items are in a category or meet a condition, from posting lists: the bundle's, and the posted items'."""

import math
import operator
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any, NamedTuple

import numpy as np

from model.arrays import Array, Mask
from model.errors import InputError
from model.items import Item
from model.vocabulary import Vocabulary, offsets_of

_CONDITION = re.compile(r"\s*([^<>=!]+?)\s*(<=|>=|!=|==|=|<|>)\s*(.+?)\s*", re.DOTALL)
_NUMBER = re.compile(r"[-+]?(?:(?:0|[1-9]\d*)(?:\.\d*)?|\.\d+)(?:e[-+]\d+)?")
_DATE = re.compile(r"\d{4}-\d\d-\d\d")
_ORDERINGS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}


class Condition(NamedTuple):
    attribute: str
    comparison: str
    value: str


def parse_condition(text: str) -> Condition:
    match = _CONDITION.fullmatch(text)
    if match is None:
        raise InputError(f"where: {text!r} is not a condition such as price<50 or colour=red")
    condition = Condition(*match.groups())
    if condition.comparison in _ORDERINGS and math.isnan(_as_number(condition.value)):
        raise InputError(f"where: {text!r} needs a number or an ISO date after {condition.comparison}")
    return condition


def _as_number(value: Any) -> float:
    """Numbers, numerals and ISO dates can be put in order; anything else is NaN."""
    if isinstance(value, str):
        if _NUMBER.fullmatch(value):
            return float(value)
        if _DATE.match(value):
            with suppress(ValueError):
                moment = datetime.fromisoformat(value)
                return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    elif isinstance(value, int | float) and not isinstance(value, bool):
        return float(value)
    return math.nan


def _category_term(path: Iterable[str]) -> str:
    return "c" + ">".join(part.strip() for part in path).casefold()


def _attribute_term(attribute: str) -> str:
    return f"a{attribute}"


def _value_term(attribute: str, value: Any) -> str:
    return f"v{attribute}\0{str(value).casefold()}"


def _terms(item: Item) -> list[tuple[str, float]]:
    """The posting lists that an item is in, with the number that it has in each."""
    terms = []
    for category in item.categories:
        path = category.split(">")
        terms += [(_category_term([part]), math.nan) for part in path]
        terms += [(_category_term(path[:depth]), math.nan) for depth in range(2, len(path) + 1)]
    for attribute, values in ({"brand": item.brand} | item.attributes).items():
        for value in values if isinstance(values, list) else [values]:
            if value is None or value == "" or isinstance(value, dict | list):
                continue
            terms.append((_attribute_term(attribute), _as_number(value)))
            if isinstance(value, str | bool):
                terms.append((_value_term(attribute, value), math.nan))
    return terms


def pack_postings(items: Iterable[Item]) -> dict[str, Array]:
    rows, numbers = defaultdict[str, list[int]](list), defaultdict[str, list[float]](list)
    for row, item in enumerate(items):
        for term, number in _terms(item):
            rows[term].append(row)
            numbers[term].append(number)
    return Vocabulary.pack("terms", rows) | {
        "postings.offsets": offsets_of([len(run) for run in rows.values()]),
        "postings.rows": np.array([row for run in rows.values() for row in run], np.int32),
        "postings.numbers": np.array([number for run in numbers.values() for number in run], np.float64),
    }


class Postings:
    def __init__(self, arrays: Mapping[str, Array]) -> None:
        self._arrays = arrays
        self._terms = Vocabulary(arrays, "terms")
        self._written = defaultdict[str, dict[int, list[float]]](dict)

    def replace(self, row: int, old: Item | None, new: Item | None) -> None:
        """Follow a write to an item. `old` is its previous write, if it had one."""
        for term in {term for term, _ in _terms(old)} if old else ():
            del self._written[term][row]
            if not self._written[term]:
                del self._written[term]
        for term, number in _terms(new) if new else ():
            self._written[term].setdefault(row, []).append(number)

    def matching(self, categories: Iterable[str], where: Iterable[str], rewritten: Mask) -> Mask:
        """Rows in any of the categories that meet every condition. A `rewritten` row's bundle entries are stale."""
        allowed = np.full(len(rewritten), not categories)
        for category in categories:
            allowed[self._lookup(_category_term(category.split(">")), rewritten)[0]] = True
        for text in where:
            allowed &= self._meeting(parse_condition(text), rewritten)
        return allowed

    def _meeting(self, condition: Condition, rewritten: Mask) -> Mask:
        attribute, comparison, value = condition
        term = _attribute_term(attribute)
        if self._terms.get(term) is None and term not in self._written:
            raise InputError(f"where: no item has the attribute {attribute!r}")
        rows, numbers = self._lookup(term, rewritten)
        met = np.zeros(len(rewritten), np.bool_)
        met[rows[_ORDERINGS.get(comparison, operator.eq)(numbers, _as_number(value))]] = True
        if comparison not in _ORDERINGS:
            met[self._lookup(_value_term(attribute, value), rewritten)[0]] = True
        if comparison == "!=":
            met[rows] = ~met[rows]
        return met

    def _lookup(self, term: str, rewritten: Mask) -> tuple[Array, Array]:
        found = self._terms.get(term)
        run = slice(0) if found is None else slice(*self._arrays["postings.offsets"][found : found + 2])
        rows, numbers = self._arrays["postings.rows"][run], self._arrays["postings.numbers"][run]
        current, written = ~rewritten[rows], self._written.get(term, {})
        return (
            np.append(rows[current], np.array([row for row, values in written.items() for _ in values], np.int32)),
            np.append(numbers[current], [number for values in written.values() for number in values]),
        )
