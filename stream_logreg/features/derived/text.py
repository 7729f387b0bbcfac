"""UTF-8 text in compiled code: the number or the time that it spells, and its words."""

import functools
import math

import numpy as np
from numpy.typing import NDArray

from stream_logreg.arrays import Bytes
from stream_logreg.compiled import compiled, entry_point
from stream_logreg.events.event import MAX_VALUE
from stream_logreg.events.words import MAX_WORD_LENGTH, folded

SPACE = ord(" ")
SECONDS_IN_A_DAY = 86_400
MAX_TIME_BYTES = 64
_ALONE = 1 << 24  # marks a character that is a word by itself
_FOLDED_CHARACTERS = 0x20000  # later ones are kept as they are
_POWERS_OF_TEN = np.array([float(f"1e{power}") for power in range(128)])

Folds = NDArray[np.int32]


@functools.cache
def folds() -> Folds:
    """`folded`, as a table by code point."""
    texts = map(folded.__wrapped__, map(chr, range(_FOLDED_CHARACTERS)))
    return np.array([ord(each[len(each) // 2]) | _ALONE * (len(each) > 1) for each in texts], "i4")


@compiled
def _digit(text: Bytes, at: int, end: int) -> int:
    """−1 for anything else."""
    value = int(np.int64(text[np.uint64(at)])) - ord("0") if at < end else -1
    return value if 0 <= value <= 9 else -1


@entry_point
def read_number(text: Bytes, at: int, end: int) -> float:
    """The value of a decimal number, or NaN. A zero in front of a whole one makes a code of it."""
    sign = -1.0 if text[at] == ord("-") else 1.0
    at += text[at] == ord("-") or text[at] == ord("+")
    if at == end or (_digit(text, at, end) < 0 and text[at] != ord(".")):
        return math.nan
    first_digit = at
    is_padded = text[at] == ord("0") and _digit(text, at + 1, end) >= 0
    digits, power, in_fraction = np.uint64(0), 0, False
    while at < end:
        digit = _digit(text, at, end)
        if digit >= 0:
            has_room = digits < np.uint64(10**18)
            digits = digits * np.uint64(10) + np.uint64(digit) if has_room else digits
            power += (0 if has_room else 1) - (1 if in_fraction else 0)
        elif text[at] == ord(".") and not in_fraction and _digit(text, at + 1, end) >= 0:
            in_fraction = True
        else:
            break
        at += 1
    if (is_padded and not in_fraction) or at == first_digit:
        return math.nan
    if at < end:
        if _lower(text[at]) != ord("e") or at + 1 == end:
            return math.nan
        first = at + 1 + (text[at + 1] == ord("-") or text[at + 1] == ord("+"))
        exponent = _digits(text, first, end, end) if 0 < end - first <= 2 else -1
        if exponent < 0:
            return math.nan
        power += -exponent if text[at + 1] == ord("-") else exponent
    scale = _POWERS_OF_TEN[min(abs(power), len(_POWERS_OF_TEN) - 1)]
    value = float(digits) * scale if power > 0 else float(digits) / scale
    return sign * value if value <= MAX_VALUE else math.nan


@compiled
def _digits(text: Bytes, start: int, stop: int, end: int) -> int:
    """The whole number from `start` to `stop`, or −1."""
    value = 0
    for at in range(start, stop):
        digit = _digit(text, at, end)
        if digit < 0:
            return -1
        value = 10 * value + digit
    return value


@compiled
def _lower(letter: int) -> int:
    return letter | 32


@compiled
def read_minute(text: Bytes, start: int, end: int) -> int:
    """Of the day: that of the first H:MM or HH:MM in a short text, as it is written, or −1."""
    for colon in range(start + 1, end - 2 if end - start <= MAX_TIME_BYTES else 0):
        if text[colon] != ord(":") or _digits(text, colon + 1, colon + 3, end) < 0:
            continue
        first = colon
        while first > start and _digit(text, first - 1, end) >= 0:
            first -= 1
        if 0 < colon - first <= 2:
            hour = _digits(text, first, colon, end)
            minutes = min(_digits(text, colon + 1, colon + 3, end), 59)
            half = _half_of_day(text, colon, end)
            if half == ord("a") or half == ord("p"):
                hour = hour % 12 + 12 * (half == ord("p"))
            return 60 * hour + minutes if hour < 24 else -1
    return -1


@compiled
def _half_of_day(text: Bytes, at: int, end: int) -> int:
    """The first letter of the next word, if that is such as PM or p.m., and otherwise 0."""
    while at < end and not _is_letter(text, at, end):
        at += 1
    last = at + 1 + (at + 1 < end and text[at + 1] == ord("."))
    is_half = last < end and _lower(text[last]) == ord("m") and not _is_letter(text, last + 1, end)
    return _lower(text[at]) if is_half else 0


@compiled
def _is_letter(text: Bytes, at: int, end: int) -> bool:
    return at < end and ord("a") <= _lower(text[at]) <= ord("z")


@compiled
def read_date(text: Bytes, at: int, end: int) -> tuple[bool, int]:
    """Whether it starts with a date such as 2024-01-31 or 2024/01/31, and the days since 1970."""
    if end - at < 10 or text[at + 4] != text[at + 7] or text[at + 4] not in (ord("-"), ord("/")):
        return False, 0
    year, month = _digits(text, at, at + 4, end), _digits(text, at + 5, at + 7, end)
    day = _digits(text, at + 8, at + 10, end)
    is_date = year > 0 and 1 <= month <= 12 and 1 <= day <= 31 and _digit(text, at + 10, end) < 0
    return is_date, _days_of(year, month, day)


@compiled
def read_digits(value: float) -> tuple[bool, int, int]:
    """Whether a number is such as 20240131, alone or with 1405 or 140500 after it. If so, the days
    since 1970, and the minute of the day or −1."""
    if not (1.9e7 < value < 2.1e13 and value == int(value)):
        return False, 0, -1
    digits, minute, is_clock = int(value), -1, True
    if digits > 10**13:
        digits, is_clock = digits // 100, digits % 100 < 60
    if digits > 10**11:
        hour, minutes = digits // 100 % 100, digits % 100
        digits, minute = digits // 10_000, 60 * hour + minutes
        is_clock &= hour < 24 and minutes < 60
    year, month, day = digits // 10_000, digits // 100 % 100, digits % 100
    is_date = 1900 <= year < 2100 and 1 <= month <= 12 and 1 <= day <= 31
    return is_date and is_clock, _days_of(year, month, day), minute


@compiled
def _days_of(year: int, month: int, day: int) -> int:
    # In years that start in March, a leap day comes last.
    year, month = year - (month < 3), (month + 9) % 12
    days = 365 * year + year // 4 - year // 100 + year // 400 + (153 * month + 2) // 5 + day
    return days - 719_469


@compiled
def month_of(days: int) -> int:
    """From 1 to 12, for days since 1970."""
    day = (days + 719_468) % 146_097  # within 400 years
    year = (day - day // 1460 + day // 36_524 - day // 146_096) // 365
    return ((5 * (day - 365 * year - year // 4 + year // 100) + 2) // 153 + 2) % 12 + 1


@compiled
def is_one_token(text: Bytes, start: int, end: int, table: Folds) -> bool:
    """Whether it holds nothing but a word's characters, hyphens and underscores, as an id does."""
    while start < end:
        character, start = _read_character(text, start, end, table)
        if character >= _ALONE or (
            character == SPACE and text[start - 1] != ord("-") and text[start - 1] != ord("_")
        ):
            return False
    return True


@compiled
def write_words(text: Bytes, start: int, end: int, table: Folds, out: Bytes, at: int) -> int:
    """Those of `words_of`, each with a space after it. Returns where it stopped."""
    length = 0  # of the word in hand
    while start < end:
        character, start = _read_character(text, start, end, table)
        if length and (character == SPACE or character >= _ALONE):
            out[at], at, length = SPACE, at + 1, 0
        if character != SPACE and length < MAX_WORD_LENGTH:
            at, length = _write_character(character & (_ALONE - 1), out, at), length + 1
        if length and (character >= _ALONE or start >= end):
            out[at], at, length = SPACE, at + 1, 0
    return at


@compiled
def _read_character(text: Bytes, at: int, end: int, table: Folds) -> tuple[int, int]:
    """Returns the case-folded code point and the next offset."""
    code, size = int(np.int64(text[np.uint64(at)])), 1
    if code >= 0x80:
        size = min(2 + (code >= 0xE0) + (code >= 0xF0), end - at)
        code &= 0x7F >> size
        for follower in range(at + 1, at + size):
            code = code << 6 | int(np.int64(text[follower])) & 0x3F
    return int(np.int64(table[np.uint64(code)])) if code < len(table) else code, at + size


@compiled
def _write_character(code: int, out: Bytes, at: int) -> int:
    followers = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000)
    out[at] = code >> 6 * followers | (0xF80 >> followers & 0xF0 if followers else 0)
    for place in range(1, followers + 1):
        out[at + place] = 0x80 | code >> 6 * (followers - place) & 0x3F
    return at + followers + 1
