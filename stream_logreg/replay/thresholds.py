"""What a model would have flagged at other thresholds, in fixed memory.

Labels are counted between round numbers, so a row holds exactly for the threshold that it shows.
"""

import numpy as np
from msgspec import Struct

from stream_logreg.arrays import Floats
from stream_logreg.config.model import LearningSettings
from stream_logreg.model.ieee import probabilities

# Each gets the highest threshold that reaches it, so the rows suit any share of positives.
_RECALLS = np.array([0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99])
# Every number of two digits from 10⁻⁹ to 10⁹
_ROUND = np.array(
    [float(f"{digits}e{power}") for power in range(-10, 8) for digits in range(10, 100)]
)
_LOW = _ROUND[_ROUND <= 0.5]
_PROBABILITIES = np.union1d(_LOW, [round(1 - each, 10) for each in _LOW.tolist()])
_SCORES = np.union1d(-_ROUND, _ROUND)
_PANES, _ENOUGH_OF_A_CLASS = 32, 100


class ThresholdRow(Struct):
    threshold: float  # an event is flagged if its probability or score is above this
    flagged: float  # as a share of the labelled events
    precision: float | None
    recall: float | None
    in_use: bool


class Thresholds:
    def __init__(
        self, settings: LearningSettings, outputs: int, threshold: float, is_recent: bool
    ) -> None:
        """If it `is_recent`, the rows are of the latest third of the events, or of as many more as
        hold enough of each class."""
        self._is_recent, self._count, self._pane_events = is_recent, 0, 1
        self._is_logistic = settings.model == "logistic"
        self._in_use = threshold if self._is_logistic else 0.0
        self._cuts = np.union1d(_PROBABILITIES if self._is_logistic else _SCORES, [self._in_use])
        # A negative that was kept stands for those that were not.
        self._class_weights = np.array([1 / settings.negative_sample_rate, 1.0])
        # By pane, output, label, and the cuts below. Panes double in length as they run out.
        self._weights = np.zeros((_PANES if is_recent else 1, outputs, 2, len(self._cuts) + 1))
        self._labels = np.zeros((len(self._weights), outputs, 2), np.int64)

    def add(self, labels: Floats, weights: Floats, logits: Floats) -> None:
        """Each row is an event that has a label."""
        numbers, self._count = self._count + np.arange(len(labels)), self._count + len(labels)
        while self._is_recent and self._count > _PANES * self._pane_events:
            self._pane_events *= 2
            for each in (self._weights, self._labels):
                each[: _PANES // 2], each[_PANES // 2 :] = each[::2] + each[1::2], 0
        rows, outputs = np.nonzero(~np.isnan(labels))
        panes = numbers[rows] // self._pane_events * self._is_recent
        values, classes = logits[rows, outputs], labels[rows, outputs].astype(int)
        places = np.searchsorted(self._cuts, probabilities(values) if self._is_logistic else values)
        amounts = weights[rows] * self._class_weights[classes]
        np.add.at(self._weights, (panes, outputs, classes, places), amounts)
        np.add.at(self._labels, (panes, outputs, classes), 1)

    @property
    def events(self) -> int:
        """How many the rows are of."""
        return self._count - self._first_pane * self._pane_events

    @property
    def _first_pane(self) -> int:
        fewest = self._labels[::-1].cumsum(axis=0)[::-1].min(axis=(1, 2))
        last_with_enough = max(int((fewest >= _ENOUGH_OF_A_CLASS).sum()) - 1, 0)
        return min(2 * self._count // (3 * self._pane_events), last_with_enough)

    def rows(self, output: int | None = None) -> list[ThresholdRow]:
        """From the highest threshold down. With no output named, all labels are pooled."""
        by_output = self._weights[self._first_pane :].sum(axis=0)
        weights = by_output.sum(axis=0) if output is None else by_output[output]
        above = weights[:, ::-1].cumsum(axis=1)[:, ::-1]
        (negatives, positives), (false, true) = above[:, 0].tolist(), above[:, 1:]
        if not negatives + positives:
            return []
        reaching = (true >= _RECALLS[:, np.newaxis] * positives).sum(axis=1) - 1
        places = {*reaching[reaching >= 0].tolist()} if positives else set()
        places.add(in_use := int(np.searchsorted(self._cuts, self._in_use)))
        rows = []
        for place in sorted(places, reverse=True):
            hits, flagged = float(true[place]), float(true[place] + false[place])
            rows.append(
                ThresholdRow(
                    threshold=float(self._cuts[place]),
                    flagged=flagged / (negatives + positives),
                    precision=hits / flagged if flagged else None,
                    recall=hits / positives if positives else None,
                    in_use=place == in_use,
                )
            )
        return rows
