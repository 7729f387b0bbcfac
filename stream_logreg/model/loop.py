"""The loop over a batch: for each event in turn, predict, then learn.

Nothing is carried from one event to the next but the state, so batches may be cut anywhere.
"""

import math
from typing import NamedTuple

import numpy as np

from stream_logreg import simd
from stream_logreg.arrays import Floats, Indices
from stream_logreg.compiled import compiled, entry_point
from stream_logreg.events.batch import LEARN, TEACHES, WAIT, begins
from stream_logreg.events.event import NO_TICKET
from stream_logreg.features.examples import Lessons, Vectors
from stream_logreg.features.scaling import clip
from stream_logreg.model import bayes, minibatch, mixer, totals, unknown, update
from stream_logreg.model.bayes import ERROR, GAIN, LOGIT, VARIANCE
from stream_logreg.model.layout import (
    BAYES,
    EVENTS_IN_BATCH,
    ROWS_USED,
    STEP,
    UNFINISHED,
    USES,
    Forecasts,
    Parameters,
    Plan,
    Scratch,
    TableRows,
    Vector,
)
from stream_logreg.model.shares import Share, as_example, share_of
from stream_logreg.model.unknown import ABSENT, FILL, NEW

CACHED_NUMBERS = 2**19
FIRST_USE = 0.1  # counts for little, so names that were seen once are the first to lose their slots


class Arrays(NamedTuple):
    """A model, as the loop takes it."""

    plan: Plan
    parameters: Parameters
    waiting: Forecasts  # by ticket: what was published for the events that wait for labels
    shared_ages: Indices  # by ticket
    scratch: Scratch
    fills: unknown.Fills
    terms: Floats  # [entries, outputs]: for what each feature adds; empty if none is wanted
    new_terms: tuple[Indices, Floats, Indices]  # as in `Terms`, and how many of them there are


# An event's whole x, and the part of it that is not derived. A lane's `is_plain` picks one.
WholeAndPlain = tuple[Vector, Vector]


@compiled
def _predict(model: Arrays, x: WholeAndPlain, output: int, sums: Floats) -> None:
    plan = model.plan
    table, counters, all_totals, mixers = model.parameters
    now = model.scratch.forecast
    baseline, logits = totals.base_rate_logit(plan, all_totals[output]), now.lane_logits[0, output]
    for pack in plan.packs[output]:
        bayes.add_up(table, pack, x[1] if pack.is_plain else x[0], sums)
    for index in range(len(logits)):
        lane = plan.lanes[output, index]
        event = x[1] if lane.is_plain else x[0]
        # Gradient steps would take thousands of events to find a rare base rate: give it to them.
        logit = baseline if plan.mixed and lane.optimizer != BAYES else plan.offset
        if lane.is_packed:
            logit += sums[LOGIT, lane.place]
        else:
            for feature in range(len(event.rows)):
                logit += table[event.rows[feature], lane.weight] * event.values[feature]
        logits[index] = logit + model.fills.logits[output, index]
    now.logits[0, output] = mixer.mix(mixers[output], logits, baseline) if plan.mixed else logits[0]
    now.baseline_logits[0, output] = baseline
    now.steps[0], now.unfinished[0] = counters[STEP], counters[UNFINISHED]


@compiled
def _note_terms(model: Arrays, event: Vector, first_entry: int) -> None:
    table, counters, _, mixers = model.parameters
    for output in range(len(mixers)):
        for index, lane in enumerate(model.plan.lanes[output]):
            part = mixers[output, mixer.COEFFICIENTS, index]
            for feature, row in enumerate(event.rows):  # a plain lane's other weights are 0
                if row < np.uint64(counters[ROWS_USED]):
                    x = event.values[feature]
                    fill = unknown.part_of_fill(model.fills, row, x, output, index)
                    term = table[row, lane.weight] * x - fill
                    model.terms[first_entry + feature, output] += part * term


