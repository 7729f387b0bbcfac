"""The loop over a batch: for each event in turn, predict, then learn.

Nothing is carried from one event to the next but the state, so batches may be cut anywhere.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from stream_logreg.compiled import compiled, entry_point, sources_of
from stream_logreg.events.event import NO_TICKET
from stream_logreg.features.examples import Vectors
from stream_logreg.model import bayes, ieee, layout, minibatch, mixer, optimizers, totals, update
from stream_logreg.model.layout import (
    BAYES,
    EVENTS_IN_BATCH,
    ROWS_USED,
    STEP,
    USES,
    Forecasts,
    Parameters,
    Plan,
    Rows,
    Scratch,
    Vector,
)

FIRST_USE = 0.1  # counts for little, so names that were seen once are the first to lose their slots


class Arrays(NamedTuple):
    """A model, as the loop takes it."""

    plan: Plan
    parameters: Parameters
    waiting: Forecasts  # by ticket: what was published for the events that wait for labels
    scratch: Scratch


# An event's whole x, and the part of it that is not derived. A lane's `is_plain` picks one.
WholeAndPlain = tuple[Vector, Vector]


@compiled
def _predict(model: Arrays, x: WholeAndPlain, output: int) -> None:
    plan, (table, counters, all_totals, mixers), now = (
        model.plan,
        model.parameters,
        model.scratch.forecast,
    )
    baseline, logits = totals.base_rate_logit(plan, all_totals[output]), now.lane_logits[0, output]
    for index in range(len(logits)):
        lane = plan.lanes[output, index]
        event = x[1] if lane.is_plain else x[0]
        # Gradient steps would take thousands of events to find a rare base rate: give it to them.
        logit = baseline if plan.mixed and lane.optimizer != BAYES else plan.offset
        for feature in range(len(event.rows)):
            logit += table[event.rows[feature], lane.weight] * event.values[feature]
        logits[index] = logit
    now.logits[0, output] = mixer.mix(mixers[output], logits, baseline) if plan.mixed else logits[0]
    now.baseline_logits[0, output], now.steps[0] = baseline, counters[STEP]


@compiled
def _teach_lanes(model: Arrays, x: WholeAndPlain, output: int, weight: float, label: float) -> None:
    plan, table = model.plan, model.parameters.table
    for index, logit in enumerate(model.scratch.forecast.lane_logits[0, output]):
        lane = plan.lanes[output, index]
        event = x[1] if lane.is_plain else x[0]
        if lane.optimizer == BAYES:
            bayes.learn(plan, table, lane, event, weight, logit, label)
            continue
        squares = 0.0
        for value in event.values:
            squares += value * value
        excess = max(1.0, lane.rate * weight * squares / plan.max_sgd_move) if plan.mixed else 1.0
        a, y = update.answer_and_target(plan.model, logit, label)
        update.descend(plan, table, lane, event, weight / excess, a, y)


@compiled
def _learn(model: Arrays, vectors: Vectors, index: int, x: WholeAndPlain, out: Forecasts) -> None:
    """The lanes learn from their present logits, and the mixer from those that were published."""
    plan, (table, counters, all_totals, mixers) = model.plan, model.parameters
    for output, label in enumerate(vectors.labels[index]):
        if math.isnan(label):
            continue
        weight = totals.count(plan, all_totals[output], label, vectors.weights[index])
        if plan.batch_size == 1:
            _teach_lanes(model, x, output, weight, label)
        else:
            minibatch.add(plan, table, model.scratch, x, output, weight, label)
        if plan.mixed:
            delay = counters[STEP] - out.steps[index]
            published = out.lane_logits[index, output], out.baseline_logits[index, output], delay
            mixer.learn(plan, mixers[output], published, label, weight, model.scratch.mixing)
    for row in x[0].rows:
        counters[ROWS_USED] = max(counters[ROWS_USED], np.int64(row) + 1)
        if plan.derives:
            table[row, USES] += 1.0 if table[row, USES] else FIRST_USE
    counters[STEP] += 1
    counters[EVENTS_IN_BATCH] += plan.batch_size > 1


@compiled
def _copy(source: Forecasts, index: int, target: Forecasts, place: int) -> None:
    target.steps[place] = source.steps[index]
    for output in range(source.logits.shape[1]):
        target.logits[place, output] = source.logits[index, output]
        target.baseline_logits[place, output] = source.baseline_logits[index, output]
        for lane, logit in enumerate(source.lane_logits[index, output]):
            target.lane_logits[place, output, lane] = logit


@compiled
def _is_finite(model: Arrays, rows: Rows) -> bool:
    """Statistics cannot overflow, so it starts with the first weight."""
    table, first, finite = model.parameters.table, model.plan.lanes[0, 0].weight, True
    for row in rows:
        for column in range(first, np.uint64(table.shape[1])):
            finite &= math.isfinite(table[row, column])
    return finite


@compiled
def _finish_batch(model: Arrays) -> bool:
    table, finite = model.parameters.table, True
    for output in range(len(model.plan.lanes)):
        finite &= _is_finite(model, minibatch.finish(model.plan, table, model.scratch, output).rows)
    model.parameters.counters[EVENTS_IN_BATCH] = 0
    return finite


def _build(sources: str) -> Callable[[Arrays, Vectors, Forecasts, bool], bool]:
    def run(model: Arrays, vectors: Vectors, out: Forecasts, ends_batch: bool) -> bool:
        """Fill in `out`, and tell whether every row that changed is still finite."""
        _ = sources
        finite = True
        for index, ticket in enumerate(vectors.tickets):
            start, end = vectors.starts[index], vectors.starts[index + 1]
            whole = Vector(vectors.rows[start:end], vectors.values[start:end])
            plain = vectors.derived_starts[index] - start
            x, labelled = (whole, Vector(whole.rows[:plain], whole.values[:plain])), False
            for output, label in enumerate(vectors.labels[index]):
                _predict(model, x, output)
                labelled |= not math.isnan(label)

            if labelled and ticket != NO_TICKET:
                _copy(model.waiting, ticket, out, index)
            else:
                _copy(model.scratch.forecast, 0, out, index)
            if labelled:
                _learn(model, vectors, index, x, out)
                # In a mix every step is bounded, and a fault in one reaches the intercept.
                changed = 1 if model.plan.mixed else len(whole.rows)
                finite &= _is_finite(model, whole.rows[:changed])
            elif ticket != NO_TICKET:
                _copy(out, index, model.waiting, ticket)
            if model.parameters.counters[EVENTS_IN_BATCH] == model.plan.batch_size:
                finite &= _finish_batch(model)
        return finite & (_finish_batch(model) if ends_batch else True)

    return entry_point(run)


run = _build(sources_of(bayes, ieee, layout, minibatch, mixer, optimizers, totals, update))
