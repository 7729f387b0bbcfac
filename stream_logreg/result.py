"""What one step gives: all that is published, logged, counted or checked is drawn from this."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from msgspec import UNSET, Raw
from numpy.typing import NDArray

from stream_logreg.arrays import Floats, Indices, Mask, Objects, objects
from stream_logreg.config.model import ModelSettings
from stream_logreg.events.batch import Batch
from stream_logreg.events.event import CARRIED, SERVED, Events
from stream_logreg.events.notes import read_served
from stream_logreg.events.parser import Parsed
from stream_logreg.events.predictions import (
    Outcome,
    Prediction,
    ScoredOutcome,
    ScoredPrediction,
    by_output,
)
from stream_logreg.events.records import NO_RECORDS, NO_TIME, Records, Rejection
from stream_logreg.join.join import Joined
from stream_logreg.model.ieee import probabilities
from stream_logreg.model.stages import ModelResult

_LABELS = objects([None, 0, 1])


class StepResult(NamedTuple):
    settings: ModelSettings
    name: str  # of the published model
    events: Events  # those that were accepted, in the order that they came
    joined: Joined  # what the join made of them, if there is one
    published: ModelResult
    challenged: Mask  # the rows that challengers were given. If there are any:
    challengers: dict[str, ModelResult]
    trials: dict[str, Floats]  # what each added to its timeline
    overflowed: dict[str, str]  # the challengers that were dropped, and why
    # If the events came from records: see `Parsed`.
    records: Records = NO_RECORDS
    rejections: Sequence[Rejection] = ()
    fields: Mapping[str, Objects] = {}
    passed_over: int = 0
    served_by: Objects | None = None  # for each row, the model whose score `serve` gave, if any

    def with_input(self, parsed: Parsed) -> Self:
        rejections = list(parsed.rejections.values())
        return self._replace(
            records=parsed.records,
            rejections=rejections,
            fields=parsed.fields,
            passed_over=len(parsed.passed_over),
        )

    def as_served(self, live_name: str) -> Self:
        """With the scores that this live model's `serve --record` gave, in place of its own. They
        are the ones that were acted on, and so the ones to publish and to judge."""
        if not any(texts := self.joined.notes[:, SERVED]):
            return self
        forecasts, served_by = self.published.forecasts, np.empty(len(texts), object)
        logits, steps = forecasts.logits.copy(), forecasts.steps.copy()
        ours = live_name, self.settings.learning.model, logits.shape[1]
        for row in np.flatnonzero(texts).tolist():
            served = read_served(texts[row])
            if (served.name, served.kind, len(served.logits)) == ours:
                logits[row], steps[row], served_by[row] = served.logits, served.step, served.model
        published = self.published._replace(
            forecasts=forecasts._replace(logits=logits, steps=steps)
        )
        return self._replace(published=published, served_by=served_by)

    @property
    def batch(self) -> Batch:
        return self.joined.batch

    @property
    def answered(self) -> Indices:
        """For each prediction, the place of its record."""
        return self.events.places[self.batch.events[self.batch.scored]]

    def predictions(self, threshold: float) -> list[Prediction]:
        """One for each event that was scored."""
        rows, forecasts, places = self.batch.scored, self.published.forecasts, self.answered
        kind: type[Prediction]
        if self.settings.learning.model == "logistic":
            kind, values = Prediction, probabilities(forecasts.logits[rows])
        else:
            kind, values, threshold = ScoredPrediction, forecasts.logits[rows], 0.0
        events = self.batch.events[rows]
        return list(
            map(
                kind,
                self.events.ids[events].tolist(),
                self._by_output(values),
                self._by_output((values > threshold).astype(int)),
                self._shown(self.events.labels[events]),
                forecasts.steps[rows].tolist(),
                self.records.partitions[places].tolist(),
                self.records.offsets[places].tolist(),
                self.models(rows, self.name),
            )
        )

    def outcomes(self) -> list[Outcome]:
        """One for each event that was learned, with the forecast that its loss is counted from."""
        rows, forecasts = self.batch.learns, self.published.forecasts
        is_logistic, logits = self.settings.learning.model == "logistic", forecasts.logits[rows]
        times_ms, carried = self.joined.times_ms[rows], self.joined.notes[rows, CARRIED].tolist()
        return list(
            map(
                Outcome if is_logistic else ScoredOutcome,
                self.batch.ids[rows].tolist(),
                self._by_output(probabilities(logits) if is_logistic else logits),
                self._shown(self.batch.labels[rows]),
                self.batch.score_weights[rows].tolist(),
                forecasts.steps[rows].tolist(),
                np.where(times_ms == NO_TIME, None, times_ms).tolist(),  # type: ignore[call-overload]
                self.models(rows, UNSET),
                [Raw(each) if each else UNSET for each in carried],
            )
        )

    def models(self, rows: Mask, otherwise: object) -> list[Any]:
        """For each of these rows, the model whose score `serve` gave."""
        if self.served_by is None:
            return [otherwise] * int(np.count_nonzero(rows))
        return [otherwise if each is None else each for each in self.served_by[rows].tolist()]

    def _shown(self, labels: Floats) -> list[Any]:
        return self._by_output(_LABELS[(labels >= 0).astype(int) + (labels > 0)])

    def _by_output(self, table: NDArray[Any]) -> list[Any]:
        names = self.settings.events.label
        return list(table[:, 0].tolist()) if len(names) == 1 else by_output(names, table.tolist())
