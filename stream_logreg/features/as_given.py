"""Features as they are given, for a model that derives none: numbers and categories into slots.

Once `max_features` names have a slot, new names share buckets, chosen by a fixed hash.
"""

import math
from contextlib import suppress
from typing import Any

import numpy as np

from stream_logreg.arrays import Bytes, Indices
from stream_logreg.buffers import copy
from stream_logreg.compiled import compiled, entry_point
from stream_logreg.events import messagepack as msgpack
from stream_logreg.events.batch import Batch
from stream_logreg.events.event import MAX_VALUE
from stream_logreg.events.packed import pack, unpack
from stream_logreg.features.examples import Examples, Lessons
from stream_logreg.features.names import (
    COUNT,
    EMPTY_KEY,
    EQUALS,
    IS_FULL,
    SHARED,
    UNKNOWN,
    USED_BYTES,
    Names,
    accept,
    find,
    has_room,
    key_of,
    key_with,
    prefetch_slot,
)
from stream_logreg.features.vocabulary import Vocabulary

DONE, QUOTED_NUMBER = 0, 1  # what the loop stops for, besides IS_FULL
# After so many numbers in a row a field is numeric, and a new code in it makes no category.
NUMERIC_STREAK = 16
CACHED_NAMES = 2**16  # about as many as the processor's cache holds
_BUCKET_NAME_BYTES = 10


