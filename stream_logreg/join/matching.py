"""The loop over events and labels: each moves the clock, and then waits or finds its partner."""

import math

from stream_logreg.arrays import Element, Floats, Indices
from stream_logreg.compiled import compiled, entry_point, subroutine
from stream_logreg.events.batch import AFTER, LEARN, NEW_EVENT, PRESUMED, REPORT, SCORE, WAIT
from stream_logreg.events.event import NO_TICKET
from stream_logreg.join import ageing, clocks, positives, releasing, watch, watermarks
from stream_logreg.join import pool as entries
from stream_logreg.join.pool import (
    AGELESS,
    AT_THE_CLOSE,
    BY_AGE,
    EARLY,
    NO_SLOT,
    SETTLED,
    WAITING,
    IdHash,
    has_label,
)
from stream_logreg.join.sorting import is_known, is_label, is_sent_again
from stream_logreg.join.state import EVENTS, LABELS, NEVER, Arrival
from stream_logreg.join.stream_clock import latest_ms
from stream_logreg.join.turn import NO_CUT, Given, Turn, add_row, due_ms


@entry_point
def process(turn: Turn, given: Given, evicted: Indices, last_cut: int, final_ms: int) -> None:
    """Evict the events of these slots, and go on from the progress's `taken`.

    It stops once the join `is_full`. If the progress has a `cut_after`, it stopped among what the
    last event that it took has made due. With a `final_ms`, the stream is over.
    """
    progress, count = turn.progress[0], len(given.weights)
    for slot in evicted:
        releasing.drop(turn, slot)
    turn.out.counts[0].evicted += len(evicted)
    turn.state.watch[0].has_evicted |= len(evicted) > 0
    progress.is_full = False
    for event in range(progress.taken, count):
        progress.taken += 1
        arrival = Arrival(
            given.times_ms[event], given.partitions[event], given.on_labels_topic[event] + 0
        )
        key, labels = (given.keys[event, 0], given.keys[event, 1]), given.labels[event]
        if not (given.size_bytes[event] or given.has_id[event]):  # it only tells of a partition
            state, (time_ms, number, topic) = turn.state, arrival
            own, now_ms = state.partitions[number, topic], state.clocks[topic].now_ms
            watermarks.expect(state.topics[topic], own, now_ms, time_ms)
            continue
        _move_clock(turn, arrival, key, has_label(labels))
        if not _close_due(turn, arrival, last_cut if event == count - 1 else NO_CUT):
            return
        weight = given.label_weights[event]
        if is_sent_again(turn, given, event, key) and weight != given.weights[event]:
            weight = math.nan  # a field of that name is one of its features
        if is_label(turn, given, event, key) or not _on_event(turn, given, event, key):
            _on_label(turn, given, event, key, weight)
        elif releasing.is_overfull(turn):
            progress.is_full = True
            return
    if final_ms != NEVER:
        _finish(turn, final_ms)


@subroutine
def _finish(turn: Turn, final_ms: int) -> None:
    turn.progress[0].now_ms = final_ms
    _close_due(turn, Arrival(0, 0, EVENTS), NO_CUT)
    positives.finish(turn.state)
    releasing.release_withheld(turn)
    turn.out.counts[0].unmatched += entries.count(turn.pool, EARLY)


@compiled
def source_of(arrival: Arrival) -> int:
    return 1 + 2 * arrival.partition + arrival.topic


@compiled
def _move_clock(turn: Turn, arrival: Arrival, key: IdHash, is_labelled: bool) -> None:
    rules, own, progress = turn.rules, turn.state.watch[0], turn.progress[0]
    if own.observed != source_of(arrival):
        _observe(turn, arrival, key, is_labelled)
    progress.now_ms = clocks.now_ms(turn.state, rules.has_labels_topic)
    # Among events, a first label comes too late to hold the windows before it.
    if rules.has_labels_topic and rules.infers_negatives and own.in_doubt:
        progress.now_ms = min(progress.now_ms, max(own.needed_since_ms, 0))
    # A record that is behind the clock still gets a whole window: its partner is behind too.
    progress.deadline_ms = max(arrival.time_ms, progress.now_ms) + rules.window_ms + 1


