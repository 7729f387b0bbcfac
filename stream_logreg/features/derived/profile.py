"""What is known of a numeric field: its scale, its logarithm's, and what is no size at all.

A profile is a row of numbers that starts with the statistics of scaling.py.
"""

import math

import numpy as np

from stream_logreg.arrays import Floats
from stream_logreg.compiled import compiled, entry_point
from stream_logreg.features import scaling
from stream_logreg.features.scaling import COUNT, MEAN, OUTLIER, SMALLEST_VARIANCE, VARIANCE

# LOGS and INNER each start a count, a mean and a variance. INNER leaves out the two extremes.
LOGS, INNER, LOWEST, HIGHEST, STAND_IN, RISES, TRIALS, RECORDS, LULL = 5, 8, *range(11, 18)
COLUMNS = 18

FEWEST_INNER = 8
FEWEST_RECORDS = 6  # new extremes; a number that has changed its level once or twice has no trend
# A trend is the share of values that were over a standard deviation above the mean so far, less
# that of those so far below. A row number's is 1, and a steady number's is under a half in size.
LEAST_TREND = 0.75
# A trend is over once so many values have fallen short of its extreme, and none has passed it.
LULL_TO_RESTART = 512


@compiled
def trends(profile: Floats) -> bool:
    """Whether it only rises, or only falls."""
    has_moved = profile[RECORDS] >= FEWEST_RECORDS
    return bool(has_moved and abs(profile[RISES]) > LEAST_TREND * profile[TRIALS])


@compiled
def is_stand_in(profile: Floats, value: float) -> bool:
    """Such as −9999: an extreme that recurs, far from all the values between the extremes."""
    return bool(value == profile[STAND_IN] and value < math.inf and _is_far(profile, value))


@compiled
def _is_far(profile: Floats, value: float) -> bool:
    variance, distance = profile[INNER + VARIANCE], value - profile[INNER + MEAN]
    is_known = profile[INNER + COUNT] >= FEWEST_INNER and variance > SMALLEST_VARIANCE
    return bool(is_known and distance * distance > OUTLIER * OUTLIER * variance)


@compiled
def rough_log(value: float) -> float:
    """log₂, made linear between powers of two."""
    return float(np.float64(value).view(np.int64) - (1023 << 52)) * 2.0**-52


@compiled
def log_center_and_factor(profile: Floats) -> tuple[float, float]:
    variance = profile[LOGS + VARIANCE]
    return profile[LOGS + MEAN], 1 / math.sqrt(variance) if variance > SMALLEST_VARIANCE else 0.0


@compiled
def observe(profile: Floats, value: float, step: int) -> None:
    if trends(profile) and not is_stand_in(profile, value):
        _note_lull(profile, value)
    if not profile[COUNT]:
        profile[LOWEST] = profile[HIGHEST] = value
        profile[STAND_IN] = math.inf
    if is_stand_in(profile, value):
        return
    recurs = value == profile[LOWEST] or value == profile[HIGHEST]
    if recurs and _is_far(profile, value) and not is_stand_in(profile, profile[STAND_IN]):
        # It has been counted as a size until now, so the others' statistics take over.
        profile[STAND_IN], profile[LOGS + COUNT], profile[LOGS + VARIANCE] = value, 0.0, 0.0
        for column in (COUNT, MEAN, VARIANCE):
            profile[column] = profile[INNER + column]
        return
    if profile[LOWEST] < value < profile[HIGHEST]:
        _add(profile, INNER, value, 1.0)
    elif not recurs:
        profile[RECORDS] += 1
    profile[LOWEST], profile[HIGHEST] = min(profile[LOWEST], value), max(profile[HIGHEST], value)
    if profile[VARIANCE] > SMALLEST_VARIANCE:
        rise = value - profile[MEAN]
        profile[TRIALS] += 1
        profile[RISES] += math.copysign(np.float64(rise * rise > profile[VARIANCE]), rise)
    _add(profile, LOGS, rough_log(abs(value)), np.float64(value > 0))
    scaling.observe(profile, value, step)


@compiled
def _note_lull(profile: Floats, value: float) -> None:
    """What is known of a number that has stopped rising says nothing of it now, and is erased."""
    lead = value - profile[HIGHEST] if profile[RISES] > 0 else profile[LOWEST] - value
    # A day's number stays at its extreme, which makes up for a few stragglers from the day before.
    profile[LULL] = 0.0 if lead > 0 else max(0.0, profile[LULL] + (1 if lead < 0 else -1 / 8))
    if profile[LULL] >= LULL_TO_RESTART:
        for column in range(COLUMNS):
            profile[column] = 0.0


@compiled
def _add(profile: Floats, first: int, value: float, count: float) -> None:
    """`count` is 1 or 0, which spares a branch."""
    profile[first + COUNT] += count
    share, deviation = count / (profile[first + COUNT] + (1 - count)), value - profile[first + MEAN]
    profile[first + MEAN] += share * deviation
    variance = profile[first + VARIANCE] + share * deviation * deviation
    profile[first + VARIANCE] = variance * (1 - share)


@entry_point
def describe(profile: Floats, step: int) -> tuple[float, float, float, float, bool, bool]:
    """The centre and factor of the size and of the log; whether it trends, and has a stand-in."""
    center, factor = scaling.center_and_factor(profile, step)
    log_center, log_factor = log_center_and_factor(profile)
    has_stand_in = is_stand_in(profile, profile[STAND_IN])
    return center, factor, log_center, log_factor, trends(profile), has_stand_in
