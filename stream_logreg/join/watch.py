"""Since when every label has been read. A negative is inferred only from a window so watched.

An event whose window overlaps a gap is learned neither way, since its positives alone would be as
biased. Windows stay open until a gap is known, so each gap reaches back to the oldest open window,
and only the end of the last one has to be kept.
"""

from typing import Any

from stream_logreg.arrays import Element
from stream_logreg.compiled import compiled, entry_point, subroutine
from stream_logreg.join import clocks, stream_clock
from stream_logreg.join.pool import BY_AGE, WAITING, Pool
from stream_logreg.join.state import (
    EVENTS,
    IN_A_ROW,
    IN_DOUBT,
    JUDGED,
    LABELS,
    MANY_DUE,
    NEVER,
    UNHEARD,
    Arrival,
    JoinState,
)

WHOLE_TOPIC = 0  # among the first labels, where a partition's place is its number and one
_EARLIER_RECORDS = 10  # in a row, that show other input to begin before the events that wait
_BATCHES_A_WINDOW, _BATCH_MEMORY_WINDOWS = 3, 4
_LABELS_TO_TRUST = 16  # by then the delays show whether they have changed
_UNUSUAL_SILENCE = 4  # times the longest
_SILENCE_MEMORY = 30  # a silence is forgotten after so many times its length


@entry_point
def note_gap(watch: Element, end_ms: int) -> None:
    """Labels up to this time may be missing."""
    watch.gap_end_ms, watch.gap_arrivals = max(watch.gap_end_ms, end_ms), watch.arrivals
    note_lost_label(watch, end_ms)


@compiled
def note_lost_label(watch: Element, time_ms: int) -> None:
    """It was not for an event that waits, but may be for one that is yet to come."""
    watch.labels_lost_until_ms = max(watch.labels_lost_until_ms, time_ms)


@compiled
def is_in_gap(watch: Element, times_ms: Any, arrivals: Any) -> Any:
    """Whether the window of an event that waits was not wholly watched. Python may give arrays."""
    return (times_ms <= watch.gap_end_ms) & (arrivals <= watch.gap_arrivals)


@compiled
def can_cover(state: JoinState, time_ms: int) -> bool:
    """Whether every label that a new event of this time could have had is still known."""
    watch = state.watch[0]
    if time_ms <= watch.labels_lost_until_ms:
        # It may have been taken from a wrong time.
        watch.labels_lost_until_ms = min(watch.labels_lost_until_ms, clocks.furthest_ms(state))
    return bool(time_ms > watch.labels_lost_until_ms)


@entry_point
def open_at(state: JoinState, since_ms: int, waited_ms: int, usual_silence_ms: int) -> None:
    """Begin an opening, at which no label has been heard yet."""
    watch = state.watch[0]
    watch.has_opening, watch.needed_since_ms, watch.in_doubt = True, since_ms, 0
    watch.waited_ms, watch.usual_silence_ms = waited_ms, usual_silence_ms
    for first in state.first_labels:
        first.verdict = UNHEARD


@compiled
def is_at_an_edge(watch: Element) -> bool:
    """Whether the next records, labels or not, have a question to settle."""
    is_unplaced = watch.has_opening and watch.needed_since_ms == NEVER
    return bool(watch.has_seam or watch.skipped != 0 or is_unplaced)


@subroutine
def observe_edge(state: JoinState, arrival: Arrival, may_be_label: bool) -> bool:
    """For a record that the clock has seen. Returns whether the input has gone back to before the
    events that wait. Those must then be dropped: they come again, or are another stream's."""
    watch, events = state.watch[0], state.clocks[EVENTS]
    partition = state.partitions[arrival.partition, arrival.topic]
    if may_be_label and partition.is_skipped:
        partition.is_skipped, watch.skipped = False, watch.skipped - 1
        note_gap(watch, max(arrival.time_ms, state.clocks[arrival.topic].now_ms))
    if watch.has_seam and arrival.topic == LABELS:
        watch.is_bridged |= arrival.time_ms <= watch.seam_ms + 2 * watch.longest_silence_ms
    elif watch.has_seam and events.records_behind >= _EARLIER_RECORDS:
        _start_anew(state, arrival.time_ms)
        return True
    elif watch.has_seam and not events.records_behind:
        watch.has_seam = False
        if arrival.time_ms > watch.seam_ms + 2 * watch.usual_pause_ms and not watch.is_bridged:
            note_gap(watch, arrival.time_ms - 1)
            open_at(state, arrival.time_ms, 0, 0)
    if watch.has_opening and watch.needed_since_ms == NEVER and events.now_ms:
        watch.needed_since_ms = events.now_ms
    return False


@compiled
def _start_anew(state: JoinState, time_ms: int) -> None:
    watch = state.watch[0]
    for topic in (EVENTS, LABELS):
        stream_clock.restart(state.clocks[topic], time_ms if topic == EVENTS else 0)
        for each in state.partitions[:, topic]:
            each.reached_ms = 0
    watch.gap_end_ms = watch.labels_lost_until_ms = NEVER
    watch.has_seam, watch.heard_ms = False, 0
    open_at(state, time_ms, 0, 0)