@compiled
def _observe(turn: Turn, arrival: Arrival, key: IdHash, is_labelled: bool) -> None:
    """Show the record to the clocks, and look for a gap in the labels."""
    rules, state, pool = turn.rules, turn.state, turn.pool
    label_clock = state.clocks[LABELS if rules.has_labels_topic else EVENTS]
    may_be_label = arrival.topic == LABELS or not rules.has_labels_topic
    is_telling = is_labelled and rules.infers_negatives
    is_at_an_edge = watch.is_at_an_edge(state.watch[0])
    if may_be_label and is_telling:
        if rules.has_labels_topic:
            watch.question_silence(state, pool, arrival.time_ms, rules.window_ms)
        if watch.is_undecided(state, arrival):
            match = entries.find(pool, WAITING, key)
            event_ms = NEVER if match == NO_SLOT else pool.entries[match].time_ms
            watch.note_first_label(state, arrival, event_ms, rules.window_ms)
    if (
        clocks.observe(state, arrival, rules.window_ms, entries.count(pool, WAITING))
        and may_be_label
    ):
        watch.note_gap(state.watch[0], label_clock.now_ms)
    if may_be_label and is_telling:
        watch.note_label(state.watch[0], label_clock.now_ms, rules.window_ms)
    if is_at_an_edge and watch.observe_edge(state, arrival, may_be_label):
        turn.out.counts[0].unwatched += entries.count(pool, WAITING)
        while entries.count(pool, WAITING):
            releasing.drop(turn, entries.first(pool, BY_AGE + WAITING))
        positives.forget(state)
    if state.watch[0].in_doubt and (is_at_an_edge or is_telling):
        watch.judge_first_labels(state, latest_ms(label_clock))


@compiled
def _close_due(turn: Turn, arrival: Arrival, most: int) -> bool:
    """False if the call ends first, and this record must be given again."""
    progress, closed = turn.progress[0], 0
    while progress.work_left > 0 and closed != most:
        if not releasing.attend_to_one(turn):
            turn.state.watch[0].observed = 0
            return True
        closed += 1
    progress.cut_after, turn.state.watch[0].observed = closed, source_of(arrival)
    return False


@compiled
def _on_event(turn: Turn, given: Given, event: int, key: IdHash) -> bool:
    """Score it, and let it wait. False if it only brings the label of an earlier one."""
    own, counts, labels = turn.state.watch[0], turn.out.counts[0], given.labels[event]
    is_labelled, weight, time_ms = has_label(labels), given.weights[event], given.times_ms[event]
    is_dated = turn.rules.has_label_times or (turn.rules.infers_negatives and is_labelled)
    if not (given.has_id[event] or is_dated):
        add_row(
            turn, SCORE | NEW_EVENT | LEARN * (is_labelled and weight > 0), event, weight, labels
        )
        counts.no_id += not is_labelled
        if not turn.rules.infers_negatives and _has_negative(labels):
            releasing.count_labels(turn, labels, own.arrivals)
        return True
    row = add_row(turn, SCORE, event, weight, labels)
    own.arrivals += 1
    if is_known(turn, key):
        # Some producers label an event by sending it again. The first one's features count.
        counts.duplicate += not is_labelled
        return not is_labelled
    row.kind |= NEW_EVENT
    counts.self_labelled += is_labelled
    if turn.rules.infers_negatives and not watch.can_cover(turn.state, time_ms):
        counts.unwatched += 1
        return True

    pool, slot = turn.pool, _new_entry(turn, given, event)
    entry, early = pool.entries[slot], entries.find(pool, EARLY, key)
    entry.age = 0 if turn.rules.infers_negatives else AGELESS
    entry.size_bytes = given.size_bytes[event]
    if is_labelled:
        _date_own_label(turn, given, event, slot)
    if early != NO_SLOT and abs(pool.entries[early].time_ms - time_ms) <= turn.rules.window_ms:
        _take_label(turn, slot, pool.labels[early], pool.entries[early].weight)
        entries.leave(pool, early)
        entries.free_slot(pool, early)
    row.kind |= WAIT | PRESUMED * turn.rules.infers_negatives
    row.ticket = entry.ticket = entries.new_ticket(pool)
    entries.enter(pool, WAITING, slot, due_ms(turn.rules, entry))
    if has_label(pool.labels[slot]):
        counts.joined += 1
        releasing.learn_or_report(turn, slot)
    return True


