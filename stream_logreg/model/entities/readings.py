"""What an entity's row holds, how events and labels change it, and how it is read.

The clock is the count of events. Half-lives are in usual gaps: how long a field's values usually
take to come again. A reading is a byte, in eighths, so a waiting event can keep all of its own.
"""

import math
from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

from stream_logreg.arrays import Floats
from stream_logreg.compiled import compiled
from stream_logreg.features.derived.profile import rough_log
from stream_logreg.model.entities.sightings import MAX_AMOUNTS
from stream_logreg.model.entities.table import EVENTS, FIRST_COLUMN, MAX_EVENTS, EntityRow

Codes = NDArray[np.int8]
STEPS, UNKNOWN = 8, -128  # of a code: so many to a unit; and for what there is no history of


class Measure(IntEnum):
    """A field has all of these, and the last two for each amount. A pair has the first three."""

    GAP = 0
    LONG_COUNT = 1
    LONG_RATE = 2
    SHORT_COUNT = 3
    COUNT = 4
    SHORT_RATE = 5
    POSITIVE_GAP = 6
    POSITIVES = 7
    LAST_SCORES = 8
    USUAL_SCORE = 9
    RISK = 10
    EXCESS = 11
    DEVIATIONS = 12


OF_PAIR, OF_FIELD, OF_AMOUNT = 3, 11, 2  # how many readings
COUNT_SCALE = 4.0  # a count is read as log₂(1 + this × count), so that a faded event still shows
_SHORT_GAPS, _GAPS, _LONG_GAPS, _POSITIVE_GAPS, _RISK_GAPS = 0.25, 4.0, 64.0, 8.0, 2.0
_SHORT_KEPT, _LONG_KEPT = 0.5, 0.5 ** (1 / 32)  # of a rate, at each of the entity's labels
_PRIOR_LABELS = 2.0  # at the base rate
_LAST_EVENTS, _USUAL_EVENTS = 2, 8  # that a mean of scores is of

# A pair's columns: one, and then for each output the first two of a field's.
_LONG_COUNT, _PAIR_OUTPUTS = FIRST_COLUMN, FIRST_COLUMN + 1
_SHORT_COUNT, _COUNT, _AMOUNTS = range(FIRST_COLUMN + 1, FIRST_COLUMN + 4)
_SEEN, _MEAN, _VARIANCE, _AN_AMOUNT = range(4)
_OUTPUTS = _AMOUNTS + MAX_AMOUNTS * _AN_AMOUNT
_LONG_YES, _LONG_NO, _SHORT_YES, _SHORT_NO = range(4)
# The last positive's age is as of the entity's last event, and the count as of that positive.
_POSITIVE_AGE, _POSITIVES, _LAST_SCORES, _USUAL_SCORE, _RISK, _AN_OUTPUT = range(4, 10)


def columns(outputs: int) -> tuple[int, int]:
    """How many a field's row has, and a pair's."""
    return _OUTPUTS + outputs * _AN_OUTPUT, _PAIR_OUTPUTS + 2 * outputs


def columns_of_amount(place: int) -> slice:
    return slice(_AMOUNTS + place * _AN_AMOUNT, _AMOUNTS + (place + 1) * _AN_AMOUNT)


@compiled
def rough_power(exponent: float) -> float:
    """The inverse of `rough_log`, for exponents within 60 of 0."""
    bits = np.int64(min(max(exponent, -60.0), 60.0) * 2.0**52) + (1023 << 52)
    return float(np.int64(bits).view(np.float64))


@compiled
def _faded(count: float, half_lives: float) -> float:
    return count * rough_power(-half_lives)


@compiled
def _code(value: float) -> int:
    return math.floor(value * STEPS + 0.5) if abs(value) < 15.8 else 127 if value > 0 else -127


@compiled
def _count_code(count: float) -> int:
    return _code(rough_log(1 + COUNT_SCALE * count))


@compiled
def _rate_code(positives: float, negatives: float, base_rate: float) -> int:
    """The odds of a positive against those of the base rate, in doublings."""
    odds = (_PRIOR_LABELS + positives / base_rate) / (_PRIOR_LABELS + negatives / (1 - base_rate))
    return _code(rough_log(odds))


@compiled
def size_of(amount: float) -> float:
    return math.copysign(rough_log(1 + abs(amount)), amount) if abs(amount) < math.inf else math.nan


@compiled
def _first_column(output: int, is_pair: bool) -> int:
    return _PAIR_OUTPUTS + 2 * output if is_pair else _OUTPUTS + _AN_OUTPUT * output


