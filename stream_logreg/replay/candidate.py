"""One model under evaluation, and what is recorded of it."""

from collections.abc import Mapping

from stream_logreg.arrays import Indices
from stream_logreg.config.model import ModelSettings
from stream_logreg.events.batch import Batch
from stream_logreg.features.examples import Examples
from stream_logreg.metrics.accounts import Scorecard
from stream_logreg.metrics.scores import Scores
from stream_logreg.model.model import Model
from stream_logreg.model.stages import ModelResult
from stream_logreg.replay.river_check import RiverCheck
from stream_logreg.replay.river_peer import RiverPeer
from stream_logreg.replay.thresholds import Thresholds
from stream_logreg.store.format import Snapshot
from stream_logreg.store.provenance import Recognizer


class Candidate(Scorecard):
    def __init__(self, name: str, start: Snapshot, threshold: float, judged: ModelSettings) -> None:
        """`judged` are its settings, but for how the input at hand was sampled."""
        super().__init__(judged, threshold)
        self.judged = judged
        self.name = name
        self.thresholds = Thresholds(judged.learning, len(judged.events.label), threshold)
        self.pipeline, self.provenance = start
        self.model = self.pipeline.model
        self.is_ours = not isinstance(self.model, RiverPeer)
        self.training: list[Scores] = []  # one for each pass after the first
        self.recognizer: Recognizer | None = None
        self.river_check: RiverCheck | None = None
        # A loaded model's base rate is that of other events, and would be too easy to beat. Only
        # one that resumes with events waiting keeps it, since those were scored beside it.
        self._base_rate: Model | None = None
        if self.model.step and not self.pipeline.pending:
            self._base_rate = Model(judged.learning, judged.events)

    def observe(self, batch: Batch, result: ModelResult, slices: Mapping[str, Indices]) -> None:
        forecasts = result.forecasts
        if self.river_check:
            self.river_check.add(result.traces)
        if self._base_rate:
            bare = Examples.featureless(len(batch), self.model.outputs)._replace(
                labels=batch.labels, weights=batch.weights, tickets=batch.tickets
            )
            baselines = self._base_rate.process(bare).baseline_logits
            forecasts = forecasts._replace(baseline_logits=baselines)
        if self.training:  # these events were seen before, so their loss is kept apart
            self.training[-1].add(batch.labels, batch.weights, forecasts)
            return
        self.add(batch, forecasts, slices)
        self.thresholds.add(batch.labels, batch.weights, forecasts.logits)
