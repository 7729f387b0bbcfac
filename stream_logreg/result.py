"""What one step gives: all that is published, logged, counted or checked is drawn from this."""

import itertools
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

from numpy.typing import NDArray

from stream_logreg.config.model import ModelSettings
from stream_logreg.events.event import Event
from stream_logreg.events.predictions import (
    Outcome,
    Prediction,
    ScoredOutcome,
    ScoredPrediction,
    by_output,
    shown_labels,
)
from stream_logreg.events.records import Record, Rejection
from stream_logreg.features.examples import Batch
from stream_logreg.join.state import JoinOutcome
from stream_logreg.model.challenger import Trial
from stream_logreg.model.ieee import probabilities
from stream_logreg.model.layout import Forecasts
from stream_logreg.model.reasons import Explanation
from stream_logreg.model.trace import Trace


class ModelResult(NamedTuple):
    forecasts: Forecasts
    traces: list[Trace]
    numbers_read_from_text: int
    # For each row, and within it each output, if reasons were asked for
    explanations: Sequence[Explanation] = ()


class StepResult(NamedTuple):
    settings: ModelSettings
    record_count: int
    rejections: list[Rejection]
    events: list[Event]  # those that were accepted, in the order that they came
    join_counts: Counter[JoinOutcome]
    batch: Batch  # what the join made of them: the rows that the models saw
    models: dict[str, ModelResult]
    trials: dict[str, Trial]  # of the challengers, if any row concerned them
    overflowed: list[str]  # the challengers that were dropped

    @property
    def published(self) -> ModelResult:
        return next(iter(self.models.values()))

    def predictions(self, threshold: float) -> tuple[list[Record], list[Prediction]]:
        """One prediction for each event that was scored, beside the record it answers."""
        rows, forecasts = self.batch.scored, self.published.forecasts
        events = list(itertools.compress(self.batch.events, rows.tolist()))
        records = [event.record for event in events if event.record]

        kind: type[Prediction]
        if self.settings.learning.model == "logistic":
            kind, values = Prediction, probabilities(forecasts.logits[rows])
        else:
            kind, values, threshold = ScoredPrediction, forecasts.logits[rows], 0.0
        columns = zip(
            events,
            records,
            self._by_output(values),
            self._by_output((values > threshold).astype(int)),
            shown_labels(self.settings.events.label, events),
            forecasts.steps[rows].tolist(),
            strict=True,
        )
        name = next(iter(self.models))
        return records, [
            kind(event.id, value, decision, label, step, record.partition, record.offset, name)
            for event, record, value, decision, label, step in columns
        ]

    def outcomes(self) -> list[Outcome]:
        """One for each event that was learned, with the forecast that its loss is counted from."""
        rows, forecasts = self.batch.learns, self.published.forecasts
        events = list(itertools.compress(self.batch.events, rows.tolist()))
        is_logistic, logits = self.settings.learning.model == "logistic", forecasts.logits[rows]
        return list(
            map(
                Outcome if is_logistic else ScoredOutcome,
                [event.id for event in events],
                self._by_output(probabilities(logits) if is_logistic else logits),
                shown_labels(self.settings.events.label, events),
                self.batch.weights[rows].tolist(),
                forecasts.steps[rows].tolist(),
            )
        )

    def _by_output(self, table: NDArray[Any]) -> list[Any]:
        names = self.settings.events.label
        return list(table[:, 0].tolist()) if len(names) == 1 else by_output(names, table.tolist())
