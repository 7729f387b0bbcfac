"""Reading packed features, which are MessagePack, in compiled code."""

import numpy as np

from stream_logreg.arrays import Bytes
from stream_logreg.compiled import compiled

NIL, FALSE, TRUE, FLOAT = 0xC0, 0xC2, 0xC3, 0xCB


@compiled
def header(packed: Bytes, at: int) -> tuple[int, int]:
    """The length of the string, array or map at `at`, and where its contents start."""
    tag = np.int64(packed[at])
    if tag < 0xC0:
        return int(tag & (31 if tag >= 0xA0 else 15)), at + 1
    if tag == 0xD9:
        return int(np.int64(packed[at + 1])), at + 2
    return int(np.int64(packed[at + 1]) << 8 | np.int64(packed[at + 2])), at + 3


@compiled
def is_number(tag: int) -> bool:
    return tag in (FLOAT, TRUE, FALSE)


@compiled
def is_list(tag: int) -> bool:
    return tag < 0xA0 or tag == 0xDC


@compiled
def number(packed: Bytes, at: int) -> tuple[float, int]:
    """The number or boolean at `at`, and where it ends."""
    if packed[at] != FLOAT:
        return 1.0 if packed[at] == TRUE else 0.0, at + 1
    bits = np.uint64(0)
    for byte in range(1, 9):
        bits = bits << np.uint64(8) | np.uint64(packed[np.uint64(at + byte)])
    return float(np.uint64(bits).view(np.float64)), at + 9
