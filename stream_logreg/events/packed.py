"""Packed features: an event's flat fields, as a MessagePack map.

It maps a name to a float, a boolean, null, a string or a list of distinct strings. Names and tokens
are sorted, so the order that they came in does not change a bit of the model.

Compiled readers trust every length. What the flattener packs is sound, and what comes from storage
must pass `check` first.
"""

from collections.abc import Sequence
from typing import Any

import msgspec
import numpy as np

from stream_logreg.arrays import Bytes, Indices
from stream_logreg.buffers import joined
from stream_logreg.compiled import compiled, entry_point
from stream_logreg.events.event import MAX_VALUE
from stream_logreg.events.messagepack import (
    FLOAT,
    FLOAT_BYTES,
    LIST_16,
    LIST_32,
    MAP_16,
    MAP_32,
    NIL,
    TEXT_8,
    TEXT_32,
    header,
    header_bytes,
    is_list,
    is_number,
    number,
)

Fields = dict[str, Any]
pack = msgspec.msgpack.Encoder(order="sorted").encode
unpack = msgspec.msgpack.Decoder().decode

NO_FEATURES = pack({})
CROSS_MARK = "\x1f"  # joins the fields of a cross, and likewise their values
_CHECKED_AT_ONCE = 2**12  # events, which bounds the copy that is made of them
_UNSOUND = 2**62  # in place of an offset: beyond any end, so that each later test fails too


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
        packed, starts = joined(features[first : first + _CHECKED_AT_ONCE])
        if not _are_sound(packed, starts[1:]):
            raise ValueError("an event's features are malformed")


@entry_point
def _are_sound(packed: Bytes, ends: Indices) -> bool:
    at = 0
    for end in ends:
        fields, at = _checked_header(packed, at, end, (0x80, 0x8F, MAP_16, MAP_32))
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
    return header(packed, at) if is_wanted and at + header_bytes(tag) <= end else (0, _UNSOUND)


@compiled
def _past_value(packed: Bytes, at: int, end: int) -> int:
    if at >= end or (packed[at] == FLOAT and at + FLOAT_BYTES > end):
        return _UNSOUND
    if packed[at] == NIL or is_number(packed[at]):
        value, at = number(packed, at)
        return at if abs(value) <= MAX_VALUE else _UNSOUND
    tokens = 1
    if is_list(packed[at]):
        tokens, at = _checked_header(packed, at, end, (0x90, 0x9F, LIST_16, LIST_32))
    while tokens and at <= end:
        tokens, at = tokens - 1, _past_text(packed, at, end)
    return at


@compiled
def _past_text(packed: Bytes, at: int, end: int) -> int:
    """The text must be UTF-8, since the bytes that it never has mark the parts of a name."""
    length, at = _checked_header(packed, at, end, (0xA0, 0xBF, TEXT_8, TEXT_32))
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
