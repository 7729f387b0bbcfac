"""The Bayesian lanes: each weight is a belief, whose variance is its η and falls with evidence.

A row keeps the certainty, 1 − variance / first variance, because that starts from 0.
With `growth`, the first variance rises with the weight's square. Such a prior has heavy tails: most
weights stay near 0, and the few that matter get large quickly.

They learn in the packs of layout.py. `add_up` gives each lane its W·x and that logit's variance.
From those it gets its error and its gain, by itself, and `step` applies them.
"""

from stream_logreg.arrays import Floats
from stream_logreg.compiled import compiled
from stream_logreg.model.ieee import sigmoid
from stream_logreg.model.layout import ADALINE, LaneRecord, PackRecord, Plan, Vector
from stream_logreg.model.optimizers import shrink
from stream_logreg.model.update import updated
from stream_logreg.simd import Quad, load, minimum, store, where_positive

NEWTON_ITERATIONS = 8
NEWTON_TOLERANCE = 0.5  # in logits; the error left is of the order of its square
_GREATEST_MOVE_BACK, _GREATEST_RESTORED_VARIANCE = 4.0, 0.5  # of a logit
LOGIT, VARIANCE, ERROR, GAIN = range(4)  # the rows of `sums`, which has a column for each place


@compiled
def add_up(table: Floats, pack: PackRecord, event: Vector, sums: Floats) -> None:
    is_bayes, (rate, growth), features = _constants(pack)
    logits = variances = is_bayes * 0.0
    weight, memory = pack.weight, pack.memory
    for feature in range(len(event.rows)):
        row, x = event.rows[feature], event.values[feature]
        W, certainty = load(table, (row, weight)), load(table, (row, memory))
        eta = (rate + growth * (W * W)) * where_positive(is_bayes, 1 - certainty, 1.0)
        logits += W * x
        variances += eta * x * x
        rate, growth = features
    store(sums, (LOGIT, pack.place), logits)
    store(sums, (VARIANCE, pack.place), variances)


@compiled
def step(table: Floats, pack: PackRecord, event: Vector, sums: Floats, size: float) -> None:
    """`size` is the share of the event that is learned."""
    is_bayes, (rate, growth), features = _constants(pack)
    kept = load(pack.kept, (0,))
    kept += (1 - kept) * (1 - size)
    error, gain = load(sums, (ERROR, pack.place)), load(sums, (GAIN, pack.place))
    weight, memory = pack.weight, pack.memory
    for feature in range(len(event.rows)):
        row, x = event.rows[feature], event.values[feature]
        W, certainty = load(table, (row, weight)), load(table, (row, memory))
        doubt = where_positive(is_bayes, 1 - certainty, 1.0)
        eta = (rate + growth * (W * W)) * doubt
        surer = kept * minimum(certainty + doubt * eta * (gain * x * x), 1.0)
        store(
            table,
            (row, memory),
            where_positive(is_bayes, where_positive(surer, surer, 0.0), certainty),
        )
        store(table, (row, weight), updated(W, eta, error, 0.0, x))  # last, as the two may overlap
        rate, growth = features


@compiled
def _constants(pack: PackRecord) -> tuple[Quad, tuple[Quad, Quad], tuple[Quad, Quad]]:
    """Which lanes are Bayesian; the rate and growth of the intercept, and of the other features."""
    growth = load(pack.growth, (0,))
    intercept = load(pack.intercept_rate, (0,)), growth * 0.0
    return load(pack.is_bayes, (0,)), intercept, (load(pack.rate, (0,)), growth)


@compiled
def error_and_gain(
    model: int, z: float, y: float, weight: float, variance: float
) -> tuple[float, float]:
    """For an event of this weight: its a − y, and the share of variance that it takes away."""
    error, curvature = implicit_error(model, z, y, weight * variance)
    return weight * error, weight * curvature / max(1 + curvature * (weight * variance), 0.5)


@compiled
def bounded_gain(gain: float, variance: float) -> float:
    """For a whole covariance matrix. An event that is taken back restores doubt, but only while the
    logit's `variance` is small, so that many cannot make it grow without end."""
    return gain if gain > 0 or variance < _GREATEST_RESTORED_VARIANCE else 0.0


@compiled
def penalize(plan: Plan, table: Floats, lane: LaneRecord, event: Vector) -> None:
    for row in event.rows[1:]:
        eta = lane.rate * (1 - table[row, lane.memory])
        table[row, lane.weight] = shrink(table[row, lane.weight], eta * plan.l1) / (
            1 + eta * plan.l2
        )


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
    if variance < 0:  # a step back, from where the step that it undoes had landed
        return -sign * error / (1 - variance * error / _GREATEST_MOVE_BACK), curvature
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
