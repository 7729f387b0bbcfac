"""The Bayesian lanes: each weight is a belief, whose variance is its η and falls with evidence.

A row keeps the certainty, 1 − variance / first variance, because that starts from 0.
With `growth`, the first variance rises with the weight's square. Such a prior has heavy tails: most
weights stay near 0, and the few that matter get large quickly.
"""

from stream_logreg.arrays import Floats
from stream_logreg.compiled import compiled
from stream_logreg.features.examples import INTERCEPT
from stream_logreg.model.ieee import sigmoid
from stream_logreg.model.layout import ADALINE, LaneRecord, Plan, Vector
from stream_logreg.model.optimizers import shrink

NEWTON_ITERATIONS = 8
NEWTON_TOLERANCE = 0.5  # in logits; the error left is of the order of its square


@compiled
def learn(
    plan: Plan, table: Floats, lane: LaneRecord, event: Vector, weight: float, z: float, y: float
) -> None:
    """One lane's step on an event of this weight, whose logit was z."""
    W, certainties = table[:, lane.weight], table[:, lane.memory]
    rate, growth, kept = lane.rate, lane.growth, 1 - lane.drift
    doubts = 0.0
    for feature in range(1, len(event.rows)):
        row = event.rows[feature]
        doubts += (
            (rate + growth * W[row] ** 2) * (1 - certainties[row]) * event.values[feature] ** 2
        )
    variance = weight * (doubts + plan.intercept_variance * (1 - certainties[INTERCEPT]))
    error, curvature = implicit_error(plan.model, z, y, variance)
    error, gain = weight * error, weight * curvature / (1 + curvature * variance)

    for feature in range(len(event.rows)):
        row, x = event.rows[feature], event.values[feature]
        doubt = 1 - certainties[row]
        eta = (rate + growth * W[row] ** 2 if feature else plan.intercept_variance) * doubt
        W[row] -= eta * (error * x)
        certainties[row] = kept * min(1.0, certainties[row] + doubt * eta * (gain * x**2))
    if plan.l1 or plan.l2:
        for row in event.rows[1:]:
            eta = rate * (1 - certainties[row])
            W[row] = shrink(W[row], eta * plan.l1) / (1 + eta * plan.l2)


@compiled
def implicit_error(model: int, logit: float, label: float, variance: float) -> tuple[float, float]:
    """a − y and the loss's curvature, both taken where the step lands and not where it starts.

    The logit moves by its variance for each unit of error, so the move m solves
    m = variance · |error(logit ± m)|. Such a step never overshoots, whatever the values.
    """
    sign = 2 * label - 1
    if model == ADALINE:
        return (logit - sign) / (1 + variance), 1.0
    margin = sign * logit
    error = sigmoid(-margin)
    curvature = error * (1 - error)
    # From the sigmoid's inflection, or as near to it as a move can get, Newton's method is
    # monotonic. Most events take one iteration.
    move = min(max(-margin, 0.0), variance * error)
    for _ in range(NEWTON_ITERATIONS):
        if move > 0:
            error = sigmoid(-(margin + move))
            curvature = error * (1 - error)
        correction = (variance * error - move) / (1 + variance * curvature)
        move += correction
        if abs(correction) < NEWTON_TOLERANCE:
            break
    return -sign * (move / variance if variance > 0 else error), curvature
