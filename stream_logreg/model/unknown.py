"""What is unknown counts as average: the part that runs for each event.

A group is the features of one field and kind, such as the categories of `channel`. If every event
has one of them, the group and the intercept can drift apart without changing any prediction, so an
event that has none would get an arbitrary logit. It gets the group's fill in their place:

    fill = what the group has lately added to a logit + what lacking it has proved to be worth

A new name starts from the fill. groups.py decides which groups have one.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from stream_logreg.arrays import Floats, Indices
from stream_logreg.compiled import compiled
from stream_logreg.features.examples import INTERCEPT
from stream_logreg.model.bayes import VARIANCE, implicit_error
from stream_logreg.model.layout import BAYES, LaneRecord, Plan, Vector

GROUP = np.dtype(
    [
        ("key", "u8"),
        # The sum of its x, if that is the same in every event, and else 0. An event with another
        # sum gets that much less of the fill, so the served weights can absorb it.
        ("size", "f8"),
        ("events", "i8"),  # that were learned while it was watched; older ones count for less
        ("misses", "i8"),  # those of them that lacked it
        ("samples", "i4"),  # that its usual contribution is the mean of
        ("is_plain", "i1"),
        ("is_number", "i1"),  # a number's size, bin, distance and logarithm are one group
        ("has_fill", "i1"),
        ("is_frozen", "i1"),  # it is now often lacked, so its weights must not move its fill
    ]
)
USUAL, WORTH, EVIDENCE = range(3)
NO_GROUP = 0  # of the rows that are in none. Its fill is that of the groups whose names are gone
# Numbers vary more than categories from one event to the next, and drift less from the intercept.
MEMORY_SAMPLES, NUMBER_MEMORY_SAMPLES = 64, 256

_DESCENT_VARIANCE = 0.1  # of a worth at the start, in a lane that has no variances of its own
_LEAST_SQUARES = 0.25  # keeps a new name's weight small where its x is near 0
_GOLDEN, _A_QUARTER = np.uint64(0x9E3779B97F4A7C15), np.uint64(2**62)


class Fills(NamedTuple):
    groups: NDArray[Any]  # of GROUP, in the order of their keys
    numbers: Floats  # [groups, outputs, (USUAL, WORTH, EVIDENCE), lanes]
    of_row: NDArray[np.uint16]  # each row's group
    # Of the event in hand, and not saved:
    counts: Indices  # for each group, its known names
    sums: Floats  # and their x
    lacking: Indices  # how many groups with a fill it lacks, and then those
    logits: Floats  # [outputs, lanes]: what the fills add


@compiled
def fill_in(fills: Fills, event: Vector, known_rows: int) -> None:
    """Find the groups that the event lacks, and add up their fills. Call it before the others."""
    for group in range(len(fills.groups)):
        fills.counts[group], fills.sums[group] = 0, 0.0
    for feature in range(1, len(event.rows) if len(fills.groups) > 1 else 0):
        row = event.rows[feature]
        if row < np.uint64(known_rows):
            fills.counts[fills.of_row[row]] += 1
            fills.sums[fills.of_row[row]] += event.values[feature]
    for output in range(len(fills.logits)):
        for lane in range(fills.logits.shape[1]):
            fills.logits[output, lane] = _fill(fills, NO_GROUP, output, lane)
    fills.lacking[0] = 0
    for group in range(1, len(fills.groups)):
        own = fills.groups[group]
        if not own.has_fill or _is_whole(fills, group):
            continue
        if not fills.counts[group]:
            fills.lacking[0] += 1
            fills.lacking[fills.lacking[0]] = group
        share = 1 - fills.sums[group] / own.size if own.size else 1.0
        for output in range(len(fills.logits)):
            for lane in range(fills.logits.shape[1]):
                fills.logits[output, lane] += share * _fill(fills, group, output, lane)


@compiled
def _is_whole(fills: Fills, group: int) -> bool:
    size = fills.groups[group].size
    return bool(fills.sums[group] == size if size else fills.counts[group] > 0)


@compiled
def _fill(fills: Fills, group: int, output: int, lane: int) -> float:
    own = fills.numbers[group, output]
    return float(own[USUAL, lane] + own[WORTH, lane])


@compiled
def part_of_fill(fills: Fills, row: int, x: float, output: int, lane: int) -> float:
    """Returns the part of its group's fill that a known feature takes the place of."""
    group = fills.of_row[row]
    own = fills.groups[group]
    if not own.has_fill:
        return 0.0
    share = x / own.size if own.size else 1 / fills.counts[group]
    return float(share * _fill(fills, group, output, lane))


@compiled
def typicality(fills: Fills) -> float:
    """Returns 1, unless the event lacks over half of the groups that are always there."""
    if not fills.lacking[0]:
        return 1.0
    expected = present = 0
    for group in range(1, len(fills.groups)):
        if fills.groups[group].has_fill and not fills.groups[group].is_frozen:
            expected, present = expected + 1, present + (fills.counts[group] > 0)
    return min(1.0, 2 * present / expected) if expected else 1.0