def encode(vocabulary: Vocabulary, batch: Batch) -> tuple[Examples, int]:
    """The batch in the vocabulary's slots, and how many of its numbers came as strings."""
    (packed, starts), count, learns = batch.packed(), len(batch), batch.teaches
    # No feature takes less than a byte, and an array costs no memory until it is written.
    out = Examples(
        number_starts=np.zeros(count + 1, np.int64),
        number_slots=np.empty(len(packed) // 2, np.int64),
        number_values=np.empty(len(packed) // 2),
        category_starts=np.zeros(count + 1, np.int64),
        category_slots=np.empty(len(packed), np.int64),
        lessons=Lessons.of(batch),
        slot_count=0,
    )

    def fill(text: Bytes, at: int, row: int, end: int, stops: bool) -> tuple[int, int, int]:
        codes = 0
        while True:
            why, row, at, more = fill_rows(
                vocabulary.table, text, at, (row, end), learns, out, stops
            )
            codes += more
            if why != IS_FULL:
                return row, at, codes
            vocabulary.grow()

    row = at = from_text = 0
    while row < count:
        row, at, codes = fill(packed, at, row, count, stops=True)
        from_text += codes
        if row < count:
            features = batch.features[row, 0]
            unquoted, numbers = _unquote(vocabulary, features)
            *_, codes = fill(np.frombuffer(unquoted, np.uint8), 0, row, row + 1, stops=False)
            row, at, from_text = row + 1, at + len(features), from_text + numbers + codes
    return out._replace(slot_count=len(vocabulary), packed=packed, packed_starts=starts), from_text


def _unquote(vocabulary: Vocabulary, features: bytes) -> tuple[bytes, int]:
    """A producer that starts to quote its numbers must not make a category of each."""
    fields: dict[str, Any] = unpack(features)
    count = 0
    for field, value in fields.items():
        if type(value) is str and vocabulary.slot(field) >= 0 > vocabulary.slot(field, value):
            with suppress(ValueError):
                if abs(number := float(value)) <= MAX_VALUE:
                    fields[field], count = number, count + 1
    return pack(fields), count


@compiled
def _code_as_number(text: Bytes, start: int, end: int) -> float:
    """The value of text such as 4711 or 250.1, which may as well be a code. NaN for any other."""
    digits, divisor, point = 0, 1.0, end
    for at in range(start, end):
        byte = int(np.int64(text[np.uint64(at)]))
        if byte == ord(".") and point == end and start < at and end - 3 <= at < end - 1:
            point = at
        elif ord("0") <= byte <= ord("9"):
            digits, divisor = 10 * digits + byte - ord("0"), divisor * (10 if at > point else 1)
        else:
            return math.nan
    return digits / divisor if 0 < end - start <= (18 if point == end else 16) else math.nan


@compiled
def _slot_of_new(names: Names, key: Any, packed: Bytes, parts: Any, learns: bool) -> int:
    """`parts` are the field's span in `packed` and the value's, which is (0, 0) for a number."""
    field, field_end, value, value_end = parts
    start = end = names.sizes[USED_BYTES]
    is_shared = names.sizes[COUNT] >= names.max_named
    if not (learns or is_shared):
        return UNKNOWN
    size_bytes = _BUCKET_NAME_BYTES if is_shared else field_end - field + 1 + value_end - value
    if not has_room(names, size_bytes):
        return IS_FULL

    if is_shared:
        names.text[end], names.text[end + 1] = SHARED, EQUALS
        end += 2 if value else 1
        bucket = np.int64(key % np.uint64(names.buckets))
        for digit in range(8):
            nibble = (bucket >> 28 - 4 * digit) & 15
            names.text[end + digit] = nibble + (48 if nibble < 10 else 87)
        end += 8
        key = key_of(EMPTY_KEY, names.text, start, end)
        slot = find(names, key)
        return slot if slot != UNKNOWN or not learns else accept(names, key, end)

    end = copy(packed, field, field_end, names.text, end)
    if value:
        names.text[end], end = EQUALS, copy(packed, value, value_end, names.text, end + 1)
    return accept(names, key, end)


@compiled
def _earlier_entry(names: Names, slots: Indices, first: int, entry: int, slot: int) -> int:
    """Where this row already holds the slot, or else `entry`. Only a shared slot can repeat."""
    if slot < names.max_named:
        return entry
    earlier = int(names.last_entry[slot - names.max_named])
    if first <= earlier < entry and slots[earlier] == slot:
        return earlier
    names.last_entry[slot - names.max_named] = entry
    return entry


@compiled
def _prefetch_categories(names: Names, packed: Bytes, at: int) -> None:
    """Start all of an event's reads of memory at once, rather than wait for each in turn."""
    fields, at = msgpack.header(packed, at)
    for _ in range(fields):
        length, field = msgpack.header(packed, at)
        at, tokens = field + length, 1
        if packed[at] == msgpack.NIL or msgpack.is_number(packed[at]):
            at = msgpack.number(packed, at)[1]
            continue
        key = key_with(key_of(EMPTY_KEY, packed, field, at), EQUALS)
        if msgpack.is_list(packed[at]):
            tokens, at = msgpack.header(packed, at)
        for _ in range(tokens):
            length, token = msgpack.header(packed, at)
            at = token + length
            prefetch_slot(names, key_of(key, packed, token, at))


@entry_point
def fill_rows(
    names: Names, packed: Bytes, at: int, rows: Any, learns: Any, out: Examples, stops: bool
) -> tuple[int, int, int, int]:
    """Fill in a range of `out`'s rows from the features that start at `at`.

    Returns why it stopped, the row and the byte to go on from, and how many codes it read as
    numbers. A row can be done again. If it `stops`, then also at a row in which a numeric field
    holds a new string that is no code.
    """
    from_text = 0
    for row in range(*rows):
        first_number, first_category = out.number_starts[row], out.category_starts[row]
        number, category, row_start, quoted = first_number, first_category, at, 0
        if names.sizes[COUNT] > CACHED_NAMES:
            _prefetch_categories(names, packed, at)
        fields, at = msgpack.header(packed, at)
        for _ in range(fields):
            length, field = msgpack.header(packed, at)
            at = field_end = field + length
            field_key, tag = key_of(EMPTY_KEY, packed, field, field_end), packed[at]
            if tag == msgpack.NIL:
                at += 1
            elif msgpack.is_number(tag):
                (value, at), slot = msgpack.number(packed, at), find(names, field_key)
                if slot == UNKNOWN:
                    parts = field, field_end, 0, 0
                    slot = _slot_of_new(names, field_key, packed, parts, learns[row])
                if slot == IS_FULL:
                    return IS_FULL, row, row_start, from_text
                if slot != UNKNOWN:
                    entry = _earlier_entry(names, out.number_slots, first_number, number, slot)
                    if entry < number:
                        value = min(max(value + out.number_values[entry], -MAX_VALUE), MAX_VALUE)
                    out.number_slots[entry], out.number_values[entry] = slot, value
                    number += entry == number
            else:
                is_list, tokens = msgpack.is_list(tag), 1
                if is_list:
                    tokens, at = msgpack.header(packed, at)
                for _ in range(tokens):
                    length, token = msgpack.header(packed, at)
                    at = token + length
                    key = key_of(key_with(field_key, EQUALS), packed, token, at)
                    slot = find(names, key)
                    as_number = UNKNOWN if is_list else find(names, field_key)
                    code = math.nan if as_number == UNKNOWN else _code_as_number(packed, token, at)
                    if as_number != UNKNOWN and math.isnan(code) and slot == UNKNOWN and stops:
                        return QUOTED_NUMBER, row, row_start, from_text
                    if not math.isnan(code):
                        # It is read both ways, unless the field has proved to be numeric.
                        out.number_slots[number], out.number_values[number] = as_number, code
                        number, quoted = number + 1, quoted + 1
                        if slot == UNKNOWN and names.streaks[as_number] == NUMERIC_STREAK:
                            continue
                        if learns[row]:
                            names.streaks[as_number] = 0
                    if slot == UNKNOWN:
                        parts = field, field_end, token, at
                        slot = _slot_of_new(names, key, packed, parts, learns[row])
                    if slot == IS_FULL:
                        return IS_FULL, row, row_start, from_text
                    if slot != UNKNOWN:
                        slots = out.category_slots
                        entry = _earlier_entry(names, slots, first_category, category, slot)
                        slots[entry] = slot
                        category += entry == category
        for entry in range(first_number, number if learns[row] else first_number):
            if names.streaks[out.number_slots[entry]] < NUMERIC_STREAK:
                names.streaks[out.number_slots[entry]] += 1
        from_text += quoted
        out.number_starts[row + 1], out.category_starts[row + 1] = number, category
    return DONE, rows[1], at, from_text
