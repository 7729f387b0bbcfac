"""MessagePack in compiled code. The readers trust every length, and the writers their room."""

import numpy as np

from stream_logreg.arrays import Bytes
from stream_logreg.buffers import byte_at, read_big_endian, write_big_endian
from stream_logreg.compiled import compiled

# The first byte of a value. A short map, list or text adds its length to its tag.
MAP, LIST, TEXT = 0x80, 0x90, 0xA0
NIL, FALSE, TRUE, BYTES_32, FLOAT = 0xC0, 0xC2, 0xC3, 0xC6, 0xCB
HUGE_INTEGER = 0xC9  # an extension of ours, for one of over 64 bits
_UNSIGNED_8, _SIGNED_8, _SMALL_NEGATIVE = 0xCC, 0xD0, 0xE0
TEXT_8, TEXT_16, TEXT_32, LIST_16, LIST_32, MAP_16, MAP_32 = range(0xD9, 0xE0)
MAX_HEADER_BYTES, FLOAT_BYTES = 5, 9


@compiled
def is_number(tag: int) -> bool:
    """A float or a boolean."""
    return tag in (FLOAT, TRUE, FALSE)


@compiled
def is_integer(tag: int) -> bool:
    """Of up to 64 bits."""
    return tag < MAP or tag >= _SMALL_NEGATIVE or _UNSIGNED_8 <= tag < _SIGNED_8 + 4


@compiled
def is_text(tag: int) -> bool:
    return TEXT <= tag < NIL or TEXT_8 <= tag <= TEXT_32


@compiled
def is_list(tag: int) -> bool:
    return LIST <= tag < TEXT or LIST_16 <= tag <= LIST_32


@compiled
def is_map(tag: int) -> bool:
    return MAP <= tag < LIST or MAP_16 <= tag <= MAP_32


@compiled
def header_bytes(tag: int) -> int:
    return 1 if tag < NIL else 2 if tag == TEXT_8 else 3 + 2 * (tag & 1)


@compiled
def header(packed: Bytes, at: int) -> tuple[int, int]:
    """The length of the text, list or map at `at`, and where its contents start."""
    tag = byte_at(packed, at)
    if tag < NIL:
        return tag & (31 if tag >= TEXT else 15), at + 1
    return read_big_endian(packed, at + 1, header_bytes(tag) - 1), at + header_bytes(tag)


@compiled
def text_span(packed: Bytes, at: int) -> tuple[int, int]:
    length, start = header(packed, at)
    return start, start + length


@compiled
def number(packed: Bytes, at: int) -> tuple[float, int]:
    """The float or boolean at `at`, and where it ends."""
    if byte_at(packed, at) != FLOAT:
        return 1.0 if byte_at(packed, at) == TRUE else 0.0, at + 1
    return float(np.int64(read_big_endian(packed, at + 1, 8)).view(np.float64)), at + FLOAT_BYTES


@compiled
def integer(packed: Bytes, at: int) -> tuple[float, int]:
    """The float that is nearest to the integer at `at`, and where that ends."""
    tag = byte_at(packed, at)
    if tag < MAP or tag >= _SMALL_NEGATIVE:
        return float(tag if tag < MAP else tag - 256), at + 1
    size = 1 << (tag & 3)
    bits, spare = read_big_endian(packed, at + 1, size), 64 - 8 * size
    value = float(bits << spare >> spare) if tag >= _SIGNED_8 else float(np.uint64(bits))
    return value, at + 1 + size


@compiled
def skip(packed: Bytes, at: int) -> int:
    """Where the value at `at` ends."""
    left = 1
    while left:
        tag, left = byte_at(packed, at), left - 1
        if is_text(tag):
            at = text_span(packed, at)[1]
        elif tag == FLOAT:
            at += FLOAT_BYTES
        elif is_map(tag) or is_list(tag):
            length, at = header(packed, at)
            left += 2 * length if is_map(tag) else length
        elif tag == HUGE_INTEGER:
            at += 6 + read_big_endian(packed, at + 1, 4)
        else:
            at += 1 + (1 << (tag & 3) if _UNSIGNED_8 <= tag < _SMALL_NEGATIVE else 0)
    return at


@compiled
def write_header(kind: int, length: int, out: Bytes, at: int) -> int:
    """The shortest, for a `TEXT`, `LIST` or `MAP`. Each writer returns where it stopped."""
    if length < (32 if kind == TEXT else 16):
        return write_big_endian(kind + length, 1, out, at)
    if kind == TEXT and length < 2**8:
        return write_big_endian(TEXT_8 << 8 | length, 2, out, at)
    tag = TEXT_16 if kind == TEXT else LIST_16 if kind == LIST else MAP_16
    if length < 2**16:
        return write_big_endian(tag << 16 | length, 3, out, at)
    return write_long_header(tag + 1, length, out, at)


@compiled
def write_long_header(tag: int, length: int, out: Bytes, at: int) -> int:
    """It has one size whatever the length, so it can be written after what it heads."""
    return write_big_endian(tag << 32 | length, MAX_HEADER_BYTES, out, at)


@compiled
def write_float(value: float, out: Bytes, at: int) -> int:
    out[np.uint64(at)] = FLOAT
    return write_big_endian(int(np.float64(value).view(np.int64)), 8, out, at + 1)
