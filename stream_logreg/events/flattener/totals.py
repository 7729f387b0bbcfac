"""The fields of a list's objects, brought together by name: the sum of a field's numbers, or else
the set of its values."""

from stream_logreg.arrays import Indices
from stream_logreg.buffers import Span, byte_at, copy, write_big_endian
from stream_logreg.compiled import compiled, subroutine
from stream_logreg.events import messagepack as msgpack
from stream_logreg.events.flattener.fields import compare, put, refuse_repeated, sort
from stream_logreg.events.flattener.values import scalar, tokens
from stream_logreg.events.flattener.workspace import (
    NOTHING,
    TEXT,
    Question,
    Workspace,
    ask_for_value,
    keep,
    room,
)
from stream_logreg.events.words import TEXT_MARK

_TEXT_MARK = ord(TEXT_MARK)
_TERMS_SUFFIX = int.from_bytes(b"[]")


@subroutine
def total_up(work: Workspace, first: int, item: int) -> None:
    """Replace the fields from `first` on by their totals, which belong to `item`."""
    fields, order, start = work.fields, work.order[first : sort(work, first)], 0
    for end in range(1, len(order) + 1):
        field = fields[order[end - 1]]
        if end == len(order) or compare(work.text, field, fields[order[end]]):
            _put_total(work, (field.name, field.name_end), order[start:end], item, order)
            start = end
        elif field.item == fields[order[end]].item:
            refuse_repeated(work, field)
    work.progress[0].fields -= len(order)
    for place in range(first, work.progress[0].fields):
        fields[place] = fields[place + len(order)]


@compiled
def _put_total(work: Workspace, name: Span, places: Indices, item: int, order: Indices) -> None:
    text, (values, are_numbers, are_whole) = work.text, _gather(work, places)
    count, first = msgpack.header(text, values[0])
    if count and are_numbers:
        total = _sum(work, values)
        if total[1]:
            put(work, name, scalar(work, name, 0, total), item)
        if not (work.derives and are_whole):
            return
        # They may be codes, so the terms are kept too.
        at = copy(text, name[0], name[1], text, room(work, name[1] - name[0] + 2))
        name = keep(work, write_big_endian(_TERMS_SUFFIX, 2, text, at))
    is_text = count > 0 and msgpack.is_text(byte_at(text, first))
    start, end = msgpack.text_span(text, first) if is_text else NOTHING
    flags = TEXT if start < end and text[start] == _TEXT_MARK else 0
    progress = work.progress[0]
    fields, features = progress.fields, progress.features
    put(work, name, tokens(work, values, flags, False), item)
    if count and are_numbers and progress.fields > fields and _is_among(work, order, fields):
        progress.fields, progress.features = fields, features  # inner lists have the real terms


@compiled
def _is_among(work: Workspace, order: Indices, place: int) -> bool:
    """Whether one of these sorted fields has the name of the field at `place`."""
    low, high = 0, len(order)
    while low < high:
        middle = (low + high) // 2
        sign = compare(work.text, work.fields[order[middle]], work.fields[place])
        if sign == 0:
            return True
        if sign < 0:
            low = middle + 1
        else:
            high = middle
    return False


@compiled
def _gather(work: Workspace, places: Indices) -> tuple[Span, bool, bool]:
    """These fields' values in one list; whether all are numbers; whether those are whole."""
    text, count, are_numbers, are_whole = work.text, 0, True, True
    start = keep(work, room(work, msgpack.MAX_HEADER_BYTES) + msgpack.MAX_HEADER_BYTES)[0]
    for place in places:
        at, end, length = work.fields[place].value, work.fields[place].value_end, 1
        if msgpack.is_number(byte_at(text, at)):
            number = msgpack.number(text, at)[0]
            keep(work, msgpack.write_float(number, text, room(work, msgpack.FLOAT_BYTES)))
            are_whole &= number % 1 == 0
        else:
            if msgpack.is_list(byte_at(text, at)):
                length, at = msgpack.header(text, at)
            keep(work, copy(text, at, end, text, room(work, end - at)))
            are_numbers &= not length
        count += length
    msgpack.write_long_header(msgpack.LIST_32, count, text, start)
    return (start, work.progress[0].used), are_numbers, are_whole


@compiled
def _sum(work: Workspace, numbers: Span) -> Span:
    """Rounded only once, so that the order of the objects does not matter."""
    (count, at), total, error = msgpack.header(work.text, numbers[0]), 0.0, 0.0
    for _ in range(count):
        number, at = msgpack.number(work.text, at)
        total, lost = _add(total, number)
        error, lost = _add(error, lost)
        if lost:  # two floats cannot hold it
            return ask_for_value(work, Question.SUM, NOTHING, 0, numbers)
    at = room(work, msgpack.FLOAT_BYTES)
    return keep(work, msgpack.write_float(total + error, work.text, at))


@compiled
def _add(a: float, b: float) -> tuple[float, float]:
    """The rounded sum, and exactly what the rounding lost."""
    total = a + b
    from_b = total - a
    return total, (a - (total - from_b)) + (b - from_b)
