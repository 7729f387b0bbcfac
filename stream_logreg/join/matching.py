"""The loop over events and labels: each moves the clock, and then waits or finds its partner."""

import math

from stream_logreg.arrays import Floats
from stream_logreg.compiled import compiled, entry_point, subroutine
from stream_logreg.events.batch import LEARN, NEW_EVENT, REPORT, SCORE, WAIT
from stream_logreg.events.event import NO_TICKET
from stream_logreg.join import clocks, positives, releasing, watch, watermarks
from stream_logreg.join import pool as entries
from stream_logreg.join.pool import BY_AGE, EARLY, NO_SLOT, SETTLED, WAITING, IdHash, has_label
from stream_logreg.join.state import EVENTS, LABELS, NEVER, Arrival
from stream_logreg.join.stream_clock import latest_ms
from stream_logreg.join.turn import NO_CUT, Given, Turn, add_row

# So many unmatched flat records in a row are events after all; far fewer nested ones turn it back.
MIN_NESTING, MAX_NESTING = -100, 10_000


@entry_point
def process(turn: Turn, given: Given, final_ms: int) -> int:
    """Returns how many events it took. If the progress then has a `cut_after`, it stopped among
    the windows that the last of those closes. With a `final_ms`, the stream is over."""
    progress, count = turn.progress[0], len(given.weights)
    last_cut, progress.cut_after = progress.cut_after, NO_CUT
    for event in range(count):
        arrival = Arrival(
            given.times_ms[event], given.partitions[event], given.on_labels_topic[event] + 0
        )
        key, labels = (given.keys[event, 0], given.keys[event, 1]), given.labels[event]
        if not (given.size_bytes[event] or has_label(labels)):  # it only tells of a partition
            state, (time_ms, number, topic) = turn.state, arrival
            own, now_ms = state.partitions[number, topic], state.clocks[topic].now_ms
            watermarks.expect(state.topics[topic], own, now_ms, time_ms)
            continue
        _move_clock(turn, arrival, key, has_label(labels))
        if not _close_due(turn, arrival, last_cut if event == count - 1 else NO_CUT):
            return event + 1
        if _is_label(turn, given, event, key) or not _on_event(turn, given, event, key):
            _on_label(turn, given, event, key)
    if final_ms != NEVER:
        _finish(turn, final_ms)
    return count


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
        watch.note_label(state.watch[0], label_clock.now_ms)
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
        if not releasing.close_one(turn):
            turn.state.watch[0].observed = 0
            return True
        closed += 1
    progress.cut_after, turn.state.watch[0].observed = closed, source_of(arrival)
    return False


@compiled
def _is_known(turn: Turn, key: IdHash) -> bool:
    return entries.find(turn.pool, WAITING, key) + entries.find(turn.pool, SETTLED, key) != NO_SLOT


@compiled
def _is_label(turn: Turn, given: Given, event: int, key: IdHash) -> bool:
    """Where events have a member for their features, a label may bring other fields along."""
    if not given.size_bytes[event]:
        return True
    own, is_flat = turn.state.watch[0], given.is_flat[event]
    could_be = is_flat and given.has_id[event] and has_label(given.labels[event])
    is_label = could_be and own.nesting > 0
    if not (could_be and _is_known(turn, key)):
        own.nesting = min(max(own.nesting + (-1 if is_flat else 1), MIN_NESTING), MAX_NESTING)
    return bool(is_label)


