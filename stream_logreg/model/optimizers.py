"""AdaGrad and FTRL: steps that shrink as a weight's gradients add up. Each alters one row."""

import math

from stream_logreg.arrays import Floats
from stream_logreg.compiled import compiled
from stream_logreg.model.layout import LaneRecord

ADAGRAD_EPSILON = 1e-8
FTRL_BETA = 1.0


@compiled
def shrink(weight: float, amount: float) -> float:
    """The proximal step of an L1 penalty: toward 0, and never past it."""
    return weight - min(amount, max(-amount, weight))


@compiled
def adagrad(row: Floats, lane: LaneRecord, gradient: float, l1: float, l2: float) -> None:
    gradient += l2 * row[lane.weight]
    row[lane.memory] += gradient * gradient
    eta = lane.rate / math.sqrt(row[lane.memory] + ADAGRAD_EPSILON)
    row[lane.weight] = shrink(row[lane.weight] - eta * gradient, eta * l1)


@compiled
def ftrl(row: Floats, lane: LaneRecord, gradient: float, l1: float, l2: float) -> None:
    """FTRL-Proximal: algorithm 1 of McMahan et al. 2013, whose n and z are the lane's memory."""
    squares, sums = row[lane.memory] + gradient * gradient, row[lane.memory :][1]
    root = math.sqrt(squares)
    sums += gradient - (root - math.sqrt(row[lane.memory])) / lane.rate * row[lane.weight]
    row[lane.memory], row[lane.memory :][1] = squares, sums
    row[lane.weight] = shrink(-sums, l1) / ((FTRL_BETA + root) / lane.rate + l2)
