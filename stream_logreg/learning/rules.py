"""The update rules. Each is W ← W − η(a − y)x, and they differ only in how they choose η."""

import math

from stream_logreg.learning.compiled import compiled
from stream_logreg.learning.examples import Floats
from stream_logreg.learning.plan import ADALINE, LOGISTIC

ADAGRAD_EPSILON = 1e-8
FTRL_BETA = 1.0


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
    weight: float, memory: Floats, gradient: float, rate: float, l1: float, l2: float
) -> float:
    gradient += l2 * weight
    memory[0] += gradient * gradient
    return sgd(weight, gradient, rate / math.sqrt(memory[0] + ADAGRAD_EPSILON), l1, 0.0)


@compiled
def ftrl(
    weight: float, memory: Floats, gradient: float, rate: float, l1: float, l2: float
) -> float:
    """FTRL-Proximal: algorithm 1 of McMahan et al. 2013, whose n and z are the memory."""
    root_before = math.sqrt(memory[0])
    memory[0] += gradient * gradient
    root = math.sqrt(memory[0])
    memory[1] += gradient - (root - root_before) / rate * weight
    return shrink(-memory[1], l1) / ((FTRL_BETA + root) / rate + l2)
