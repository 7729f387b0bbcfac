"""The memory that the walk works in, and its questions to Python.

One buffer holds, in this order: the values of `--missing`, each question with its answer, the run
of events, and what is written for the event in hand. So a span of any of them is two numbers.
"""

from enum import IntEnum
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from stream_logreg.arrays import Bytes, Indices, record_type
from stream_logreg.buffers import Span, byte_at, copy, write_big_endian
from stream_logreg.compiled import compiled, entry_point, subroutine
from stream_logreg.events import messagepack as msgpack
from stream_logreg.events.event import MAX_DEPTH

NOTHING = (0, 0)  # in place of a span: no value, or no answer yet
NO_ANSWER = 0

# A field's flags. The first five are those of `selection.FLAGS`, and a field passes them on.
IGNORE, ONLY, CATEGORICAL, NUMERIC, TEXT = 1, 2, 4, 8, 16
KEPT, PATTERN_INSIDE, IGNORE_INSIDE = 32, 64, 128
AS_TEXT = CATEGORICAL | NUMERIC | TEXT


class Question(IntEnum):
    """Each is asked with a name, flags and a value, of which it may need only some."""

    PATH = 0  # a name's flags, given those that it inherits, and its one Unicode spelling
    NAME = 1  # a long name, shortened
    SCALAR = 2  # a value as a flat one
    TOKEN = 3  # a value as a category
    WORDS = 4  # the words of a list's values
    SUM = 5
    IS_BRANCH = 6  # whether a name is that of a type in an Avro union
    JSON = 7  # what a text holds
    VECTOR = 8  # an object that may be one of Spark's sparse vectors, by position
    PAIRS = 9  # the object that a list of keys and values stands for
    DATE = 10  # the date or time that a list of numbers stands for


class NoRoomError(Exception):
    """The event in hand can be walked again in a larger workspace."""


# A flat field. `head` is the start of its name as a number, which settles most comparisons.
# `item` tells the objects of a list apart.
FIELD = record_type(head="u8", name="i8", name_end="i8", value="i8", value_end="i8", item="i8")
# An object or a list that is being walked: `left` of its members start at `at`.
FRAME = record_type(
    **dict.fromkeys(("kind", "at", "left", "position", "name", "name_end", "flags"), "i8"),
    **dict.fromkeys(("depth", "item", "first_field", "item_field"), "i8"),
)
PROGRESS = record_type(
    # Of the run: the events that are done, where the next starts, and the end of their output.
    **dict.fromkeys(("events", "at", "run_end", "out_end"), "i8"),
    # Of the event in hand.
    **dict.fromkeys(("used", "written", "fields", "frames", "items", "questions"), "i8"),
    **dict.fromkeys(("features", "name_bytes", "repeated", "repeated_end"), "i8"),
)


class Workspace(NamedTuple):
    text: Bytes
    questions: Indices  # a hash table of where those start that have an answer; under half full
    fields: NDArray[Any]
    order: Indices  # of the fields, once they are sorted
    spare: Indices
    frames: NDArray[Any]
    out: Bytes
    progress: NDArray[Any]  # [1]
    derives: bool
    interprets: bool

    @classmethod
    def of(cls, size_bytes: int, questions: Indices, derives: bool, interprets: bool) -> Self:
        """It takes no memory until it is written."""
        (text, out), fields = np.empty((2, size_bytes), np.uint8), np.empty(size_bytes // 16, FIELD)
        order, spare = np.zeros((2, len(fields)), np.int64)
        frames, progress = np.empty(2 * MAX_DEPTH + 2, FRAME), np.zeros(1, PROGRESS)
        return cls(
            text, questions, fields, order, spare, frames, out, progress, derives, interprets
        )


@compiled
def room(work: Workspace, size_bytes: int) -> int:
    """Where up to so many bytes can be written. `keep` them if they are needed later."""
    if work.progress[0].used + size_bytes > len(work.text):
        raise NoRoomError
    return int(work.progress[0].used)


@compiled
def keep(work: Workspace, end: int) -> Span:
    start, work.progress[0].used = work.progress[0].used, end
    return start, end


@compiled
def room_out(work: Workspace, size_bytes: int) -> int:
    if work.progress[0].written + size_bytes > len(work.out):
        raise NoRoomError
    return int(work.progress[0].written)


@compiled
def is_same(text: Bytes, span: Span, other: int) -> bool:
    """For whole MessagePack values: where those differ, they do so before either ends."""
    for offset in range(span[1] - span[0]):
        if byte_at(text, span[0] + offset) != byte_at(text, other + offset):
            return False
    return True


@compiled
def _place(text: Bytes, questions: Indices, question: Span) -> int:
    """Where the question is in the table, or else where it would go."""
    key = 0
    for at in range(question[0], question[1]):
        key = (key ^ byte_at(text, at)) * 0x100000001B3
    place = (key ^ key >> 32) & len(questions) - 1
    while questions[place] and not is_same(text, question, questions[place]):
        place = place + 1 & len(questions) - 1
    return place


@subroutine
def ask(work: Workspace, kind: Question, name: Span, flags: int, value: Span) -> int:
    """Where the answer is. With `NO_ANSWER`, the question has been added to the event's output."""
    text, start = work.text, room(work, name[1] - name[0] + value[1] - value[0] + 16)
    end = msgpack.write_header(msgpack.LIST, 4 if value[1] else 3, text, start)
    end = write_big_endian(kind.value << 16 | 0xCC00 | flags, 3, text, end)  # two integers
    end = msgpack.write_header(msgpack.TEXT, name[1] - name[0], text, end)
    end = copy(text, value[0], value[1], text, copy(text, name[0], name[1], text, end))
    known = work.questions[_place(text, work.questions, (start, end))]
    if known:
        return int(known + end - start)
    at = room_out(work, end - start + msgpack.MAX_HEADER_BYTES)
    at = msgpack.write_long_header(msgpack.BYTES_32, end - start, work.out, at)
    work.progress[0].written = copy(text, start, end, work.out, at)
    work.progress[0].questions += 1
    return NO_ANSWER


@compiled
def ask_for_value(work: Workspace, kind: Question, name: Span, flags: int, value: Span) -> Span:
    at = ask(work, kind, name, flags, value)
    if at == NO_ANSWER or work.text[at] == msgpack.NIL:
        return NOTHING
    return at, msgpack.skip(work.text, at)


@entry_point
def index(text: Bytes, questions: Indices, at: int, end: int) -> None:
    """Add the questions between these offsets, each of which its answer follows."""
    while at < end:
        answer = msgpack.skip(text, at)
        questions[_place(text, questions, (at, answer))] = at
        at = msgpack.skip(text, answer)
