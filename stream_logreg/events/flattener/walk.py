"""The walk over an event's objects and lists, which names each value and writes the flat event."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from stream_logreg.buffers import (
    Span,
    byte_at,
    copy,
    read_big_endian,
    write_big_endian,
    write_whole,
)
from stream_logreg.compiled import compiled, entry_point, subroutine
from stream_logreg.events import messagepack as msgpack
from stream_logreg.events.event import MAX_DEPTH, MAX_FEATURES, MAX_NAMES_LENGTH
from stream_logreg.events.flattener.fields import (
    TooManyFeaturesError,
    compare,
    push,
    put,
    refuse_repeated,
    sort,
)
from stream_logreg.events.flattener.hints import may_be_date, may_be_pair
from stream_logreg.events.flattener.totals import total_up
from stream_logreg.events.flattener.values import is_canonical, is_null, scalar, tokens
from stream_logreg.events.flattener.workspace import (
    AS_TEXT,
    CATEGORICAL,
    IGNORE,
    IGNORE_INSIDE,
    KEPT,
    NO_ANSWER,
    NOTHING,
    NUMERIC,
    PATTERN_INSIDE,
    TEXT,
    Question,
    Workspace,
    ask,
    ask_for_value,
    keep,
    room,
    room_out,
)
from stream_logreg.events.messagepack import MAX_HEADER_BYTES

MAX_CODES = 1000  # a longer list of whole numbers is only a vector
ENOUGH_BYTES = 2**20  # of output, after which a call ends

Frame = Any
_OBJECT, _VECTOR, _OBJECTS = range(3)  # the kinds of frame
_HAS_TEXT, _HAS_INTEGER, _HAS_OBJECT, _HAS_LIST, _HAS_OTHER = 1, 2, 4, 8, 16
_TIME_ITEM = -1
_MAX_POSITION_DIGITS = 5
_COUNT_KEY = int.from_bytes(b"\x81\xa1#")  # an object of one member, up to its value
_INDICES_KEY = int.from_bytes(b"\xa7indices", signed=True)


class TooDeepError(Exception):
    pass


class NamesTooLongError(Exception):
    pass


@entry_point
def walk(work: Workspace, top_flags: int, has_features: NDArray[np.bool_]) -> None:
    """Go on with the run, whose events are each a list of: fields, the time's name, the time.

    An event's output is its packed features as bytes, or else a list of the questions to answer
    first. After an error, the progress is at the event that caused it.
    """
    progress, text, out = work.progress[0], work.text, work.out
    while progress.events < len(has_features) and progress.out_end < ENOUGH_BYTES:
        progress.used, progress.written = progress.run_end, progress.out_end
        progress.fields = progress.frames = progress.items = progress.questions = 0
        progress.features = progress.name_bytes = 0
        progress.written = room_out(work, MAX_HEADER_BYTES) + MAX_HEADER_BYTES

        end = msgpack.skip(text, progress.at + 1)
        _open(work, (progress.at + 1, end), NOTHING, top_flags, 1, 0)
        while progress.frames:
            _go_on(work, work.frames[progress.frames - 1])
        time_name = msgpack.text_span(text, end)
        end = msgpack.skip(text, time_name[1])
        if text[time_name[1]] != msgpack.NIL:
            push(work, time_name, (time_name[1], end), _TIME_ITEM)

        if progress.questions:
            msgpack.write_long_header(msgpack.LIST_32, progress.questions, out, progress.out_end)
        else:
            has_features[progress.events] = _write_event(work)
            size_bytes = progress.written - progress.out_end - MAX_HEADER_BYTES
            msgpack.write_long_header(msgpack.BYTES_32, size_bytes, out, progress.out_end)
        progress.events, progress.at, progress.out_end = progress.events + 1, end, progress.written


@entry_point
def pass_over(work: Workspace) -> None:
    """End the event that caused an error. Its output is its questions so far, which may be none."""
    progress = work.progress[0]
    msgpack.write_long_header(msgpack.LIST_32, progress.questions, work.out, progress.out_end)
    progress.events, progress.at = progress.events + 1, msgpack.skip(work.text, progress.at)
    progress.out_end = progress.written


@compiled
def _go_on(work: Workspace, frame: Frame) -> None:
    """Walk the innermost frame, until it ends or opens another."""
    progress, text, frames = work.progress[0], work.text, work.progress[0].frames
    if frame.kind == _OBJECTS:
        _next_object(work, frame)
        return
    while frame.left and progress.frames == frames:
        if frame.kind == _OBJECT:
            key = msgpack.text_span(text, frame.at)
            at = key[1]
        else:
            key = keep(work, write_whole(frame.position, text, room(work, _MAX_POSITION_DIGITS)))
            at = frame.at
        frame.at, frame.left = msgpack.skip(text, at), frame.left - 1
        frame.position += 1
        name, flags = _name(work, frame, key)
        if not flags & IGNORE:
            _member(work, frame, name, flags, (at, frame.at))
    if progress.frames == frames:
        progress.frames -= 1


@compiled
def _name(work: Workspace, frame: Frame, key: Span) -> tuple[Span, int]:
    """A member's dotted name and its flags."""
    text, name = work.text, key
    if frame.depth > 1:
        at = room(work, frame.name_end - frame.name + 1 + key[1] - key[0])
        at = copy(text, frame.name, frame.name_end, text, at)
        text[at] = ord(".")
        name = keep(work, copy(text, key[0], key[1], text, at + 1))
    work.progress[0].name_bytes += name[1] - name[0]
    if work.progress[0].name_bytes > MAX_NAMES_LENGTH:
        raise NamesTooLongError
    if not frame.flags & PATTERN_INSIDE and is_canonical(text, key):
        return name, frame.flags
    answer = ask(work, Question.PATH, name, frame.flags, NOTHING)
    if answer == NO_ANSWER:
        return name, IGNORE
    flags, at = msgpack.integer(text, answer + 1)
    return msgpack.text_span(text, at), int(flags)


