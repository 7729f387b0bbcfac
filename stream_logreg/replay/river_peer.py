"""river's own LogisticRegression as a candidate, used as its manual shows."""

import math
from itertools import pairwise
from typing import Any

import numpy as np
from river import linear_model, optim, preprocessing

from stream_logreg.events.event import NO_TICKET
from stream_logreg.features.examples import Examples, Verdicts
from stream_logreg.model.model import Model

_LEAST_PROBABILITY = 1e-15  # river's own bound for its log loss


class RiverPeer:
    """Numbers go through river's StandardScaler, and categories are one-hot."""

    def __init__(self, model: Model) -> None:
        # Ours runs beside it only to count the steps and the base rate.
        self._model = model
        settings = model.settings
        rate = settings.learning_rate or 0.01
        self._scaler: Any = preprocessing.StandardScaler() if settings.scale else None
        self._estimators: list[Any] = [
            linear_model.LogisticRegression(optim.SGD(rate), l2=settings.l2, intercept_lr=rate)
            for _ in range(model.outputs)
        ]
        self._said: dict[int, list[float]] = {}

    def process(self, examples: Examples) -> Verdicts:
        numbers = list(
            zip(examples.number_slots.tolist(), examples.number_values.tolist(), strict=True)
        )
        categories = examples.category_slots.tolist()
        rows = zip(
            (dict(numbers[a:b]) for a, b in pairwise(examples.number_starts.tolist())),
            (
                dict.fromkeys(categories[a:b], 1)
                for a, b in pairwise(examples.category_starts.tolist())
            ),
            examples.labels.tolist(),
            examples.weights.tolist(),
            examples.tickets.tolist(),
            strict=True,
        )
        logits = np.array([self._step(*row) for row in rows]).reshape(examples.labels.shape)
        return self._model.process(examples)._replace(logits=logits)

    def _step(
        self,
        numbers: dict[int, float],
        categories: dict[int, int],
        labels: list[float],
        weight: float,
        ticket: int,
    ) -> list[float]:
        learns = not all(map(math.isnan, labels))
        if learns and ticket != NO_TICKET:
            logits = self._said.pop(ticket)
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
        elif ticket != NO_TICKET:
            self._said[ticket] = logits
        return logits

    def _scaled(self, numbers: dict[int, float]) -> dict[int, float]:
        return dict(self._scaler.transform_one(numbers)) if self._scaler else numbers


def _logit(probability: float) -> float:
    probability = min(max(probability, _LEAST_PROBABILITY), 1 - _LEAST_PROBABILITY)
    return math.log(probability / (1 - probability))
