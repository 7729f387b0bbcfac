"""Reading packed features, which are MessagePack, in compiled code.

The readers trust every length. What the flattener packs is sound, and what comes from storage must
pass `check` first.
"""

from collections.abc import Sequence

import numpy as np

from stream_logreg.arrays import Bytes, Indices
from stream_logreg.compiled import compiled, entry_point
from stream_logreg.events.event import MAX_VALUE

NIL, FALSE, TRUE, FLOAT = 0xC0, 0xC2, 0xC3, 0xCB
_TEXT_8, _TEXT_16, _TEXT_32, _LIST_16, _LIST_32, MAP_16, _MAP_32 = range(0xD9, 0xE0)
_CHECKED_AT_ONCE = 2**12  # events, which bounds the copy that is made of them
_UNSOUND = 2**62  # in place of an offset: beyond any end, so that each later test fails too


@compiled
def header(packed: Bytes, at: int) -> tuple[int, int]:
    """The length of the string, array or map at `at`, and where its contents start."""
    tag = int(np.int64(packed[at]))
    if tag < 0xC0:
        return tag & (31 if tag >= 0xA0 else 15), at + 1
    length, start = 0, at + _header_bytes(tag)
    for place in range(at + 1, start):
        length = length << 8 | int(np.int64(packed[np.uint64(place)]))
    return length, start


@compiled
def _header_bytes(tag: int) -> int:
    return 1 if tag < 0xC0 else 2 if tag == _TEXT_8 else 3 + 2 * (tag & 1)


@compiled
def is_number(tag: int) -> bool:
    return tag in (FLOAT, TRUE, FALSE)


@compiled
def is_list(tag: int) -> bool:
    return tag < 0xA0 or tag >= _LIST_16


@compiled
def number(packed: Bytes, at: int) -> tuple[float, int]:
    """The number or boolean at `at`, and where it ends."""
    if packed[at] != FLOAT:
        return 1.0 if packed[at] == TRUE else 0.0, at + 1
    bits = np.uint64(0)
    for byte in range(1, 9):
        bits = bits << np.uint64(8) | np.uint64(packed[np.uint64(at + byte)])
    return float(np.uint64(bits).view(np.float64)), at + 9


@compiled
def skip_value(packed: Bytes, at: int) -> tuple[bool, int]:
    """Returns whether the value at `at` is null or of no length, and where it ends."""
    if packed[at] == NIL or is_number(packed[at]):
        return bool(packed[at] == NIL), number(packed, at)[1]
    has_tokens, (length, at) = is_list(packed[at]), header(packed, at)
    for _ in range(length if has_tokens else 0):
        size, start = header(packed, at)
        at = start + size
    return not length, at if has_tokens else at + length


def check(features: Sequence[bytes]) -> None:
    """Raises `ValueError` unless each is one whole map of flat features, which readers can trust.

    >>> check([b"\\x81\\xa1x\\xa5ab"])
    Traceback (most recent call last):
    ValueError: an event's features are malformed
    """
    for first in range(0, len(features), _CHECKED_AT_ONCE):
        part = features[first : first + _CHECKED_AT_ONCE]
        ends = np.fromiter(map(len, part), np.int64, len(part)).cumsum()
        if not _are_sound(np.frombuffer(b"".join(part), np.uint8), ends):
            raise ValueError("an event's features are malformed")


@entry_point
def _are_sound(packed: Bytes, ends: Indices) -> bool:
    at = 0
    for end in ends:
        fields, at = _checked_header(packed, at, end, (0x80, 0x8F, MAP_16, _MAP_32))
        while fields and at < end:
            fields, at = fields - 1, _past_value(packed, _past_text(packed, at, end), end)
        if fields or at != end:
            return False
    return True


@compiled
def _checked_header(
    packed: Bytes, at: int, end: int, tags: tuple[int, int, int, int]
) -> tuple[int, int]:
    """As `header`, for a tag in either of two ranges. Any other starts at `_UNSOUND`."""
    tag = int(np.int64(packed[at])) if at < end else 0
    is_wanted = tags[0] <= tag <= tags[1] or tags[2] <= tag <= tags[3]
    return header(packed, at) if is_wanted and at + _header_bytes(tag) <= end else (0, _UNSOUND)


@compiled
def _past_value(packed: Bytes, at: int, end: int) -> int:
    if at >= end or (packed[at] == FLOAT and at + 9 > end):
        return _UNSOUND
    if packed[at] == NIL or is_number(packed[at]):
        value, at = number(packed, at)
        return at if abs(value) <= MAX_VALUE else _UNSOUND
    tokens = 1
    if is_list(packed[at]):
        tokens, at = _checked_header(packed, at, end, (0x90, 0x9F, _LIST_16, _LIST_32))
    while tokens and at <= end:
        tokens, at = tokens - 1, _past_text(packed, at, end)
    return at


@compiled
def _past_text(packed: Bytes, at: int, end: int) -> int:
    """The text must be UTF-8, since the bytes that it never has mark the parts of a name."""
    length, at = _checked_header(packed, at, end, (0xA0, 0xBF, _TEXT_8, _TEXT_32))
    stop = at + length
    if stop > end:
        return _UNSOUND
    while at < stop:
        lead, at = int(np.int64(packed[np.uint64(at)])), at + 1
        if lead < 0x80:
            continue
        # The second byte's range rules out overlong forms, surrogates, and all past U+10FFFF.
        low = 0xA0 if lead == 0xE0 else 0x90 if lead == 0xF0 else 0x80
        high = 0x9F if lead == 0xED else 0x8F if lead == 0xF4 else 0xBF
        for _ in range(1 + (lead >= 0xE0) + (lead >= 0xF0)):
            if not (0xC2 <= lead <= 0xF4 and at < stop and low <= packed[at] <= high):
                return _UNSOUND
            at, low, high = at + 1, 0x80, 0xBF
    return at
