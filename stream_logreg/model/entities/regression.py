"""The logistic regression on an event's readings, for one output.

    logit = first logit + trust · (bias + slope · (first logit − base rate's) + Σ reading's term)

A reading's term is its slope times its value, plus the weights of the two knots that it lies
between. Readings mostly move together, so the slopes are learned with a whole covariance matrix,
as the mixer's coefficients are. Knots start near 0 and have heavy tails, as the sparse lane has.

The trust, from 0 to 1, is learned from what was published. So a history that only looks good with
labels that came later has little say.
"""

import math
from typing import NamedTuple, Self

import numpy as np

from stream_logreg.arrays import Floats, Indices
from stream_logreg.compiled import compiled
from stream_logreg.model.bayes import bounded_gain, error_and_gain, implicit_error
from stream_logreg.model.entities.layout import HistoryReading, Layout, common_places
from stream_logreg.model.entities.readings import STEPS, UNKNOWN, Codes
from stream_logreg.model.layout import LOGISTIC

BIAS, FIRST_LOGIT, FIRST_READING = range(3)  # the inputs that have a slope
WEIGHT, CERTAINTY = range(2)
KNOTS = 2 + 256 // STEPS  # the first is for `UNKNOWN`
TRUST, TRUST_VARIANCE = range(2)

_BIAS_VARIANCE, _FIRST_LOGIT_VARIANCE, _SLOPE_VARIANCE = 1.0, 0.1, 0.02
_OPENED_VARIANCE = _SLOPE_VARIANCE / 20
_KNOT_VARIANCE, _KNOT_GROWTH = 0.01, 0.7
# Trust starts at 0. While no published logit has been judged, it rises over so many labels.
_FIRST_TRUST_VARIANCE, _UNTRIED_TRUST, _UNTRIED_LABELS = 0.25, 0.75, 8192
_DRIFT, _TRUST_DRIFT = 3e-5, 1e-4  # how far a variance returns to its start, for a unit of error
_USUAL_EVENTS = 256


class Weights(NamedTuple):
    """Each has an axis for the outputs, or is one output's."""

    slopes: Floats  # [inputs]
    covariance: Floats  # [inputs, inputs]
    knots: Floats  # [readings, KNOTS, 2]
    usual: Floats  # [aspects]: the recent mean of its terms, which stands in if its field is absent
    trust: Floats  # [2]

    @classmethod
    def new(cls, layout: Layout, outputs: int) -> Self:
        inputs = FIRST_READING + len(layout.readings)
        variances = np.diag([first_variance(each) for each in range(inputs)])
        return cls(
            np.zeros((outputs, inputs)),
            np.array([variances] * outputs),
            np.zeros((outputs, len(layout.readings), KNOTS, 2)),
            np.zeros((outputs, len(layout.aspects))),
            np.array([[0.0, _FIRST_TRUST_VARIANCE]] * outputs),
        )

    def carried(self, former: Layout, layout: Layout) -> Self:
        """For other readings. The bias takes over what the lost ones usually added."""
        new = self.new(layout, len(self.slopes))
        ours, theirs = common_places(layout.readings, former.readings)
        if not len(ours):
            return new
        new.knots[:, ours], new.trust[:] = self.knots[:, theirs], self.trust
        ours, theirs = (np.append([BIAS, FIRST_LOGIT], n + FIRST_READING) for n in (ours, theirs))
        new.slopes[:, ours] = self.slopes[:, theirs]
        new.covariance[:, ours[:, None], ours] = self.covariance[:, theirs[:, None], theirs]
        ours, theirs = common_places(layout.aspects, former.aspects)
        new.usual[:, ours] = self.usual[:, theirs]
        new.slopes[:, BIAS] += list(map(math.fsum, np.delete(self.usual, theirs, 1).tolist()))
        return new

    def open_to_labels(self, layout: Layout) -> None:
        """They were learned with every reading of labels `UNKNOWN`, so those added a constant."""
        constants = self.knots[:, layout.of_labels, 0, WEIGHT]
        self.slopes[:, BIAS] += list(map(math.fsum, constants.tolist()))
        for reading in np.flatnonzero(layout.of_labels):
            self.usual[:, layout.aspect_of[reading]] -= self.knots[:, reading, 0, WEIGHT]
        self.knots[:, layout.of_labels] = 0
        # With a new model's doubt, the first few labels would throw a grown one far off.
        places = FIRST_READING + np.flatnonzero(layout.of_labels)
        self.covariance[:, places, places] = _OPENED_VARIANCE

    def strongest(self, layout: Layout, count: int) -> list[tuple[str, int, float]]:
        """Each as a name, an output and a weight. A knot is ranked by how sure it is as well."""
        slopes = self.slopes[:, FIRST_READING:, np.newaxis]
        weights = np.concatenate([slopes, self.knots[..., WEIGHT]], axis=2)
        weights *= self.trust[:, TRUST, np.newaxis, np.newaxis]
        certainties = np.concatenate([np.ones_like(slopes), self.knots[..., CERTAINTY]], axis=2)
        order = np.argsort(-weights * weights * certainties, axis=None, kind="stable")[:count]

        def name(reading: HistoryReading, place: int) -> str:
            if place < 2:
                return f"{reading}{', if unknown' if place else ''}"
            return f"{reading} ≈ {reading.spelled(place - 2 + UNKNOWN // STEPS)}"

        return [
            (name(layout.readings[reading], int(at)), int(output), float(weight))
            for output, reading, at in zip(*np.unravel_index(order, weights.shape), strict=True)
            if (weight := weights[output, reading, at])
        ]


