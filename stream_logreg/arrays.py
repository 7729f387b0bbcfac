"""The kinds of array that compiled code takes, how one grows, and how one is stored."""

import math
from typing import Any, Self, TypeVar

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Bytes = NDArray[np.uint8]
Indices = NDArray[np.int64]
Scalar = TypeVar("Scalar", bound=np.generic)
_CACHE_LINE_BYTES = 64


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


def copy_into(target: NDArray[Any], stored: NDArray[Any]) -> None:
    """Fill its first rows and columns. An earlier format may have stored fewer of either."""
    target[tuple(map(slice, stored.shape))] = stored
