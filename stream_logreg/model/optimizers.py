"""The update rules. Each is W ← W − η(a − y)x, and they differ only in how they choose η."""

import math

from stream_logreg.arrays import Floats
from stream_logreg.compiled import compiled
from stream_logreg.model.rule import ADALINE, LOGISTIC

ADAGRAD_EPSILON = 1e-8
FTRL_BETA = 1.0
NEWTON_ITERATIONS = 8
NEWTON_TOLERANCE = 0.5  # in logits; the error left is of the order of its square


@compiled
def error_of(model: int, logit: float, label: float) -> float:
    """a − y: the derivative of the model's loss by its logit."""
    sign = 2 * label - 1
    if model == LOGISTIC:
        return -sign / (1 + math.exp(sign * logit))  # σ(z) − y, with no cancellation near y
    if model == ADALINE:
        return logit - sign
    return -sign if sign * logit <= 0 else 0.0


@compiled
def shrink(weight: float, amount: float) -> float:
    """The proximal step of an L1 penalty: toward 0, and never past it."""
    return weight - min(amount, max(-amount, weight))


@compiled
def sgd(weight: float, gradient: float, rate: float, l1: float, l2: float) -> float:
    weight -= rate * (gradient + l2 * weight)
    return shrink(weight, rate * l1) if l1 else weight


@compiled
def adagrad(
    weight: float, squares: float, gradient: float, rate: float, l1: float, l2: float
) -> tuple[float, float]:
    gradient += l2 * weight
    squares += gradient * gradient
    return sgd(weight, gradient, rate / math.sqrt(squares + ADAGRAD_EPSILON), l1, 0.0), squares


@compiled
def ftrl(
    weight: float, memory: Floats, gradient: float, rate: float, l1: float, l2: float
) -> float:
    """FTRL-Proximal: algorithm 1 of McMahan et al. 2013. `memory` holds its n and its z."""
    root_before = math.sqrt(memory[0])
    memory[0] += gradient * gradient
    root = math.sqrt(memory[0])
    memory[1] += gradient - (root - root_before) / rate * weight
    return shrink(-memory[1], l1) / ((FTRL_BETA + root) / rate + l2)


@compiled
def bayes(
    weight: float, certainty: float, gradient: float, gain: float, first_rate: float, drift: float
) -> tuple[float, float]:
    """A weight is a belief with a variance, which is its η and falls as evidence comes in.

    What is kept is the certainty, 1 − variance / first variance, because that starts from 0.
    """
    doubt = 1 - certainty
    variance = first_rate * doubt
    certainty = min(1.0, certainty + doubt * variance * gain)
    return weight - variance * gradient, (1 - drift) * certainty


@compiled
def implicit_error(model: int, logit: float, label: float, reach: float) -> tuple[float, float]:
    """a − y and the loss's curvature, both taken where the step lands and not where it starts.

    `reach` is how far the logit moves for each unit of error, so the move m solves
    m = reach · |error(logit ± m)|. Such a step never overshoots, whatever the values and weights.
    """
    sign = 2 * label - 1
    if model == ADALINE:
        return (logit - sign) / (1 + reach), 1.0
    margin = sign * logit
    error = 1 / (1 + math.exp(margin))
    curvature = error * (1 - error)
    # From the sigmoid's inflection, or as near to it as a move can get, Newton's method is
    # monotonic. Most events take one iteration.
    move = min(max(-margin, 0.0), reach * error)
    for _ in range(NEWTON_ITERATIONS):
        if move > 0:
            error = 1 / (1 + math.exp(margin + move))
            curvature = error * (1 - error)
        correction = (reach * error - move) / (1 + reach * curvature)
        move += correction
        if abs(correction) < NEWTON_TOLERANCE:
            break
    return -sign * (move / reach if reach > 0 else error), curvature
