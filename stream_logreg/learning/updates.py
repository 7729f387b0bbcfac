"""One output's step on one event: each lane's rule, applied to the rows of the event's features.

Only those rows change, so a penalty reaches a weight only when its feature is present. The
intercept bears no penalty.
"""

import numpy as np

from stream_logreg.learning import rules
from stream_logreg.learning.arrays import EVENTS_IN_BATCH, INTERCEPT, Event, Rows, State, include
from stream_logreg.learning.compiled import compiled
from stream_logreg.learning.examples import Floats
from stream_logreg.learning.plan import ADAGRAD, BAYES, SGD, Plan

INTERCEPT_VARIANCE = 10.0  # wide enough to reach a base rate of one in 10,000 in a few events


@compiled
def learn(plan: Plan, state: State, event: Event, output: int, label: float, weight: float) -> None:
    blocks = state.table[:, plan.first_block + output * plan.block_width :]
    for lane in range(len(plan.lanes)):
        logit = event.said[output, lane]
        if plan.lanes[lane].rule == BAYES:
            _bayes(plan, blocks, event, lane, (logit, label, weight))
            continue
        error = weight * rules.error_of(plan.model, logit, label)
        if plan.batch_size > 1:
            for feature, row in enumerate(event.rows):
                blocks[row, plan.gradients + lane] += error * event.values[feature]
        else:
            _descend(plan, blocks, event.rows, event.values, lane, error)
    if plan.batch_size > 1:
        for row in event.rows:
            blocks[row, plan.block_width - 1] += 1
            include(state.batch_rows, int(row))


@compiled
def _descend(
    plan: Plan, blocks: Floats, rows: Rows, values: Floats, lane: int, error: float
) -> None:
    rule, rate, memory = plan.lanes[lane].rule, plan.lanes[lane].rate, plan.lanes[lane].memory
    column = np.uint64(lane)
    for feature, row in enumerate(rows):
        gradient, weight = error * values[feature], blocks[row, column]
        l1, l2 = (0.0, 0.0) if row == INTERCEPT else (plan.l1, plan.l2)
        # As in river, `--optimizer adagrad` steps the intercept at a constant rate.
        if rule == SGD or (rule == ADAGRAD and row == INTERCEPT and not plan.auto):
            weight = rules.sgd(weight, gradient, rate, l1, l2)
        elif rule == ADAGRAD:
            squares = blocks[row, memory]
            weight, blocks[row, memory] = rules.adagrad(weight, squares, gradient, rate, l1, l2)
        else:
            weight = rules.ftrl(weight, blocks[row, memory:], gradient, rate, l1, l2)
        blocks[row, column] = weight


@compiled
def _bayes(
    plan: Plan, blocks: Floats, event: Event, lane: int, outcome: tuple[float, float, float]
) -> None:
    """Each weight is a belief with a variance, which is its η and falls as evidence comes in.

    The row keeps the certainty, 1 − variance / first variance, so that it starts from 0.
    """
    logit, label, event_weight = outcome
    column, certainty = np.uint64(lane), plan.lanes[lane].memory
    rate, retained = plan.lanes[lane].rate, 1 - plan.lanes[lane].drift

    reach = 0.0
    for feature, row in enumerate(event.rows):
        variance = (rate if feature else INTERCEPT_VARIANCE) * (1 - blocks[row, certainty])
        reach += variance * event.values[feature] ** 2
    reach *= event_weight
    error, curvature = rules.implicit_error(plan.model, logit, label, reach)
    error *= event_weight
    gain = event_weight * curvature / (1 + curvature * reach)

    for feature, row in enumerate(event.rows):
        value, doubt = event.values[feature], 1 - blocks[row, certainty]
        variance = (rate if feature else INTERCEPT_VARIANCE) * doubt
        weight = blocks[row, column] - variance * error * value
        if feature and (plan.l1 or plan.l2):
            weight = rules.shrink(weight, variance * plan.l1) / (1 + variance * plan.l2)
        blocks[row, column] = weight
        doubt *= max(0.0, 1 - gain * variance * value * value)
        blocks[row, certainty] = retained * (1 - doubt)


@compiled
def finish_batch(plan: Plan, state: State, room: Event) -> None:
    """One step on the mean gradient of the events that had a label for each output."""
    waiting = state.batch_rows
    for output in range(len(state.totals)):
        blocks = state.table[:, plan.first_block + output * plan.block_width :]
        events, size = blocks[INTERCEPT, plan.block_width - 1], 0
        for row in waiting.members[: waiting.size[0]]:
            waiting.contains[row] = False
            if blocks[row, plan.block_width - 1]:
                blocks[row, plan.block_width - 1] = 0.0
                include(state.touched_rows, row)
                room.rows[size] = row
                size += 1
        for lane in range(len(plan.lanes)):
            for feature, row in enumerate(room.rows[:size]):
                room.values[feature] = blocks[row, plan.gradients + lane]
                blocks[row, plan.gradients + lane] = 0.0
            _descend(plan, blocks, room.rows[:size], room.values, lane, 1 / events)
    waiting.size[0] = 0
    state.counters[EVENTS_IN_BATCH] = 0
