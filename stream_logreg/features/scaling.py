"""Online scaling of numbers: clip((x − center) · factor, ±limit).

A number's statistics are the first columns of its row. They change only when an event is learned,
after its prediction, and all zeros means that the number has not been seen.
"""

import math

import numpy as np

from stream_logreg.arrays import Floats
from stream_logreg.compiled import compiled, entry_point
from stream_logreg.events.batch import begins
from stream_logreg.features.examples import INTERCEPT, Examples, Vectors

# MISFITS is the run of values that were too large or, if negative, too small for the scale.
COUNT, MEAN, VARIANCE, FIRST_STEP, MISFITS = range(5)
COLUMNS = ("count", "mean", "variance", "first_step", "misfits")

OUTLIER = 10.0  # in standard deviations: no value counts for more in the statistics
SMALLEST_VARIANCE = 1e-200  # a smaller one is taken for none, so that a factor stays finite
TINY_SHARE = 1e-3  # a value whose square is a smaller share of the mean square is off the scale
MISFITS_TO_RESTART = 32


@entry_point
def limit_at(step: int, limit: float) -> float:
    """A variance from a handful of events is often far too small, so the clip starts tight."""
    return min(limit, math.sqrt(step + 1.0))


@compiled
def center_and_factor(row: Floats, step: int) -> tuple[float, float]:
    """Centre a number that is always there. One that is sent only when it is set says most by
    being present, which centring would erase, so the centre moves to 0 as absence grows."""
    if row[COUNT] == 0:
        return 0.0, 0.0
    steps = step - row[FIRST_STEP]
    uncentred = 0.0
    if row[COUNT] < steps:
        absence = 1 - row[COUNT] / steps
        # The least share is enough to turn a constant, such as a flag of 1, into 1 and not 0.
        uncentred = row[MEAN] * min(1.0, max((2 * absence) ** 3, 1e-6))
    square = row[VARIANCE] + uncentred * uncentred
    return row[MEAN] - uncentred, 1 / math.sqrt(square) if square > SMALLEST_VARIANCE else 0.0


@entry_point
def describe(table: Floats, step: int, centers: Floats, factors: Floats) -> None:
    for row in range(len(table)):
        centers[row], factors[row] = center_and_factor(table[row], step)


@compiled
def standardize(row: Floats, value: float, step: int, limit: float) -> float:
    """`limit` is `limit_at` this step."""
    if row[COUNT] == 0 and step > 0 and value != 0:
        # Its weights are still 0, so this changes no prediction. It lets a rare word be learned
        # from its first appearance.
        return math.copysign(1.0, value)
    center, factor = center_and_factor(row, step)
    return clip((value - center) * factor, limit)


@compiled
def clip(value: float, limit: float) -> float:
    value = value if value < limit else limit
    return value if value > -limit else -limit


@compiled
def observe(row: Floats, value: float, step: int) -> None:
    """Welford's update, in which an outlier is first pulled in toward the mean.

    That cannot help when the outlier came first, or when the unit has changed. Then value after
    value is off the scale, and the statistics start again.
    """
    deviation = value - row[MEAN]
    variance = row[VARIANCE]
    if variance > SMALLEST_VARIANCE and deviation * deviation > OUTLIER * OUTLIER * variance:
        deviation = math.copysign(OUTLIER * math.sqrt(variance), deviation)
        row[MISFITS] = max(row[MISFITS], 0.0) + 1
    elif value == 0:
        row[MISFITS] = min(row[MISFITS], 0.0)  # it fits any scale, so it ends only a run of large
    elif value * value < TINY_SHARE * (variance + row[MEAN] * row[MEAN]):
        row[MISFITS] = min(row[MISFITS], 0.0) - 1
    else:
        row[MISFITS] = 0.0

    if row[COUNT] == 0 or abs(row[MISFITS]) >= MISFITS_TO_RESTART:
        row[COUNT], row[MEAN], row[VARIANCE] = 1.0, value, 0.0
        row[FIRST_STEP], row[MISFITS] = step, 0.0
        return
    row[COUNT] += 1
    share = 1 / row[COUNT]
    row[MEAN] += share * deviation
    row[VARIANCE] = (1 - share) * (variance + share * deviation * deviation)


def scale(examples: Examples, table: Floats | None, step: int, limit: float) -> Vectors:
    """Standardize by the statistics in the table's rows, and keep those up. With none, do not."""
    starts = examples.number_starts + examples.category_starts
    starts += np.arange(len(starts)) - starts[0]
    rows, values = np.empty(starts[-1], np.uint64), np.empty(starts[-1])
    out = Vectors(starts, starts[1:], rows, values, *examples[-4:])
    _scale(examples, np.zeros((0, 0)) if table is None else table, step, limit, out)
    return out


@entry_point
def _scale(examples: Examples, table: Floats, step: int, limit: float, out: Vectors) -> None:
    for index, kind in enumerate(out.lessons.kinds):
        entry, learns, bound = out.starts[index], begins(kind), limit_at(step, limit)
        out.rows[entry], out.values[entry] = INTERCEPT, 1.0
        for at in range(examples.number_starts[index], examples.number_starts[index + 1]):
            row, value = np.uint64(examples.number_slots[at] + 1), examples.number_values[at]
            entry += 1
            out.rows[entry] = row
            out.values[entry] = standardize(table[row], value, step, bound) if len(table) else value
            if learns and len(table):
                observe(table[row], value, step)
        for at in range(examples.category_starts[index], examples.category_starts[index + 1]):
            entry += 1
            out.rows[entry], out.values[entry] = examples.category_slots[at] + 1, 1.0
        step += learns
