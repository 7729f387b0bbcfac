"""The model's scores, as metrics."""

import logging

import numpy as np

from stream_logreg.config.model import ModelSettings
from stream_logreg.metrics.drift import Drift
from stream_logreg.metrics.readings import Readings
from stream_logreg.metrics.scores import LOSS_NAMES, Scores
from stream_logreg.model.model import probabilities
from stream_logreg.pipeline import Outcome

log = logging.getLogger(__name__)

# A metric's name, and the name of the sum that it shows.
_COUNTERS = {
    "labels": "labels",
    "label_weight": "weight",
    "positives": "positives",
    "true_positives": "true_positives",
    "false_positives": "false_positives",
}
_PROBABILITY_COUNTERS = {"expected_positives": "predicted", "squared_error": "squared_error"}


class Quality:
    def __init__(self, readings: Readings, settings: ModelSettings, threshold: float) -> None:
        self._readings = readings
        self._outputs = settings.events.label
        self._loss = LOSS_NAMES[settings.learning.model]
        self._is_logistic = settings.learning.model == "logistic"
        self._scores = Scores(settings.learning, len(self._outputs), threshold)
        self._drift = Drift(settings.learning)
        # A former learner's recent scores would stand still beside its successor's.
        self.is_current = False
        readings.set("drift_alarms", 0)
        for name in self._outputs:
            readings.set("positive_labels", 0, name)
            if self._is_logistic:
                readings.observe("probability", [], name)
        readings.before_scrape = self._show_scores

    def add(self, outcome: Outcome) -> None:
        batch, verdicts = outcome
        self._scores.add(batch.examples.labels, batch.examples.weights, verdicts)
        for step in self._drift.add(batch.examples.labels, batch.examples.weights, verdicts):
            self._readings.add("drift_alarms", 1)
            log.warning("drift: the loss has worsened, at step %d", step)
        # Weights would make a few positives pass for many, or many for a few.
        for output, name in enumerate(self._outputs):
            positives = np.count_nonzero(batch.examples.labels[:, output] == 1)
            self._readings.add("positive_labels", int(positives), name)
        if self._is_logistic:
            published = probabilities(verdicts.logits[batch.scored_rows])
            for output, name in enumerate(self._outputs):
                self._readings.observe("probability", published[:, output], name)

    def describe(self) -> list[str]:
        recent = self._scores.summary(recent=True)
        if recent.loss is None:
            return []
        name = self._loss.replace("_", " ")
        return [f"recent {name} {recent.loss:.4f} (base rate {recent.baseline_loss:.4f})"]

    def _show_scores(self) -> None:
        show = self._readings.set
        counters = _COUNTERS | _PROBABILITY_COUNTERS if self._is_logistic else _COUNTERS
        for output, name in enumerate(self._outputs):
            sums = self._scores.sums(output)
            for metric, key in counters.items():
                show(metric, sums[key], name)
            show(self._loss, (sums["weight"], sums["loss"]), name)
            show(f"baseline_{self._loss}", (sums["weight"], sums["baseline_loss"]), name)
            recent = self._scores.summary(output, recent=True)
            show(f"recent_{self._loss}", recent.loss if self.is_current else None, name)
            show("recent_auc", recent.auc if self.is_current else None, name)
            show("auc", self._scores.summary(output).auc, name)
