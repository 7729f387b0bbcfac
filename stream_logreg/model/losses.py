"""Each kind of model's loss, for scores. No weight depends on it."""

import math

from stream_logreg.compiled import compiled
from stream_logreg.model.layout import ADALINE, LOGISTIC


@compiled
def loss(model: int, label: float, logit: float) -> float:
    margin = (2 * label - 1) * logit
    if model == ADALINE:
        return (1 - margin) ** 2 / 2
    hinge = max(-margin, 0.0)
    return hinge + math.log1p(math.exp(-abs(logit))) if model == LOGISTIC else hinge
