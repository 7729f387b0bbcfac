"""The step that the service, `run FILE` and `replay` share.

    records → events → (label join) → examples → predict, learn → predictions

It touches no socket, file, clock or metrics library. Its result depends only on the order of the
records, never on where batches were cut or when state was saved.
"""

import itertools
from collections import Counter
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from stream_logreg.config.model import ModelSettings
from stream_logreg.events.event import NO_TICKET, Event
from stream_logreg.events.parser import Parser
from stream_logreg.events.predictions import Prediction, ScoredPrediction, by_output, shown_labels
from stream_logreg.events.records import Record, Rejection
from stream_logreg.features.examples import Examples, Verdicts
from stream_logreg.features.vocabulary import Vocabulary
from stream_logreg.join.join import JoinOutcome, JoinState, LabelJoin
from stream_logreg.model.model import Model, probabilities


class Batch(NamedTuple):
    """Records made ready for a model. Row i of `examples` is `events[i]`."""

    record_count: int
    events: list[Event]
    examples: Examples
    rejections: list[Rejection]
    join_counts: Counter[JoinOutcome]
    numbers_read_from_text: int

    @property
    def labelled_rows(self) -> NDArray[np.bool_]:
        return ~np.asarray(np.isnan(self.examples.labels).all(axis=1))

    @property
    def scored_rows(self) -> NDArray[np.bool_]:
        """The rows that need a prediction: all but those that bring a waiting event its label."""
        rows: NDArray[np.bool_] = ~self.labelled_rows | (self.examples.tickets == NO_TICKET)
        return rows


class Outcome(NamedTuple):
    batch: Batch
    verdicts: Verdicts


class State(NamedTuple):
    """What changed in a pipeline. A snapshot is the change from an empty one."""

    names: bytes
    arrays: dict[str, NDArray[Any]]
    join: JoinState | None


class Pipeline:
    def __init__(self, settings: ModelSettings) -> None:
        self.settings = settings
        self.outputs = settings.events.label
        self.parser = Parser(settings)
        self.join = (
            LabelJoin(settings.join, len(self.outputs)) if settings.join.label_window else None
        )
        self.vocabulary = Vocabulary(settings.events.max_features)
        self.model = Model(settings.learning, len(self.outputs))

    def step(
        self, records: list[Record], process: Callable[[Examples], Verdicts] | None = None
    ) -> Outcome:
        """`process` stands in for the model's own, so that a check can watch it work."""
        batch = self.prepare(records)
        return Outcome(batch, (process or self.model.process)(batch.examples))

    def prepare(self, records: list[Record]) -> Batch:
        """The first half of the step. Models that read events alike can share it."""
        events, rejections = self.parser.parse_all(records)
        events, join_counts = self.join.process(events) if self.join else (events, Counter())
        return self._batch(len(records), events, rejections, join_counts)

    def prepare_end(self) -> Batch:
        """The events whose windows close because the stream is over for good."""
        events, join_counts = self.join.finish() if self.join else ([], Counter())
        return self._batch(0, events, [], join_counts)

    def score(self, events: list[Event]) -> Outcome:
        """Predict for events that have features, and change nothing."""
        for event in events:
            event.learns = False
        return self.step_events(events)

    def step_events(self, events: list[Event]) -> Outcome:
        """The step for events that are parsed already, and need no join."""
        batch = self._batch(len(events), events, [], Counter())
        return Outcome(batch, self.model.process(batch.examples))

    def _batch(
        self,
        record_count: int,
        events: list[Event],
        rejections: list[Rejection],
        join_counts: Counter[JoinOutcome],
    ) -> Batch:
        examples, from_text = self.vocabulary.examples(events, len(self.outputs))
        return Batch(record_count, events, examples, rejections, join_counts, from_text)

    def predictions(
        self, outcome: Outcome, threshold: float
    ) -> tuple[list[Record], list[Prediction]]:
        """One prediction for each event that was scored, beside the record it answers."""
        events, logits, steps = (
            outcome.batch.events,
            outcome.verdicts.logits,
            outcome.verdicts.steps,
        )
        if self.join:
            rows = outcome.batch.scored_rows
            events, logits, steps = (
                list(itertools.compress(events, rows)),
                logits[rows],
                steps[rows],
            )
        records = [event.record for event in events if event.record]

        kind: type[Prediction]
        if self.settings.learning.model == "logistic":
            kind, values = Prediction, probabilities(logits)
        else:
            kind, values, threshold = ScoredPrediction, logits, 0.0
        columns = zip(
            events,
            records,
            self._by_output(values),
            self._by_output((values > threshold).astype(int)),
            shown_labels(self.outputs, events),
            steps.tolist(),
            strict=True,
        )
        return records, [
            kind(event.id, value, decision, label, step, record.partition, record.offset)
            for event, record, value, decision, label, step in columns
        ]

    def _by_output(self, table: NDArray[Any]) -> list[Any]:
        if len(self.outputs) == 1:
            return list(table[:, 0].tolist())
        return by_output(self.outputs, table.tolist())

    def snapshot(self) -> State:
        join = self.join.snapshot() if self.join else None
        return State(self.vocabulary.snapshot(), self.model.snapshot(), join)

    def forget_waiting_events(self) -> None:
        """For a model that goes on elsewhere in the input, where their labels will not come."""
        if self.join:
            self.join = LabelJoin(self.settings.join, len(self.outputs))

    def take_changes(self) -> State:
        """All that changed since the last call, or since `apply`."""
        join = self.join.take_changes() if self.join else None
        return State(self.vocabulary.take_changes(), self.model.take_changes(), join)

    def apply(self, state: State) -> None:
        self.vocabulary.apply(state.names)
        self.model.apply(state.arrays)
        if self.join and state.join:
            self.join.apply(state.join)
