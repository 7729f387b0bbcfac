"""What is unknown counts as average: the part that runs for each event.

A group is the features of one field and kind, such as the categories of `channel`. If most events
have one of them, the group and the intercept can drift apart without changing their predictions, so
an event that has none would get an arbitrary logit. It gets a fill in their place: one if the field
is absent, and another if its value is new.

A fill moves with what the group has lately added to a logit, and is also learned from the events
that get it. A new name starts from it. groups.py decides which groups have fills.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from stream_logreg.arrays import Bytes, Floats, Indices
from stream_logreg.compiled import compiled
from stream_logreg.events import messagepack as msgpack
from stream_logreg.events.packed import skip_value
from stream_logreg.features.examples import INTERCEPT
from stream_logreg.features.names import EMPTY_KEY, key_of
from stream_logreg.model.bayes import VARIANCE, implicit_error
from stream_logreg.model.layout import BAYES, LaneRecord, Plan, Vector
from stream_logreg.model.shares import Share, as_example

ABSENT, NEW = range(2)  # why an event lacks a group
MAX_FIELDS = 4  # of a cross that is a group
GROUP = np.dtype(
    [
        ("key", "u8"),
        ("fields", "u8", MAX_FIELDS),  # their keys, then 0
        # The sum of its x, if that is the same in every event, and else 0. An event with another
        # sum gets that much less of a fill, so the served weights can absorb it.
        ("sum_of_x", "f8"),
        ("events", "i8"),  # that were learned while it was watched; older ones count for less
        ("misses", "i8", 2),  # those of them that lacked it, for each cause
        ("samples", "i4"),  # that its usual contribution is the mean of
        ("is_plain", "i1"),
        ("is_number", "i1"),  # a number's size, bin, distance and logarithm are one group
        ("has_fill", "i1", 2),  # for each cause
    ]
)
USUAL, FILL, EVIDENCE, NUMBERS = 0, 1, 3, 5  # the middle two are for each cause
NO_GROUP = 0  # of the rows that are in none. Every event gets its fill, which is a constant
# Numbers vary more than categories from one event to the next, and drift less from the intercept.
MEMORY_SAMPLES, NUMBER_MEMORY_SAMPLES = 64, 256

_DESCENT_VARIANCE = 0.1  # of a fill at the start, in a lane that has no variances of its own
_LEAST_SQUARES = 0.25  # keeps a new name's weight small where its x is near 0
_GOLDEN, _A_QUARTER = np.uint64(0x9E3779B97F4A7C15), np.uint64(2**62)


class Fills(NamedTuple):
    groups: NDArray[Any]  # of GROUP, in the order of their keys
    numbers: Floats  # [groups, outputs, NUMBERS, lanes]. A fill that a group has not is 0
    # These are worked out from the above and the names, and are not saved:
    of_row: NDArray[np.uint16]  # each row's group
    first_rows: Indices  # of each group, or else 0
    fields: NDArray[np.uint64]  # the keys of all their fields, rising from 0
    # Of the event in hand:
    counts: Indices  # for each group, its known names
    sums: Floats  # and their x
    causes: Indices  # for each group that it lacks
    lacking: Indices  # how many it lacks, and then those
    has_field: NDArray[np.bool_]
    logits: Floats  # [outputs, lanes]: what the fills add


@compiled
def fill_in(fills: Fills, event: Vector, packed: Bytes, known_rows: int) -> None:
    """Find the groups that the event lacks, and add up their fills. Call it before the others.

    `packed` starts with the event's features, or is empty if it has none.
    """
    for group in range(len(fills.groups)):
        fills.counts[group], fills.sums[group] = 0, 0.0
    for feature in range(1, len(event.rows) if len(fills.groups) > 1 else 0):
        row = event.rows[feature]
        if row < np.uint64(known_rows):
            fills.counts[fills.of_row[row]] += 1
            fills.sums[fills.of_row[row]] += event.values[feature]
    for output in range(len(fills.logits)):
        for lane in range(fills.logits.shape[1]):
            fills.logits[output, lane] = fills.numbers[NO_GROUP, output, FILL, lane]
    fills.lacking[0] = 0
    for group in range(1, len(fills.groups)):
        if not fills.counts[group]:
            if not fills.lacking[0]:
                _note_fields(fills, packed)
            fills.lacking[0] += 1
            fills.lacking[fills.lacking[0]] = group
            cause = fills.causes[group] = _cause(fills, group, known_rows)
            if fills.groups[group].has_fill[cause]:
                _add_fill(fills, group, cause, 1.0)
        elif not _is_whole(fills, group):
            _add_fill(fills, group, ABSENT, 1 - fills.sums[group] / fills.groups[group].sum_of_x)


@compiled
def _add_fill(fills: Fills, group: int, cause: int, share: float) -> None:
    for output in range(len(fills.logits)):
        for lane in range(fills.logits.shape[1]):
            fills.logits[output, lane] += share * fills.numbers[group, output, FILL + cause, lane]


@compiled
def _fixed_sum(group: Any) -> float:
    """Returns its `sum_of_x` once it has both fills, and until then 0."""
    return float(group.sum_of_x) if group.has_fill[ABSENT] and group.has_fill[NEW] else 0.0


@compiled
def _is_whole(fills: Fills, group: int) -> bool:
    fixed = _fixed_sum(fills.groups[group])
    return bool(fills.sums[group] == fixed if fixed else fills.counts[group] > 0)


@compiled
def _note_fields(fills: Fills, packed: Bytes) -> None:
    for place in range(len(fills.fields)):
        fills.has_field[place] = place == 0
    count, at = msgpack.header(packed, 0) if len(packed) else (0, 0)
    for _ in range(count):
        length, start = msgpack.header(packed, at)
        key = key_of(EMPTY_KEY, packed, start, start + length)
        is_empty, at = skip_value(packed, start + length)
        place = place_of(fills.fields, key)
        fills.has_field[place] |= fills.fields[place] == key and not is_empty


@compiled
def _cause(fills: Fills, group: int, known_rows: int) -> int:
    has_values = 0 < fills.first_rows[group] < known_rows  # with no name left, it is a constant
    for field in fills.groups[group].fields:
        has_values = has_values and fills.has_field[place_of(fills.fields, field)]
    return NEW if has_values else ABSENT


@compiled
def place_of(keys: NDArray[np.uint64], key: Any) -> int:
    """Returns the place of the last of these rising keys that is no greater. The first is 0."""
    low, high = 0, len(keys)
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (middle, high) if keys[middle] <= key else (low, middle)
    return low


@compiled
def part_of_fill(fills: Fills, row: int, x: float, output: int, lane: int) -> float:
    """Returns the part of its group's fill for absence that a known feature takes the place of."""
    group = fills.of_row[row]
    if group == NO_GROUP:
        return 0.0
    fixed = _fixed_sum(fills.groups[group])
    share = x / fixed if fixed else 1 / fills.counts[group]
    return float(share * fills.numbers[group, output, FILL + ABSENT, lane])