@compiled
def read(
    row: EntityRow,
    clock: tuple[float, float],
    output: int,
    base_rate: float,
    sizes: Floats,
    codes: Codes,
) -> None:
    """`clock` is the gap since its last event, and the usual one. `codes` has a place for each
    of its readings, all `UNKNOWN`."""
    (gap, usual_gap), is_pair = clock, len(codes) == OF_PAIR
    own, gaps = row[_first_column(output, is_pair) :], gap / usual_gap
    codes[Measure.GAP.value] = _code(rough_log(gaps))
    codes[Measure.LONG_COUNT.value] = _count_code(_faded(row[_LONG_COUNT], gaps / _LONG_GAPS))
    codes[Measure.LONG_RATE.value] = _rate_code(own[_LONG_YES], own[_LONG_NO], base_rate)
    if is_pair:
        return
    codes[Measure.SHORT_COUNT.value] = _count_code(_faded(row[_SHORT_COUNT], gaps / _SHORT_GAPS))
    codes[Measure.COUNT.value] = _count_code(_faded(row[_COUNT], gaps / _GAPS))
    codes[Measure.SHORT_RATE.value] = _rate_code(own[_SHORT_YES], own[_SHORT_NO], base_rate)
    since = max(own[_POSITIVE_AGE] + gap, 1.0) / usual_gap
    if own[_POSITIVES]:
        codes[Measure.POSITIVE_GAP.value] = _code(rough_log(since))
    codes[Measure.POSITIVES.value] = _count_code(_faded(own[_POSITIVES], since / _POSITIVE_GAPS))
    codes[Measure.LAST_SCORES.value] = _code(own[_LAST_SCORES])
    codes[Measure.USUAL_SCORE.value] = _code(own[_USUAL_SCORE])
    codes[Measure.RISK.value] = _code(rough_log(1 + _faded(own[_RISK], gaps / _RISK_GAPS)))
    for place, size in enumerate(sizes):
        amount, at = row[_AMOUNTS + place * _AN_AMOUNT :], place * OF_AMOUNT
        if amount[_SEEN] and not math.isnan(size):
            # As if it had once been off by a doubling, so that two alike make no third seem wild.
            variance = (amount[_VARIANCE] * amount[_SEEN] + 1) / (amount[_SEEN] + 1)
            codes[at + Measure.EXCESS.value] = _code(size - amount[_MEAN])
            codes[at + Measure.DEVIATIONS.value] = _code(
                (size - amount[_MEAN]) / math.sqrt(variance)
            )


@compiled
def note_pair(row: EntityRow, gaps: float) -> None:
    row[EVENTS] = min(row[EVENTS] + 1, MAX_EVENTS)
    row[_LONG_COUNT] = _faded(row[_LONG_COUNT], gaps / _LONG_GAPS) + 1


@compiled
def note_event(row: EntityRow, clock: tuple[float, float], sizes: Floats, scores: Floats) -> None:
    """`scores` has, for each output, the first logit and then its probability, both against the
    base rate's."""
    gap, gaps = clock[0], clock[0] / clock[1]
    note_pair(row, gaps)
    row[_SHORT_COUNT] = _faded(row[_SHORT_COUNT], gaps / _SHORT_GAPS) + 1
    row[_COUNT] = _faded(row[_COUNT], gaps / _GAPS) + 1
    for place, size in enumerate(sizes):
        amount = row[_AMOUNTS + place * _AN_AMOUNT :]
        if not math.isnan(size):
            excess = size - amount[_MEAN]
            if amount[_SEEN]:
                amount[_VARIANCE] += (excess * excess - amount[_VARIANCE]) / amount[_SEEN]
            amount[_SEEN] = min(amount[_SEEN] + 1, MAX_EVENTS)
            amount[_MEAN] += excess / amount[_SEEN]
    for output in range(len(scores)):
        own, logit = row[_first_column(output, False) :], scores[output, 0]
        own[_POSITIVE_AGE] += gap
        own[_LAST_SCORES] += (logit - own[_LAST_SCORES]) / min(row[EVENTS], _LAST_EVENTS)
        own[_USUAL_SCORE] += (logit - own[_USUAL_SCORE]) / min(row[EVENTS], _USUAL_EVENTS)
        own[_RISK] = _faded(own[_RISK], gaps / _RISK_GAPS) + scores[output, 1]


@compiled
def note_label(
    row: EntityRow, clock: tuple[float, float], output: int, label: float, is_pair: bool
) -> None:
    own, (gap, usual_gap) = row[_first_column(output, is_pair) :], clock
    own[_LONG_YES] = own[_LONG_YES] * _LONG_KEPT + label
    own[_LONG_NO] = own[_LONG_NO] * _LONG_KEPT + (1 - label)
    if is_pair:
        return
    own[_SHORT_YES] = own[_SHORT_YES] * _SHORT_KEPT + label
    own[_SHORT_NO] = own[_SHORT_NO] * _SHORT_KEPT + (1 - label)
    if label:
        since = max(own[_POSITIVE_AGE] + gap, 0.0) / usual_gap
        own[_POSITIVES] = _faded(own[_POSITIVES], since / _POSITIVE_GAPS) + 1
        own[_POSITIVE_AGE] = -gap