class Inputs(NamedTuple):
    """Of the event in hand. `add_up` fills in the last two, and the readings' part of `x`."""

    aspect_of: Indices  # for each reading
    aspect_fields: Indices  # for each aspect, a bit for each field that it needs
    directions: Floats  # working memory
    x: Floats
    terms: Floats  # for each aspect


@compiled
def of_output(weights: Weights, output: int) -> Weights:
    slopes, covariance, knots, usual, trust = weights
    return Weights(slopes[output], covariance[output], knots[output], usual[output], trust[output])


@compiled
def first_variance(place: int) -> float:
    if place >= FIRST_READING:
        return _SLOPE_VARIANCE
    return _BIAS_VARIANCE if place == BIAS else _FIRST_LOGIT_VARIANCE


@compiled
def _knot(code: int) -> tuple[np.uint64, float]:
    """The knot at or below a reading, and the share of the next one."""
    steps = np.uint64(code - UNKNOWN)
    return steps // np.uint64(STEPS) + np.uint64(code != UNKNOWN), steps % np.uint64(STEPS) / STEPS


@compiled
def _lacks(inputs: Inputs, aspect: int, fields: int) -> bool:
    return bool(inputs.aspect_fields[np.uint64(aspect)] & ~fields)


@compiled
def add_up(own: Weights, inputs: Inputs, codes: Codes, fields: int, first_logit: float) -> float:
    """What it would add to the logit at full trust. `fields` has a bit for each that the event has,
    and `first_logit` is against the base rate's."""
    x, terms = inputs.x, inputs.terms
    x[BIAS], x[FIRST_LOGIT] = 1.0, first_logit
    for aspect in range(len(terms)):
        terms[aspect] = own.usual[aspect] if _lacks(inputs, aspect, fields) else 0.0
    for reading, code in enumerate(codes):
        value = x[FIRST_READING + reading] = code / STEPS * (code != UNKNOWN)
        if not _lacks(inputs, inputs.aspect_of[reading], fields):
            (knot, share), term = _knot(code), own.slopes[FIRST_READING + reading] * value
            term += own.knots[reading, knot, WEIGHT] * (1 - share)
            term += own.knots[reading, knot + np.uint64(1), WEIGHT] * share
            terms[np.uint64(inputs.aspect_of[reading])] += term
    total = own.slopes[BIAS] + own.slopes[FIRST_LOGIT] * first_logit
    for term in terms:
        total += term
    return float(total)


@compiled
def _knot_variance(knot: Floats) -> float:
    return float((_KNOT_VARIANCE + _KNOT_GROWTH * knot[WEIGHT] ** 2) * (1 - knot[CERTAINTY]))


