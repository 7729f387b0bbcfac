"""The update: W ← W − η(a − y)x. Start here.

W is one lane's column of the table, x an event's features, y its label and a the lane's answer.
Only the rows of the event's features change, so a penalty reaches a weight only when its feature
is present. The first of them is the intercept, which bears none.

`sgd` is the textbook rule. optimizers.py and bayes.py choose another η for each weight.
"""

from typing import Any

from stream_logreg.arrays import Floats
from stream_logreg.compiled import compiled
from stream_logreg.model import optimizers
from stream_logreg.model.ieee import sigmoid
from stream_logreg.model.layout import ADAGRAD, ADALINE, LOGISTIC, SGD, LaneRecord, Plan, Vector


@compiled
def updated(W: Any, eta: Any, a: Any, y: float, x: float) -> Any:
    """One weight, or the same feature's weights in four lanes at once."""
    return W - eta * (a - y) * x


@compiled
def sgd(W: Floats, event: Vector, eta: float, a: float, y: float) -> None:
    for feature in range(len(event.rows)):
        row, x = event.rows[feature], event.values[feature]
        W[row] = updated(W[row], eta, a, y, x)


@compiled
def answer_and_target(model: int, logit: float, label: float) -> tuple[float, float]:
    """a and y. For each model, a − y is the derivative of its loss by the logit."""
    if model == LOGISTIC:
        # For a positive both are less by 1, which keeps their difference where a would round to 1.
        return -sigmoid(-logit) if label else sigmoid(logit), 0.0
    if model == ADALINE:
        return logit, 2 * label - 1
    return 1.0 if logit > 0 else 0.0 if logit < 0 else 1 - label, label  # a tie is a mistake


@compiled
def decay(plan: Plan, W: Floats, lane: LaneRecord, event: Vector) -> None:
    """SGD's L2 penalty, which comes before its step."""
    for feature in range(1, len(event.rows) if plan.l2 else 0):
        W[event.rows[feature]] -= lane.rate * plan.l2 * W[event.rows[feature]]


@compiled
def shrink(plan: Plan, W: Floats, lane: LaneRecord, event: Vector) -> None:
    """SGD's L1 penalty, which comes after it."""
    for feature in range(1, len(event.rows) if plan.l1 else 0):
        W[event.rows[feature]] = optimizers.shrink(W[event.rows[feature]], lane.rate * plan.l1)


@compiled
def descend(
    plan: Plan,
    table: Floats,
    lane: LaneRecord,
    event: Vector,
    weight: float,
    a_and_y: tuple[float, float],
    penalizes: bool,
) -> None:
    """One lane's step on an event of this weight. An event bears the penalties once."""
    W, (a, y) = table[:, lane.weight], a_and_y
    if lane.optimizer == SGD:
        if penalizes:
            decay(plan, W, lane, event)
        sgd(W, event, lane.rate * weight, a, y)
        if penalizes:
            shrink(plan, W, lane, event)
        return

    # As in river, `--optimizer adagrad` steps the intercept at a constant rate.
    first = 1 if lane.optimizer == ADAGRAD and not plan.auto else 0
    sgd(W, Vector(event.rows[:first], event.values[:first]), lane.rate * weight, a, y)
    for feature in range(first, len(event.rows)):
        numbers, gradient = table[event.rows[feature]], weight * (a - y) * event.values[feature]
        l1, l2 = (plan.l1, plan.l2) if feature else (0.0, 0.0)
        if lane.optimizer == ADAGRAD:
            optimizers.adagrad(numbers, lane, gradient, l1 * penalizes, l2 * penalizes)
        else:  # its penalties are on the weight, however many steps lead there
            optimizers.ftrl(numbers, lane, gradient, l1, l2)
