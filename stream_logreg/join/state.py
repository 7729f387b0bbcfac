"""All that a label join remembers, but its entries. Index 0 is the events' topic, 1 the labels'."""

from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from stream_logreg.arrays import Element, Indices, grown, record_type
from stream_logreg.join.delays import AGES

EVENTS, LABELS = range(2)
IN_A_ROW = 100  # records that agree on a time, before they outweigh one that does not
FEW_DUE = 5  # a silence in which no more records were due is only a lull
MANY_DUE = 12  # chance does not explain a silence in which so many records were due
DAY_MS = 24 * 3600 * 1000
LABEL_SHAPES = 8
NEVER = -1  # in place of a time
MAX_PARTITIONS = 2**20

CLOCK = record_type(
    now_ms="i8",
    leaps_ms=("i8", IN_A_ROW),  # the latest records' times, while they are far ahead of `now_ms`
    leaps="i8",  # how many of those are in use
    leaping="i8",  # all such records, of which those are the last
    leap_to_ms="i8",  # the earliest of their times
    records_behind="i8",
    # The usual pace: so many records have come since then. Both forget all but two windows.
    records="i8",
    counted_since_ms="i8",
)
TOPIC = record_type(
    known="i8",  # how many of its partitions are
    elapsed_ms="i8",  # of its time, in which a leap counts for little
    next_dismissal_ms="i8",  # no partition's hold ends before this much has elapsed
    records="i8",
    # The partitions and times of the latest records, while the topic's clock doubts them.
    claimants=("i8", IN_A_ROW),
    claims_ms=("i8", IN_A_ROW),
    claims="i8",
    has_promises="?",
    has_missing="?",
)
PARTITION = record_type(
    is_known="?",
    # Whether it holds windows open. If so: its time, and the topic's `elapsed_ms` when that moved.
    holds="?",
    reached_ms="i8",
    moved_ms="i8",
    records="i8",
    total_when_heard="i8",  # the topic's records, at its last one
    owed="i8",  # records that it must give after a silence, before it moves on
    promised_ms="i8",  # until it is heard: the time of a first record that is known to be there
    missing_ms="i8",  # if it was dismissed with records due: the `elapsed_ms` to give it up at
    is_intermittent="?",  # it came back from that with no backlog, so silence is its way
    is_skipped="?",  # its next record ends a gap in the labels
)
# The first labels of a topic or partition tell whether chance explains the silence before them.
UNHEARD, IN_DOUBT, JUDGED = range(3)
FIRST_LABELS = record_type(verdict="i8", first_ms="i8", labels="i8", of_later_events="i8")
WATCH = record_type(
    arrivals="i8",  # of events with an id, and of labels that came before theirs
    last_label_ms="i8",  # of the labels topic's last record, believed or not
    # Of the events up to this arrival, those up to this time are not learned.
    gap_arrivals="i8",
    gap_end_ms="i8",
    # Nor is a later arrival up to this time: a gap's end, or that of a label that could not wait.
    labels_lost_until_ms="i8",
    skipped="i8",  # how many partitions are
    longest_silence_ms="i8",  # between recent labels
    heard_ms="i8",  # their topic's time at the last one
    questioned_ms="i8",  # the start of the last silence that was looked into
    # An opening is a place where labels begin to be read, and may begin later than they should.
    has_opening="?",
    needed_since_ms="i8",  # `NEVER` until events have a time
    waited_ms="i8",  # how long the oldest event had waited by then
    usual_silence_ms="i8",  # between labels, as far as that was known
    in_doubt="i8",  # how many of the first labels' verdicts are
    # A seam is the end of what a model had read, where other input is to take up.
    has_seam="?",
    seam_ms="i8",
    usual_pause_ms="i8",  # the longest between the events that wait
    is_bridged="?",  # by labels that reach back to the seam, wherever the events begin
    has_flat_events="?",  # that came with no label
    label_shapes=("i8", LABEL_SHAPES),  # of the latest flat labels that found their events
    has_taught="?",
    has_evicted="?",
    has_untimed_negatives="?",  # under `drop`, among rows that say when their labels became known
    labels_to_trust="i8",  # how many more must come after an unusual silence
    long_silences_ms=("i8", 2),  # when the last two began that took up much of a window
    # Of a record at which a step was cut, and which the clock has seen: its `source`, or else 0.
    observed="i8",
    expired="i8",  # under `drop`: events whose windows closed with a label missing
    withholdings="i8",  # so far, which puts the withheld events in order
)
# Under `drop`, one output's labels since its negatives last made up for its positives.
RUN = record_type(
    first_share="f8",  # of positives in what the model had learned before; 1 if that is unknown
    has_first_share="?",
    has_begun="?",
    # The latest arrival that had been labelled when it began, and the latest now.
    first="i8",
    last="i8",
    # Before it, so many labels came for so many events.
    usual_positives="f8",
    usual_labels="f8",
    usual_events="f8",
    labels="i8",
    positives="i8",
    lead="f8",  # its positives, less what its negatives make up for
    # Whether it is in doubt. If so: since when, and how many events had expired by then.
    is_paused="?",
    paused_ms="i8",
    expired_when_paused="i8",
    is_stopped="?",
)
DELAYS = record_type(
    ladder=("f8", (AGES + 1, 2)), recent=("f8", AGES), has_shifted="?"
)  # see delays.py


