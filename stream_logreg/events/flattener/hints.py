"""Quick signs that a value may stand for another kind of value. Python then decides.

Each must be true of all that Python would read so, and of little else, since a question is slow.
"""

import numpy as np

from stream_logreg.arrays import Bytes
from stream_logreg.buffers import byte_at, read_big_endian
from stream_logreg.compiled import compiled, subroutine
from stream_logreg.events import messagepack as msgpack
from stream_logreg.events.containers import MAX_BESIDE_VALUE
from stream_logreg.events.times import MAX_TIME_LENGTH

_DIGIT, _LETTER, _DRESS, _PARTING = 1, 2, 4, 8
_KINDS = np.zeros(256, np.uint8)
_KINDS[list(b"0123456789")], _KINDS[list(b"-./")] = _DIGIT, _PARTING
_KINDS[[*range(ord("A"), ord("Z") + 1), *range(ord("a"), ord("z") + 1)]] = _LETTER
_KINDS[[*b" ,%$('\"", *range(0x80, 0x100)]] = _DRESS
_MONTHS = np.array(
    list(map(int.from_bytes, b"jan feb mar apr may jun jul aug sep oct nov dec".split()))
)
_LOWER_CASE = 0x202020
_SAS_LENGTHS = len("31JAN2024"), len("31JAN2024:14:30:00")
_ENDS_OF_VALUE = int.from_bytes(b"alue"), int.from_bytes(b"lues")


@compiled
def may_spell(text: Bytes, start: int, end: int) -> bool:
    """Whether a text may be a number or a date in a form that the deriver does not read."""
    if end - start > MAX_TIME_LENGTH:
        return False
    kinds = 0
    for at in range(start, end):
        kinds |= _KINDS[byte_at(text, at)]
    if not kinds & _DIGIT:
        return False
    if end - start > 8 and byte_at(text, start + 8) == ord("T"):  # as in 20240131T1430
        return _past_digits(text, start, end) == start + 8 or _may_spell(text, start, end, True, 0)
    is_marked = kinds & (_DRESS | _PARTING) or (end - start in _SAS_LENGTHS and kinds & _LETTER)
    return bool(is_marked) and _may_spell(text, start, end, bool(kinds & _LETTER), kinds & _DRESS)


@subroutine
def _may_spell(text: Bytes, start: int, end: int, has_letters: bool, dress: int) -> bool:
    first = _past_digits(text, start, end)
    if start < first < end and _KINDS[byte_at(text, first)] == _PARTING:
        mark, second = byte_at(text, first), _past_digits(text, first + 1, end)
        if first + 1 < second < end and byte_at(text, second) == mark:
            third = _past_digits(text, second + 1, end)
            is_year_first = (first - start, second - start, third - start) == (4, 7, 10)
            if mark == ord("."):  # an address has a fourth part
                return third == end or byte_at(text, third) != mark
            if second - first <= 3 and first - start <= 4:
                return not is_year_first
    if has_letters:
        return _has_month(text, start, end)
    return bool(dress or byte_at(text, end - 1) == ord("-"))


@compiled
def _past_digits(text: Bytes, at: int, end: int) -> int:
    while at < end and _KINDS[byte_at(text, at)] == _DIGIT:
        at += 1
    return at


@compiled
def _has_month(text: Bytes, start: int, end: int) -> bool:
    for at in range(start, end - 2):
        follows_letter = at > start and _KINDS[byte_at(text, at - 1)] == _LETTER
        if _KINDS[byte_at(text, at)] == _LETTER and not follows_letter:
            letters = read_big_endian(text, at, 3) | _LOWER_CASE
            for month in _MONTHS:
                if letters == month:
                    return True
    return False


@compiled
def may_be_pair(text: Bytes, at: int) -> bool:
    """Whether the value at `at` is an object with a member such as `value`, and few others."""
    if not msgpack.is_map(byte_at(text, at)):
        return False
    (members, at), others = msgpack.header(text, at), 0
    for _ in range(members):
        start, end = msgpack.text_span(text, at)
        others += end - start < 5 or read_big_endian(text, end - 4, 4) not in _ENDS_OF_VALUE
        if others > MAX_BESIDE_VALUE:
            return False
        at = msgpack.skip(text, end)
    return others < members


@compiled
def may_be_date(text: Bytes, first: int, count: int) -> bool:
    """Of a list of whole numbers, such as [2024, 1, 31]."""
    is_whole = 3 <= count <= 7 and msgpack.is_integer(byte_at(text, first))
    return is_whole and 1900 <= msgpack.integer(text, first)[0] < 2100
