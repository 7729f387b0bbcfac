"""Byte strings in one buffer, as compiled code reads and writes them."""

from collections.abc import Sequence
from itertools import accumulate

import numpy as np

from stream_logreg.arrays import Bytes, Indices
from stream_logreg.compiled import compiled

Span = tuple[int, int]  # a start and an end


def joined(texts: Sequence[bytes]) -> tuple[Bytes, Indices]:
    """One buffer, and where each text starts in it. The buffer's end is the last start."""
    starts = np.fromiter(accumulate(map(len, texts), initial=0), np.int64, len(texts) + 1)
    return np.frombuffer(b"".join(texts), np.uint8), starts


@compiled
def byte_at(buffer: Bytes, at: int) -> int:
    """An unsigned index spares the test for one that counts from the end."""
    return int(np.int64(buffer[np.uint64(at)]))


@compiled
def read_big_endian(buffer: Bytes, at: int, size: int) -> int:
    """Unsigned, unless it has all of 8 bytes."""
    value = 0
    for place in range(at, at + size):
        value = value << 8 | byte_at(buffer, place)
    return value


@compiled
def write_big_endian(value: int, size: int, out: Bytes, at: int) -> int:
    """Like each writer here, it returns where it stopped. The caller sees to the room."""
    for place in range(size):
        out[np.uint64(at + place)] = value >> 8 * (size - 1 - place) & 0xFF
    return at + size


@compiled
def copy(source: Bytes, start: int, end: int, out: Bytes, at: int) -> int:
    for offset in range(end - start):
        out[np.uint64(at + offset)] = source[np.uint64(start + offset)]
    return at + end - start


@compiled
def write_whole(value: int, out: Bytes, at: int) -> int:
    """In decimal digits."""
    if value < 0:
        out[at], at = ord("-"), at + 1
    end = at + 1
    rest = np.uint64(abs(value))
    while rest >= np.uint64(10):
        rest, end = rest // np.uint64(10), end + 1
    rest = np.uint64(abs(value))
    for place in range(end - 1, at - 1, -1):
        out[np.uint64(place)] = np.uint64(ord("0")) + rest % np.uint64(10)
        rest //= np.uint64(10)
    return end
