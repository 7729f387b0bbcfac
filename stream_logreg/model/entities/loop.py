"""The loop over a batch: read each event's history, add to its logit, and only then change that
history. Nothing is carried from one row to the next but the state."""

import math
from typing import NamedTuple

import numpy as np

from stream_logreg.arrays import Element, Floats
from stream_logreg.compiled import compiled, entry_point, subroutine
from stream_logreg.events.batch import (
    AFTER,
    LEARN,
    NEW_EVENT,
    PRESUMED,
    REPORT,
    SCORE,
    TEACHES,
    WAIT,
)
from stream_logreg.events.event import NO_TICKET
from stream_logreg.features.derived.profile import rough_log
from stream_logreg.features.names import EMPTY_KEY, Key, crossed_key
from stream_logreg.model import ieee
from stream_logreg.model.entities import readings, regression, table
from stream_logreg.model.entities.learning import learn
from stream_logreg.model.entities.readings import UNKNOWN, Codes
from stream_logreg.model.entities.regression import TRUST, Weights
from stream_logreg.model.entities.sightings import Keys
from stream_logreg.model.entities.state import (
    Columns,
    EntityArrays,
    FirstModel,
    against_base_rate,
    present_fields,
)
from stream_logreg.model.entities.table import NO_ROW, SEEN_AT, TableArrays
from stream_logreg.model.entities.waiting import Remembered

LOG_GAP, GAPS_SEEN = range(2)  # a subject's usual gap is the mean of their logarithms
_GAPS_REMEMBERED = 4096
_ROWS_AHEAD = 4


class Additions(NamedTuple):
    shifts: Floats  # [rows, outputs]
    # These have no rows unless reasons are wanted.
    codes: Codes
    shares: Floats  # [rows, outputs, aspects + 1]. The last is the factor on the first model's


@entry_point
def run(state: EntityArrays, given: Columns, first: FirstModel, out: Additions, start: int) -> int:
    """Returns the row that it stopped at: the end, or one for which a table needs room."""
    fields, lessons = state.event.keys.shape[1], given.lessons
    for row in range(start, len(lessons.kinds)):
        kind, ticket = lessons.kinds[row], lessons.tickets[row]
        _prefetch(state, given, row)
        for output in range(lessons.shares.shape[1] if kind & REPORT else 0):
            if lessons.shares[row, output, AFTER]:
                _report(state, ticket, given.keys[row], output)
        if not kind & (SCORE | TEACHES):
            continue
        if kind & NEW_EVENT:
            has_room = table.has_room(state.pairs, len(state.subjects) - fields)
            if not (has_room and table.has_room(state.values, fields)):
                return row
        if kind & SCORE:
            _score(state, given, out, row)
        else:
            _copy(state.waiting, ticket, state.event, 0)
        if kind & NEW_EVENT:
            _note_event(state)
        if kind & WAIT:
            _copy(state.event, 0, state.waiting, ticket)
        for output, label in enumerate(lessons.labels[row]):
            out.shifts[row, output] = state.event.shifts[0, output]
            if not (math.isnan(label) or first.is_frozen):
                learn(state, given, first, row, output)
            # A presumed negative counts at once, or a rate would set today's positives against
            # the negatives of a window ago.
            if kind & WAIT and kind & PRESUMED:
                _note_label(state, state.event.keys[0], output, 0.0)
            is_news = label == 1 or (label == 0 and not kind & PRESUMED)
            if kind & LEARN and is_news and not state.event.is_reported[0, output]:
                _note_label(state, state.event.keys[0], output, label)
    return len(lessons.kinds)


@compiled
def _key(subject: Element, keys: Keys) -> Key:
    one, other = keys[subject.one], keys[subject.other]
    if subject.one == subject.other:
        return one
    return pair_key(one, other) if one and other else np.uint64(0)


@compiled
def pair_key(one: Key, other: Key) -> Key:
    """Python may give arrays."""
    return crossed_key(crossed_key(EMPTY_KEY, one), other)


@compiled
def _table(state: EntityArrays, subject: Element) -> TableArrays:
    return state.values if subject.one == subject.other else state.pairs


@compiled
def _clock(state: EntityArrays, place: int, row: int) -> tuple[float, float]:
    """For a subject's row: the gap from its last event to the next of any, and the usual gap."""
    seen_at = np.int64(_table(state, state.subjects[place]).words[row, SEEN_AT])
    gap = float(max(state.clock[0] + 1 - seen_at, 1))
    return gap, readings.rough_power(state.usual_gaps[place, LOG_GAP])


