"""One output's running totals of labels: its base rate, and what an event's weight is worth."""

from stream_logreg.arrays import Floats
from stream_logreg.compiled import compiled
from stream_logreg.model import ieee
from stream_logreg.model.layout import (
    DEBT,
    LABELS,
    NEGATIVE_WEIGHT,
    POSITIVE_WEIGHT,
    RUN,
    RUN_WEIGHT,
    Plan,
)
from stream_logreg.model.shares import Share

# Under `auto`, weights count in units of their mean. Each event has an allowance, and what a heavy
# one takes beyond that is a debt, which the next ones' allowances pay off. So heavy events cannot
# raise the mean, and with it their own bound, faster than the allowance does.
ALLOWANCE = 4.0
DEBT_SHARE, LEAST_DEBT, GREATEST_DEBT = 1 / 20, 100.0, 5000.0  # its limit, as a share of all labels
GREATEST_WEIGHT = 1000.0
FIRST_FEW = 10
RUN_TO_RESCALE = 512


@compiled
def count(plan: Plan, totals: Floats, share: Share, weight: float, stands_for: float) -> float:
    """Count a share of an event, and return the weight that it is learned with."""
    size = (share.after - share.before) * stands_for
    if plan.bounds_weights and totals[LABELS]:
        if size > 0:
            _follow_unit(totals, share.label, weight, size)
        weight = _bounded(totals, weight, max(size, 0.0))
    # The earlier shares of a positive were counted as negative.
    positive = share.label * stands_for * (int(size > 0) - int(size < 0))
    former = totals[POSITIVE_WEIGHT], totals[NEGATIVE_WEIGHT], totals[LABELS]
    totals[POSITIVE_WEIGHT] = max(former[0] + weight * positive, 0.0)
    totals[NEGATIVE_WEIGHT] = max(former[1] + weight * (size - positive), 0.0)
    totals[LABELS] += size
    total = totals[POSITIVE_WEIGHT] + totals[NEGATIVE_WEIGHT]
    if not (total > 0 and totals[LABELS] > 0):  # all was taken back, or more
        totals[POSITIVE_WEIGHT], totals[NEGATIVE_WEIGHT], totals[LABELS] = former
        return 0.0
    return float(stands_for * (weight * totals[LABELS] / total if plan.auto else weight))


@compiled
def _mean(totals: Floats) -> float:
    return float((totals[POSITIVE_WEIGHT] + totals[NEGATIVE_WEIGHT]) / totals[LABELS])


@compiled
def _bounded(totals: Floats, weight: float, size: float) -> float:
    mean, limit = _mean(totals), min(max(totals[LABELS] * DEBT_SHARE, LEAST_DEBT), GREATEST_DEBT)
    weight = min(weight, min(max(limit - totals[DEBT], ALLOWANCE), GREATEST_WEIGHT) * mean)
    totals[DEBT] = min(limit, max(0.0, totals[DEBT] + size * weight / mean - size * ALLOWANCE))
    return weight


@compiled
def _follow_unit(totals: Floats, label: float, weight: float, size: float) -> None:
    """After a long run of weights on one side of the mean, and far from it, theirs is the mean."""
    mean = _mean(totals)
    if totals[LABELS] <= FIRST_FEW and mean > LEAST_DEBT * weight:
        _rescale(totals, weight)  # the first weights had none to be judged by
        return
    side = 1.0 if weight > mean else -1.0
    if totals[RUN] * side <= 0:
        totals[RUN] = totals[RUN_WEIGHT] = 0.0
    totals[RUN] += side * size
    totals[RUN_WEIGHT] += weight * size
    # Light negatives between rare, heavy positives are no other unit.
    is_main_class = (totals[POSITIVE_WEIGHT] > totals[NEGATIVE_WEIGHT]) == (label == 1)
    if abs(totals[RUN]) >= RUN_TO_RESCALE and is_main_class:
        recent = totals[RUN_WEIGHT] / abs(totals[RUN])
        if recent > ALLOWANCE * mean or mean > ALLOWANCE * recent:
            _rescale(totals, recent)
        totals[RUN] = 0.0


@compiled
def _rescale(totals: Floats, mean: float) -> None:
    former = _mean(totals)
    for column in (POSITIVE_WEIGHT, NEGATIVE_WEIGHT):
        totals[column] = totals[column] / former * mean
    totals[DEBT] = 0.0


@compiled
def base_rate_logit(plan: Plan, totals: Floats) -> float:
    """Weights count relative to their mean, so that the prior's say does not hang on their unit."""
    positives, negatives = plan.prior_positives, plan.prior_negatives
    if totals[LABELS]:
        total = totals[POSITIVE_WEIGHT] + totals[NEGATIVE_WEIGHT]
        positives += totals[POSITIVE_WEIGHT] * totals[LABELS] / total
        negatives += totals[NEGATIVE_WEIGHT] * totals[LABELS] / total
    return ieee.log(positives / negatives)
