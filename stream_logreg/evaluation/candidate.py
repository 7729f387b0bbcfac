"""One model under evaluation, and what is recorded of it."""

from stream_logreg.errors import SettingError
from stream_logreg.evaluation.drift import Drift
from stream_logreg.evaluation.river_check import TOLERANCE, RiverCheck
from stream_logreg.evaluation.scores import Scores
from stream_logreg.learning.examples import Verdicts
from stream_logreg.pipeline import Batch, Pipeline


class Candidate:
    def __init__(self, name: str, pipeline: Pipeline, threshold: float, check_river: bool) -> None:
        self.name = name
        self.pipeline = pipeline
        self.settings = pipeline.settings.learning
        self.scores = Scores(self.settings, len(pipeline.outputs), threshold)
        self.learned = 0
        self.drift_steps: list[int] = []
        self.training_losses: list[float | None] = []  # one for each pass after the first
        self._drift = Drift(self.settings)
        self._training: Scores | None = None
        self.river_check = None
        if check_river:
            if not RiverCheck.supports(self.settings):
                raise SettingError(
                    "--check-river: river has no twin for FTRL, --l1 or --batch-size above 1"
                )
            self.river_check = RiverCheck(pipeline.model)

    @property
    def agrees_with_river(self) -> bool:
        return self.river_check is None or self.river_check.largest_difference <= TOLERANCE

    def process(self, batch: Batch) -> Verdicts:
        examples = batch.examples
        verdicts = (self.river_check or self.pipeline.model).process(examples)
        (self._training or self.scores).add(examples.labels, examples.weights, verdicts)
        if self._training is None:
            self.learned += batch.learned_count
            self.drift_steps += self._drift.add(examples.labels, examples.weights, verdicts)
        return verdicts

    def end_epoch(self) -> None:
        """What follows has been seen before, so its loss is kept apart as training loss."""
        self.pipeline.model.finish_batch()
        if self._training:
            self.training_losses.append(self._training.summary().loss)
        self._training = Scores(self.settings, len(self.pipeline.outputs))