@compiled
def _date_own_label(turn: Turn, given: Given, event: int, slot: int) -> None:
    """Where labels are late, one that does not say when it became known is known at the close.
    Otherwise a history would teach what nobody knew at the time."""
    rules, entry, known_ms = turn.rules, turn.pool.entries[slot], given.known_ms[event]
    own = turn.state.watch[0]
    if rules.has_label_times and not (known_ms or rules.infers_negatives):
        # Positives that have times must then wait too, or they would run ahead of the negatives.
        own.has_untimed_negatives |= _has_negative(given.labels[event])
    if not known_ms:
        entry.known_ms = AT_THE_CLOSE * (rules.infers_negatives or rules.has_label_times)
    elif known_ms > entry.time_ms + rules.window_ms:
        turn.pool.labels[slot] = math.nan
        turn.out.counts[0].unmatched += 1
    else:
        is_held = own.has_untimed_negatives and not rules.infers_negatives
        entry.known_ms = AT_THE_CLOSE if is_held else known_ms
        _note_delay(turn, event, entry, known_ms)


@compiled
def _note_delay(turn: Turn, event: int, entry: Element, label_ms: int) -> None:
    turn.out.delays[event, 0] = max(label_ms - entry.time_ms, 0)
    turn.out.delays[event, 1] = entry.stands_for


@compiled
def _on_label(turn: Turn, given: Given, event: int, key: IdHash, weight: float) -> None:
    """`weight` is the one that it gives its event, or NaN."""
    pool, counts, labels = turn.pool, turn.out.counts[0], given.labels[event]
    slot, early = entries.find(pool, WAITING, key), entries.find(pool, EARLY, key)
    if slot != NO_SLOT:
        if given.times_ms[event] > pool.entries[slot].time_ms + turn.rules.window_ms:
            counts.unmatched += 1
            return
        if weight != 0:
            ageing.note_arrival(turn, slot, labels)
        if has_label(labels) and not has_label(pool.labels[slot]):
            counts.joined += 1
            if weight != 0:
                _note_delay(turn, event, pool.entries[slot], given.times_ms[event])
        counts.duplicate += _take_label(turn, slot, labels, weight)
        releasing.learn_or_report(turn, slot)
    elif entries.find(pool, SETTLED, key) != NO_SLOT:
        counts.duplicate += 1
    elif early != NO_SLOT:
        counts.duplicate += _merge(pool.labels[early], labels)
        pool.entries[early].weight = pool.entries[early].weight if math.isnan(weight) else weight
    else:
        turn.state.watch[0].arrivals += 1
        early = _new_entry(turn, given, event)
        pool.entries[early].weight = weight
        releasing.enter_within_cap(turn, EARLY, early)
        if turn.state.watch[0].has_evicted and weight != 0:  # its event may be one of those
            add_row(turn, REPORT, event, 1.0, labels)
            for output, label in enumerate(labels):
                turn.out.shares[turn.progress[0].rows - 1, output, AFTER] = label == 1


@subroutine
def _take_label(turn: Turn, slot: int, labels: Floats, weight: float) -> bool:
    """Returns whether it only repeats one."""
    entry, is_repeated = turn.pool.entries[slot], _merge(turn.pool.labels[slot], labels)
    entry.known_ms = 0
    if math.isnan(weight) or weight == entry.weight:
        return is_repeated
    ageing.reweigh(turn, slot, weight)
    return False


@compiled
def _new_entry(turn: Turn, given: Given, event: int) -> int:
    """Returns its slot. It is in no table yet."""
    slot = turn.out.slots[event] = entries.new_slot(turn.pool)
    entry, progress = turn.pool.entries[slot], turn.progress[0]
    entry.key[0], entry.key[1] = given.keys[event, 0], given.keys[event, 1]
    entry.deadline_ms, entry.arrival = progress.deadline_ms, turn.state.watch[0].arrivals
    entry.time_ms, entry.weight = given.times_ms[event], given.weights[event]
    entry.table, entry.ticket, entry.size_bytes, entry.withheld = -1, NO_TICKET, 0, 0
    entry.importance, entry.stands_for, entry.thinning = 0.0, 1.0, 1.0
    entry.age, entry.shared_ages, entry.known_ms, entry.known_positives = AGELESS, 0, 0, 0
    entry.event = progress.first_event + event
    for output, label in enumerate(given.labels[event]):
        turn.pool.labels[slot, output] = label
    return slot


@compiled
def _has_negative(labels: Floats) -> bool:
    for label in labels:  # noqa: SIM110
        if label == 0:
            return True
    return False


@compiled
def _merge(labels: Floats, others: Floats) -> bool:
    """For each output, a positive beats a negative, and either beats no label. Returns whether
    both had one for any output."""
    is_repeated = False
    for output, other in enumerate(others):
        is_repeated |= not math.isnan(labels[output] + other)
        if math.isnan(labels[output]) or other > labels[output]:
            labels[output] = other
    return is_repeated
