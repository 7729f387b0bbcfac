"""One model under evaluation, and what is recorded of it."""

from collections import defaultdict
from collections.abc import Callable
from enum import Enum, auto
from typing import TYPE_CHECKING

import numpy as np

from stream_logreg.arrays import Floats, Indices
from stream_logreg.errors import FatalError, SettingError
from stream_logreg.events.event import NO_TICKET
from stream_logreg.features.examples import Examples, Verdicts
from stream_logreg.metrics.drift import Drift
from stream_logreg.metrics.scores import SUMS, Scores
from stream_logreg.metrics.slices import MAX_SLICES
from stream_logreg.metrics.timeline import Timeline, add_at
from stream_logreg.model.model import Model
from stream_logreg.pipeline import Batch
from stream_logreg.store.format import Snapshot
from stream_logreg.store.provenance import Recognizer

if TYPE_CHECKING:
    from stream_logreg.replay.river_check import RiverCheck


class Mode(Enum):
    LEARN = auto()
    CHECK = auto()  # learn, with river repeating every step
    FREEZE = auto()
    RIVER = auto()  # river's own model takes the place of ours


class Candidate:
    def __init__(self, name: str, start: Snapshot, threshold: float, mode: Mode) -> None:
        self.name = name
        self.mode = mode
        self.pipeline, self.provenance = start
        self.settings = self.pipeline.settings.learning
        outputs = len(self.pipeline.outputs)
        self.scores = Scores(self.settings, outputs, threshold)
        self.timeline = Timeline(outputs)
        self.slice_sums: dict[str, Floats] = defaultdict(
            lambda: np.zeros((MAX_SLICES, outputs, len(SUMS)))
        )
        self.drift_alarms: list[int] = []  # each as the number of labelled events before it
        self.blind_guesses = 0  # labelled events scored at step 0, with no prior
        self.training_losses: list[float | None] = []  # one for each pass after the first
        self.recognizer: Recognizer | None = None
        self.river_check: RiverCheck | None = None
        self._drift = Drift(self.settings)
        self._training: Scores | None = None
        self._process = self._processor()
        # A loaded model's base rate is that of other events, and would be too easy to beat. Only
        # one that resumes with events waiting keeps it, since those were scored beside it.
        self._base_rate: Model | None = None
        if self.pipeline.model.step and not (self.pipeline.join and self.pipeline.join.pending):
            self._base_rate = Model(self.settings, outputs)

    @property
    def differs_from_river(self) -> bool:
        return self.river_check is not None and self.river_check.largest_difference > 1e-9

    def process(self, batch: Batch, slices: dict[str, Indices]) -> Verdicts:
        examples = batch.examples
        try:
            verdicts = self._process(examples)
        except FatalError as error:
            raise FatalError(f"{self.name}: {error}") from None
        if self._base_rate:
            none = np.zeros_like(examples.number_starts)
            bare = examples._replace(number_starts=none, category_starts=none, slot_count=0)
            baselines = self._base_rate.process(bare).baseline_logits
            verdicts = verdicts._replace(baseline_logits=baselines)
        terms = (self._training or self.scores).add(examples.labels, examples.weights, verdicts)
        if self._training:
            return verdicts

        rows = batch.labelled_rows
        if self.settings.prior is None and self.settings.model == "logistic":
            self.blind_guesses += int(np.count_nonzero(verdicts.steps[rows] == 0))
        counted = verdicts._replace(steps=self.timeline.count + np.cumsum(rows) - 1)
        self.drift_alarms += self._drift.add(examples.labels, examples.weights, counted)
        terms = terms if rows.all() else terms[rows]
        self.timeline.add(terms)
        for field, indices in slices.items():
            add_at(self.slice_sums[field], indices[rows], terms)
        if self.recognizer:
            self.recognizer.add(batch.events)
        return verdicts

    def end_epoch(self) -> None:
        """What follows has been seen before, so its loss is kept apart as training loss."""
        self.pipeline.model.finish_batch()
        if self._training:
            self.training_losses.append(self._training.summary().loss)
        self._training = Scores(self.settings, len(self.pipeline.outputs))

    def _processor(self) -> Callable[[Examples], Verdicts]:
        # river takes a second to import, so only those who ask for it wait.
        model = self.pipeline.model
        if self.mode is Mode.CHECK:
            from stream_logreg.replay.river_check import RiverCheck

            if not RiverCheck.supports(self.settings):
                raise SettingError(
                    "--check-river: river has no twin for FTRL, --l1, --batch-size above 1,"
                    " or Adaline with no --learning-rate"
                )
            self.river_check = RiverCheck(model)
            return self.river_check.process
        if self.mode is Mode.RIVER:
            from stream_logreg.replay.river_peer import RiverPeer

            return RiverPeer(model).process
        if self.mode is Mode.FREEZE:
            self.pipeline.vocabulary.grows = False
            return lambda examples: model.process(
                examples._replace(
                    labels=np.full_like(examples.labels, np.nan),
                    tickets=np.full_like(examples.tickets, NO_TICKET),
                )
            )
        return model.process
