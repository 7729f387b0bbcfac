"""The loop over a batch: for each event in turn, scale, predict, then learn.

Nothing is carried from one event to the next but the state, so batches may be cut anywhere.
"""

import hashlib
import inspect
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from stream_logreg.compiled import compiled, entry_point
from stream_logreg.events.event import NO_TICKET
from stream_logreg.features import scaling
from stream_logreg.features.examples import Examples
from stream_logreg.model import bayes, ieee, layout, minibatch, mixer, optimizers, totals, update
from stream_logreg.model.layout import (
    BAYES,
    EVENTS_IN_BATCH,
    INTERCEPT,
    ROWS_USED,
    STEP,
    Forecasts,
    Parameters,
    Plan,
    Scratch,
    Vector,
)


class Arrays(NamedTuple):
    """A model, as the loop takes it."""

    plan: Plan
    parameters: Parameters
    waiting: Forecasts  # by ticket: what was published for the events that wait for labels
    scratch: Scratch


@compiled
def _gather(model: Arrays, examples: Examples, index: int) -> Vector:
    plan, table, (rows, values) = model.plan, model.parameters.table, model.scratch.x
    rows[0], values[0], size = INTERCEPT, 1.0, 1
    step = model.parameters.counters[STEP]
    for entry in range(examples.number_starts[index], examples.number_starts[index + 1]):
        row, value = np.uint64(examples.number_slots[entry] + 1), examples.number_values[entry]
        if plan.scale:
            value = scaling.standardize(table[row], value, step, plan.scaled_limit)
        rows[size], values[size], size = row, value, size + 1
    for entry in range(examples.category_starts[index], examples.category_starts[index + 1]):
        rows[size], values[size], size = examples.category_slots[entry] + 1, 1.0, size + 1
    return Vector(rows[:size], values[:size])


@compiled
def _predict(model: Arrays, event: Vector, output: int) -> None:
    plan, (table, counters, all_totals, mixers), now = (
        model.plan,
        model.parameters,
        model.scratch.forecast,
    )
    baseline, logits = totals.base_rate_logit(plan, all_totals[output]), now.lane_logits[0, output]
    for index in range(len(logits)):
        lane = plan.lanes[output, index]
        # Gradient steps would take thousands of events to find a rare base rate: give it to them.
        logit = baseline if plan.mixed and lane.optimizer != BAYES else plan.offset
        for feature in range(len(event.rows)):
            logit += table[event.rows[feature], lane.weight] * event.values[feature]
        logits[index] = logit
    now.logits[0, output] = mixer.mix(mixers[output], logits, baseline) if plan.mixed else logits[0]
    now.baseline_logits[0, output], now.steps[0] = baseline, counters[STEP]


@compiled
def _teach_lanes(model: Arrays, event: Vector, output: int, weight: float, label: float) -> None:
    plan, table = model.plan, model.parameters.table
    for index, logit in enumerate(model.scratch.forecast.lane_logits[0, output]):
        lane = plan.lanes[output, index]
        if lane.optimizer == BAYES:
            bayes.learn(plan, table, lane, event, weight, logit, label)
            continue
        squares = 0.0
        for x in event.values:
            squares += x * x
        excess = max(1.0, lane.rate * weight * squares / plan.max_sgd_move) if plan.mixed else 1.0
        a, y = update.answer_and_target(plan.model, logit, label)
        update.descend(plan, table, lane, event, weight / excess, a, y)


@compiled
def _learn(model: Arrays, examples: Examples, index: int, event: Vector, out: Forecasts) -> None:
    """The lanes learn from their present logits, and the mixer from those that were published."""
    plan, (table, counters, all_totals, mixers) = model.plan, model.parameters
    for output, label in enumerate(examples.labels[index]):
        if math.isnan(label):
            continue
        weight = totals.count(plan, all_totals[output], label, examples.weights[index])
        if plan.batch_size == 1:
            _teach_lanes(model, event, output, weight, label)
        else:
            minibatch.add(plan, table, model.scratch, event, output, weight, label)
        if plan.mixed:
            delay = counters[STEP] - out.steps[index]
            published = out.lane_logits[index, output], out.baseline_logits[index, output], delay
            mixer.learn(plan, mixers[output], published, label, weight, model.scratch.mixing)
    if plan.scale:
        for entry in range(examples.number_starts[index], examples.number_starts[index + 1]):
            statistics = table[np.uint64(examples.number_slots[entry] + 1)]
            scaling.observe(statistics, examples.number_values[entry], counters[STEP])
    for row in event.rows:
        counters[ROWS_USED] = max(counters[ROWS_USED], np.int64(row) + 1)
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
def _is_finite(model: Arrays, event: Vector) -> bool:
    """Scaling statistics cannot overflow, so it starts with the first weight."""
    table, first, finite = model.parameters.table, model.plan.lanes[0, 0].weight, True
    for row in event.rows:
        for column in range(first, np.uint64(table.shape[1])):
            finite &= math.isfinite(table[row, column])
    return finite


@compiled
def _finish_batch(model: Arrays) -> bool:
    table, finite = model.parameters.table, True
    for output in range(len(model.plan.lanes)):
        finite &= _is_finite(model, minibatch.finish(model.plan, table, model.scratch, output))
    model.parameters.counters[EVENTS_IN_BATCH] = 0
    return finite


def _build(sources: str) -> Callable[[Arrays, Examples, Forecasts, bool], bool]:
    def run(model: Arrays, examples: Examples, out: Forecasts, ends_batch: bool) -> bool:
        """Fill in `out`, and tell whether every row that changed is still finite."""
        _ = sources  # makes them part of the key of numba's cache
        finite = True
        for index, ticket in enumerate(examples.tickets):
            event, labelled = _gather(model, examples, index), False
            for output, label in enumerate(examples.labels[index]):
                _predict(model, event, output)
                labelled |= not math.isnan(label)

            if labelled and ticket != NO_TICKET:
                _copy(model.waiting, ticket, out, index)
            else:
                _copy(model.scratch.forecast, 0, out, index)
            if labelled:
                _learn(model, examples, index, event, out)
                finite &= _is_finite(model, event)
            elif ticket != NO_TICKET:
                _copy(out, index, model.waiting, ticket)
            if model.parameters.counters[EVENTS_IN_BATCH] == model.plan.batch_size:
                finite &= _finish_batch(model)
        return finite & (_finish_batch(model) if ends_batch else True)

    return entry_point(run)


# numba's cache notices a change in this file or in a closure, but none in the modules called.
_CALLED = (bayes, ieee, layout, minibatch, mixer, optimizers, scaling, totals, update)
run = _build(hashlib.sha256("".join(map(inspect.getsource, _CALLED)).encode()).hexdigest())