@compiled
def _member(work: Workspace, frame: Frame, name: Span, flags: int, value: Span) -> None:
    value = _unwrapped(work, flags, value)
    if not value[1]:
        return
    tag = byte_at(work.text, value[0])
    if msgpack.is_map(tag):
        _open(work, value, name, flags, frame.depth + 1, frame.item)
    elif msgpack.is_list(tag):
        _open_list(work, frame, name, flags, value)
    elif flags & KEPT:
        put(work, name, scalar(work, name, flags, value), frame.item)


@compiled
def _unwrapped(work: Workspace, flags: int, value: Span) -> Span:
    """Out of an Avro union and out of JSON text, where the model derives. Text that may hold an
    ignored field is never read whole, or that field would be read too."""
    text, (at, end) = work.text, value
    unwraps = bool((work.derives and not flags & AS_TEXT) or flags & IGNORE_INSIDE)
    if work.derives and byte_at(text, at) == msgpack.MAP + 1:
        key = msgpack.text_span(text, at + 1)
        answer = ask(work, Question.IS_BRANCH, key, 0, NOTHING)
        if answer == NO_ANSWER:
            return NOTHING
        if text[answer] == msgpack.TRUE:
            at, unwraps = key[1], True
    if unwraps and msgpack.is_text(byte_at(text, at)):
        start = msgpack.header(text, at)[1]
        if start < end and byte_at(text, start) in (ord("{"), ord("["), ord("(")):
            return ask_for_value(work, Question.JSON, NOTHING, flags & IGNORE_INSIDE, (at, end))
    return at, end


@subroutine
def _open(work: Workspace, value: Span, name: Span, flags: int, depth: int, item: int) -> None:
    """Add a frame for an object's members, or for a list's by position."""
    text, is_map = work.text, msgpack.is_map(byte_at(work.text, value[0]))
    count, at = msgpack.header(text, value[0])
    if depth > MAX_DEPTH:
        raise TooDeepError
    if not is_map and count > MAX_FEATURES:
        raise TooManyFeaturesError
    if is_map and 3 <= count <= 4 and _has_indices(work, at, count):
        answer = ask(work, Question.VECTOR, NOTHING, 0, value)
        if answer == NO_ANSWER:
            return
        count, at = msgpack.header(text, answer)
    frame = work.frames[work.progress[0].frames]
    frame.kind, frame.at, frame.left = _OBJECT if is_map else _VECTOR, at, count
    frame.name, frame.name_end = name
    frame.position, frame.flags, frame.depth, frame.item = 0, flags, depth, item
    work.progress[0].frames += 1


@compiled
def _has_indices(work: Workspace, at: int, members: int) -> bool:
    for _ in range(members):
        start, end = msgpack.text_span(work.text, at)
        if end - start == 7 and read_big_endian(work.text, at, 8) == _INDICES_KEY:
            return True
        at = msgpack.skip(work.text, end)
    return False


