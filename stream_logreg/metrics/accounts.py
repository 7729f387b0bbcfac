"""What is counted of each step's result. The service exports these, and a replay reports them."""

from collections import Counter, defaultdict
from collections.abc import Mapping

import numpy as np

from stream_logreg.arrays import Floats, Indices
from stream_logreg.config.model import ModelSettings
from stream_logreg.events.batch import Batch
from stream_logreg.events.records import Reason, Record, Rejection
from stream_logreg.join.turn import JoinOutcome
from stream_logreg.metrics.drift import Drift
from stream_logreg.metrics.scores import SUMS, Scores
from stream_logreg.metrics.slices import MAX_SLICES
from stream_logreg.model.layout import Forecasts
from stream_logreg.model.timeline import Timeline, add_at
from stream_logreg.result import StepResult


class Counts:
    """Of the input, apart from any model."""

    def __init__(self) -> None:
        self.events = self.predictions = self.learned = self.numbers_read_from_text = 0
        self.passed_over = 0  # of the records, by --where and --labels-where
        self.join_labels = 0  # that came to a join, with or without their events
        self.rejected: Counter[Reason] = Counter()
        self.join: Counter[JoinOutcome] = Counter()
        # Under --labels-time: "in time", "late" or "untimed".
        self.own_positives: Counter[str] = Counter()
        # These explain a run that learned nothing.
        self.first_rejections: dict[Reason, Rejection] = {}
        self.first_accepted: Record | None = None
        self.saw_label = False

    @property
    def has_seen_a_window_close(self) -> bool:
        return bool(self.join[JoinOutcome.UNMATCHED] or self.join[JoinOutcome.EXPIRED])

    def add(self, result: StepResult) -> None:
        events = result.joined.finished(result.events)
        self.events += len(result.records)
        self.passed_over += result.passed_over
        self.predictions += int(result.batch.scored.sum())
        self.learned += int(result.batch.learns.sum())
        self.numbers_read_from_text += result.published.numbers_read_from_text
        self.join += result.joined.counts
        if result.settings.join.label_window:
            self.join_labels += sum([each is not None for each in events.ids[events.has_labels]])
        if (join := result.settings.join).own_label_time and join.label_window:
            own = events.take(events.has_features & (events.labels == 1).any(axis=1))
            is_late = own.known_ms > own.times_ms + join.label_window.total_seconds() * 1000
            kinds = np.select([own.known_ms == 0, is_late], ["untimed", "late"], "in time")
            self.own_positives.update(kinds.tolist())
        for rejection in result.rejections:
            self.rejected[rejection.reason] += 1
            self.first_rejections.setdefault(rejection.reason, rejection)
        if self.first_accepted is None and len(answered := result.answered):
            self.first_accepted = result.records[int(answered[0])]
        self.saw_label = self.saw_label or bool(
            (events.has_labels & events.has_features).any() or result.batch.learns.any()
        )


class Scorecard:
    """Of one model's forecasts."""

    def __init__(self, settings: ModelSettings, threshold: float) -> None:
        learning, outputs = settings.learning, len(settings.events.label)
        self.scores = Scores(learning, outputs, threshold)
        self.timeline = Timeline(outputs, len(SUMS))
        self.slice_sums: dict[str, Floats] = defaultdict(
            lambda: np.zeros((MAX_SLICES, outputs, len(SUMS)))
        )
        self.drift_alarms: list[int] = []  # each as the number of labelled events before it
        self.positive_labels = np.zeros(outputs, np.int64)  # whatever their weights
        self._drift = Drift(learning)

    def add(self, batch: Batch, forecasts: Forecasts, slices: Mapping[str, Indices]) -> list[int]:
        """`slices` has each row's slice, by field. Returns, for each drift alarm, how many of
        the batch's events were learned from there on."""
        rows = batch.learns
        terms = self.scores.add(batch.labels, batch.score_weights, forecasts)
        alarms = self._drift.add(batch.labels, forecasts.logits)
        self.drift_alarms += [self.timeline.count + int(rows[:row].sum()) for row in alarms]
        self.positive_labels += (batch.labels == 1).sum(axis=0)
        terms = terms if rows.all() else terms[rows]
        self.timeline.add(terms)
        for field, indices in slices.items():
            add_at(self.slice_sums[field], indices[rows], terms)
        return [int(rows[row:].sum()) for row in alarms]
