"""How `auto` mixes its lanes: by a small logistic regression on their logits (stacking).

    logit = baseline + Σ coefficient · (lane's logit − baseline) + bias

The coefficients need not add up to 1, so the mix can tone down lanes that are all too sure, or
subtract one lane's noise from another. They are learned by the Bayesian rule of the lanes, here
with a whole covariance matrix, because lanes mostly agree and it is their differences that count.

A mixer's first row holds the coefficients and the bias. The other rows hold their covariance.
"""

import numpy as np

from stream_logreg.arrays import Floats
from stream_logreg.compiled import compiled
from stream_logreg.model.bayes import bounded_gain, implicit_error
from stream_logreg.model.layout import LOGISTIC, Plan
from stream_logreg.model.shares import Share, as_example

COEFFICIENTS = 0
_SILENCED = 0.99  # of a lane's variance. With the rest it can earn its place again


def first_mixer(lanes: int, variance: float) -> Floats:
    """`variance` is that of one coefficient against the others, of their sum, and of the bias."""
    mixer = np.zeros((lanes + 2, lanes + 1))
    mixer[COEFFICIENTS, :lanes] = 1 / lanes
    mixer[1:-1, :-1] = variance * (np.eye(lanes) - 1 / lanes) + variance / lanes**2
    mixer[-1, -1] = variance
    return mixer


def silence(mixer: Floats, lane: int) -> None:
    """Take it as all but known that this lane's coefficient is 0. The others make up for it, as far
    as their covariance says that they can."""
    covariance = mixer[1:]
    gains = covariance[lane] / covariance[lane, lane]
    mixer[COEFFICIENTS] -= gains * mixer[COEFFICIENTS, lane]
    covariance -= _SILENCED * covariance[lane, lane] * np.multiply.outer(gains, gains)


@compiled
def mix(mixer: Floats, logits: Floats, baseline: float) -> float:
    mixed: float = baseline + mixer[COEFFICIENTS, len(logits)]
    for lane in range(len(logits)):
        mixed += mixer[COEFFICIENTS, lane] * (logits[lane] - baseline)
    return mixed


@compiled
def learn(
    plan: Plan,
    mixer: Floats,
    published: tuple[Floats, float],
    ages: tuple[int, int],
    share: Share,
    weight: float,
    scratch: Floats,
) -> None:
    """`published` is the lanes' logits and the baseline. `ages` are the model's then, and now."""
    (logits, baseline), (then, now) = published, ages
    delay = max(0, now - then)  # a rollback can leave it negative
    logit, label, part = as_example(share, mix(mixer, logits, baseline))
    weight *= part
    # What lanes said when they had learned far less than now tells little about them. The mix would
    # make up for errors that they no longer make.
    for _ in range(plan.staleness_power if delay else 0):
        weight *= (then + 1) / (now + 1)
    covariance, inputs, directions = mixer[1:], scratch[0], scratch[1]
    size = len(covariance)
    for lane in range(size - 1):
        inputs[lane] = logits[lane] - baseline
    inputs[size - 1] = 1.0

    variance = 0.0
    for row in range(size):
        direction = 0.0
        for column in range(size):
            direction += covariance[row, column] * inputs[column]
        directions[row] = direction
        variance += weight * direction * inputs[row]

    if variance * weight > 0:
        error, curvature = implicit_error(LOGISTIC, logit, label, variance)
        # A step at most halves the variance, or doubles it.
        gain = weight * min(curvature / max(1 + curvature * variance, 0.5), 0.5 / abs(variance))
        gain = bounded_gain(gain, variance / weight)
        # A mix that moved faster than its labels arrive would chase what is already over.
        drift = plan.mixer_drift * abs(error) / (1 + delay)
        for row in range(size):
            mixer[COEFFICIENTS, row] -= weight * error * directions[row]
            for column in range(size):
                covariance[row, column] -= gain * (directions[row] * directions[column])
            # The coefficient of a lane with wild logits must stay where it was put, near 0.
            calm = 1 / (1 + (inputs[row] / plan.wild_logit) ** 2)
            covariance[row, row] += drift * calm * (plan.mixer_variance - covariance[row, row])

    # Rounding among huge logits can leave a covariance that is not positive. It then starts again.
    is_sound = variance * weight >= 0
    for row in range(size):
        is_sound &= covariance[row, row] > 0
    if not is_sound:
        for row in range(size):
            for column in range(size):
                covariance[row, column] = plan.mixer_variance * (row == column)