@compiled
def _note_new_values(model: Arrays, first_entry: int) -> None:
    fills, (places, terms, count), mixers = model.fills, model.new_terms, model.parameters.mixers
    for group in fills.lacking[1 : 1 + fills.lacking[0]]:
        if fills.causes[group] != NEW:
            continue
        at, count[0] = count[0], count[0] + 1
        places[at, 0], places[at, 1] = first_entry, fills.first_rows[group]
        for output in range(len(mixers)):
            numbers, total = fills.numbers[group, output], 0.0
            for lane in range(numbers.shape[1]):
                excess = numbers[FILL + NEW, lane] - numbers[FILL + ABSENT, lane]
                total += mixers[output, mixer.COEFFICIENTS, lane] * excess
            terms[at, output] = total


@compiled
def _teach_lanes(
    model: Arrays,
    x: WholeAndPlain,
    output: int,
    sums: Floats,
    weight: float,
    share: Share,
    penalizes: bool,
) -> None:
    plan, table = model.plan, model.parameters.table
    for index, lane_logit in enumerate(model.scratch.forecast.lane_logits[0, output]):
        lane, (logit, label, part) = plan.lanes[output, index], as_example(share, lane_logit)
        event = x[1] if lane.is_plain else x[0]
        if lane.optimizer == BAYES:
            variance = sums[VARIANCE, lane.place]
            terms = bayes.error_and_gain(plan.model, logit, label, weight * part, variance)
            sums[ERROR, lane.place], sums[GAIN, lane.place] = terms
            continue
        a, y = update.answer_and_target(plan.model, logit, label)
        if lane.is_packed:
            # With an η of 1, its variance is ‖x‖².
            eta = clip(lane.rate * weight * part, plan.max_sgd_move / sums[VARIANCE, lane.place])
            sums[ERROR, lane.place] = eta * (a - y)
            if penalizes:
                update.decay(plan, table[:, lane.weight], lane, event)
        else:
            update.descend(plan, table, lane, event, weight * part, (a, y), penalizes)
    for pack in plan.packs[output]:
        bayes.step(
            table, pack, x[1] if pack.is_plain else x[0], sums, abs(share.after - share.before)
        )
    if not (penalizes and (plan.l1 or plan.l2)):
        return
    for lane in plan.lanes[output]:
        event = x[1] if lane.is_plain else x[0]
        if lane.optimizer == BAYES:
            bayes.penalize(plan, table, lane, event)
        elif lane.is_packed:
            update.shrink(plan, table[:, lane.weight], lane, event)


@compiled
def _learn(
    model: Arrays, lessons: Lessons, index: int, x: WholeAndPlain, sums: Floats, out: Forecasts
) -> None:
    """The lanes learn from their present logits, and the mixer from those that were published."""
    plan, (table, counters, all_totals, mixers) = model.plan, model.parameters
    is_new, stands_for = begins(lessons.kinds[index]), lessons.stands_for[index]
    age, ends = counters[STEP] + counters[UNFINISHED], lessons.kinds[index] & LEARN != 0
    if is_new:
        unknown.observe(plan, model.fills, table, x[0], age)
    for output, label in enumerate(lessons.labels[index]):
        share = share_of(label, lessons.shares[index, output])
        if math.isnan(label) or share.before == share.after:
            continue
        weight = totals.count(plan, all_totals[output], share, lessons.weights[index], stands_for)
        logits = model.scratch.forecast.lane_logits[0, output]
        unknown.learn_fills(plan, model.fills, output, logits, sums[output], share, weight)
        if plan.batch_size == 1:
            _teach_lanes(model, x, output, sums[output], weight, share, is_new)
        else:
            minibatch.add(plan, table, model.scratch, x, output, weight, share)
        if plan.mixed:
            published = out.lane_logits[index, output], out.baseline_logits[index, output]
            # A share is taken back with the say that it had.
            now = age if share.after else model.shared_ages[lessons.tickets[index]]
            ages, scratch = (out.steps[index] + out.unfinished[index], now), model.scratch.mixing
            # An event that is unlike the others tells little of which lanes to trust for them.
            weight *= unknown.typicality(model.fills)
            mixer.learn(plan, mixers[output], published, ages, share, weight, scratch)
    last_row = np.uint64(0)
    for row in x[0].rows:
        last_row = max(last_row, row)
        if plan.derives:
            table[row, USES] += 1.0 * is_new if table[row, USES] else FIRST_USE
    if np.int64(last_row) >= counters[ROWS_USED]:
        unknown.start_new_names(plan, model.fills, table, x, counters[ROWS_USED])
        counters[ROWS_USED] = np.int64(last_row) + 1
    if not ends:
        model.shared_ages[lessons.tickets[index]] = age
    counters[STEP] += ends
    counters[UNFINISHED] += int(is_new) - ends
    counters[EVENTS_IN_BATCH] += plan.batch_size > 1


