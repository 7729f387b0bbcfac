"""river's own LogisticRegression as a candidate, used as its manual shows."""

import math
from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numpy as np

from stream_logreg.config.model import EventSettings, LearningSettings
from stream_logreg.events.batch import LEARN, WAIT, Batch
from stream_logreg.events.event import NO_TICKET
from stream_logreg.features import as_given
from stream_logreg.features.examples import Vectors
from stream_logreg.model.layout import Forecasts
from stream_logreg.model.model import Model

_LEAST_PROBABILITY = 1e-15  # river's own bound for its log loss


class RiverPeer(Model):
    """Numbers go through river's StandardScaler, and categories are one-hot. Our own weights are
    learned beside river's only to count the steps and the base rate."""

    def __init__(self, settings: LearningSettings, events: EventSettings) -> None:
        from river import linear_model, optim, preprocessing  # which takes seconds

        super().__init__(settings, events)
        rate = settings.learning_rate or 0.01
        self._scaler: Any = preprocessing.StandardScaler() if settings.scale else None
        self._estimators: list[Any] = [
            linear_model.LogisticRegression(optim.SGD(rate), l2=settings.l2, intercept_lr=rate)
            for _ in range(self.outputs)
        ]
        self._published: dict[int, list[float]] = {}

    def run(self, batch: Batch, learn: Callable[[Vectors], Forecasts]) -> tuple[Forecasts, int]:
        examples, from_text = as_given.encode(self.vocabulary, batch)
        slots, values = examples.number_slots, examples.number_values
        numbers = (
            dict(zip(slots[a:b].tolist(), values[a:b].tolist(), strict=True))
            for a, b in pairwise(examples.number_starts)
        )
        categories = (
            dict.fromkeys(examples.category_slots[a:b].tolist(), 1)
            for a, b in pairwise(examples.category_starts)
        )
        columns = batch.kinds, batch.labels, batch.score_weights, batch.tickets
        rest = (each.tolist() for each in columns)
        logits = np.reshape(list(map(self._step, numbers, categories, *rest)), batch.labels.shape)
        return learn(self.scaled(examples))._replace(logits=logits), from_text

    def _step(
        self,
        numbers: dict[int, float],
        categories: dict[int, int],
        kind: int,
        labels: list[float],
        weight: float,
        ticket: int,
    ) -> list[float]:
        learns = kind & LEARN
        if learns and ticket != NO_TICKET:
            logits = self._published.pop(ticket)
        else:
            x = self._scaled(numbers) | categories
            logits = [_logit(each.predict_proba_one(x)[True]) for each in self._estimators]
        if learns:
            if self._scaler:
                self._scaler.learn_one(numbers)
            x = self._scaled(numbers) | categories
            for estimator, label in zip(self._estimators, labels, strict=True):
                if not math.isnan(label):
                    estimator.learn_one(x, label == 1, weight)
        elif kind & WAIT:
            self._published[ticket] = logits
        return logits

    def _scaled(self, numbers: dict[int, float]) -> dict[int, float]:
        return dict(self._scaler.transform_one(numbers)) if self._scaler else numbers


def _logit(probability: float) -> float:
    probability = min(max(probability, _LEAST_PROBABILITY), 1 - _LEAST_PROBABILITY)
    return math.log(probability / (1 - probability))
