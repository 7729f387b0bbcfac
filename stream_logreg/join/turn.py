"""What one call of the compiled join works on: the events that it is given, and its rows."""

import math
from enum import StrEnum
from typing import NamedTuple

from numpy.typing import NDArray

from stream_logreg.arrays import Element, Floats, Indices, Mask, record_type
from stream_logreg.compiled import compiled
from stream_logreg.events.batch import LEARN
from stream_logreg.events.event import NO_TICKET
from stream_logreg.join.pool import Pool
from stream_logreg.join.state import JoinState, Rules


class JoinOutcome(StrEnum):
    JOINED = "joined"  # events that got a label in time
    EXPIRED = "expired"  # events whose window closed with no label
    UNMATCHED = "unmatched"  # labels that came too late, or whose event never came
    EVICTED = "evicted"  # events that --max-pending left no place for, and that are not learned
    UNWATCHED = "unwatched"  # events that are not learned, since labels of their time may be lost
    ONLY_POSITIVES = "only_positives"  # events that are not learned, since few negatives come
    SELF_LABELLED = "self_labelled"  # events that came with a label, and so count as joined
    DUPLICATE = "duplicate"  # events and labels that repeat an id within its window
    NO_ID = "no_id"  # unlabelled events that no label can find


BYTES_AN_ENTRY = 100  # besides its features
NO_CUT = -1

# `event` counts from the call's first. One that came earlier is negative, and is found by `slot`.
ROW = record_type(kind="i8", event="i8", slot="i8", ticket="i8", weight="f8", report=("i8", 2))
COUNTS = record_type(**{outcome.value: "i8" for outcome in JoinOutcome})
PROGRESS = record_type(
    first_event="i8",  # how many the pool had been given before
    work_left="f8",
    now_ms="i8",  # by which windows close
    deadline_ms="i8",  # of the record in hand
    rows="i8",
    released="i8",
    cut_after="i8",  # the call ends at its last event, once that has closed so many windows
)


class Given(NamedTuple):
    """A column for each field of the events."""

    keys: Indices  # [events, 2]: the hashes of the id
    has_id: Mask
    size_bytes: Indices  # of the features; 0 for none
    labels: Floats
    weights: Floats
    times_ms: Indices
    partitions: Indices
    on_labels_topic: Mask
    is_flat: Mask


class Output(NamedTuple):
    rows: NDArray[Element]
    labels: Floats  # of the rows
    slots: Indices  # for each event, that of the entry that it made, if any
    released: Indices  # the slots of the events that have stopped waiting
    counts: NDArray[Element]  # [1]


class Turn(NamedTuple):
    rules: Rules
    state: JoinState
    pool: Pool
    out: Output
    progress: NDArray[Element]  # [1]


@compiled
def add_row(turn: Turn, kind: int, event: int, weight: float, labels: Floats) -> Element:
    """It has no ticket yet. Only a row that learns keeps its labels."""
    row, own = turn.out.rows[turn.progress[0].rows], turn.out.labels[turn.progress[0].rows]
    row.kind, row.event, row.slot, row.ticket, row.weight = kind, event, 0, NO_TICKET, weight
    row.report[0] = row.report[1] = NO_TICKET
    for output, label in enumerate(labels):
        own[output] = label if kind & LEARN else math.nan
    turn.progress[0].rows += 1
    return row
