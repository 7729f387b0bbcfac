"""How an event stops waiting: its window closes, its labels are complete, or it is evicted."""

import math

from stream_logreg.arrays import Floats
from stream_logreg.compiled import compiled, subroutine
from stream_logreg.events.batch import LEARN, PRESUMED
from stream_logreg.events.event import NO_TICKET
from stream_logreg.join import ageing, positives
from stream_logreg.join import pool as entries
from stream_logreg.join.delays import AGES
from stream_logreg.join.pool import (
    AGELESS,
    BY_AGE,
    EARLY,
    FREE_TICKETS,
    NO_SLOT,
    SETTLED,
    WAITING,
    WITHHELD,
    has_label,
)
from stream_logreg.join.turn import BYTES_AN_ENTRY, Turn, add_waiting_row, due_ms, next_age_ms
from stream_logreg.join.watch import is_in_gap, note_lost_label

# What the features of waiting events may take, on average, before the cap is met by their size.
BYTES_AN_EVENT = 2048


@compiled
def attend_to_one(turn: Turn) -> bool:
    """Of the entries that are due. Returns False if there is none."""
    for table in (WAITING, EARLY, SETTLED):
        slot = entries.first_due(turn.pool, table, turn.progress[0].now_ms)
        if slot != NO_SLOT:
            if table == WAITING:
                _attend_to_event(turn, slot)
            else:
                _forget(turn, slot)
            turn.progress[0].work_left -= BYTES_AN_ENTRY
            return True
    return False


@compiled
def _attend_to_event(turn: Turn, slot: int) -> None:
    entry = turn.pool.entries[slot]
    if entry.known_ms and entry.known_ms <= next_age_ms(turn.rules, entry):
        ageing.note_arrival(turn, slot, turn.pool.labels[slot])
        entry.known_ms = 0
        learn_or_report(turn, slot)
        return
    closes = entry.age == AGELESS or entry.age == AGES
    if closes:
        entry.known_ms = 0
    if entry.age != AGELESS:
        ageing.pass_age(turn, slot)
    if closes:
        _close_window(turn, slot)
    else:
        entries.postpone(turn.pool, slot, due_ms(turn.rules, entry))


@subroutine
def learn_or_report(turn: Turn, slot: int) -> None:
    """For a waiting event that may have got a label. Under `negative`, positives wait too. Learned
    on arrival, they would outnumber the negatives of their time."""
    entry = turn.pool.entries[slot]
    entries.postpone(turn.pool, slot, due_ms(turn.rules, entry))
    must_wait = turn.rules.infers_negatives or entry.known_ms != 0
    for label in turn.pool.labels[slot]:
        must_wait |= math.isnan(label) and entry.weight > 0
    if must_wait or not has_label(turn.pool.labels[slot]):
        ageing.report(turn, slot)
    elif not entry.withheld and not _withholds(turn, slot):
        _settle(turn, slot)


@compiled
def _close_window(turn: Turn, slot: int) -> None:
    pool, watch, counts = turn.pool, turn.state.watch[0], turn.out.counts[0]
    entry, labels = pool.entries[slot], pool.labels[slot]
    entries.leave(pool, slot)
    learns = has_label(labels)
    if not turn.rules.infers_negatives:
        watch.expired += not entry.withheld
        counts.expired += not learns
        if learns and (entry.withheld or _withholds(turn, slot)):
            entry.deadline_ms = turn.progress[0].now_ms + turn.rules.window_ms + 1
            entries.enter(pool, WAITING, slot, entry.deadline_ms)
            return
    elif is_in_gap(watch, entry.time_ms, entry.arrival):
        counts.unwatched += 1
        learns = False
    else:
        counts.expired += not learns
        learns = True
        for output, label in enumerate(labels):
            labels[output] = 0.0 if math.isnan(label) else label
    _release(turn, slot, learns)
    entries.free_slot(pool, slot)


@subroutine
def _forget(turn: Turn, slot: int) -> None:
    """An early label, or a settled id."""
    if turn.pool.entries[slot].table == EARLY:
        turn.out.counts[0].unmatched += 1
        note_lost_label(turn.state.watch[0], turn.pool.entries[slot].time_ms)
    entries.leave(turn.pool, slot)
    entries.free_slot(turn.pool, slot)


@compiled
def enter_within_cap(turn: Turn, table: int, slot: int) -> None:
    """For an early label or a settled id. The oldest make room."""
    while entries.count(turn.pool, table) >= turn.rules.max_pending:
        _forget(turn, entries.first(turn.pool, BY_AGE + table))
    entries.enter(turn.pool, table, slot, turn.pool.entries[slot].deadline_ms)


@subroutine
def _withholds(turn: Turn, slot: int) -> bool:
    """Count the labels of an event that gets no more. True if it must wait on."""
    entry, labels, watch = turn.pool.entries[slot], turn.pool.labels[slot], turn.state.watch[0]
    if not entry.weight > 0:
        return False
    count_labels(turn, labels, entry.arrival)
    if not positives.withholds(turn.state, labels):
        _drop_stopped(turn, labels)
        return False
    entry.withheld = watch.withholdings = watch.withholdings + 1
    entries.push(turn.pool, WITHHELD, entry.withheld, 0, slot)
    return True


@compiled
def count_labels(turn: Turn, labels: Floats, arrival: int) -> None:
    now_ms, window_ms = turn.progress[0].now_ms, turn.rules.window_ms
    if not positives.observe(turn.state, labels, arrival, now_ms, window_ms):
        release_withheld(turn)


@compiled
def release_withheld(turn: Turn) -> None:
    while turn.pool.sizes[WITHHELD]:
        slot = entries.first(turn.pool, WITHHELD)
        _drop_stopped(turn, turn.pool.labels[slot])
        _settle(turn, slot)


@compiled
def _drop_stopped(turn: Turn, labels: Floats) -> None:
    positives.drop_stopped(turn.state, labels)
    turn.out.counts[0].only_positives += not has_label(labels)


@subroutine
def _settle(turn: Turn, slot: int) -> None:
    """Learn an event before its window closes. Its id is kept until then."""
    entry = turn.pool.entries[slot]
    entries.leave(turn.pool, slot)
    _release(turn, slot, True)
    entry.weight = 1.0
    entry.ticket = NO_TICKET
    entry.size_bytes = 0
    turn.pool.labels[slot] = math.nan
    enter_within_cap(turn, SETTLED, slot)


@compiled
def is_overfull(turn: Turn) -> bool:
    cap, feature_bytes = turn.rules.max_pending, turn.pool.totals[0].feature_bytes
    return bool(entries.count(turn.pool, WAITING) > cap or feature_bytes > cap * BYTES_AN_EVENT)


@subroutine
def drop(turn: Turn, slot: int) -> None:
    """A waiting event that is not learned."""
    entries.leave(turn.pool, slot)
    _release(turn, slot, False)
    entries.free_slot(turn.pool, slot)


@compiled
def _release(turn: Turn, slot: int, learns: bool) -> None:
    """For an event that has left the waiting ones. It is learned only if it has labels."""
    pool, progress = turn.pool, turn.progress[0]
    entry = pool.entries[slot]
    if learns and entry.weight > 0 and has_label(pool.labels[slot]):
        add_waiting_row(turn, LEARN | PRESUMED * turn.rules.infers_negatives, slot)
        turn.state.watch[0].has_taught = True
    if entry.withheld:
        entries.remove(pool, WITHHELD, slot)
        entry.withheld = 0
    entries.push(pool, FREE_TICKETS, entry.ticket, 0, NO_SLOT)
    turn.out.released[progress.released] = slot
    progress.released += 1
