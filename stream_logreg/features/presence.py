"""How often each field had a value in the events that a model learned, and of what kind. It changes
no prediction.

Events are sampled at gaps that grow with the model's age, so the cost soon vanishes, and the sample
always spreads over the model's life. Which are sampled depends only on their order.
"""

import math
from collections.abc import Container
from typing import Any, Self

import numpy as np
from msgspec import Struct, structs

from stream_logreg.events.batch import Batch, begins
from stream_logreg.events.packed import unpack
from stream_logreg.events.words import TEXT_MARK
from stream_logreg.features.derived.profile import rough_log
from stream_logreg.features.derived.text import read_number

MAX_TALLIED_FIELDS = 2000  # others get their turn when rare ones are forgotten
_FIRST_GAP, _GAP_DIVISOR = 4, 128
_MAX_SAMPLES, _MIN_SAMPLES = 128, 32
_RARE_SHARE = 0.02
_MAX_CODE = 59  # a whole number up to this may be a flag, a count, or a part of a time
_SPACES = " \t\n\v\f\r"
_BLANKS = _SPACES + TEXT_MARK


def values_in(packed: bytes) -> dict[str, Any]:
    """An event's fields as a model that derives reads them: a flag or a number in quotes is a
    float, and what is null, empty or blank is left out."""
    values = ((field, _read(value)) for field, value in unpack(packed).items())
    return {field: value for field, value in values if value is not None}


def _read(value: Any) -> Any:
    if type(value) is list:
        return value if any(token.strip(_SPACES) for token in value) else None
    if type(value) is not str:
        return None if value is None else float(value)
    if not (text := value.strip(_SPACES)).strip(_BLANKS):
        return None
    spelling = np.frombuffer(text.encode(), np.uint8)
    number = read_number(spelling, 0, len(spelling))
    return text if math.isnan(number) else number


def log2_size(number: float) -> float:
    """Of any number but 0, as a profile takes it."""
    return float(rough_log(abs(number)))


class Tally(Struct, frozen=True, array_like=True, gc=False):
    """Of one field's sampled values."""

    too_early: int = 0  # the samples before it first came
    hits: int = 0
    texts: float = 0.0
    zeros: float = 0.0
    sized: float = 0.0  # the other numbers
    measures: float = 0.0  # those of them that are no codes
    log_sum: float = 0.0  # of their sizes

    def after(self, value: Any) -> Self:
        early, hits, texts, zeros, sized, measures, log_sum = structs.astuple(self)
        if type(value) is not float:
            texts += 1
        elif value == 0:
            zeros += 1
        else:
            sized, log_sum = sized + 1, log_sum + log2_size(value)
            measures += not (value.is_integer() and 0 < value <= _MAX_CODE)
        return type(self)(early, hits + 1, texts, zeros, sized, measures, log_sum)

    def halved(self) -> Self:
        early, hits, *sums = structs.astuple(self)
        return type(self)(early // 2, hits // 2, *(each / 2 for each in sums))

    def counts(self, value: Any) -> bool:
        """Whether a value makes the field present. Text does not where the model learned numbers,
        nor does 0 where it learned a measure that is hardly ever 0."""
        rare = _RARE_SHARE * self.hits
        if type(value) is not float:
            return value is not None and self.texts >= rare
        return value != 0 or self.zeros >= rare or self.measures < rare

    @property
    def log_mean(self) -> float | None:
        return self.log_sum / self.sized if self.sized >= _MIN_SAMPLES / 2 else None


class Presence(Struct, frozen=True, forbid_unknown_fields=True):
    learned: int = 0
    due: int = 0  # how many events precede the next sample
    samples: int = 0
    tallies: dict[str, Tally] = {}

    def shares(self) -> dict[str, float]:
        """Of the events since each field first came, for those that have been there a while."""
        return {
            field: min(1.0, tally.hits / trials)
            for field, tally in self.tallies.items()
            if (trials := self.samples - tally.too_early) >= _MIN_SAMPLES
        }

    def after(self, batch: Batch) -> Self:
        is_new = begins(batch.kinds)
        learned = self.learned + int(np.count_nonzero(is_new))
        if learned <= self.due:
            return self if learned == self.learned else structs.replace(self, learned=learned)
        rows, due, samples = np.flatnonzero(is_new), self.due, self.samples
        tallies = dict(self.tallies)
        while due < learned:
            packed = batch.features[rows[due - self.learned], 0]
            for field, value in values_in(packed).items():
                if field in tallies or len(tallies) < MAX_TALLIED_FIELDS:
                    tallies[field] = (tallies.get(field) or Tally(samples)).after(value)
            due += _FIRST_GAP + due // _GAP_DIVISOR + _jitter(samples)
            samples += 1
            if samples == _MAX_SAMPLES:
                samples //= 2
                tallies = {field: each.halved() for field, each in tallies.items() if each.hits > 1}
        return type(self)(learned, due, samples, tallies)

    def among(self, fields: Container[object]) -> Self:
        tallies = {field: each for field, each in self.tallies.items() if field in fields}
        return structs.replace(self, tallies=tallies)


def _jitter(sample: int) -> int:
    """From 0 to 3. An even gap would see only one of two kinds of event that come in turn."""
    return sample * sample % 11 % 4