@compiled
def _on_event(turn: Turn, given: Given, event: int, key: IdHash) -> bool:
    """Score it, and let it wait. False if it only brings the label of an earlier one."""
    own, counts, labels = turn.state.watch[0], turn.out.counts[0], given.labels[event]
    is_labelled, weight, time_ms = has_label(labels), given.weights[event], given.times_ms[event]
    if not given.has_id[event]:
        add_row(
            turn, SCORE | NEW_EVENT | LEARN * (is_labelled and weight > 0), event, weight, labels
        )
        counts.no_id += not is_labelled
        if not turn.rules.infers_negatives and _has_negative(labels):
            releasing.count_labels(turn, labels, own.arrivals)
        return True
    row = add_row(turn, SCORE, event, weight, labels)
    own.arrivals += 1
    if _is_known(turn, key):
        # Some producers label an event by sending it again. The first one's features count.
        counts.duplicate += not is_labelled
        return not is_labelled
    row.kind |= NEW_EVENT
    counts.self_labelled += is_labelled
    if turn.rules.infers_negatives and not watch.can_cover(turn.state, time_ms):
        counts.unwatched += 1
        return True

    pool, slot = turn.pool, _new_entry(turn, given, event)
    early = entries.find(pool, EARLY, key)
    if early != NO_SLOT and abs(pool.entries[early].time_ms - time_ms) <= turn.rules.window_ms:
        _merge(pool.labels[slot], pool.labels[early])
        entries.leave(pool, early)
        entries.free_slot(pool, early)
    must_wait = _must_wait(turn, pool.labels[slot])
    if must_wait and releasing.is_full(turn) and not releasing.make_way(turn):
        entries.free_slot(pool, slot)
        return True
    entry = pool.entries[slot]
    row.kind, entry.size_bytes = row.kind | WAIT, given.size_bytes[event]
    row.ticket = entry.ticket = entries.new_ticket(pool)
    entries.enter(pool, WAITING, slot)
    counts.joined += has_label(pool.labels[slot])
    _learn_or_report(turn, event, slot)
    return True


@compiled
def _on_label(turn: Turn, given: Given, event: int, key: IdHash) -> None:
    pool, counts, labels = turn.pool, turn.out.counts[0], given.labels[event]
    slot, early = entries.find(pool, WAITING, key), entries.find(pool, EARLY, key)
    if slot != NO_SLOT:
        if given.times_ms[event] > pool.entries[slot].time_ms + turn.rules.window_ms:
            counts.unmatched += 1
            return
        counts.joined += not has_label(pool.labels[slot])
        counts.duplicate += _merge(pool.labels[slot], labels)
        _learn_or_report(turn, event, slot)
    elif entries.find(pool, SETTLED, key) != NO_SLOT:
        counts.duplicate += 1
    elif early != NO_SLOT:
        counts.duplicate += _merge(pool.labels[early], labels)
    else:
        turn.state.watch[0].arrivals += 1
        releasing.enter_within_cap(turn, EARLY, _new_entry(turn, given, event))


@compiled
def _learn_or_report(turn: Turn, event: int, slot: int) -> None:
    """For a waiting event that may have got a label. Entities hear of a positive at once."""
    entry, labels = turn.pool.entries[slot], turn.pool.labels[slot]
    if not _must_wait(turn, labels):
        releasing.learn_now(turn, slot)
        return
    for output, label in enumerate(labels):
        if label == 1 and entry.weight > 0:
            row = add_row(turn, REPORT, event, entry.weight, labels)
            row.report[0], row.report[1] = entry.ticket, output


@compiled
def _new_entry(turn: Turn, given: Given, event: int) -> int:
    """Returns its slot. It is in no table yet."""
    slot = turn.out.slots[event] = entries.new_slot(turn.pool)
    entry, progress = turn.pool.entries[slot], turn.progress[0]
    entry.key[0], entry.key[1] = given.keys[event, 0], given.keys[event, 1]
    entry.deadline_ms, entry.arrival = progress.deadline_ms, turn.state.watch[0].arrivals
    entry.time_ms, entry.weight = given.times_ms[event], given.weights[event]
    entry.table, entry.ticket, entry.size_bytes, entry.withheld = -1, NO_TICKET, 0, 0
    entry.event = progress.first_event + event
    for output, label in enumerate(given.labels[event]):
        turn.pool.labels[slot, output] = label
    return slot


@compiled
def _must_wait(turn: Turn, labels: Floats) -> bool:
    # Under "negative" positives wait too. Learned early, they would outnumber the negatives of
    # their time, and the model would predict far too many.
    must_wait = turn.rules.infers_negatives
    for label in labels:
        must_wait |= math.isnan(label)
    return must_wait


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
