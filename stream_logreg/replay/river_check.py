"""The check against river: its own estimator repeats our steps, one at a time, from our state.

Two things are compared for each event, output and lane that river has a twin for: the logit, and
the state after the update. A difference is relative to the size of the terms that were added, where
that exceeds 1, so rounding stays near 1e-16 on any data.
"""

import math
from typing import Any

import numpy as np
from river import linear_model, optim, utils

from stream_logreg.arrays import Floats
from stream_logreg.config.model import LearningSettings
from stream_logreg.events.event import NO_TICKET
from stream_logreg.features.examples import Examples, Verdicts
from stream_logreg.model.layout import BASELINE, LABELS, NEGATIVE_WEIGHT, POSITIVE_WEIGHT
from stream_logreg.model.mixer import COEFFICIENTS
from stream_logreg.model.model import Model
from stream_logreg.model.rule import LONGEST_REACH, Lane, choose_lanes

TOLERANCE = 1e-9


class RiverCheck:
    """Stands in for `model.process`, with the same results and the same state afterwards."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self.largest_difference = 0.0
        self.checked = 0  # events
        self._twins = {
            index: _Twin(model.settings, lane)
            for index, lane in enumerate(choose_lanes(model.settings))
            if _has_twin(model.settings, lane)
        }

    @staticmethod
    def supports(settings: LearningSettings) -> bool:
        return any(_has_twin(settings, lane) for lane in choose_lanes(settings))

    def process(self, examples: Examples) -> Verdicts:
        """Check every row."""
        return self._check_rows(examples, list(range(len(examples.tickets))))

    def spot_check(self, examples: Examples, rows: int) -> Verdicts:
        """Check the first `rows` rows that have a label."""
        labelled = np.flatnonzero(~np.isnan(examples.labels).all(axis=1))
        return self._check_rows(examples, labelled[:rows].tolist())

    def _check_rows(self, examples: Examples, rows: list[int]) -> Verdicts:
        if not self._twins:
            return self.model.process(examples)
        self.model.reserve(examples.slot_count, 0)
        parts, done = [], 0
        for row in rows:
            if row > done:
                parts.append(self.model.process(_cut(examples, done, row)))
            parts.append(self._check(_cut(examples, row, row + 1)))
            done = row + 1
        parts.append(self.model.process(_cut(examples, done, len(examples.tickets))))
        return Verdicts(*(np.concatenate(column) for column in zip(*parts, strict=True)))

    def _check(self, example: Examples) -> Verdicts:
        model, plan = self.model, self.model.plan
        numbers, categories = slice(*example.number_starts), slice(*example.category_starts)
        slots = ([-1], example.number_slots[numbers], example.category_slots[categories])
        rows = np.concatenate(slots) + 1
        before, coefficients = model.state.table[rows], model.state.mixers[:, COEFFICIENTS].copy()
        verdicts = model.process(example)
        after = model.state.table[rows]

        # river's scaler differs from ours by design, so its estimator gets our scaled numbers.
        raw = example.number_values[numbers]
        values = np.ones(len(rows))
        values[1 : 1 + len(raw)] = model.event.values[1 : 1 + len(raw)] if plan.scale else raw

        for output, label in enumerate(example.labels[0].tolist()):
            said, weight = model.event.said[output], float(example.weights[0])
            if example.tickets[0] == NO_TICKET:
                published = verdicts.logits[0, output] - plan.sampling_shift
                self._note(_compare_mix(published, said, coefficients[output]))
            if plan.auto and not math.isnan(label):
                totals = model.state.totals[output]
                weight = weight * totals[LABELS] / totals[[POSITIVE_WEIGHT, NEGATIVE_WEIGHT]].sum()
            block = plan.first_block + output * plan.block_width
            for lane, twin in self._twins.items():
                columns = [block + lane]
                if twin.adaptive:
                    columns.append(block + int(plan.lanes[lane]["memory"]))
                twin.seed(before[:, columns], values, said[BASELINE] if plan.mixed else plan.offset)
                self._note(twin.compare_logit(float(said[lane])))
                if not math.isnan(label):
                    self._note(twin.compare_update(label, float(weight), after[:, columns]))
        self.checked += 1
        return verdicts

    def _note(self, difference: float) -> None:
        difference = math.inf if math.isnan(difference) else difference
        self.largest_difference = max(self.largest_difference, difference)


def _has_twin(settings: LearningSettings, lane: Lane) -> bool:
    """river's L1 and FTRL are other algorithms than ours, and it has no batch of sparse events."""
    if settings.batch_size > 1 or settings.l1:
        return False
    return lane.rule == "sgd" or settings.optimizer == "adagrad"


