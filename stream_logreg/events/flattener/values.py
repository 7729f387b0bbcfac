"""A value as a flat one. Those that need no more than a copy or their digits are done here, and
`Answers` has the rule for all."""

import math

import numpy as np

from stream_logreg.arrays import Bytes
from stream_logreg.buffers import Span, byte_at, copy, write_whole
from stream_logreg.compiled import compiled, subroutine
from stream_logreg.events import messagepack as msgpack
from stream_logreg.events.event import (
    EXACT_WHOLE,
    MAX_FEATURES,
    MAX_NAME_LENGTH,
    MAX_TEXT_LENGTH,
    MAX_VALUE,
)
from stream_logreg.events.flattener.fields import TooManyFeaturesError, compare, push, sort
from stream_logreg.events.flattener.hints import may_spell
from stream_logreg.events.flattener.workspace import (
    CATEGORICAL,
    NOTHING,
    NUMERIC,
    TEXT,
    Question,
    Workspace,
    ask_for_value,
    is_same,
    keep,
    room,
)
from stream_logreg.events.messagepack import MAX_HEADER_BYTES
from stream_logreg.events.words import TEXT_MARK

_TEXT_MARK = ord(TEXT_MARK)
_MAX_DIGITS_BYTES = 18  # of an exact whole number as a text, with its sign and its header
# UTF-8's bytes that start only characters which Unicode's normal form leaves as they are, among
# others of their kind: Latin, basic Cyrillic and the common Han. Continuation bytes count too.
STABLE_BYTES = np.isin(np.arange(256), [*range(0xCC), 0xD0, 0xD1, *range(0xE4, 0xEA)])


@compiled
def is_canonical(text: Bytes, span: Span) -> bool:
    """False may mean that it takes a closer look."""
    for at in range(span[0], span[1]):
        if byte_at(text, at) >= 0x80 and not STABLE_BYTES[byte_at(text, at)]:
            return False
    return True


@compiled
def is_null(text: Bytes, at: int) -> bool:
    tag = byte_at(text, at)
    return tag == msgpack.NIL or (tag == msgpack.FLOAT and math.isnan(msgpack.number(text, at)[0]))


@compiled
def _is_absent(text: Bytes, value: Span) -> bool:
    count, at = msgpack.header(text, 0)  # the values of `--missing`
    for _ in range(count):
        if is_same(text, value, at):
            return True
        at = msgpack.skip(text, at)
    return is_null(text, value[0])


@compiled
def scalar(work: Workspace, name: Span, flags: int, value: Span) -> Span:
    """For a value that is no list or object."""
    text, tag = work.text, byte_at(work.text, value[0])
    if _is_absent(text, value):
        return NOTHING
    is_parsed = msgpack.is_text(tag) and flags & NUMERIC != 0
    if flags & CATEGORICAL and not (flags & TEXT or is_parsed):
        return _category(work, value)
    if msgpack.is_text(tag):
        start, end = msgpack.text_span(text, value[0])
        longest = MAX_TEXT_LENGTH if work.derives else MAX_NAME_LENGTH
        is_parsed = is_parsed or (
            work.derives and work.interprets and not flags & TEXT and may_spell(text, start, end)
        )
        if not is_parsed and end - start <= longest and is_canonical(text, (start, end)):
            if flags & TEXT and work.derives:
                return _marked_as_text(work, start, end)
            if not flags & TEXT and (
                end - start <= MAX_NAME_LENGTH or _has_space(text, start, end)
            ):
                return value
    elif not flags & TEXT:
        if msgpack.is_number(tag) and abs(msgpack.number(text, value[0])[0]) <= MAX_VALUE:
            return value
        whole = msgpack.integer(text, value[0])[0] if msgpack.is_integer(tag) else math.nan
        if abs(whole) < EXACT_WHOLE:
            return keep(work, msgpack.write_float(whole, text, room(work, msgpack.FLOAT_BYTES)))
    return ask_for_value(work, Question.SCALAR, name, flags, value)


@compiled
def _has_space(text: Bytes, start: int, end: int) -> bool:
    while start < end and byte_at(text, start) != ord(" "):
        start += 1
    return start < end


@compiled
def _marked_as_text(work: Workspace, start: int, end: int) -> Span:
    at = room(work, MAX_HEADER_BYTES + 1 + end - start)
    at = msgpack.write_header(msgpack.TEXT, 1 + end - start, work.text, at)
    work.text[at] = _TEXT_MARK
    return keep(work, copy(work.text, start, end, work.text, at + 1))


@subroutine
def _category(work: Workspace, value: Span) -> Span:
    """For a model that derives it is a list of one token, which is read in no other way."""
    start, end = _token(work, value)
    if not (end and work.derives):
        return start, end
    at = msgpack.write_header(msgpack.LIST, 1, work.text, room(work, 1 + end - start))
    return keep(work, copy(work.text, start, end, work.text, at))


@compiled
def _token(work: Workspace, value: Span) -> Span:
    text, tag, number = work.text, byte_at(work.text, value[0]), math.nan
    if msgpack.is_text(tag):
        start, end = msgpack.text_span(text, value[0])
        if end - start <= MAX_NAME_LENGTH and is_canonical(text, (start, end)):
            return value
    elif msgpack.is_integer(tag):
        number = msgpack.integer(text, value[0])[0]
    elif tag == msgpack.FLOAT:
        number = msgpack.number(text, value[0])[0]
    if abs(number) < EXACT_WHOLE and number == int(number):
        at = room(work, _MAX_DIGITS_BYTES)
        end = write_whole(int(number), text, at + 1)
        msgpack.write_header(msgpack.TEXT, end - at - 1, text, at)
        return keep(work, end)
    return ask_for_value(work, Question.TOKEN, NOTHING, 0, value)


@subroutine
def tokens(work: Workspace, values: Span, flags: int, drops_absent: bool) -> Span:
    """The distinct values of a list of scalars, or under `TEXT` their words, as a sorted list."""
    if flags & TEXT:
        return ask_for_value(work, Question.WORDS, NOTHING, int(drops_absent), values)
    text, first, size_bytes = work.text, work.progress[0].fields, MAX_HEADER_BYTES
    count, end = msgpack.header(text, values[0])
    for _ in range(count):
        at, end = end, msgpack.skip(text, end)
        token = NOTHING if drops_absent and _is_absent(text, (at, end)) else _token(work, (at, end))
        if token[1]:
            push(work, msgpack.text_span(text, token[0]), token, 0)
            size_bytes += token[1] - token[0]
    if work.progress[0].fields - first > MAX_FEATURES:
        raise TooManyFeaturesError

    order, distinct = work.order[first : sort(work, first)], 0
    for place in order:
        if not distinct or compare(text, work.fields[order[distinct - 1]], work.fields[place]):
            order[distinct], distinct = place, distinct + 1
    at = msgpack.write_header(msgpack.LIST, distinct, text, room(work, size_bytes))
    for place in order[:distinct]:
        at = copy(text, work.fields[place].value, work.fields[place].value_end, text, at)
    work.progress[0].fields = first
    return keep(work, at)
