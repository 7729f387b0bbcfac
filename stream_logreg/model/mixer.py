"""How `auto` mixes its lanes: by a small logistic regression on their logits (stacking).

    logit = baseline + Σ coefficient · (lane's logit − baseline) + bias

The coefficients need not add up to 1, so the mix can tone down lanes that are all too sure, or
subtract one lane's noise from another. They are learned by the Bayesian rule of the lanes, here
with a whole covariance matrix, because lanes mostly agree and it is their differences that count.

A mixer's first row holds the coefficients and the bias. The other rows hold their covariance.
"""

from functools import cache

import numpy as np

from stream_logreg.arrays import Floats
from stream_logreg.compiled import compiled
from stream_logreg.model import optimizers as rules
from stream_logreg.model.layout import BASELINE
from stream_logreg.model.rule import LOGISTIC

COEFFICIENTS = 0

# Variances at the start: of one coefficient against the others, of their sum, and of the bias.
LANE_VARIANCE, SUM_VARIANCE, BIAS_VARIANCE = 0.2, 0.2, 0.2
DRIFT = 1e-4  # how far a variance returns toward LANE_VARIANCE, for each unit of error
WILD_LOGIT = 10.0


@cache
def first_mixer(lanes: int) -> Floats:
    mixer = np.zeros((lanes + 2, lanes + 1))
    mixer[COEFFICIENTS, :lanes] = 1 / lanes
    mixer[1:-1, :-1] = LANE_VARIANCE * (np.eye(lanes) - 1 / lanes) + SUM_VARIANCE / lanes**2
    mixer[-1, -1] = BIAS_VARIANCE
    return mixer


@compiled
def mix(mixer: Floats, said: Floats) -> float:
    lanes = mixer.shape[1] - 1
    logit: float = said[BASELINE] + mixer[COEFFICIENTS, lanes]
    for lane in range(lanes):
        logit += mixer[COEFFICIENTS, lane] * (said[lane] - said[BASELINE])
    return logit


@compiled
def judge(
    mixer: Floats, said: Floats, label: float, weight: float, delay: float, room: Floats
) -> None:
    """Learn from what the lanes said when the event was scored, `delay` steps ago."""
    covariance, inputs, directions = mixer[1:], room[0], room[1]
    size = len(covariance)
    for lane in range(size - 1):
        inputs[lane] = said[lane] - said[BASELINE]
    inputs[size - 1] = 1.0

    reach = 0.0
    for row in range(size):
        direction = 0.0
        for column in range(size):
            direction += covariance[row, column] * inputs[column]
        directions[row] = direction
        reach += weight * direction * inputs[row]

    if reach > 0:  # rounding among huge logits can spoil the covariance, and make this negative
        error, curvature = rules.implicit_error(LOGISTIC, mix(mixer, said), label, reach)
        gain = weight * min(curvature / (1 + curvature * reach), 0.5 / reach)  # at most, halve
        # A mix that moved faster than its labels arrive would chase what is already over.
        drift = DRIFT * abs(error) / (1 + max(0.0, delay))  # a rollback can make a delay negative
        for row in range(size):
            mixer[COEFFICIENTS, row] -= weight * error * directions[row]
            for column in range(size):
                covariance[row, column] -= gain * (directions[row] * directions[column])
            # The coefficient of a lane with wild logits must stay where it was put, near 0.
            calm = 1 / (1 + (inputs[row] / WILD_LOGIT) ** 2)
            covariance[row, row] += drift * calm * (LANE_VARIANCE - covariance[row, row])
    _repair(covariance, reach >= 0)


@compiled
def _repair(covariance: Floats, sound: bool) -> None:
    """Start the covariance again if it is no longer positive."""
    for row in range(len(covariance)):
        sound &= covariance[row, row] > 0
    if not sound:
        for row in range(len(covariance)):
            for column in range(len(covariance)):
                covariance[row, column] = LANE_VARIANCE * (row == column)
