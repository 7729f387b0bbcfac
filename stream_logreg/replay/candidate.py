"""One model under evaluation, and what is recorded of it."""

from collections.abc import Mapping

from stream_logreg.arrays import Indices, Mask
from stream_logreg.config.model import ModelSettings
from stream_logreg.events.batch import Batch
from stream_logreg.features.examples import Examples, Lessons
from stream_logreg.metrics.accounts import Scorecard
from stream_logreg.metrics.scores import Scores
from stream_logreg.model.model import Model
from stream_logreg.model.stages import ModelResult
from stream_logreg.model.timeline import Timeline
from stream_logreg.replay.river_check import RiverCheck
from stream_logreg.replay.river_peer import RiverPeer
from stream_logreg.replay.thresholds import Thresholds
from stream_logreg.store.format import Snapshot
from stream_logreg.store.provenance import Recognizer


class Candidate:
    def __init__(self, name: str, start: Snapshot, threshold: float, judged: ModelSettings) -> None:
        """`judged` are its settings, but for how the input at hand was sampled."""
        self.judged, self._threshold = judged, threshold
        self.name = name
        self.pipeline, self.provenance = start
        self.model = self.pipeline.model
        self.start_scores()
        self.is_ours = not isinstance(self.model, RiverPeer)
        self.training: list[Scores] = []  # one for each pass after the first
        self.recognizer: Recognizer | None = None
        self.river_check: RiverCheck | None = None
        # A loaded model's base rate is that of other events, and would be too easy to beat. Only
        # one that resumes with events waiting keeps it, since those were scored beside it.
        self._base_rate: Model | None = None
        if self.model.age and not self.pipeline.pending:
            self._base_rate = Model(judged.learning, judged.events)

    def start_scores(self) -> None:
        """Forget what has been scored."""
        self.card = Scorecard(self.judged, self._threshold)
        # With late labels a model takes windows to grow up, and its youth says little of it now.
        is_recent = bool(self.pipeline.join) and not self.model.frozen
        outputs = len(self.judged.events.label)
        self.thresholds = Thresholds(self.judged.learning, outputs, self._threshold, is_recent)

    @property
    def scores(self) -> Scores:
        return self.card.scores

    @property
    def timeline(self) -> Timeline:
        return self.card.timeline

    def observe(
        self, batch: Batch, result: ModelResult, slices: Mapping[str, Indices], judged: Mask
    ) -> None:
        """Only the `judged` rows count in its scores."""
        forecasts = result.forecasts
        if self.river_check:
            self.river_check.add(result.traces)
        if self._base_rate:
            lessons = Lessons.of(self._base_rate.lessons_in(batch))
            bare = Examples.featureless(len(batch), self.model.outputs)._replace(lessons=lessons)
            baselines = self._base_rate.process(bare).baseline_logits
            forecasts = forecasts._replace(baseline_logits=baselines)
        if self.training:  # these events were seen before, so their loss is kept apart
            self.training[-1].add(batch.labels, batch.weights, forecasts)
            return
        if not judged.all():
            batch, forecasts = batch.take(judged), forecasts.take(judged)
            slices = {field: each[judged] for field, each in slices.items()}
        self.card.add(batch, forecasts, slices)
        self.thresholds.add(batch.labels, batch.score_weights, forecasts.logits)
