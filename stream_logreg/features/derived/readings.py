"""One event's values, each read in every way that could make sense. docs/features.md lists them.

How a value is read does not depend on whether it came in quotes.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from stream_logreg.arrays import Bytes, Element, Indices, record_type
from stream_logreg.buffers import copy, write_whole
from stream_logreg.compiled import compiled
from stream_logreg.events import messagepack as msgpack
from stream_logreg.events.event import EXACT_WHOLE, MAX_NAME_LENGTH
from stream_logreg.events.words import TEXT_MARK
from stream_logreg.features import scaling
from stream_logreg.features.derived import profile, text
from stream_logreg.features.derived.text import SECONDS_IN_A_DAY, SPACE
from stream_logreg.features.names import (
    EMPTY_KEY,
    EQUALS,
    KINDS,
    READING,
    UNKNOWN,
    Key,
    Names,
    find,
    key_of,
    key_with,
    prefetch_slot,
)

SIZE, CATEGORY, BIN, DISTANCE, LOG, DECIMAL, HOUR, WEEKDAY, MONTH, WORD, PAIR = map(
    ord, list(KINDS.values())[:-2]
)
INTERVAL, INTERVAL_BIN = ord(KINDS["interval"]), ord(KINDS["interval_bin"])

MAX_READINGS = 2**17  # of one event; any more are left out
SHORT_TEXT_WORDS = 8
MAX_DATES = 4  # of one event, between which the intervals are read
_MINUTES_IN_A_DAY = 24 * 60
# A weekday or a month is the same for a long run of events, and would take the intercept's part.
CALENDAR_SIZE = 0.25
# Distances are counted from so many standard deviations, which makes a usual one negative. Their
# weights then learn some of the base rate, so an event that is far from all others is not taken for
# the common class, even before the rare one has been seen.
FAR = 1.8
FIRST_EPOCH_S, LAST_EPOCH_S = 1e9, 4e9  # the years 2001 and 2096
_TEXT_MARK = ord(TEXT_MARK)
_SQRT_TWO_BITS = np.float64(math.sqrt(2)).view(np.int64) & (2**52 - 1)

# `column` is the key of the field and kind, if an event has but one such reading and it is 1 or
# absent. `field` is a span of the packed features, and `value` one of the spellings.
_SPANS = [(name, "i8") for name in ("field", "field_end", "value", "value_end")]
_NUMBERS = [("x", "f8"), ("raw", "f8"), ("slot", "i8"), ("kind", "i4")]
_FLAGS = [("is_plain", "i2"), ("may_repeat", "i2")]
READING_RECORD = np.dtype([("key", "u8"), ("column", "u8"), *_NUMBERS, *_FLAGS, *_SPANS])
Reading = Any
DATE = record_type(key="u8", field="i8", field_end="i8", minutes="i8")


class ValueReader(NamedTuple):
    readings: NDArray[Reading]  # [MAX_READINGS + 1]
    spellings: Bytes
    dates: NDArray[Element]  # none, for a model that reads no intervals and no dates in digits
    # For the event in hand: of the readings, of the spellings, plain readings, and of the dates.
    used: Indices
    profiles: NDArray[Element]  # by slot, and then one that stays empty
    folds: text.Folds
    scale: bool
    limit: float


class FieldName(NamedTuple):
    key: Key
    start: int
    end: int
    names: Names  # where its readings will be looked up


@compiled
def read_event(
    reader: ValueReader, names: Names, packed: Bytes, at: int, step: int, learns: bool
) -> int:
    """Fill in `reader.readings`, but for their slots. Returns where the event's features end."""
    reader.used[0] = reader.used[1] = reader.used[2] = reader.used[3] = 0
    (fields, at), limit = msgpack.header(packed, at), scaling.limit_at(step, reader.limit)
    for _ in range(fields):
        length, start = msgpack.header(packed, at)
        at = start + length
        field, value = FieldName(key_of(EMPTY_KEY, packed, start, at), start, at, names), math.nan
        if packed[at] == msgpack.NIL:
            at += 1
        elif msgpack.is_number(packed[at]):
            value, at = msgpack.number(packed, at)
        elif msgpack.is_list(packed[at]):
            at = _read_tokens(reader, field, packed, at)
        else:
            start, end, at = trimmed(packed, at)
            value = _read_string(reader, field, packed, start, end) if start < end else value
        if not math.isnan(value):
            slot = find(names, field.key)
            own = reader.profiles[slot]  # the last one, if it is unknown
            _read_number(reader, field, value, own, step if learns or slot != UNKNOWN else 0, limit)
    for later, other in enumerate(reader.dates[: reader.used[3]]):
        for date in reader.dates[:later]:
            field = FieldName(date.key, date.field, date.field_end, names)
            _read_interval(reader, field, packed, other, other.minutes - date.minutes)
    return at