def _compare_mix(published: float, said: Floats, coefficients: Floats) -> float:
    """The published logit against the lanes' logits, of which river has vouched for its twins'."""
    terms = coefficients[:-1] * (said[: len(coefficients) - 1] - said[BASELINE])
    mixed = said[BASELINE] + terms.sum() + coefficients[-1]
    return float(abs(published - mixed) / max(1.0, np.abs(terms).sum()))


def _cut(examples: Examples, start: int, stop: int) -> Examples:
    return examples._replace(
        number_starts=examples.number_starts[start : stop + 1],
        category_starts=examples.category_starts[start : stop + 1],
        labels=examples.labels[start:stop],
        weights=examples.weights[start:stop],
        tickets=examples.tickets[start:stop],
    )


class _PinnedLoss:
    """river's loss, differentiated at our logit once that has been compared with river's own.

    Otherwise a last bit of the logit, times a huge value, would pass for an error in the update.
    """

    def __init__(self, loss: Any, factor: float) -> None:
        self._loss, self._factor = loss, factor
        self.logit = 0.0

    def gradient(self, y_true: float, y_pred: float) -> float:
        if abs(self.logit) <= 18:
            return float(self._factor * self._loss.gradient(y_true, self.logit))
        # Out here river's log loss is approximate for a scalar, by 1e-8, and exact for an array.
        with np.errstate(over="ignore"):
            exact = self._loss.gradient(np.array([float(y_true)]), np.array([self.logit]))
        return float(self._factor * exact[0])


class _Twin:
    """One lane as a river estimator. Feature 0 is the intercept, which river keeps apart."""

    def __init__(self, settings: LearningSettings, lane: Lane) -> None:
        self.adaptive = lane.rule == "adagrad"
        self._rate = lane.rate
        self._tempered = settings.optimizer == "auto" and settings.model == "logistic"
        self._signed = settings.model == "adaline"
        optimizer = optim.AdaGrad(lane.rate) if self.adaptive else optim.SGD(lane.rate)
        self._loss = {
            "logistic": _PinnedLoss(optim.losses.Log(), 1.0),
            "perceptron": _PinnedLoss(optim.losses.Hinge(threshold=0.0), 1.0),
            "adaline": _PinnedLoss(optim.losses.Squared(), 0.5),  # ours is half of river's
        }[settings.model]
        estimator: Any = (
            linear_model.LinearRegression if self._signed else linear_model.LogisticRegression
        )
        self._river = estimator(
            optimizer, self._loss, l2=settings.l2, intercept_lr=lane.rate, clip_gradient=math.inf
        )

    def seed(self, state: Floats, values: Floats, offset: float) -> None:
        """Give river the lane's weights and, for AdaGrad, its sums of squared gradients."""
        self._before, self._offset = state, offset
        self._features = dict(enumerate(values[1:].tolist()))
        weights = state[:, 0].tolist()
        self._size = abs(offset) + float(np.abs(state[:, 0]) @ np.abs(values))
        self._river.intercept = weights[0]
        self._river._weights = utils.VectorDict(dict(enumerate(weights[1:])))
        if self.adaptive:
            self._river.optimizer.g2 = dict(enumerate(state[1:, 1].tolist()))

    def compare_logit(self, ours: float) -> float:
        self._loss.logit = ours
        theirs = self._offset + self._river._raw_dot_one(self._features)
        return float(abs(theirs - ours) / max(1.0, self._size))

    def compare_update(self, label: float, weight: float, ours: Floats) -> float:
        if self._tempered:
            squared_length = 1 + sum(value * value for value in self._features.values())
            weight = min(weight, LONGEST_REACH / (self._rate * squared_length))
        self._river.learn_one(self._features, 2 * label - 1 if self._signed else label == 1, weight)
        theirs = self._before.copy()
        weights = self._river.weights
        theirs[:, 0] = [self._river.intercept, *map(weights.get, self._features)]
        if self.adaptive:
            theirs[1:, 1] = [self._river.optimizer.g2[feature] for feature in self._features]
        sizes = np.maximum(1.0, np.abs(self._before) + np.abs(theirs))
        return float((np.abs(ours - theirs) / sizes).max())