@compiled
def typicality(fills: Fills) -> float:
    """Returns 1, unless the event lacks over half of the fields that most events have."""
    if not fills.lacking[0]:
        return 1.0
    expected = present = 0
    for group in range(1, len(fills.groups)):
        own = fills.groups[group]
        if own.has_fill[ABSENT] and 2 * own.misses[ABSENT] < own.events:
            expected += 1
            present += fills.counts[group] > 0 or fills.causes[group] == NEW
    return min(1.0, 2 * present / expected) if expected else 1.0


@compiled
def observe(plan: Plan, fills: Fills, table: Floats, event: Vector, step: int) -> None:
    """Keep up each group's record, from an event that is being learned."""
    for group in range(1, len(fills.groups)):
        own = fills.groups[group]
        if not fills.counts[group]:
            own.misses[fills.causes[group]] += 1
        elif fills.sums[group] != own.sum_of_x and not _fixed_sum(own):
            own.sum_of_x = 0.0
    # One event in four, at no fixed stride, which might see only one of two kinds of event.
    if len(fills.groups) > 1 and np.uint64(step) * _GOLDEN < _A_QUARTER:
        _sample(plan, fills, table, event)


@compiled
def _sample(plan: Plan, fills: Fills, table: Floats, event: Vector) -> None:
    outputs, lanes = plan.lanes.shape
    for group in range(1, len(fills.groups)):
        own = fills.groups[group]
        # With no fill, a new value adds 0, and that is part of what its field usually adds.
        adds_nothing = (
            not fills.counts[group] and fills.causes[group] == NEW and not own.has_fill[NEW]
        )
        if not (_is_whole(fills, group) or adds_nothing):
            continue
        own.samples = min(
            own.samples + 1, NUMBER_MEMORY_SAMPLES if own.is_number else MEMORY_SAMPLES
        )
        for output in range(outputs):
            numbers = fills.numbers[group, output]
            for index in range(lanes):
                _move(own, numbers, index, -numbers[USUAL, index] / own.samples)
                _forget(own, numbers, index, plan.lanes[output, index].drift / 4)
    for feature, row in enumerate(event.rows):
        group, x = fills.of_row[row], event.values[feature]
        own = fills.groups[group]
        if group == NO_GROUP or not _is_whole(fills, group):
            continue
        is_recentred = own.has_fill[ABSENT] and own.has_fill[NEW] and not own.is_number
        part = x / own.samples
        for output in range(outputs):
            numbers = fills.numbers[group, output]
            for index in range(lanes):
                lane = plan.lanes[output, index]
                _move(own, numbers, index, table[row, lane.weight] * part)
                if lane.recentring and is_recentred:
                    # The intercept takes over, so this event's logit stays as it is.
                    share = lane.recentring * x / max(1.0, x * x) / fills.counts[group]
                    table[row, lane.weight] -= share * numbers[USUAL, index]
                    table[INTERCEPT, lane.weight] += share * numbers[USUAL, index] * x


