"""The metrics that set the published model beside its challengers."""

import numpy as np

from stream_logreg.arrays import Floats
from stream_logreg.metrics.readings import Readings
from stream_logreg.metrics.scores import LOSS_NAMES
from stream_logreg.model.challenger import LOSS
from stream_logreg.model.timeline import WEIGHT
from stream_logreg.pipeline import Pipeline
from stream_logreg.result import StepResult

_METRICS = [f"candidate_{each}" for each in (*LOSS_NAMES.values(), "gain", "least_gain")]


class Comparisons:
    """Hold the readings' lock over each call."""

    def __init__(self, readings: Readings) -> None:
        self._readings = readings
        # Each output's weight and loss, by a challenger's name and the time that it joined.
        self._sums: dict[tuple[str, int], Floats] = {}

    def count(self, pipeline: Pipeline, result: StepResult) -> None:
        for name, trial in result.trials.items():
            key = name, pipeline.challengers[name].since_ms
            self._sums[key] = self._sums.get(key, 0) + trial.sums[:, [WEIGHT, LOSS]]

    def show(self, pipeline: Pipeline) -> None:
        show, counted, self._sums = self._readings.set, self._sums, {}
        for metric in _METRICS:
            self._readings.clear(metric)
        for name, each in pipeline.challengers.items():
            key, loss = (name, each.since_ms), LOSS_NAMES[each.settings.learning.model]
            self._sums[key] = counted.get(key, np.zeros((len(pipeline.outputs), 2)))
            for output, sums in zip(pipeline.outputs, self._sums[key].tolist(), strict=True):
                show(f"candidate_{loss}", tuple(sums), name, output)
            standing = each.standing(pipeline.model)
            if standing and (whole := standing.published_value):
                high = standing.difference.high
                show("candidate_gain", -standing.difference.mean / whole, name)
                show("candidate_least_gain", None if high is None else -high / whole, name)
