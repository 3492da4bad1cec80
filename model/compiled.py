"""Numba, with the one set of options that every kernel uses, and the smallest shared kernels."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np
from llvmlite import ir
from numba.extending import intrinsic

from model.arrays import Array, Floats

Function = TypeVar("Function", bound=Callable[..., Any])

_CACHE_LINE = 64
# Reordering sums lets loops vectorise; NaN and infinity keep their meaning.
_OPTIONS: dict[str, Any] = {"fastmath": {"reassoc", "contract", "arcp", "nsz"}, "error_model": "numpy", "cache": True}

_LEAN: dict[str, Any] = _OPTIONS | {"_nrt": False}


def compiled(function: Function) -> Function:
    return cast(Function, numba.njit(**_OPTIONS)(function))


def lean(function: Function) -> Function:
    """For kernels that allocate nothing: without reference counts, a call costs no more than its arithmetic."""
    return cast(Function, numba.njit(**_LEAN)(function))


def _emit_prefetch(typing_context: Any, address: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        word, pointer = ir.IntType(32), ir.PointerType()
        kind = ir.FunctionType(ir.VoidType(), [pointer, word, word, word])
        function = builder.module.declare_intrinsic("llvm.prefetch.p0", fnty=kind)
        # For reading, into every cache level, as data.
        builder.call(function, [builder.inttoptr(arguments[0], pointer), word(0), word(3), word(1)])

    return numba.void(numba.intp), emit


_prefetch: Any = intrinsic(_emit_prefetch)


@lean
def prefetch(table: Array, row: int) -> None:
    """Start loading a row. The tables outgrow the cache, so waiting for memory would be most of a request."""
    if row < len(table):
        start = np.intp(table.ctypes.data) + row * table.strides[0]
        for line in range(start & -_CACHE_LINE, start + table.strides[0], _CACHE_LINE):
            _prefetch(line)


@lean
def row_dot(base: Array, posted: Array, row: int, slot: int, query: Floats, start: int, stop: int) -> np.float32:
    """Inner product of `query` with an item's row, wherever that is kept, over some columns."""
    values = base[row, start:stop] if slot < 0 else posted[slot, start:stop]
    part = query[start:stop]
    total = np.float32(0)
    for column in range(len(values)):
        total += np.float32(values[column]) * part[column]
    return total


@lean
def add_row(total: Floats, base: Array, posted: Array, row: int, slot: int, weight: np.float32) -> None:
    values = base[row] if slot < 0 else posted[slot]
    for column in range(len(values)):
        total[column] += weight * np.float32(values[column])


@lean
def normalise(vector: Floats) -> None:
    squares = np.float32(1e-24)
    for column in range(len(vector)):
        squares += vector[column] * vector[column]
    factor = np.float32(1) / np.sqrt(squares)
    for column in range(len(vector)):
        vector[column] *= factor


@compiled
def dots(base: Array, posted: Array, items: Array, rows: Array, query: Floats, per_length: bool) -> Floats:
    """Inner products of `query` with some items, divided by the items' lengths if `per_length`.

    Equal vectors get equal scores, which BLAS does not promise.
    """
    scores = np.empty(len(rows), np.float32)
    for place, row in enumerate(rows):
        slot = items[row]["slot"]
        scores[place] = row_dot(base, posted, row, slot, query, 0, len(query))
        if per_length:
            values, squares = base[row] if slot < 0 else posted[slot], np.float32(1e-24)
            for column in range(len(values)):
                squares += np.float32(values[column]) ** 2
            scores[place] /= np.sqrt(squares)
    return scores
