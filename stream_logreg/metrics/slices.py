"""Which slice of the stream each event is in, by the value of one field."""

from collections import Counter
from itertools import compress

import numpy as np

from stream_logreg.arrays import Floats, Indices
from stream_logreg.events.batch import LEARN, SCORE, WAIT
from stream_logreg.events.fields import as_scalar, as_text
from stream_logreg.events.packed import unpack
from stream_logreg.events.selection import canonical
from stream_logreg.result import StepResult

MAX_SLICES = 1000
MAX_LIVE_SLICES = 20  # of one field, besides that of all its other values
_HALF_LIFE_LABELS = 20_000
_MAX_VALUE_LENGTH = 100
OTHER, ABSENT = "(other)", "(absent)"


class FieldReader:
    """The field is a dotted path in the event or in its features. It need not be a feature."""

    def __init__(self, field: str) -> None:
        self.field = field
        self._waiting: dict[int, tuple[object, str]] = {}  # ids and values, by ticket

    def values_of(self, result: StepResult) -> list[str]:
        """For each row. Give it each step in turn, and ask each for the field."""
        batch, texts = result.batch, []
        given = iter(
            result.fields[self.field][result.answered].tolist() if len(result.records) else ()
        )
        rows = zip(batch.kinds.tolist(), batch.tickets.tolist(), batch.ids.tolist(), strict=True)
        for row, (kind, ticket, event_id) in enumerate(rows):
            if kind & SCORE:
                value = as_scalar(next(given))
                texts.append(ABSENT if value is None else _text(value))
                if kind & WAIT:
                    self._waiting[ticket] = event_id, texts[-1]
                continue
            if not kind & LEARN:
                texts.append(OTHER)
                continue
            waiting_id, text = self._waiting.pop(ticket, (None, ""))
            texts.append(text if waiting_id == event_id else self._from_features(result, row))
        return texts

    def _from_features(self, result: StepResult, row: int) -> str:
        """For an event that another process scored."""
        name = result.settings.events.feature_name(self.field)
        value = unpack(result.batch.features[row, 0]).get(name)
        value = value[0] if type(value) is list and len(value) == 1 else value
        return OTHER if value is None or type(value) is list else _text(value)


class Slicer:
    """For a replay: each of the first values has a slice."""

    def __init__(self, field: str) -> None:
        self.field = field
        self.values: dict[str, int] = {}  # from 1; slice 0 is all the others
        self._reader = FieldReader(field)

    def slices_of(self, result: StepResult) -> Indices:
        texts = self._reader.values_of(result)
        for text in dict.fromkeys(texts):
            if len(self.values) < MAX_SLICES - 1 and text != OTHER:
                self.values.setdefault(text, len(self.values) + 1)
        return np.array([self.values.get(text, 0) for text in texts], np.int64)


class LiveSlicer:
    """For a stream with no end: the values that are commonest lately have slices.

    A value loses its slice only to one that is twice as common, so that series seldom come and go.
    """

    def __init__(self, field: str) -> None:
        self.values: dict[str, int] = {}  # as a `Slicer`'s
        self._reader = FieldReader(field)
        self._counts: Counter[str] = Counter()
        self._labels = 0  # since the counts were last halved

    def slices_of(self, result: StepResult, sums: Floats) -> Indices:
        """`sums` are by slice. Those of a value that loses its own go to the others'."""
        texts = self._reader.values_of(result)
        learned = list(compress(texts, result.batch.learns.tolist()))
        counts, values = self._counts, self.values
        counts.update(learned)
        outsiders = dict.fromkeys(t for t in learned if t not in values and t != OTHER)
        for text in sorted(outsiders, key=lambda each: -counts[each]):
            place = len(values) + 1
            if place > MAX_LIVE_SLICES:
                rarest = min(values, key=counts.__getitem__)
                if counts[text] <= 2 * counts[rarest] + 1:
                    break
                place = values.pop(rarest)
                sums[0] += sums[place]
                sums[place] = 0
            values[text] = place

        self._labels += len(learned)
        is_aged = self._labels >= _HALF_LIFE_LABELS
        if is_aged or len(counts) > 2 * MAX_SLICES:
            kept = dict(counts.most_common(MAX_SLICES)) | {text: counts[text] for text in values}
            self._counts = Counter({text: count >> is_aged for text, count in kept.items()})
            self._labels *= not is_aged
        return np.array([values.get(text, 0) for text in texts], np.int64)


def _text(value: object) -> str:
    return canonical(as_text(value))[:_MAX_VALUE_LENGTH]
