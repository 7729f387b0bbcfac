"""What is published of a step besides bare predictions: carried fields, reasons and outcomes."""

import itertools
import logging
from collections.abc import Sequence
from typing import Any

from stream_logreg.events.predictions import Prediction, by_output
from stream_logreg.result import StepResult

log = logging.getLogger(__name__)

# A field that so many events have lacked, and none has had, is more likely misspelled than rare.
_WARN_AFTER_EVENTS = 200


class PredictionMaker:
    """Makes each step's predictions, with the `--carry` fields, and reasons if the step has any."""

    def __init__(self, threshold: float, carry: Sequence[str] = ()) -> None:
        self._threshold = threshold
        self.carry = carry
        self._unseen, self._count = set(carry), 0

    def of(self, result: StepResult) -> list[Prediction]:
        """The step must have been asked for the `carry` fields."""
        predictions = result.predictions(self._threshold)
        if self.carry and predictions:
            self._add_carried(result, predictions)
        if result.published.explanations:
            _add_reasons(result, predictions)
        return predictions

    def warn_of_unseen(self) -> None:
        for path in sorted(self._unseen) if self._count else ():
            log.warning("--carry %s: none of the first %d events has it", path, self._count)
        self._unseen.clear()

    def _add_carried(self, result: StepResult, predictions: list[Prediction]) -> None:
        columns = {path: result.fields[path][result.answered].tolist() for path in self.carry}
        for prediction, values in zip(
            predictions, zip(*columns.values(), strict=True), strict=True
        ):
            prediction.carried = dict(zip(columns, values, strict=True))
        self._unseen = {
            path for path in self._unseen if columns[path].count(None) == len(predictions)
        }
        self._count += len(predictions)
        if self._count >= _WARN_AFTER_EVENTS:
            self.warn_of_unseen()


def _add_reasons(result: StepResult, predictions: list[Prediction]) -> None:
    outputs, scored = result.settings.events.label, result.batch.scored.tolist()
    columns: list[Sequence[Any]] = list(zip(*result.published.explanations, strict=True))
    if (count := len(outputs)) > 1:
        starts = range(0, len(columns[0]), count)
        columns = [by_output(outputs, (each[at : at + count] for at in starts)) for each in columns]
    own = itertools.compress(zip(*columns, strict=True), scored)
    for prediction, (reasons, intercept) in zip(predictions, own, strict=True):
        prediction.reasons, prediction.intercept = reasons, intercept