@subroutine
def _open_list(work: Workspace, parent: Frame, name: Span, flags: int, value: Span) -> None:
    """Objects are counted and totalled. Other values are a set of tokens, or a vector, or both."""
    text, progress, kinds, objects = work.text, work.progress[0], 0, 0
    count, first = msgpack.header(text, value[0])
    at = first
    for _ in range(count):
        tag = byte_at(text, at)
        kinds |= 0 if is_null(text, at) else _kind_of(tag)
        at, objects = msgpack.skip(text, at), objects + msgpack.is_map(tag)

    if kinds == _HAS_OBJECT and work.interprets and may_be_pair(text, first):
        answer = ask(work, Question.PAIRS, name, flags, value)
        if answer == NO_ANSWER:
            return
        if text[answer] != msgpack.NIL:
            _open(work, (answer, answer), name, flags, parent.depth + 1, parent.item)
            return

    if kinds == _HAS_OBJECT:
        frame = work.frames[progress.frames]
        frame.kind, frame.at, frame.left, frame.position = _OBJECTS, first, count, 0
        frame.name, frame.name_end = name
        frame.flags, frame.depth, frame.item = flags, parent.depth + 1, parent.item
        progress.frames += 1
        at = write_big_endian(_COUNT_KEY, 3, text, room(work, 3 + msgpack.FLOAT_BYTES))
        counted = keep(work, msgpack.write_float(float(objects), text, at))
        _open(work, counted, name, flags & ~AS_TEXT, frame.depth, parent.item)
        return

    is_tokens = flags & (CATEGORICAL | TEXT) or (kinds & _HAS_TEXT and not flags & NUMERIC)
    is_vector = bool(kinds & (_HAS_OBJECT | _HAS_LIST) or not is_tokens)
    if is_vector:
        _open(work, value, name, flags, parent.depth + 1, parent.item)
    may_be_codes = work.derives and kinds == _HAS_INTEGER and count <= MAX_CODES
    date = NOTHING
    if may_be_codes and work.interprets and is_vector and may_be_date(text, first, count):
        date = ask_for_value(work, Question.DATE, NOTHING, 0, value)
    if flags & KEPT and date[1]:
        put(work, name, date, parent.item)
    elif flags & KEPT and (may_be_codes or not is_vector):
        found = tokens(work, value, flags, True)
        if is_vector and found[1]:  # they are counted as its positions
            progress.features -= msgpack.header(text, found[0])[0]
        put(work, name, found, parent.item)


@compiled
def _kind_of(tag: int) -> int:
    if msgpack.is_integer(tag) or tag == msgpack.HUGE_INTEGER:
        return _HAS_INTEGER
    if msgpack.is_text(tag):
        return _HAS_TEXT
    return _HAS_OBJECT if msgpack.is_map(tag) else _HAS_LIST if msgpack.is_list(tag) else _HAS_OTHER


@compiled
def _next_object(work: Workspace, frame: Frame) -> None:
    """Open a list's next object, or total them all. Only their totals count toward the limit."""
    progress = work.progress[0]
    if frame.position:
        progress.features -= progress.fields - frame.item_field
    else:
        frame.first_field = progress.fields
    frame.position, frame.item_field = 1, progress.fields
    if frame.left:
        value = frame.at, msgpack.skip(work.text, frame.at)
        frame.at, frame.left, progress.items = value[1], frame.left - 1, progress.items + 1
        if msgpack.is_map(byte_at(work.text, value[0])):
            name = frame.name, frame.name_end
            _open(work, value, name, frame.flags, frame.depth, progress.items)
        return
    progress.frames -= 1
    total_up(work, frame.first_field, frame.item)


@compiled
def _write_event(work: Workspace) -> bool:
    """Returns whether it has any feature. An empty list is none, and nor is its time."""
    text, out, order = work.text, work.out, work.order[: sort(work, 0)]
    count, size_bytes, has_features = 0, 0, False
    for place in order:
        field = work.fields[place]
        if count and not compare(text, work.fields[order[count - 1]], field):
            if field.item != _TIME_ITEM:  # which gives way to a feature of its name
                refuse_repeated(work, field)
            continue
        order[count], count = place, count + 1
        size_bytes += MAX_HEADER_BYTES + field.name_end - field.name + field.value_end - field.value
        has_features |= field.item != _TIME_ITEM and byte_at(text, field.value) != msgpack.LIST
    at = msgpack.write_header(
        msgpack.MAP, count, out, room_out(work, MAX_HEADER_BYTES + size_bytes)
    )
    for place in order[:count]:
        field = work.fields[place]
        at = msgpack.write_header(msgpack.TEXT, field.name_end - field.name, out, at)
        at = copy(text, field.name, field.name_end, out, at)
        at = copy(text, field.value, field.value_end, out, at)
    work.progress[0].written = at
    return has_features
