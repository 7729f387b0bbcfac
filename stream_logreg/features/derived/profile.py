"""What is known of a numeric field: its scale, its logarithm's, and what is no size at all."""

import math

import numpy as np
from numpy.typing import NDArray

from stream_logreg.arrays import Element, Floats, record_type
from stream_logreg.compiled import compiled, entry_point
from stream_logreg.features import scaling
from stream_logreg.features.scaling import COUNT, MEAN, OUTLIER, SMALLEST_VARIANCE, VARIANCE

PROFILE = record_type(
    sizes=("f8", 5),  # the statistics of scaling.py
    # A count, a mean and a variance each. `inner` leaves out the two extremes.
    logs=("f8", 3),
    inner=("f8", 3),
    lowest="f8",
    highest="f8",
    stand_in="f8",
    rises="f8",
    trials="f8",
    records="f8",  # new extremes
    lull="f8",
)

FEWEST_INNER = 8
FEWEST_RECORDS = 6  # a number that has changed its level once or twice has no trend
# A trend is the share of values that were over a standard deviation above the mean so far, less
# that of those so far below. A row number's is 1, and a steady number's is under a half in size.
LEAST_TREND = 0.75
# A trend is over once so many values have fallen short of its extreme, and none has passed it.
LULL_TO_RESTART = 512


@compiled
def trends(profile: Element) -> bool:
    """Whether it only rises, or only falls."""
    has_moved = profile.records >= FEWEST_RECORDS
    return bool(has_moved and abs(profile.rises) > LEAST_TREND * profile.trials)


@compiled
def is_stand_in(profile: Element, value: float) -> bool:
    """Such as −9999: an extreme that recurs, far from all the values between the extremes."""
    return bool(value == profile.stand_in and value < math.inf and _is_far(profile, value))


@compiled
def _is_far(profile: Element, value: float) -> bool:
    variance, distance = profile.inner[VARIANCE], value - profile.inner[MEAN]
    is_known = profile.inner[COUNT] >= FEWEST_INNER and variance > SMALLEST_VARIANCE
    return bool(is_known and distance * distance > OUTLIER * OUTLIER * variance)


@compiled
def rough_log(value: float) -> float:
    """log₂, made linear between powers of two."""
    return float(np.float64(value).view(np.int64) - (1023 << 52)) * 2.0**-52


@compiled
def log_center_and_factor(profile: Element) -> tuple[float, float]:
    variance = profile.logs[VARIANCE]
    return profile.logs[MEAN], 1 / math.sqrt(variance) if variance > SMALLEST_VARIANCE else 0.0


@compiled
def observe(profile: Element, value: float, step: int) -> None:
    if trends(profile) and not is_stand_in(profile, value):
        _note_lull(profile, value)
    if not profile.sizes[COUNT]:
        profile.lowest = profile.highest = value
        profile.stand_in = math.inf
    if is_stand_in(profile, value):
        return
    recurs = value == profile.lowest or value == profile.highest
    if recurs and _is_far(profile, value) and not is_stand_in(profile, profile.stand_in):
        # It has been counted as a size until now, so the others' statistics take over.
        profile.stand_in, profile.logs[COUNT], profile.logs[VARIANCE] = value, 0.0, 0.0
        for column in (COUNT, MEAN, VARIANCE):
            profile.sizes[column] = profile.inner[column]
        return
    if profile.lowest < value < profile.highest:
        _add(profile.inner, value, 1.0)
    elif not recurs:
        profile.records += 1
    profile.lowest, profile.highest = min(profile.lowest, value), max(profile.highest, value)
    if profile.sizes[VARIANCE] > SMALLEST_VARIANCE:
        rise = value - profile.sizes[MEAN]
        profile.trials += 1
        profile.rises += math.copysign(np.float64(rise * rise > profile.sizes[VARIANCE]), rise)
    _add(profile.logs, rough_log(abs(value)), np.float64(value > 0))
    scaling.observe(profile.sizes, value, step)


@compiled
def _note_lull(profile: Element, value: float) -> None:
    """What is known of a number that has stopped rising says nothing of it now, and is erased."""
    lead = value - profile.highest if profile.rises > 0 else profile.lowest - value
    # A day's number stays at its extreme, which makes up for a few stragglers from the day before.
    profile.lull = 0.0 if lead > 0 else max(0.0, profile.lull + (1 if lead < 0 else -1 / 8))
    if profile.lull >= LULL_TO_RESTART:
        profile.sizes[:] = profile.logs[:] = profile.inner[:] = 0.0
        profile.lowest = profile.highest = profile.stand_in = 0.0
        profile.rises = profile.trials = profile.records = profile.lull = 0.0


@compiled
def _add(moments: Floats, value: float, count: float) -> None:
    """`count` is 1 or 0, which spares a branch."""
    moments[COUNT] += count
    share, deviation = count / (moments[COUNT] + (1 - count)), value - moments[MEAN]
    moments[MEAN] += share * deviation
    variance = moments[VARIANCE] + share * deviation * deviation
    moments[VARIANCE] = variance * (1 - share)


@entry_point
def describe(profile: Element, step: int) -> tuple[float, float, float, float, bool, bool]:
    """The centre and factor of the size and of the log; whether it trends, and has a stand-in."""
    center, factor = scaling.center_and_factor(profile.sizes, step)
    log_center, log_factor = log_center_and_factor(profile)
    has_stand_in = is_stand_in(profile, profile.stand_in)
    return center, factor, log_center, log_factor, trends(profile), has_stand_in


def as_floats(profiles: NDArray[Element]) -> Floats:
    """A view, as they are stored: a row for each, with its fields in order."""
    return profiles.view(np.float64).reshape(len(profiles), PROFILE.itemsize // 8)