@compiled
def _move(group: Any, numbers: Floats, lane: int, amount: float) -> None:
    """The usual contribution, and the fills with it."""
    numbers[USUAL, lane] += amount
    for cause in (ABSENT, NEW):
        numbers[FILL + cause, lane] += amount * group.has_fill[cause]


@compiled
def _forget(group: Any, numbers: Floats, lane: int, share: float) -> None:
    """What a forgetful lane learned of a fill was of that time, and fades toward the average."""
    for cause in (ABSENT, NEW):
        if share and group.has_fill[cause]:
            worth = numbers[FILL + cause, lane] - numbers[USUAL, lane]
            numbers[FILL + cause, lane] -= share * worth
            numbers[EVIDENCE + cause, lane] *= 1 - share


@compiled
def learn_fills(
    plan: Plan, fills: Fills, output: int, logits: Floats, sums: Floats, share: Share, weight: float
) -> None:
    """A fill is learned as a feature is, by the Bayesian rule. A Bayesian lane's variance in `sums`
    grows by those of the fills, so that its own step is taken with the same error."""
    lacking = fills.lacking[1 : 1 + fills.lacking[0]]
    for index in range(len(logits) if len(lacking) else 0):
        lane, total = plan.lanes[output, index], 0.0
        for group in lacking:
            total += _variance(fills, group, output, lane, index)
        if not total:
            continue
        if lane.optimizer == BAYES:
            total = sums[VARIANCE, lane.place] = sums[VARIANCE, lane.place] + total
        logit, label, part = as_example(share, logits[index])
        own = weight * part
        error, curvature = implicit_error(plan.model, logit, label, own * total)
        for group in lacking:
            numbers, cause = fills.numbers[group, output], fills.causes[group]
            variance = _variance(fills, group, output, lane, index)
            numbers[FILL + cause, index] -= variance * own * error
            evidence = numbers[EVIDENCE + cause, index] + own * curvature * (variance > 0)
            numbers[EVIDENCE + cause, index] = max(evidence, 0.0)


@compiled
def _variance(fills: Fills, group: int, output: int, lane: LaneRecord, index: int) -> float:
    own, cause = fills.groups[group], fills.causes[group]
    if not own.has_fill[cause] or (lane.is_plain and not own.is_plain):
        return 0.0
    first = lane.rate if lane.optimizer == BAYES else _DESCENT_VARIANCE
    return float(first / (1 + first * fills.numbers[group, output, EVIDENCE + cause, index]))


@compiled
def start_new_names(
    plan: Plan, fills: Fills, table: Floats, x: tuple[Vector, Vector], known_rows: int
) -> None:
    """The event's new names take over the fills that stood in for them. `x` is its whole vector,
    and its plain part."""
    event = x[0]
    for group in fills.lacking[1 : 1 + fills.lacking[0]]:
        fills.sums[group] = 0.0  # from here on, of its new names' x²
    for feature, row in enumerate(event.rows):
        if not fills.counts[fills.of_row[row]]:
            fills.sums[fills.of_row[row]] += event.values[feature] * event.values[feature]
    for feature, row in enumerate(event.rows):
        group = fills.of_row[row]
        if row < np.uint64(known_rows) or group == NO_GROUP:
            continue
        fixed = _fixed_sum(fills.groups[group])
        if not fills.counts[group]:
            cause = fills.causes[group]
            part = event.values[feature] / max(fills.sums[group], _LEAST_SQUARES)
        else:
            cause, part = ABSENT, 0.0
        part = 1 / fixed if fixed else part
        for output in range(len(plan.lanes) if fills.groups[group].has_fill[cause] else 0):
            for index, lane in enumerate(plan.lanes[output]):
                if feature < len(x[1].rows) or not lane.is_plain:
                    fill = fills.numbers[group, output, FILL + cause, index]
                    table[row, lane.weight] += part * fill