@compiled
def learn(
    own: Weights,
    inputs: Inputs,
    codes: Codes,
    fields: int,
    logit: float,
    label: tuple[float, float],
) -> None:
    """One step on the event that `add_up` was last given, which then had this logit at full trust.
    `label` is the label and its weight."""
    (y, weight), variance = label, _slopes_variance(own.covariance, inputs.x, inputs.directions)
    for reading, code in enumerate(codes):
        if not _lacks(inputs, inputs.aspect_of[reading], fields):
            knot, share = _knot(code)
            variance += _knot_variance(own.knots[reading, knot]) * (1 - share) ** 2
            variance += _knot_variance(own.knots[reading, knot + np.uint64(1)]) * share**2
    error, gain = error_and_gain(LOGISTIC, logit, y, weight, variance)
    gain = bounded_gain(gain, variance)
    _step_slopes(own, inputs.directions, error, gain)
    for reading, code in enumerate(codes):
        if not _lacks(inputs, inputs.aspect_of[reading], fields):
            knot, share = _knot(code)
            _step_knot(own.knots[reading, knot], 1 - share, error, gain)
            _step_knot(own.knots[reading, knot + np.uint64(1)], share, error, gain)
    for aspect, term in enumerate(inputs.terms):
        own.usual[aspect] += (term - own.usual[aspect]) / _USUAL_EVENTS


@compiled
def _slopes_variance(covariance: Floats, x: Floats, directions: Floats) -> float:
    """Of the logit. It leaves covariance · x in `directions`."""
    for place in range(len(x)):
        directions[place] = 0.0
    for row, value in enumerate(x):  # a row at a time, which a processor does four numbers at once
        for column in range(len(x) if value else 0):
            directions[column] += covariance[row, column] * value
    variance = 0.0
    for place, value in enumerate(x):
        variance += directions[place] * value
    if variance > 0:
        return variance
    for row in range(len(x)):  # rounding has spoiled it, so it starts again
        directions[row] = 0.0
        for column in range(len(x)):
            covariance[row, column] = first_variance(row) * (row == column)
    return 0.0


@compiled
def _step_slopes(own: Weights, directions: Floats, error: float, gain: float) -> None:
    root, sign = math.sqrt(abs(gain)), math.copysign(1.0, gain)
    drift = min(_DRIFT * abs(error), 1.0)
    for place in range(len(directions)):
        own.slopes[place] -= error * directions[place]
        directions[place] *= root  # so that the matrix stays symmetric to the last bit
    for row, direction in enumerate(directions):
        for column in range(len(directions)):
            own.covariance[row, column] -= sign * direction * directions[column]
        own.covariance[row, row] += drift * max(first_variance(row) - own.covariance[row, row], 0.0)


@compiled
def _step_knot(knot: Floats, x: float, error: float, gain: float) -> None:
    eta = _knot_variance(knot)
    knot[WEIGHT] -= eta * error * x
    certainty = min(knot[CERTAINTY] + (1 - knot[CERTAINTY]) * eta * gain * x * x, 1.0)
    knot[CERTAINTY] = max(certainty, 0.0) * (1 - min(_DRIFT * abs(error) * x, 1.0))


@compiled
def learn_trust(trust: Floats, logit: float, addition: float, label: tuple[float, float]) -> None:
    """From what was said when the event was scored: `logit` at today's trust, and `addition` at
    full trust."""
    y, weight = label
    variance = trust[TRUST_VARIANCE] * addition * addition * weight
    error, curvature = implicit_error(LOGISTIC, logit, y, variance)
    step = weight * error * trust[TRUST_VARIANCE] * addition
    doubt = trust[TRUST_VARIANCE] / _FIRST_TRUST_VARIANCE
    step -= doubt * (_UNTRIED_TRUST - trust[TRUST]) / _UNTRIED_LABELS
    trust[TRUST] = min(max(trust[TRUST] - step, 0.0), 1.0)
    restored = trust[TRUST_VARIANCE] / min(max(1 + curvature * variance, 0.5), 2.0)
    trust[TRUST_VARIANCE] = min(restored, _FIRST_TRUST_VARIANCE)
    drift = min(_TRUST_DRIFT * abs(weight * error), 1.0)
    trust[TRUST_VARIANCE] += drift * (_FIRST_TRUST_VARIANCE - trust[TRUST_VARIANCE])
