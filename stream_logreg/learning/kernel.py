"""The loop over a batch: for each event in turn, scale, predict, then learn.

Nothing is carried from one event to the next but the state, so batches may be cut anywhere.
"""

import hashlib
import inspect
import math
from collections.abc import Callable

from stream_logreg.events.event import NO_TICKET
from stream_logreg.learning import arrays, mixing, plan, rules, scaling
from stream_logreg.learning.arrays import (
    BASELINE,
    EVENTS_IN_BATCH,
    INTERCEPT,
    LABELS,
    NEGATIVE_WEIGHT,
    POSITIVE_WEIGHT,
    PUBLISHED,
    ROWS_LEARNED,
    SAID_AT_STEP,
    STEP,
    Event,
    State,
    include,
)
from stream_logreg.learning.compiled import compiled, entry_point
from stream_logreg.learning.examples import Examples, Floats, Verdicts
from stream_logreg.learning.plan import ADAGRAD, SGD, Plan


@compiled
def gather(plan: Plan, state: State, examples: Examples, index: int, event: Event) -> int:
    """Lay out one event's rows and scaled values, and return how many there are."""
    event.rows[0], event.values[0] = INTERCEPT, 1.0
    size = 1
    for entry in range(examples.number_starts[index], examples.number_starts[index + 1]):
        row, value = examples.number_slots[entry] + 1, examples.number_values[entry]
        if plan.scale:
            value = scaling.standardize(state.table[row], value, state.counters[STEP])
        event.rows[size], event.values[size] = row, value
        size += 1
    for entry in range(examples.category_starts[index], examples.category_starts[index + 1]):
        event.rows[size], event.values[size] = examples.category_slots[entry] + 1, 1.0
        size += 1
    return size


@compiled
def relative_weight(totals: Floats, weight: float) -> float:
    """A weight in units of the mean weight, its own included."""
    total = totals[POSITIVE_WEIGHT] + totals[NEGATIVE_WEIGHT] + weight
    return weight / total * (totals[LABELS] + 1) if total != totals[LABELS] + 1 else weight


@compiled
def base_rate_logit(plan: Plan, totals: Floats) -> float:
    positives, negatives = plan.prior_positives, plan.prior_negatives
    if totals[LABELS]:
        total = totals[POSITIVE_WEIGHT] + totals[NEGATIVE_WEIGHT]
        positives += totals[POSITIVE_WEIGHT] / total * totals[LABELS]
        negatives += totals[NEGATIVE_WEIGHT] / total * totals[LABELS]
    return math.log(positives / negatives)


@compiled
def predict(plan: Plan, state: State, event: Event, size: int, output: int) -> None:
    block = plan.first_block + output * plan.block_width
    baseline = base_rate_logit(plan, state.totals[output])
    said = event.said[output]
    mixed = 0.0
    for lane in range(len(plan.lanes)):
        logit = baseline if plan.mixed else plan.offset
        for feature in range(size):
            logit += state.table[event.rows[feature], block + lane] * event.values[feature]
        said[lane] = logit
        mixed += state.mixers[output, mixing.SHARES, lane] * logit
    said[PUBLISHED] = mixed + plan.sampling_shift
    said[BASELINE] = baseline + plan.sampling_shift
    said[SAID_AT_STEP] = state.counters[STEP]


@compiled
def descend(plan: Plan, block: Floats, lane: int, gradient: float, is_intercept: bool) -> None:
    rule, rate = plan.lanes[lane].rule, plan.lanes[lane].rate
    memory = block[plan.lanes[lane].memory :]
    l1, l2 = (0.0, 0.0) if is_intercept else (plan.l1, plan.l2)
    if rule == SGD or (rule == ADAGRAD and is_intercept and not plan.auto):
        block[lane] = rules.sgd(block[lane], gradient, rate, l1, l2)
    elif rule == ADAGRAD:
        block[lane] = rules.adagrad(block[lane], memory, gradient, rate, l1, l2)
    else:
        block[lane] = rules.ftrl(block[lane], memory, gradient, rate, l1, l2)


@compiled
def learn(
    plan: Plan, state: State, event: Event, size: int, output: int, label: float, weight: float
) -> None:
    start = plan.first_block + output * plan.block_width
    for lane in range(len(plan.lanes)):
        error = weight * rules.error_of(plan.model, event.said[output, lane], label)
        for feature in range(size):
            block = state.table[event.rows[feature], start:]
            descend(plan, block, lane, error * event.values[feature], feature == 0)


def _build(sources: str) -> Callable[[Plan, State, Examples, Event, Verdicts], None]:
    def run(
        plan: Plan, state: State, examples: Examples, event: Event, verdicts: Verdicts
    ) -> None:
        _ = sources
        outputs = len(state.totals)
        for index in range(len(examples.tickets)):
            size = gather(plan, state, examples, index, event)
            labelled = False
            for output in range(outputs):
                predict(plan, state, event, size, output)
                labelled |= not math.isnan(examples.labels[index, output])
            ticket = examples.tickets[index]
            said = state.tickets[ticket] if labelled and ticket != NO_TICKET else event.said
            for output in range(outputs):
                verdicts.logits[index, output] = said[output, PUBLISHED]
                verdicts.baseline_logits[index, output] = said[output, BASELINE]
            verdicts.steps[index] = said[0, SAID_AT_STEP]
            if not labelled:
                if ticket != NO_TICKET:
                    for output in range(outputs):
                        for column in range(said.shape[1]):
                            state.tickets[ticket, output, column] = said[output, column]
                    include(state.changed_tickets, ticket)
                continue
            for output in range(outputs):
                label, weight = examples.labels[index, output], examples.weights[index]
                if math.isnan(label):
                    continue
                totals = state.totals[output]
                relative = relative_weight(totals, weight) if plan.auto else weight
                learn(plan, state, event, size, output, label, relative)
                if plan.mixed:
                    mixing.judge(state.mixers[output], said[output], label, relative)
                totals[POSITIVE_WEIGHT if label else NEGATIVE_WEIGHT] += weight
                totals[LABELS] += 1
            if plan.scale:
                for entry in range(
                    examples.number_starts[index], examples.number_starts[index + 1]
                ):
                    row = state.table[examples.number_slots[entry] + 1]
                    scaling.observe(row, examples.number_values[entry], state.counters[STEP])
            for feature in range(size):
                touched = int(event.rows[feature])
                include(state.changed_rows, touched)
                if touched >= state.counters[ROWS_LEARNED]:
                    state.counters[ROWS_LEARNED] = touched + 1
            state.counters[STEP] += 1

    return entry_point(run)


_SOURCES = "".join(map(inspect.getsource, (arrays, mixing, plan, rules, scaling)))
run = _build(hashlib.sha256(_SOURCES.encode()).hexdigest())