@compiled
def observe(plan: Plan, fills: Fills, table: Floats, event: Vector, step: int) -> None:
    """Keep up each group's record, from an event that is being learned."""
    for group in range(1, len(fills.groups)):
        own = fills.groups[group]
        if not fills.counts[group]:
            own.misses += 1
        elif not own.has_fill and fills.sums[group] != own.size:
            own.size = 0.0
    # One event in four, at no fixed stride, which might see only one of two kinds of event.
    if len(fills.groups) > 1 and np.uint64(step) * _GOLDEN < _A_QUARTER:
        _sample(plan, fills, table, event)


@compiled
def _sample(plan: Plan, fills: Fills, table: Floats, event: Vector) -> None:
    outputs, lanes = plan.lanes.shape
    for group in range(1, len(fills.groups)):
        own = fills.groups[group]
        if not own.is_frozen and _is_whole(fills, group):
            memory = NUMBER_MEMORY_SAMPLES if own.is_number else MEMORY_SAMPLES
            own.samples = min(own.samples + 1, memory)
            kept = 1 - 1 / own.samples
            for output in range(outputs):
                for index in range(lanes):
                    fills.numbers[group, output, USUAL, index] *= kept
    for feature, row in enumerate(event.rows):
        group, x = fills.of_row[row], event.values[feature]
        own = fills.groups[group]
        if group == NO_GROUP or own.is_frozen or not _is_whole(fills, group):
            continue
        part, is_recentred = x / own.samples, own.has_fill and not own.is_number
        for output in range(outputs):
            usual = fills.numbers[group, output, USUAL]
            for index in range(lanes):
                lane = plan.lanes[output, index]
                usual[index] += table[row, lane.weight] * part
                if lane.recentring and is_recentred:
                    # The intercept takes over, so this event's logit stays as it is.
                    move = (
                        lane.recentring * usual[index] * x / max(1.0, x * x) / fills.counts[group]
                    )
                    table[row, lane.weight] -= move
                    table[INTERCEPT, lane.weight] += move * x


@compiled
def learn_worth(
    plan: Plan, fills: Fills, output: int, logits: Floats, sums: Floats, label: float, weight: float
) -> None:
    """Lacking a group is learned as a feature is, by the Bayesian rule. A Bayesian lane's variance
    in `sums` grows by those of the worths, so that its own step is taken with the same error."""
    lacking = fills.lacking[1 : 1 + fills.lacking[0]]
    for index in range(len(logits) if len(lacking) else 0):
        lane, total = plan.lanes[output, index], 0.0
        for group in lacking:
            total += _variance(fills.groups[group], fills.numbers[group, output], lane, index)
        if lane.optimizer == BAYES:
            total = sums[VARIANCE, lane.place] = sums[VARIANCE, lane.place] + total
        error, curvature = implicit_error(plan.model, logits[index], label, weight * total)
        for group in lacking:
            own = fills.numbers[group, output]
            own[WORTH, index] -= _variance(fills.groups[group], own, lane, index) * weight * error
            own[EVIDENCE, index] += weight * curvature


@compiled
def _variance(group: Any, numbers: Floats, lane: LaneRecord, index: int) -> float:
    if lane.is_plain and not group.is_plain:
        return 0.0
    first = lane.rate if lane.optimizer == BAYES else _DESCENT_VARIANCE
    return float(first / (1 + first * numbers[EVIDENCE, index]))


@compiled
def start_new_names(
    plan: Plan, fills: Fills, table: Floats, x: tuple[Vector, Vector], known_rows: int
) -> None:
    """The event's new names take over the fills that stood in for them. `x` is its whole vector,
    and its plain part."""
    event = x[0]
    for feature, row in enumerate(event.rows):
        group = fills.of_row[row]
        own = fills.groups[group]
        if row < np.uint64(known_rows) or not own.has_fill:
            continue
        if not own.size and fills.counts[group]:
            continue
        part = 1 / own.size if own.size else event.values[feature] / _squares(fills, event, group)
        for output in range(len(plan.lanes)):
            for index, lane in enumerate(plan.lanes[output]):
                if feature < len(x[1].rows) or not lane.is_plain:
                    table[row, lane.weight] += part * _fill(fills, group, output, index)


@compiled
def _squares(fills: Fills, event: Vector, group: int) -> float:
    """The sum of a group's x², which is kept in `sums` since the event has no known name in it."""
    if not fills.sums[group]:
        for feature, row in enumerate(event.rows):
            x = event.values[feature]
            fills.sums[group] += x * x * (fills.of_row[row] == group)
        fills.sums[group] = max(fills.sums[group], _LEAST_SQUARES)
    return float(fills.sums[group])
