"""The flat fields of the event in hand: a stack of names and packed values, and their order."""

from typing import Any

import numpy as np

from stream_logreg.arrays import Bytes, Indices
from stream_logreg.buffers import Span, byte_at
from stream_logreg.compiled import compiled, subroutine
from stream_logreg.events import messagepack as msgpack
from stream_logreg.events.event import MAX_FEATURES, MAX_NAME_LENGTH
from stream_logreg.events.flattener.workspace import (
    NO_ANSWER,
    NOTHING,
    NoRoomError,
    Question,
    Workspace,
    ask,
)

Field = Any
_HEAD_BYTES = 8


class TooManyFeaturesError(Exception):
    pass


class RepeatedNameError(Exception):
    """The workspace's progress has the name."""


@compiled
def push(work: Workspace, name: Span, value: Span, item: int) -> None:
    progress, head = work.progress[0], 0
    if progress.fields == len(work.fields):
        raise NoRoomError
    size = min(name[1] - name[0], _HEAD_BYTES)
    for place in range(size):
        head |= byte_at(work.text, name[0] + place) << 56 - 8 * place
    field = work.fields[np.uint64(progress.fields)]
    field.head, field.item = np.uint64(head), item
    (field.name, field.name_end), (field.value, field.value_end) = name, value
    progress.fields += 1


@compiled
def put(work: Workspace, name: Span, value: Span, item: int) -> None:
    """Push a feature, or a list of them, within the limits. `NOTHING` is left out."""
    if not value[1]:
        return
    is_list = msgpack.is_list(byte_at(work.text, value[0]))
    work.progress[0].features += max(msgpack.header(work.text, value[0])[0], 1) if is_list else 1
    if work.progress[0].features > MAX_FEATURES:
        raise TooManyFeaturesError
    if name[1] - name[0] > MAX_NAME_LENGTH:
        answer = ask(work, Question.NAME, name, 0, NOTHING)
        if answer == NO_ANSWER:
            return
        name = msgpack.text_span(work.text, answer)
    push(work, name, value, item)


@compiled
def compare(text: Bytes, one: Field, other: Field) -> int:
    """Negative if the first one's name comes first, and 0 if the names are equal."""
    if one.head != other.head:
        return -1 if one.head < other.head else 1
    size, other_size = one.name_end - one.name, other.name_end - other.name
    for place in range(_HEAD_BYTES, min(size, other_size)):
        difference = byte_at(text, one.name + place) - byte_at(text, other.name + place)
        if difference:
            return difference
    return int(size - other_size)


@compiled
def refuse_repeated(work: Workspace, field: Field) -> None:
    work.progress[0].repeated, work.progress[0].repeated_end = field.name, field.name_end
    raise RepeatedNameError


@compiled
def sort(work: Workspace, first: int) -> int:
    """Put the places of the fields from `first` on in `work.order`: by name, and then as they were
    pushed. Returns where they end."""
    end = work.progress[0].fields
    if not _is_sorted(work, first, end):
        _merge_sort(work.text, work.fields, work.order[first:end], work.spare[first:end], first)
    return int(end)


@compiled
def _is_sorted(work: Workspace, first: int, end: int) -> bool:
    """Whether the order that the last event left is right for this one, as it most often is."""
    for at in range(first, end):
        place = work.order[np.uint64(at)]
        if not first <= place < end:
            return False
        before = work.fields[np.uint64(work.order[np.uint64(max(at - 1, first))])]
        own = work.fields[np.uint64(place)]
        if at > first and compare(work.text, before, own) >= 0:
            return False
    return True


@subroutine
def _merge_sort(text: Bytes, fields: Any, order: Indices, spare: Indices, first: int) -> None:
    count, width = len(order), 1
    for place in range(count):
        order[place] = first + place
    while width < count:
        for start in range(0, count - width, 2 * width):
            _merge(text, fields, order[start : start + 2 * width], spare, width)
        width *= 2


@compiled
def _merge(text: Bytes, fields: Any, order: Indices, spare: Indices, middle: int) -> None:
    """Of the places before `middle` and those from there on, each of which are in order."""
    if compare(text, fields[order[middle - 1]], fields[order[middle]]) <= 0:
        return
    for place in range(middle):
        spare[place] = order[place]
    left, right = 0, middle
    while left < middle:
        if right < len(order) and compare(text, fields[order[right]], fields[spare[left]]) < 0:
            order[left + right - middle], right = order[right], right + 1
        else:
            order[left + right - middle], left = spare[left], left + 1
