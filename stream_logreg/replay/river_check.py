"""The check against river: its own estimator repeats our steps, one at a time, from our state.

Two things are compared for each event, output and lane that river has a twin for: the logit, and
the state after the update. A difference is relative to the size of the terms that were added, where
that exceeds 1, so rounding stays near 1e-16 on any data.
"""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stream_logreg.arrays import Floats
from stream_logreg.events.batch import begins
from stream_logreg.features.scaling import clip
from stream_logreg.model import totals
from stream_logreg.model.model import Model
from stream_logreg.model.rule import Lane
from stream_logreg.model.shares import as_example, share_of
from stream_logreg.model.trace import Trace

TOLERANCE = 1e-9


class RiverCheck:
    """It reads a model's traces, and never its state, so it may run on another thread."""

    def __init__(self, model: Model) -> None:
        self.largest_difference = 0.0
        self.checked = 0  # events
        self._plan, settings = model.plan, model.settings
        # river's L1 and FTRL are other algorithms than ours, and it has no batch of sparse events.
        self.twins = {
            index: _Twin(model, lane)
            for index, lane in enumerate(model.rule.lanes)
            if settings.batch_size == 1 and not settings.l1
            if lane.optimizer == "sgd" or settings.optimizer == "adagrad"
        }

    def add(self, traces: list[Trace]) -> None:
        for trace in traces if self.twins else ():
            for output in range(len(trace.totals)):
                largest = np.max([self.largest_difference, *self._differences(trace, output)])
                self.largest_difference = math.inf if math.isnan(largest) else float(largest)
            self.checked += 1

    def _differences(self, trace: Trace, output: int) -> Iterator[float]:
        plan, (kinds, labels, weights, _, shares, stands_for, _) = self._plan, trace.lesson
        share, weight = share_of(labels[0, output], shares[0, output]), 0.0
        teaches = not math.isnan(share.label) and share.before != share.after
        logits = trace.forecast.lane_logits[0, output]
        baseline = trace.forecast.baseline_logits[0, output]
        if trace.published is not None:
            # It must be the mix of the lanes' logits, of which river vouches for its twins'.
            *coefficients, bias = trace.coefficients[output]
            terms = (logits - baseline) * coefficients
            mixed = baseline + terms.sum() + bias + plan.sampling_shift
            yield abs(trace.published[output] - mixed) / max(1.0, np.abs(terms).sum())
        if teaches:
            own_totals = trace.totals[output].copy()
            weight = totals.count(plan, own_totals, share, weights[0], stands_for[0])
        for index, twin in self.twins.items():
            lane = plan.lanes[output, index]
            columns = [lane["weight"], lane["memory"]] if twin.adaptive else [lane["weight"]]
            offset = (baseline if plan.mixed else plan.offset) + trace.fills[output, index]
            twin.seed(trace.before[:, columns], trace.x, offset)
            yield twin.compare_logit(float(logits[index]))
            if teaches:
                logit, label, part = map(float, as_example(share, logits[index]))
                twin.learn(logit, label, float(weight * part), bool(begins(kinds[0])))
                yield twin.compare_state(trace.after[:, columns], ~trace.inherits)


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

    def __init__(self, model: Model, lane: Lane) -> None:
        from river import linear_model, optim, utils  # which takes seconds

        settings, self._vector = model.settings, utils.VectorDict
        self.adaptive = lane.optimizer == "adagrad"
        self._rate, self._l2 = lane.rate, settings.l2
        self._max_move = model.rule.constants.max_sgd_move if model.plan.mixed else math.inf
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
        self._river._weights = self._vector(dict(enumerate(weights[1:])))
        if self.adaptive:
            self._river.optimizer.g2 = dict(enumerate(state[1:, 1].tolist()))

    def compare_logit(self, ours: float) -> float:
        theirs = self._offset + self._river._raw_dot_one(self._features)
        return float(abs(theirs - ours) / max(1.0, self._size))

    def learn(self, logit: float, label: float, weight: float, penalizes: bool) -> None:
        self._loss.logit, self._river.l2 = logit, self._l2 * penalizes
        squared_length = 1 + sum(value * value for value in self._features.values())
        weight = clip(weight, self._max_move / (self._rate * squared_length))
        self._river.learn_one(self._features, 2 * label - 1 if self._signed else label == 1, weight)

    def compare_state(self, ours: Floats, compared: NDArray[np.bool_]) -> float:
        theirs = self._before.copy()
        weights = self._river.weights
        theirs[:, 0] = [self._river.intercept, *map(weights.get, self._features)]
        if self.adaptive:
            theirs[1:, 1] = [self._river.optimizer.g2[feature] for feature in self._features]
        sizes = np.maximum(1.0, np.abs(self._before) + np.abs(theirs))
        return float((np.abs(ours - theirs) / sizes)[compared].max())
