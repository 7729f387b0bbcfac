"""What is published of a step besides bare predictions: carried fields, reasons and outcomes."""

import itertools
import logging
from collections.abc import Sequence
from typing import Any

import msgspec
from jiter import from_json

from stream_logreg.events.document import read_document
from stream_logreg.events.fields import as_object, unwrapped
from stream_logreg.events.predictions import Prediction, by_output
from stream_logreg.events.records import Record
from stream_logreg.result import StepResult

log = logging.getLogger(__name__)

DROPPED_COLUMN = "dropped column"  # a header of a table's row, which holds one as JSON
# A field that so many events have lacked, and none has had, is more likely misspelled than rare.
_WARN_AFTER_EVENTS = 200


class Predictions:
    """Makes each step's predictions, with the `--carry` fields, and reasons if the step has any."""

    def __init__(self, threshold: float, carry: Sequence[str] = ()) -> None:
        self._threshold = threshold
        self._carry = carry
        self._unseen, self._count = set(carry), 0

    def of(self, result: StepResult) -> tuple[list[Record], list[Prediction]]:
        records, predictions = result.predictions(self._threshold)
        if self._carry:
            self._add_carried(result, records, predictions)
        if result.published.explanations:
            _add_reasons(result, predictions)
        return records, predictions

    def warn_of_unseen(self) -> None:
        for path in sorted(self._unseen) if self._count else ():
            log.warning("--carry %s: none of the first %d events has it", path, self._count)
        self._unseen.clear()

    def _add_carried(
        self, result: StepResult, records: list[Record], predictions: list[Prediction]
    ) -> None:
        events = result.settings.events
        paths, inside = events.paths, f"{events.features}."
        for record, prediction in zip(records, predictions, strict=True):
            document, carried = read_document(record, paths), {}
            for name, column in () if record.topic else record.headers or ():
                if name == DROPPED_COLUMN and column:
                    document = from_json(column) | document
            for path in self._carry:
                value = find(document, path)
                carried[path] = find(document, inside + path) if value is None else value
            prediction.carried = carried
            if self._unseen:
                self._unseen -= {path for path, value in carried.items() if value is not None}
        self._count += len(records)
        if self._count >= _WARN_AFTER_EVENTS:
            self.warn_of_unseen()


def find(document: dict[str, Any], path: str) -> Any:
    """The value at a dotted path, or None. Unlike `take`, it leaves the document whole.

    >>> [find({"a": '{"b.c": {"int": 1}}'}, path) for path in ("a.b.c", "a.b")]
    [1, None]
    """
    if (value := document.get(path)) is not None:
        return unwrapped(value) if type(value) is dict else value
    dot = path.find(".")
    while dot != -1:
        inner = as_object(document.get(path[:dot]))
        if type(inner) is dict and (value := find(inner, path[dot + 1 :])) is not None:
            return value
        dot = path.find(".", dot + 1)
    return None


def _add_reasons(result: StepResult, predictions: list[Prediction]) -> None:
    outputs, scored = result.settings.events.label, result.batch.scored.tolist()
    columns: list[Sequence[Any]] = list(zip(*result.published.explanations, strict=True))
    if (count := len(outputs)) > 1:
        starts = range(0, len(columns[0]), count)
        columns = [by_output(outputs, (each[at : at + count] for at in starts)) for each in columns]
    own = itertools.compress(zip(*columns, strict=True), scored)
    for prediction, (reasons, intercept) in zip(predictions, own, strict=True):
        prediction.reasons, prediction.intercept = reasons, intercept


def without_extras(prediction: Prediction) -> Prediction:
    """For one that would not fit in a record."""
    unset = dict.fromkeys(("carried", "reasons", "intercept"), msgspec.UNSET)
    return msgspec.structs.replace(prediction, **unset, truncated=True)