@compiled
def _copy(source: Forecasts, index: int, target: Forecasts, place: int) -> None:
    target.steps[place], target.unfinished[place] = source.steps[index], source.unfinished[index]
    for output in range(source.logits.shape[1]):
        target.logits[place, output] = source.logits[index, output]
        target.baseline_logits[place, output] = source.baseline_logits[index, output]
        for lane, logit in enumerate(source.lane_logits[index, output]):
            target.lane_logits[place, output, lane] = logit


@compiled
def _is_finite(model: Arrays, rows: TableRows) -> bool:
    table, finite = model.parameters.table, True
    for row in rows:
        for value in table[row]:
            finite &= math.isfinite(value)
    return finite


@compiled
def _fetch(table: Floats, vectors: Vectors, index: int) -> None:
    """Start to fetch an event's rows, if the table is too large for the processor's cache."""
    if index < len(vectors.derived_starts) and vectors.slot_count * table.shape[1] > CACHED_NUMBERS:
        for row in vectors.rows[vectors.starts[index] : vectors.starts[index + 1]]:
            simd.prefetch(table, (row, 0))
            simd.prefetch(table, (row, table.shape[1] - 1))


@compiled
def _finish_batch(model: Arrays) -> bool:
    table, finite = model.parameters.table, True
    for output in range(len(model.plan.lanes)):
        finite &= _is_finite(model, minibatch.finish(model.plan, table, model.scratch, output).rows)
    model.parameters.counters[EVENTS_IN_BATCH] = 0
    return finite


@entry_point
def _loop(model: Arrays, vectors: Vectors, sums: Floats, out: Forecasts, ends_batch: bool) -> bool:
    finite = True
    for index, kind in enumerate(vectors.lessons.kinds):
        ticket, teaches = vectors.lessons.tickets[index], kind & TEACHES != 0
        _fetch(model.parameters.table, vectors, index + 1)
        start, end = vectors.starts[index], vectors.starts[index + 1]
        whole = Vector(vectors.rows[start:end], vectors.values[start:end])
        plain = vectors.derived_starts[index] - start
        x = whole, Vector(whole.rows[:plain], whole.values[:plain])
        packed = vectors.packed[vectors.packed_starts[index] if len(vectors.packed) else 0 :]
        unknown.fill_in(model.fills, whole, packed, model.parameters.counters[ROWS_USED])
        for output in range(len(sums)):
            _predict(model, x, output, sums[output])
        if len(model.terms):
            _note_terms(model, whole, start)
            _note_new_values(model, start)

        if teaches and ticket != NO_TICKET:
            _copy(model.waiting, ticket, out, index)
        else:
            _copy(model.scratch.forecast, 0, out, index)
        if teaches:
            _learn(model, vectors.lessons, index, x, sums, out)
            # In a mix every step is bounded, and a fault in one reaches the intercept.
            changed = 1 if model.plan.mixed else len(whole.rows)
            finite &= _is_finite(model, whole.rows[:changed])
        elif kind & WAIT:
            _copy(out, index, model.waiting, ticket)
        if model.parameters.counters[EVENTS_IN_BATCH] == model.plan.batch_size:
            finite &= _finish_batch(model)
    return finite & (_finish_batch(model) if ends_batch else True)


def run(model: Arrays, vectors: Vectors, out: Forecasts, ends_batch: bool) -> bool:
    """Fill in `out`, and tell whether every row that changed is still finite."""
    outputs, packs = model.plan.packs.shape
    sums = np.zeros((outputs, GAIN + 1, packs * simd.WIDTH))
    return _loop(model, vectors, sums, out, ends_batch)
