"""What one call of the compiled join works on: the events that it is given, and its rows."""

import math
from enum import StrEnum
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from stream_logreg.arrays import Element, Floats, Indices, Mask, record_type
from stream_logreg.compiled import compiled, entry_point
from stream_logreg.events.batch import AFTER, BEFORE, LEARN
from stream_logreg.events.event import NO_TICKET
from stream_logreg.join.delays import AGES
from stream_logreg.join.pool import AGELESS, FREE_TICKETS, NO_SLOT, WITHHELD, Pool, enter, push
from stream_logreg.join.state import JoinState, Rules


class JoinOutcome(StrEnum):
    JOINED = "joined"  # events that got a label in time
    EXPIRED = "expired"  # events whose window closed with no label
    UNMATCHED = "unmatched"  # labels that came too late, or whose event never came
    EVICTED = "evicted"  # events that --max-pending left no place for, and that are not learned
    UNWATCHED = "unwatched"  # events that are not learned, since labels of their time may be lost
    ONLY_POSITIVES = "only_positives"  # events that are not learned, since few negatives come
    WITHDRAWN = "withdrawn"  # events that a label has given a weight of 0
    SELF_LABELLED = "self_labelled"  # events that came with a label, and so count as joined
    DUPLICATE = "duplicate"  # events and labels that repeat an id within its window
    NO_ID = "no_id"  # unlabelled events that no label can find


BYTES_AN_ENTRY = 100  # besides its features
NO_CUT = -1

# `event` counts from the call's first. One that came earlier is negative, and is found by `slot`.
ROW = record_type(
    kind="i8",
    event="i8",
    slot="i8",
    ticket="i8",
    time_ms="i8",
    weight="f8",
    stands_for="f8",
    thinning="f8",
)
COUNTS = record_type(**{outcome.value: "i8" for outcome in JoinOutcome})
PROGRESS = record_type(
    first_event="i8",  # how many the pool had been given before
    work_left="f8",
    now_ms="i8",  # by which windows close
    deadline_ms="i8",  # of the record in hand
    rows="i8",
    released="i8",
    taken="i8",  # of the events
    is_full="?",  # so it has stopped for a round of eviction
    cut_after="i8",  # the call ends at its last event, once that has closed so many windows
)


class Given(NamedTuple):
    """A column for each field of the events."""

    keys: Indices  # [events, 2]: the hashes of the id
    has_id: Mask
    size_bytes: Indices  # of the features and the notes; 0 for no features
    labels: Floats
    weights: Floats
    times_ms: Indices
    partitions: Indices
    on_labels_topic: Mask
    shapes: Indices
    label_weights: Floats
    known_ms: Indices


class Output(NamedTuple):
    rows: NDArray[Element]
    labels: Floats  # of the rows
    shares: Floats
    delays: Floats  # for each event, as in `Joined`, or zeros
    slots: Indices  # for each event, that of the entry that it made, if any
    released: Indices  # the slots of the events that have stopped waiting
    counts: NDArray[Element]  # [1]

    @classmethod
    def of(cls, events: int, waiting: int, outputs: int) -> Self:
        """With room for all that one call can give. What is not written takes no memory."""
        # A record is scored, takes shares back and reports. An event that waits reports when its
        # label becomes known, and has a row for each age and the close.
        most = 3 * events + (AGES + 2) * (events + waiting)
        rows = np.empty(most, ROW), np.empty((most, outputs)), np.empty((most, outputs, 2))
        slots, released = np.zeros(events, np.int64), np.empty(events + waiting, np.int64)
        return cls(*rows, np.zeros((events, 2)), slots, released, np.zeros(1, COUNTS))


class Turn(NamedTuple):
    rules: Rules
    state: JoinState
    pool: Pool
    out: Output
    progress: NDArray[Element]  # [1]


@compiled
def add_row(turn: Turn, kind: int, event: int, weight: float, labels: Floats) -> Element:
    """It has no ticket yet, and whole shares. Only a row that learns keeps its labels."""
    out, place = turn.out, turn.progress[0].rows
    row = out.rows[place]
    row.kind, row.event, row.slot, row.ticket = kind, event, NO_SLOT, NO_TICKET
    row.weight, row.stands_for, row.thinning = weight, 1.0, 1.0
    for output, label in enumerate(labels):
        out.labels[place, output] = label if kind & LEARN else math.nan
        out.shares[place, output, BEFORE], out.shares[place, output, AFTER] = 0.0, 1.0
    turn.progress[0].rows += 1
    return row


@compiled
def add_waiting_row(turn: Turn, kind: int, slot: int) -> int:
    """For an event that has waited. Returns the row's place."""
    entry, progress = turn.pool.entries[slot], turn.progress[0]
    event = entry.event - progress.first_event
    row = add_row(turn, kind, event, entry.weight, turn.pool.labels[slot])
    row.slot, row.ticket, row.stands_for = slot, entry.ticket, entry.stands_for
    row.thinning, row.time_ms = entry.thinning, entry.time_ms
    progress.work_left -= entry.size_bytes + BYTES_AN_ENTRY
    return int(progress.rows - 1)


@compiled
def next_age_ms(rules: Rules, entry: Element) -> int:
    """When it passes its next age, or else its deadline."""
    return int(entry.deadline_ms + (0 if entry.age == AGELESS else rules.ages_ms[entry.age]))


@compiled
def due_ms(rules: Rules, entry: Element) -> int:
    age_ms = next_age_ms(rules, entry)
    return int(min(age_ms, entry.known_ms) if entry.known_ms else age_ms)


@entry_point
def enter_all(rules: Rules, pool: Pool, free_tickets: Indices) -> None:
    """Of entries that were written to the first slots, in order of age."""
    for slot in range(1, pool.totals[0].slots + 1):
        entry = pool.entries[slot]
        enter(pool, entry.table, slot, due_ms(rules, entry))
        if entry.withheld:
            push(pool, WITHHELD, entry.withheld, 0, slot)
    for ticket in free_tickets:
        push(pool, FREE_TICKETS, ticket, 0, NO_SLOT)