class Rules(NamedTuple):
    window_ms: int
    has_labels_topic: bool
    infers_negatives: bool  # from a window that closes with no label
    max_pending: int
    has_label_times: bool  # a row says when its own label became known
    learns_early: bool  # the published model does
    gives_shares: bool  # since some model learns early
    ages_ms: Indices  # from an event's deadline: the ages before the close, and then 0


class Arrival(NamedTuple):
    time_ms: int
    partition: int
    topic: int


class JoinState(NamedTuple):
    watch: NDArray[Element]  # [1]
    clocks: NDArray[Element]  # [topics]
    topics: NDArray[Element]  # [topics]
    partitions: NDArray[Element]  # [partitions, topics]
    first_labels: NDArray[Element]  # the whole topic's, and then each partition's
    runs: NDArray[Element]  # [outputs]
    delays: NDArray[Element]  # [outputs]

    @classmethod
    def new(cls, outputs: int, partitions: int = 0) -> Self:
        shapes: list[Any] = [1, 2, 2, (partitions, 2), partitions + 1, outputs, outputs]
        kinds = WATCH, CLOCK, TOPIC, PARTITION, FIRST_LABELS, RUN, DELAYS
        state = cls(*map(np.zeros, shapes, kinds))
        watch = state.watch[0]
        watch.gap_end_ms = watch.labels_lost_until_ms = watch.needed_since_ms = NEVER
        watch.has_opening = True
        return state

    def copied(self, partitions: int = 0) -> Self:
        """With room for so many partitions, and for no others that it knows nothing of."""
        [used] = (self.partitions != np.zeros(1, PARTITION)).any(axis=1).nonzero()
        [heard] = (self.first_labels[1:] != np.zeros(1, FIRST_LABELS)).nonzero()
        count = max(partitions, used.max(initial=-1) + 1, heard.max(initial=-1) + 1)
        return type(self)(*(each.copy() for each in self))._replace(
            partitions=grown(self.partitions[:count], count),
            first_labels=grown(self.first_labels[: count + 1], count + 1),
        )

    def check(self) -> None:
        """Raises `ValueError` unless compiled code can trust its counts and indices."""
        counts = np.append(self.clocks["leaps"], self.topics["claims"])
        claimants = [each.claimants[: each.claims] for each in self.topics]
        is_claimed = all(((each >= 0) & (each < len(self.partitions))).all() for each in claimants)
        if not (is_claimed and 0 <= counts.min() <= counts.max() <= IN_A_ROW):
            raise ValueError("the join's clocks are out of range")