@compiled
def question_silence(state: JoinState, pool: Pool, time_ms: int, window_ms: int) -> None:
    """For a label of this time, on a labels topic. If none came in the whole windows of many
    events, and that is unusual, the labels may have been lost, as if they now began late."""
    watch = state.watch[0]
    since_ms, silent = watch.heard_ms, 0
    is_long = time_ms - since_ms > max(window_ms, 2 * watch.longest_silence_ms)
    is_new = since_ms != 0 and since_ms != watch.questioned_ms
    if not (is_long and is_new and time_ms <= clocks.horizon_ms(state, window_ms)):
        return
    watch.questioned_ms = since_ms
    for item in pool.heaps[BY_AGE + WAITING, : pool.sizes[BY_AGE + WAITING]]:
        silent += since_ms < pool.entries[item.slot].time_ms < time_ms - window_ms
    is_open = watch.has_opening and state.first_labels[WHOLE_TOPIC].verdict != JUDGED
    if silent >= IN_A_ROW and not is_open:
        open_at(state, since_ms, 0, watch.longest_silence_ms)
        for number, each in enumerate(state.partitions[:, LABELS]):
            state.first_labels[number + 1].verdict = JUDGED if each.is_known else UNHEARD


@compiled
def note_label(watch: Element, now_ms: int, window_ms: int) -> None:
    """`now_ms` is the time of its topic."""
    silence_ms = now_ms - watch.heard_ms
    watch.labels_to_trust = max(watch.labels_to_trust - 1, 0)
    if silence_ms > 0 and watch.heard_ms:
        if silence_ms > _UNUSUAL_SILENCE * watch.longest_silence_ms and watch.has_taught:
            watch.labels_to_trust = _LABELS_TO_TRUST
        faded_ms = watch.longest_silence_ms - silence_ms // _SILENCE_MEMORY
        watch.longest_silence_ms = max(silence_ms, faded_ms)
        if silence_ms > window_ms // _BATCHES_A_WINDOW:
            watch.long_silences_ms[0], watch.long_silences_ms[1] = (
                watch.long_silences_ms[1],
                watch.heard_ms,
            )
    watch.heard_ms = now_ms


@compiled
def are_labels_coming(state: JoinState, now_ms: int, window_ms: int) -> bool:
    """Whether an event's having none so far says anything. Not while it is in doubt where they
    began, nor in or just after a silence that is far longer than any of late. Nor if they come in
    a few batches a window, since an event's age then says little."""
    watch = state.watch[0]
    is_opening = watch.has_opening and state.first_labels[WHOLE_TOPIC].verdict != JUDGED
    is_silent = now_ms - watch.heard_ms > _UNUSUAL_SILENCE * watch.longest_silence_ms
    is_batched = now_ms - watch.long_silences_ms[0] < _BATCH_MEMORY_WINDOWS * window_ms
    is_doubtful = is_opening or watch.in_doubt or watch.has_seam or watch.skipped
    is_silent |= watch.labels_to_trust > 0
    return not (is_doubtful or is_silent or (is_batched and watch.long_silences_ms[0] != 0))


@compiled
def is_undecided(state: JoinState, label: Arrival) -> bool:
    own = label.partition + 1 if label.topic == LABELS else WHOLE_TOPIC
    verdicts = state.first_labels[WHOLE_TOPIC].verdict, state.first_labels[own].verdict
    return bool(state.watch[0].has_opening and min(verdicts) != JUDGED)


@subroutine
def note_first_label(state: JoinState, label: Arrival, event_ms: int, window_ms: int) -> None:
    """For a label that the clock is yet to see. `event_ms` is `NEVER` if no event matches."""
    if label.topic == LABELS:
        if event_ms == NEVER and label.time_ms > clocks.horizon_ms(state, window_ms):
            event_ms = label.time_ms  # its event is most likely yet to come
        own = state.first_labels[label.partition + 1]
        if own.verdict == UNHEARD and not _may_begin_late(state, window_ms):
            own.verdict = JUDGED
        _count_first_label(state.watch[0], own, label.time_ms, event_ms)
    _count_first_label(state.watch[0], state.first_labels[WHOLE_TOPIC], label.time_ms, event_ms)


@compiled
def _may_begin_late(state: JoinState, window_ms: int) -> bool:
    """A partition's own silence means something only if the others had much to say, and if windows
    were still waiting for it. Otherwise it is new, or was unused."""
    records, heard = 0, 0
    for each in state.partitions[:, LABELS]:
        records, heard = records + each.records, heard + (each.records > 0)
    has_closed = 0 < state.watch[0].needed_since_ms < clocks.now_ms(state, True) - window_ms
    return not has_closed and records >= MANY_DUE * max(heard, 1)


@compiled
def _count_first_label(watch: Element, first: Element, time_ms: int, event_ms: int) -> None:
    if first.verdict == UNHEARD:
        first.verdict, first.first_ms, first.labels, first.of_later_events = IN_DOUBT, time_ms, 0, 0
        watch.in_doubt += 1
    if first.verdict == IN_DOUBT:
        first.first_ms, first.labels = min(first.first_ms, time_ms), first.labels + 1
        first.of_later_events += event_ms != NEVER and event_ms >= first.first_ms - watch.waited_ms


@subroutine
def judge_first_labels(state: JoinState, now_ms: int) -> None:
    """Decide each that can be decided, by this time of the labels' topic. If chance explains the
    silence before the first label, labels are as rare in an equal span after it, among the events
    of that span."""
    watch = state.watch[0]
    for first in state.first_labels:
        if first.verdict != IN_DOUBT or watch.needed_since_ms == NEVER:
            continue
        silence_ms, after_ms = first.first_ms - watch.needed_since_ms, now_ms - first.first_ms
        # At the pace so far, half of `MANY_DUE` would not come. Rare labels need not wait long.
        is_chance = after_ms > silence_ms or 2.0 * first.labels * silence_ms <= MANY_DUE * after_ms
        if not (is_chance or silence_ms <= 2 * watch.usual_silence_ms):
            if first.of_later_events < MANY_DUE:
                continue
            note_gap(watch, first.first_ms - 1)
        first.verdict, watch.in_doubt = JUDGED, watch.in_doubt - 1
