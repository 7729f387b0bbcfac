"""The kinds of array, how one grows and is stored, and tables that have one for each column."""

import math
from collections.abc import Sequence
from operator import length_hint
from typing import Any, Self, TypeVar

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Bytes = NDArray[np.uint8]
Indices = NDArray[np.int64]
Mask = NDArray[np.bool_]
Objects = NDArray[np.object_]
Element = Any  # of an array whose type is a `record_type`
Rows = slice | Indices | Mask
Scalar = TypeVar("Scalar", bound=np.generic)
_CACHE_LINE_BYTES = 64
_ROWS_MOVED = 2**14


class StoredArray(Struct, array_like=True):
    """Neither direction copies the numbers."""

    dtype: str
    shape: tuple[int, ...]
    data: memoryview

    @classmethod
    def of(cls, array: NDArray[Any]) -> Self:
        return cls(array.dtype.str, array.shape, np.ravel(array).view(np.uint8).data)

    def view(self) -> NDArray[Any]:
        return np.frombuffer(self.data, self.dtype).reshape(self.shape)


def grown(array: NDArray[Scalar], capacity: int) -> NDArray[Scalar]:
    """A longer copy, which starts at a cache line. Its new zeros take no memory until written."""
    shape = capacity, *array.shape[1:]
    memory = np.zeros(math.prod(shape) * array.itemsize + _CACHE_LINE_BYTES, np.uint8)
    longer = np.ndarray(shape, array.dtype, memory, -memory.ctypes.data % _CACHE_LINE_BYTES)
    longer[: len(array)] = array
    return longer


def greatest(values: Floats, count: int) -> Mask:
    """Which are the `count` greatest. Of equal ones, the first are taken."""
    least = np.partition(values, -count)[-count]
    chosen = values > least
    chosen[np.flatnonzero(values == least)[: count - chosen.sum()]] = True
    return np.asarray(chosen)


def keep_rows(array: NDArray[Any], kept: Mask) -> int:
    """Move these rows up, zero the rest, and return how many were kept. It works in place, so that
    memory does not double."""
    rows = np.flatnonzero(kept)
    for first in range(0, len(rows), _ROWS_MOVED):
        part = rows[first : first + _ROWS_MOVED]
        array[first : first + len(part)] = array[part]
    array[len(rows) :] = 0
    return len(rows)


def copy_into(target: NDArray[Any], stored: NDArray[Any]) -> None:
    """Fill its first rows and columns. An earlier format may have stored fewer of either."""
    target[tuple(map(slice, stored.shape))] = stored


def objects(items: Sequence[Any]) -> Objects:
    return np.fromiter(items, object, len(items))


def lengths(texts: Objects) -> Indices:
    """None has no length."""
    return np.fromiter(map(length_hint, texts.tolist()), np.int64, len(texts))


def record_type(**fields: Any) -> np.dtype[Any]:
    """Its fields are attributes, in Python as in compiled code."""
    return np.dtype((np.record, np.dtype(list(fields.items()), align=True)))


class Table:
    """The base of a dataclass whose fields are arrays of one length: its columns."""

    def __len__(self) -> int:
        return len(next(iter(vars(self).values())))

    def take(self, rows: Rows) -> Self:
        """A slice shares this table's memory."""
        return type(self)(*[column[rows] for column in vars(self).values()])

    def put(self, rows: Rows, other: Self) -> None:
        for column, values in zip(vars(self).values(), vars(other).values(), strict=True):
            column[rows] = values

    @classmethod
    def concatenate(cls, tables: Sequence[Self]) -> Self:
        if len(tables) == 1:
            return tables[0]
        return cls(*map(np.concatenate, zip(*(vars(t).values() for t in tables), strict=True)))