@compiled
def _prefetch(state: EntityArrays, given: Columns, row: int) -> None:
    if row + 2 * _ROWS_AHEAD >= len(given.keys):
        return
    for subject in state.subjects:
        rows = _table(state, subject)
        table.prefetch_place(rows, _key(subject, given.keys[row + 2 * _ROWS_AHEAD]))
        table.prefetch_row(rows, _key(subject, given.keys[row + _ROWS_AHEAD]))


@compiled
def _score(state: EntityArrays, given: Columns, out: Additions, row: int) -> None:
    event = state.event
    for field in range(event.keys.shape[1]):
        event.keys[0, field] = given.keys[row, field]
    for place in range(len(state.sizes)):
        state.sizes[place] = readings.size_of(given.amounts[row, place])
    for place, subject in enumerate(state.subjects):
        state.rows[place] = table.find(_table(state, subject), _key(subject, event.keys[0]))
    for output, codes in enumerate(event.codes[0]):
        base_rate = ieee.sigmoid(given.baseline_logits[row, output])
        state.scores[output, 0] = against_base_rate(given, row, output)
        state.scores[output, 1] = ieee.sigmoid(given.logits[row, output]) / base_rate
        _read(state, output, base_rate, codes)
        own, fields = regression.of_output(state.weights, output), present_fields(state)
        addition = regression.add_up(own, state.inputs, codes, fields, state.scores[output, 0])
        event.additions[0, output], event.shifts[0, output] = addition, own.trust[TRUST] * addition
        event.is_reported[0, output] = False
        if len(out.shares):
            _note_shares(state, own, out, row, output)


@compiled
def _read(state: EntityArrays, output: int, base_rate: float, codes: Codes) -> None:
    for place in range(len(codes)):
        codes[place] = UNKNOWN
    for place, subject in enumerate(state.subjects):
        row, own = state.rows[place], codes[subject.first_reading : subject.end_reading]
        if row != NO_ROW:
            numbers, clock = _table(state, subject).numbers[row], _clock(state, place, row)
            readings.read(numbers, clock, output, base_rate, state.sizes, own)


@compiled
def _note_shares(state: EntityArrays, own: Weights, out: Additions, row: int, output: int) -> None:
    for aspect, term in enumerate(state.inputs.terms):
        out.shares[row, output, aspect] = own.trust[TRUST] * (term - own.usual[aspect])
    out.shares[row, output, -1] = 1 + own.trust[TRUST] * own.slopes[regression.FIRST_LOGIT]
    for reading, code in enumerate(state.event.codes[0, output]):
        out.codes[row, output, reading] = code


@compiled
def _note_event(state: EntityArrays) -> None:
    for place, subject in enumerate(state.subjects):
        rows, row, key = (
            _table(state, subject),
            state.rows[place],
            _key(subject, state.event.keys[0]),
        )
        if not key:
            continue
        if row == NO_ROW:
            row, clock = table.add(rows, key, subject.fields), (0.0, 1.0)
        else:
            usual, clock = state.usual_gaps[place], _clock(state, place, row)
            usual[GAPS_SEEN] = min(usual[GAPS_SEEN] + 1, _GAPS_REMEMBERED)
            usual[LOG_GAP] += (rough_log(clock[0]) - usual[LOG_GAP]) / usual[GAPS_SEEN]
        if subject.one == subject.other:
            readings.note_event(rows.numbers[row], clock, state.sizes, state.scores)
        else:
            readings.note_pair(rows.numbers[row], clock[0] / clock[1])
        rows.words[row, SEEN_AT] = state.clock[0] + 1
    state.clock[0] += 1


@compiled
def _report(state: EntityArrays, ticket: int, evicted_keys: Keys, output: int) -> None:
    if ticket == NO_TICKET:
        _note_label(state, evicted_keys, output, 1.0)
    elif not state.waiting.is_reported[ticket, output]:
        state.waiting.is_reported[ticket, output] = True
        _note_label(state, state.waiting.keys[ticket], output, 1.0)


@subroutine
def _note_label(state: EntityArrays, keys: Keys, output: int, label: float) -> None:
    for place, subject in enumerate(state.subjects):
        rows = _table(state, subject)
        row, is_pair = table.find(rows, _key(subject, keys)), subject.one != subject.other
        if row != NO_ROW:
            readings.note_label(
                rows.numbers[row], _clock(state, place, row), output, label, is_pair
            )


@compiled
def _copy(source: Remembered, index: int, target: Remembered, place: int) -> None:
    for field, key in enumerate(source.keys[index]):
        target.keys[place, field] = key
    for output in range(source.codes.shape[1]):
        for reading, code in enumerate(source.codes[index, output]):
            target.codes[place, output, reading] = code
        target.additions[place, output] = source.additions[index, output]
        target.shifts[place, output] = source.shifts[index, output]
        target.is_reported[place, output] = source.is_reported[index, output]
