"""The kinds of array that compiled code takes, and how one grows."""

from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Indices = NDArray[np.int64]
Scalar = TypeVar("Scalar", bound=np.generic)


def grown(array: NDArray[Scalar], capacity: int) -> NDArray[Scalar]:
    """A longer copy. The system backs the new zeros with memory only once they are written."""
    longer = np.zeros((capacity, *array.shape[1:]), array.dtype)
    longer[: len(array)] = array
    return longer
