"""The metrics that set the published model beside its challengers."""

import numpy as np

from stream_logreg.arrays import Floats
from stream_logreg.metrics.readings import Readings
from stream_logreg.metrics.scores import LOSS_NAMES
from stream_logreg.model.challenger import LOSS, Challenger
from stream_logreg.model.timeline import WEIGHT
from stream_logreg.pipeline import Pipeline
from stream_logreg.result import StepResult

_METRICS = [f"candidate_{each}" for each in (*LOSS_NAMES.values(), "gain", "least_gain")]

# An interval takes longer than a small commit's learning, so it waits for this share of new labels,
# or this many.
_NEW_SHARE, _NEW_LABELS = 0.01, 1000


class Comparisons:
    """Hold the readings' lock over each call."""

    def __init__(self, readings: Readings) -> None:
        self._readings = readings
        # Each output's weight and loss, by a challenger's name and the time that it joined.
        self._sums: dict[tuple[str, int], Floats] = {}
        self._shown: dict[Challenger, int] = {}  # with how many labels its gain is of

    def count(self, pipeline: Pipeline, result: StepResult) -> None:
        for name, sums in result.trials.items():
            key = name, pipeline.challengers[name].since_ms
            self._sums[key] = self._sums.get(key, 0) + sums[:, [WEIGHT, LOSS]]

    def show(self, pipeline: Pipeline) -> None:
        show, challengers = self._readings.set, pipeline.challengers
        if self._shown.keys() != set(challengers.values()):
            self._start_anew(pipeline)
        for name, each in challengers.items():
            loss, sums = LOSS_NAMES[each.settings.learning.model], self._sums[name, each.since_ms]
            for output, own in zip(pipeline.outputs, sums.tolist(), strict=True):
                show(f"candidate_{loss}", tuple(own), name, output)
            labels = each.timeline.count
            if labels - self._shown[each] <= min(labels * _NEW_SHARE, _NEW_LABELS):
                continue
            self._shown[each], standing = labels, each.standing(pipeline.model)
            if standing and (whole := standing.published_value):
                high = standing.difference.high
                show("candidate_gain", -standing.difference.mean / whole, name)
                show("candidate_least_gain", None if high is None else -high / whole, name)

    def _start_anew(self, pipeline: Pipeline) -> None:
        for metric in _METRICS:
            self._readings.clear(metric)
        keys = [(name, each.since_ms) for name, each in pipeline.challengers.items()]
        self._sums = {
            key: self._sums.get(key, np.zeros((len(pipeline.outputs), 2))) for key in keys
        }
        self._shown = dict.fromkeys(pipeline.challengers.values(), 0)
