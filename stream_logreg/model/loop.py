"""The loop over a batch: for each event in turn, scale, predict, then learn.

Nothing is carried from one event to the next but the state, so batches may be cut anywhere.
"""

import hashlib
import inspect
import math
from collections.abc import Callable

import numpy as np

from stream_logreg.arrays import Floats
from stream_logreg.compiled import compiled, entry_point
from stream_logreg.events.event import NO_TICKET
from stream_logreg.features import scaling
from stream_logreg.features.examples import Examples, Verdicts
from stream_logreg.model import layout as arrays
from stream_logreg.model import mixer as mixing
from stream_logreg.model import optimizers as rules
from stream_logreg.model import rule as plans
from stream_logreg.model import update as updates
from stream_logreg.model.layout import (
    BASELINE,
    EVENTS_IN_BATCH,
    INTERCEPT,
    LABELS,
    MIXED,
    NEGATIVE_WEIGHT,
    POSITIVE_WEIGHT,
    ROWS_LEARNED,
    SAID_AT_STEP,
    STEP,
    Event,
    State,
    include,
)
from stream_logreg.model.rule import BAYES, Plan


@compiled
def _gather(plan: Plan, state: State, examples: Examples, index: int, room: Event) -> Event:
    """Lay out one event's rows and scaled values."""
    room.rows[0], room.values[0] = INTERCEPT, 1.0
    size, step = 1, state.counters[STEP]
    for entry in range(examples.number_starts[index], examples.number_starts[index + 1]):
        row, value = np.uint64(examples.number_slots[entry] + 1), examples.number_values[entry]
        room.rows[size] = row
        room.values[size] = (
            scaling.standardize(state.table[row], value, step) if plan.scale else value
        )
        size += 1
    for entry in range(examples.category_starts[index], examples.category_starts[index + 1]):
        room.rows[size], room.values[size] = examples.category_slots[entry] + 1, 1.0
        size += 1
    return Event(room.rows[:size], room.values[:size], room.said, room.mixing)


@compiled
def _base_rate_logit(plan: Plan, totals: Floats) -> float:
    """Weights count relative to their mean, so that the prior's say does not hang on their unit."""
    positives, negatives = plan.prior_positives, plan.prior_negatives
    if totals[LABELS]:
        total = totals[POSITIVE_WEIGHT] + totals[NEGATIVE_WEIGHT]
        positives += totals[POSITIVE_WEIGHT] * totals[LABELS] / total
        negatives += totals[NEGATIVE_WEIGHT] * totals[LABELS] / total
    return math.log(positives / negatives)


@compiled
def _predict(plan: Plan, state: State, event: Event, output: int) -> None:
    said = event.said[output]
    said[BASELINE] = _base_rate_logit(plan, state.totals[output])
    said[SAID_AT_STEP] = state.counters[STEP]
    for lane in range(len(plan.lanes)):
        # Gradient steps would take thousands of events to find a rare base rate: give it to them.
        logit = said[BASELINE] if plan.mixed and plan.lanes[lane].rule != BAYES else plan.offset
        column = np.uint64(plan.first_block + output * plan.block_width + lane)
        for feature in range(len(event.rows)):
            logit += state.table[event.rows[feature], column] * event.values[feature]
        said[lane] = logit
    said[MIXED] = mixing.mix(state.mixers[output], said) if plan.mixed else said[0]


@compiled
def _remember(state: State, said: Floats, ticket: int) -> None:
    for output in range(said.shape[0]):
        for column in range(said.shape[1]):
            state.tickets[ticket, output, column] = said[output, column]
    include(state.changed_tickets, ticket)


@compiled
def _learn(
    plan: Plan, state: State, examples: Examples, index: int, event: Event, published: Floats
) -> None:
    for output, label in enumerate(examples.labels[index]):
        if math.isnan(label):
            continue
        totals, weight = state.totals[output], examples.weights[index]
        totals[POSITIVE_WEIGHT if label else NEGATIVE_WEIGHT] += weight
        totals[LABELS] += 1
        if plan.auto:
            weight = weight * totals[LABELS] / (totals[POSITIVE_WEIGHT] + totals[NEGATIVE_WEIGHT])
        updates.learn(plan, state, event, output, label, weight)
        if plan.mixed:
            said = published[output]
            delay = state.counters[STEP] - said[SAID_AT_STEP]
            mixing.judge(state.mixers[output], said, label, weight, delay, event.mixing)
    if plan.scale:
        for entry in range(examples.number_starts[index], examples.number_starts[index + 1]):
            statistics = state.table[np.uint64(examples.number_slots[entry] + 1)]
            scaling.observe(statistics, examples.number_values[entry], state.counters[STEP])
    for row in event.rows:
        include(state.touched_rows, row)
    state.counters[STEP] += 1
    state.counters[EVENTS_IN_BATCH] += plan.batch_size > 1


@compiled
def _all_finite(values: Floats) -> bool:
    finite = True
    for value in values.flat:
        finite &= math.isfinite(value)
    return finite


@compiled
def _settle(state: State) -> bool:
    """Note the touched rows as changed, and tell whether all that changed is finite."""
    touched, finite = state.touched_rows, _all_finite(state.mixers)
    for row in touched.members[: touched.size[0]]:
        touched.contains[row] = False
        include(state.changed_rows, row)
        state.counters[ROWS_LEARNED] = max(state.counters[ROWS_LEARNED], row + 1)
        finite &= _all_finite(state.table[row])
    touched.size[0] = 0
    return finite


def _build(sources: str) -> Callable[[Plan, State, Examples, Event, Verdicts, bool], bool]:
    def run(
        plan: Plan, state: State, examples: Examples, room: Event, verdicts: Verdicts, finish: bool
    ) -> bool:
        """Fill in `verdicts`, and tell whether every number is still finite."""
        _ = sources
        for index, ticket in enumerate(examples.tickets):
            event = _gather(plan, state, examples, index, room)
            labelled = False
            for output, label in enumerate(examples.labels[index]):
                _predict(plan, state, event, output)
                labelled |= not math.isnan(label)

            published = state.tickets[ticket] if labelled and ticket != NO_TICKET else event.said
            for output, said in enumerate(published):
                verdicts.logits[index, output] = said[MIXED] + plan.sampling_shift
                verdicts.baseline_logits[index, output] = said[BASELINE] + plan.sampling_shift
                verdicts.steps[index] = said[SAID_AT_STEP]

            if labelled:
                _learn(plan, state, examples, index, event, published)
            elif ticket != NO_TICKET:
                _remember(state, event.said, ticket)
            if state.counters[EVENTS_IN_BATCH] == plan.batch_size:
                updates.finish_batch(plan, state, room)
        if finish:
            updates.finish_batch(plan, state, room)
        return _settle(state) and _all_finite(verdicts.logits)

    return entry_point(run)


# numba's cache notices a change in this file or in a closure, but none in the modules called.
_CALLED = "".join(map(inspect.getsource, (arrays, mixing, plans, rules, scaling, updates)))
run = _build(hashlib.sha256(_CALLED.encode()).hexdigest())
