"""One output's running totals of labels: its base rate, and what an event's weight is worth."""

from stream_logreg.arrays import Floats
from stream_logreg.compiled import compiled
from stream_logreg.model import ieee
from stream_logreg.model.layout import LABELS, NEGATIVE_WEIGHT, POSITIVE_WEIGHT, Plan

# Under `auto` an event counts for at most a twentieth of those before it, kept within these bounds.
LEAST_BOUND, GREATEST_BOUND = 100.0, 1000.0
FIRST_FEW = 10


@compiled
def count(plan: Plan, totals: Floats, label: float, weight: float) -> float:
    """Count a label, and return the weight that it is learned with."""
    if plan.bounds_weights and totals[LABELS]:
        mean = (totals[POSITIVE_WEIGHT] + totals[NEGATIVE_WEIGHT]) / totals[LABELS]
        bound = min(max(totals[LABELS] / 20, LEAST_BOUND), GREATEST_BOUND)
        if totals[LABELS] <= FIRST_FEW and mean > bound * weight:
            # The first weights had none to be judged by. They now count as this one does.
            for label_weight in (POSITIVE_WEIGHT, NEGATIVE_WEIGHT):
                totals[label_weight] = totals[label_weight] / mean * weight
        weight = min(weight, bound * mean)
    totals[POSITIVE_WEIGHT if label else NEGATIVE_WEIGHT] += weight
    totals[LABELS] += 1
    if plan.auto:
        return float(weight * totals[LABELS] / (totals[POSITIVE_WEIGHT] + totals[NEGATIVE_WEIGHT]))
    return weight


@compiled
def base_rate_logit(plan: Plan, totals: Floats) -> float:
    """Weights count relative to their mean, so that the prior's say does not hang on their unit."""
    positives, negatives = plan.prior_positives, plan.prior_negatives
    if totals[LABELS]:
        total = totals[POSITIVE_WEIGHT] + totals[NEGATIVE_WEIGHT]
        positives += totals[POSITIVE_WEIGHT] * totals[LABELS] / total
        negatives += totals[NEGATIVE_WEIGHT] * totals[LABELS] / total
    return ieee.log(positives / negatives)
