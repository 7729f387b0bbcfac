"""The compiled half of the vocabulary: packed features in, slots out.

A name is stored as bytes, in which 0xFD to 0xFF can mark its parts because UTF-8 never has them:

    a number            FIELD             0xFE
    a category          FIELD 0xFF VALUE  0xFE
    a shared bucket     0xFD, then 0xFF if it is for categories, then 8 hexadecimal digits, 0xFE

It is looked up by its 64-bit FNV-1a hash alone, which takes one read of memory. Among a million
names, the chance that any two share a hash, and so a weight, is 3 in 100 million.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from stream_logreg.arrays import Indices
from stream_logreg.compiled import compiled, entry_point
from stream_logreg.events.event import MAX_NAME_LENGTH, MAX_VALUE
from stream_logreg.features.examples import Examples

Bytes = NDArray[np.uint8]

SHARED, END, EQUALS = 0xFD, 0xFE, 0xFF
COUNT, USED_BYTES = range(2)
# What `encode` stopped for. The last two also stand in for a slot.
DONE, QUOTED_NUMBER, IS_FULL, UNKNOWN = 0, 1, -2, -1

_FNV_BASIS, _FNV_PRIME = np.uint64(0xCBF29CE484222325), np.uint64(0x100000001B3)
_NIL, _FALSE, _TRUE, _FLOAT = 0xC0, 0xC2, 0xC3, 0xCB  # MessagePack's tags
# After so many numbers in a row a field is numeric, and a new code in it makes no category.
NUMERIC_STREAK = 16
LONGEST_NAME_BYTES = 2 * (4 * MAX_NAME_LENGTH + 1)


class Names(NamedTuple):
    text: Bytes  # every name, in the order of its slot
    table: NDArray[np.uint64]  # [a power of 2, (hash, slot + 1)], at most half full
    sizes: Indices
    scatter: np.uint64  # odd; decides only where in the table a hash goes
    max_named: int
    buckets: int
    # For a number's slot: how often it was learned since its field last held a code.
    streaks: Bytes
    last_entry: Indices  # for each shared slot, where it last stood among a batch's entries


@compiled
def _hash(state: Any, text: Bytes, start: int, end: int) -> Any:
    for at in range(start, end):
        state = (state ^ np.uint64(text[np.uint64(at)])) * _FNV_PRIME
    return state


@compiled
def _place(names: Names, key: Any) -> Any:
    """Where the hash is in the table, or else where it would go."""
    mask = np.uint64(len(names.table) - 1)
    place = (key * names.scatter >> np.uint64(32)) & mask
    while names.table[place, 1] and names.table[place, 0] != key:
        place = (place + np.uint64(1)) & mask
    return place


@compiled
def _find(names: Names, key: Any) -> int:
    return int(np.int64(names.table[_place(names, key), 1])) - 1


@compiled
def _accept(names: Names, key: Any, end: int) -> int:
    """Give the next slot to the name that stands after the last one, up to `end`."""
    names.text[end] = END
    names.sizes[USED_BYTES] = end + 1
    names.sizes[COUNT] += 1
    place = _place(names, key)
    names.table[place, 0], names.table[place, 1] = key, names.sizes[COUNT]
    return int(names.sizes[COUNT]) - 1


@entry_point
def index(names: Names, end: int) -> None:
    """Accept the names that were copied into `text`, up to `end`."""
    for at in range(names.sizes[USED_BYTES], end):
        if names.text[at] == END:
            _accept(names, _hash(_FNV_BASIS, names.text, names.sizes[USED_BYTES], at), at)


@entry_point
def slot_of(names: Names, name: Bytes) -> int:
    return _find(names, _hash(_FNV_BASIS, name, 0, len(name)))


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
    if start + LONGEST_NAME_BYTES > len(names.text) or 2 * names.sizes[COUNT] >= len(names.table):
        return IS_FULL

    if is_shared:
        names.text[end], names.text[end + 1] = SHARED, EQUALS
        end += 2 if value else 1
        bucket = np.int64(key % np.uint64(names.buckets))
        for digit in range(8):
            nibble = (bucket >> 28 - 4 * digit) & 15
            names.text[end + digit] = nibble + (48 if nibble < 10 else 87)
        end += 8
        key = _hash(_FNV_BASIS, names.text, start, end)
        slot = _find(names, key)
        return slot if slot != UNKNOWN or not learns else _accept(names, key, end)

    for at in range(field, field_end):
        names.text[end], end = packed[at], end + 1
    if value:
        names.text[end], end = EQUALS, end + 1
    for at in range(value, value_end):
        names.text[end], end = packed[at], end + 1
    return _accept(names, key, end)


@compiled
def _header(packed: Bytes, at: int) -> tuple[int, int]:
    """The length of the MessagePack string, array or map at `at`, and where its contents start."""
    tag = np.int64(packed[at])
    if tag < 0xC0:
        return int(tag & (31 if tag >= 0xA0 else 15)), at + 1
    if tag == 0xD9:
        return int(np.int64(packed[at + 1])), at + 2
    return int(np.int64(packed[at + 1]) << 8 | np.int64(packed[at + 2])), at + 3


@compiled
def _number(packed: Bytes, at: int) -> float:
    if packed[at] != _FLOAT:
        return 1.0 if packed[at] == _TRUE else 0.0
    bits = np.uint64(0)
    for byte in range(1, 9):
        bits = bits << np.uint64(8) | np.uint64(packed[np.uint64(at + byte)])
    return float(np.uint64(bits).view(np.float64))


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


@entry_point
def encode(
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
        fields, at = _header(packed, at)
        for _ in range(fields):
            length, field = _header(packed, at)
            at = field_end = field + length
            field_key, tag = _hash(_FNV_BASIS, packed, field, field_end), packed[at]
            if tag == _NIL:
                at += 1
            elif tag in (_FLOAT, _TRUE, _FALSE):
                value, slot = _number(packed, at), _find(names, field_key)
                at += 9 if tag == _FLOAT else 1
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
                is_list, tokens = tag < 0xA0 or tag == 0xDC, 1
                if is_list:
                    tokens, at = _header(packed, at)
                for _ in range(tokens):
                    length, token = _header(packed, at)
                    at = token + length
                    key = _hash((field_key ^ np.uint64(EQUALS)) * _FNV_PRIME, packed, token, at)
                    slot = _find(names, key)
                    code = _code_as_number(packed, token, at)
                    is_code, as_number = not math.isnan(code), UNKNOWN
                    if not is_list and (is_code or slot == UNKNOWN):
                        as_number = _find(names, field_key)
                    if as_number != UNKNOWN and not is_code and stops:
                        return QUOTED_NUMBER, row, row_start, from_text
                    if as_number != UNKNOWN and is_code:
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