@compiled
def _read_interval(
    reader: ValueReader, field: FieldName, packed: Bytes, other: Element, minutes: int
) -> None:
    """From this field's time to another's, whose name is the reading's value, after any bin."""
    days, spellings, start = minutes / _MINUTES_IN_A_DAY, reader.spellings, reader.used[1]
    name = _write_bin(days, spellings, start)
    end = reader.used[1] = copy(packed, other.field, other.field_end, spellings, name)
    _add(reader, field, INTERVAL_BIN, (start, end), 1.0)
    _add(
        reader,
        field,
        INTERVAL,
        (name, end),
        math.copysign(profile.rough_log(1 + abs(days)), days) / 4,
    )


@compiled
def _read_number(
    reader: ValueReader, field: FieldName, value: float, own: Element, step: int, limit: float
) -> None:
    has_size = not (profile.trends(own) or profile.is_stand_in(own, value))
    z = scaling.standardize(own.sizes, value, step, limit) if has_size else 0.0
    # One that has no size is still read, as 0, so that its profile is kept up.
    _add(reader, field, SIZE, (0, 0), z if reader.scale or not has_size else value).raw = value
    spellings, start = reader.spellings, reader.used[1]
    if has_size:
        _add_cell(reader, field, BIN, start, _write_bin(value, spellings, start))
        if own.sizes[scaling.VARIANCE] > scaling.SMALLEST_VARIANCE:
            _add(reader, field, DISTANCE, (0, 0), abs(z) - FAR)
        center, factor = profile.log_center_and_factor(own)
        if factor:
            # Read as 0 where there is none, since a processor cannot foresee a number's sign.
            z = scaling.clip((profile.rough_log(abs(value)) - center) * factor, limit)
            _add(reader, field, LOG, (0, 0), z * (value > 0))

    if abs(value) < EXACT_WHOLE:
        start, hundredths = reader.used[1], int(value * 100 + math.copysign(0.5, value))
        if value == int(value):
            end = write_whole(int(value), spellings, start)
            _add_cell(reader, field, CATEGORY, start, end)
        elif value == hundredths / 100:
            end = reader.used[1] = write_whole(hundredths, spellings, start)
            _add(reader, field, DECIMAL, (start, end), 1.0)

    is_date, days, minute = text.read_digits(value)
    if is_date and len(reader.dates):
        _add_time(reader, field, True, days, minute)
    if value >= FIRST_EPOCH_S:
        for unit in (1.0, 1e3, 1e6, 1e9):
            if FIRST_EPOCH_S * unit <= value < LAST_EPOCH_S * unit:
                days, seconds = divmod(int(value / unit), SECONDS_IN_A_DAY)
                _add_time(reader, field, True, days, seconds // 60)


@compiled
def _write_bin(value: float, out: Bytes, at: int) -> int:
    """Its sign and ⌊2 log₂|value|⌋, as names.py spells them."""
    bits = np.float64(abs(value)).view(np.int64)
    halves = 2 * (bits >> 52) + ((bits & (2**52 - 1)) >= _SQRT_TWO_BITS)
    code = (halves << 2 | (value > 0) << 1 | (value < 0)) * (value != 0)
    out[np.uint64(at)], out[np.uint64(at + 1)] = code >> 7, code & 127
    return int(at + 2)


@compiled
def _read_string(
    reader: ValueReader, field: FieldName, packed: Bytes, start: int, end: int
) -> float:
    """Returns the number that it spells, which is yet to be read, or NaN."""
    value, is_text = text.read_number(packed, start, end), packed[start] == _TEXT_MARK
    if abs(value) < EXACT_WHOLE:
        return value
    is_date, days = text.read_date(packed, start, end)
    has_parts = math.isnan(value) and not text.is_one_token(packed, start, end, reader.folds)
    minute = text.read_minute(packed, start, end) if has_parts and not is_text else -1
    if is_date or minute >= 0:
        _add_time(reader, field, is_date, days, minute)
    if is_date and minute >= 0:
        return value
    is_text |= end - start > MAX_NAME_LENGTH
    if not is_text:
        _add_category(reader, field, packed, start, end)
    if is_text or has_parts:
        _read_words(reader, field, packed, start, end)
    return value


@compiled
def _read_words(reader: ValueReader, field: FieldName, packed: Bytes, start: int, end: int) -> None:
    """Each word, and each pair of neighbours. They count for less in a longer text."""
    spellings, first = reader.spellings, reader.used[1]
    last = reader.used[1] = text.write_words(packed, start, end, reader.folds, spellings, first)
    count = 0
    for at in range(first, last):
        count += spellings[at] == SPACE
    x, word, former = min(1.0, math.sqrt(math.sqrt(SHORT_TEXT_WORDS / count))), first, first
    for at in range(first, last):
        if spellings[at] == SPACE:
            _add(reader, field, WORD, (word, at), x)
            if word > first:
                _add(reader, field, PAIR, (former, at), x / 2)
            former, word = word, at + 1


@compiled
def _read_tokens(reader: ValueReader, field: FieldName, packed: Bytes, at: int) -> int:
    count, at = msgpack.header(packed, at)
    for _ in range(count):
        start, end, at = trimmed(packed, at)
        reading = _add_category(reader, field, packed, start, end)
        reading.column *= np.uint64(count == 1)
        reading.may_repeat = True
    return at


@compiled
def trimmed(packed: Bytes, at: int) -> tuple[int, int, int]:
    """The span of the string at `at` without the spaces around it, and where it ends."""
    length, start = msgpack.header(packed, at)
    end = after = start + length
    while start < end and (packed[start] == SPACE or 9 <= packed[start] <= 13):
        start += 1
    while start < end and (packed[end - 1] == SPACE or 9 <= packed[end - 1] <= 13):
        end -= 1
    return start, end, after


@compiled
def _add_time(
    reader: ValueReader, field: FieldName, has_date: bool, days: int, minute: int
) -> None:
    if has_date and reader.used[3] < len(reader.dates):
        date = reader.dates[reader.used[3]]
        date.key, date.field, date.field_end = field.key, field.start, field.end
        date.minutes = days * _MINUTES_IN_A_DAY + max(minute, 0)
        reader.used[3] += 1
    hour = minute // 60
    for kind, part in ((HOUR, hour), (WEEKDAY, (days + 3) % 7), (MONTH, text.month_of(days))):
        if hour >= 0 if kind == HOUR else has_date:
            end = write_whole(part, reader.spellings, reader.used[1])
            _add_cell(reader, field, kind, reader.used[1], end).x = (
                1.0 if kind == HOUR else CALENDAR_SIZE
            )


@compiled
def _add_category(
    reader: ValueReader, field: FieldName, packed: Bytes, start: int, end: int
) -> Reading:
    at = reader.used[1]
    return _add_cell(reader, field, CATEGORY, at, copy(packed, start, end, reader.spellings, at))


@compiled
def _add_cell(reader: ValueReader, field: FieldName, kind: int, start: int, end: int) -> Reading:
    """Its value has just been written to that span of the spellings."""
    reading = _add(reader, field, kind, (start, end), 1.0)
    reading.column, reader.used[1] = _key_of_kind(field, kind), end
    return reading


@compiled
def _add(
    reader: ValueReader, field: FieldName, kind: int, span: tuple[int, int], x: float
) -> Reading:
    count = reader.used[0]
    key = key_of(_key_of_kind(field, kind), reader.spellings, span[0], span[1])
    if span[1]:
        prefetch_slot(field.names, key)
    reading = reader.readings[np.uint64(count)]
    reader.used[0] = min(count + 1, MAX_READINGS)
    reading.key, reading.is_plain = key, kind in (SIZE, CATEGORY, WORD)
    reading.column, reading.kind, reading.x = 0, kind, x
    reading.may_repeat = kind in (WORD, PAIR)
    if kind in (SIZE, CATEGORY, WORD):
        reader.used[2] += count < MAX_READINGS
    reading.field, reading.field_end = field.start, field.end
    reading.value, reading.value_end = span
    return reading


@compiled
def _key_of_kind(field: FieldName, kind: int) -> Key:
    if kind == SIZE:
        return field.key
    if kind == CATEGORY:
        return key_with(field.key, EQUALS)
    return key_with(key_with(field.key, READING), kind)
