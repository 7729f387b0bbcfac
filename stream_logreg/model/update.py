"""One output's step on one event: each lane's rule, applied to the rows of the event's features.

Only those rows change, so a penalty reaches a weight only when its feature is present. The
intercept, which is an event's first feature, bears no penalty.
"""

from typing import NamedTuple

import numpy as np

from stream_logreg.arrays import Floats
from stream_logreg.compiled import compiled
from stream_logreg.model import optimizers as rules
from stream_logreg.model.layout import EVENTS_IN_BATCH, INTERCEPT, Event, State, include
from stream_logreg.model.rule import ADAGRAD, BAYES, LONGEST_REACH, SGD, Plan

INTERCEPT_VARIANCE = 10.0  # wide enough to reach a base rate of one in 10,000 in a few events


class _Lane(NamedTuple):
    """A lane of one output, with the columns in which it keeps its weight and its memory."""

    rule: int
    rate: float
    drift: float
    weight: np.uint64
    memory: np.uint64


@compiled
def _locate(plan: Plan, output: int, index: int) -> _Lane:
    lane, block = plan.lanes[index], plan.first_block + output * plan.block_width
    weight, memory = np.uint64(block + index), np.uint64(block + lane.memory)
    return _Lane(lane.rule, lane.rate, lane.drift, weight, memory)


@compiled
def learn(plan: Plan, state: State, event: Event, output: int, label: float, weight: float) -> None:
    gradients = plan.first_block + output * plan.block_width + plan.gradients
    for index in range(len(plan.lanes)):
        lane, logit = _locate(plan, output, index), event.said[output, index]
        if lane.rule == BAYES:
            reach = weight * _logit_variance(state.table, event, lane)
            error, curvature = rules.implicit_error(plan.model, logit, label, reach)
            gain = weight * curvature / (1 + curvature * reach)
            _revise_beliefs(plan, state.table, event, lane, weight * error, gain)
            continue
        error = weight * rules.error_of(plan.model, logit, label)
        if plan.batch_size == 1:
            if plan.mixed:
                error /= max(1.0, lane.rate * weight * _squared_length(event) / LONGEST_REACH)
            _descend(plan, state.table, event, lane, error)
        else:
            for feature in range(len(event.rows)):
                state.table[event.rows[feature], gradients + index] += error * event.values[feature]
    if plan.batch_size > 1:
        for row in event.rows:
            state.table[row, gradients + len(plan.lanes)] += 1
            include(state.batch_rows, row)


@compiled
def _descend(plan: Plan, table: Floats, event: Event, lane: _Lane, error: float) -> None:
    # As in river, `--optimizer adagrad` steps the intercept at a constant rate.
    rule = SGD if lane.rule == ADAGRAD and not plan.auto else lane.rule
    _step(table[INTERCEPT], lane, rule, error * event.values[0], 0.0, 0.0)
    for feature in range(1, len(event.rows)):
        gradient = error * event.values[feature]
        _step(table[event.rows[feature]], lane, lane.rule, gradient, plan.l1, plan.l2)


@compiled
def _step(row: Floats, lane: _Lane, rule: int, gradient: float, l1: float, l2: float) -> None:
    weight = row[lane.weight]
    if rule == SGD:
        weight = rules.sgd(weight, gradient, lane.rate, l1, l2)
    elif rule == ADAGRAD:
        squares = row[lane.memory]
        weight, row[lane.memory] = rules.adagrad(weight, squares, gradient, lane.rate, l1, l2)
    else:
        weight = rules.ftrl(weight, row[lane.memory :], gradient, lane.rate, l1, l2)
    row[lane.weight] = weight


@compiled
def _squared_length(event: Event) -> float:
    total = 0.0
    for feature in range(len(event.values)):
        total += event.values[feature] ** 2
    return total


@compiled
def _logit_variance(table: Floats, event: Event, lane: _Lane) -> float:
    doubt = 0.0
    for feature in range(1, len(event.rows)):
        doubt += (1 - table[event.rows[feature], lane.memory]) * event.values[feature] ** 2
    return float(lane.rate * doubt + INTERCEPT_VARIANCE * (1 - table[INTERCEPT, lane.memory]))


@compiled
def _revise_beliefs(
    plan: Plan, table: Floats, event: Event, lane: _Lane, error: float, gain: float
) -> None:
    intercept = table[INTERCEPT]
    intercept[lane.weight], intercept[lane.memory] = rules.bayes(
        intercept[lane.weight], intercept[lane.memory], error, gain, INTERCEPT_VARIANCE, lane.drift
    )
    for feature in range(1, len(event.rows)):
        row, value = table[event.rows[feature]], event.values[feature]
        row[lane.weight], row[lane.memory] = rules.bayes(
            row[lane.weight],
            row[lane.memory],
            error * value,
            gain * value**2,
            lane.rate,
            lane.drift,
        )
    if plan.l1 or plan.l2:
        for feature in range(1, len(event.rows)):
            row = table[event.rows[feature]]
            rate = lane.rate * (1 - row[lane.memory])
            row[lane.weight] = rules.shrink(row[lane.weight], rate * plan.l1) / (1 + rate * plan.l2)


@compiled
def finish_batch(plan: Plan, state: State, room: Event) -> None:
    """One step on the mean gradient of the events that had a label for each output."""
    table, waiting = state.table, state.batch_rows
    for output in range(len(state.totals)):
        gradients = plan.first_block + output * plan.block_width + plan.gradients
        count = gradients + len(plan.lanes)
        events = table[INTERCEPT, count]
        if not events:
            continue
        # The batch becomes one event, whose values are the summed gradients.
        room.rows[0], table[INTERCEPT, count], size = INTERCEPT, 0.0, 1
        for row in waiting.members[: waiting.size[0]]:
            if table[row, count]:
                room.rows[size], table[row, count] = row, 0.0
                size += 1
        batch = Event(room.rows[:size], room.values[:size], room.said, room.mixing)
        for index in range(len(plan.lanes)):
            for feature, row in enumerate(batch.rows):
                batch.values[feature] = table[row, gradients + index]
                table[row, gradients + index] = 0.0
                include(state.touched_rows, row)
            _descend(plan, table, batch, _locate(plan, output, index), 1 / events)
    for row in waiting.members[: waiting.size[0]]:
        waiting.contains[row] = False
    waiting.size[0] = 0
    state.counters[EVENTS_IN_BATCH] = 0
