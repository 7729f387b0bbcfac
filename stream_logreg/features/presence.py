"""How often each field had a value in the events that a model learned. It changes no prediction.

Events are sampled at gaps that grow with the model's age, so the cost soon vanishes, and the sample
always spreads over the model's life. Which are sampled depends only on their order.
"""

from collections.abc import Container
from typing import Any, Self

import numpy as np
from msgspec import Struct, structs

from stream_logreg.events.flatten import unpack
from stream_logreg.features.examples import Batch

MAX_FIELDS = 2000  # others get their turn when rare ones are forgotten
_FIRST_GAP, _GAP_DIVISOR = 4, 128
_MOST_SAMPLES, _FEWEST_SAMPLES = 128, 32


def values_in(packed: bytes) -> dict[str, Any]:
    """An event's fields, but for those that are null or empty."""
    return {field: value for field, value in unpack(packed).items() if value or value == 0}


class Presence(Struct, frozen=True, forbid_unknown_fields=True):
    learned: int = 0
    due: int = 0  # how many events precede the next sample
    samples: int = 0
    hits: dict[str, int] = {}
    too_early: dict[str, int] = {}  # the samples before each field first came

    def shares(self) -> dict[str, float]:
        """Of the events since each field first came, for those that have been there a while."""
        trials = {field: self.samples - early for field, early in self.too_early.items()}
        return {f: min(1.0, self.hits[f] / n) for f, n in trials.items() if n >= _FEWEST_SAMPLES}

    def after(self, batch: Batch) -> Self:
        learned = self.learned + int(np.count_nonzero(batch.learns))
        if learned <= self.due:
            return self if learned == self.learned else structs.replace(self, learned=learned)
        rows, due, samples = np.flatnonzero(batch.learns), self.due, self.samples
        hits, too_early = dict(self.hits), dict(self.too_early)
        while due < learned:
            for field in values_in(batch.events[rows[due - self.learned]].features or b""):
                if field in hits:
                    hits[field] += 1
                elif len(hits) < MAX_FIELDS:
                    hits[field], too_early[field] = 1, samples
            # An even gap alone would see only one of two kinds of event that come in turn.
            due += _FIRST_GAP + due // _GAP_DIVISOR + samples * samples % 11 % 4
            samples += 1
            if samples == _MOST_SAMPLES:
                samples, hits = samples // 2, {f: n // 2 for f, n in hits.items() if n > 1}
                too_early = {field: too_early[field] // 2 for field in hits}
        return type(self)(learned, due, samples, hits, too_early)

    def among(self, fields: Container[object]) -> Self:
        hits = {field: count for field, count in self.hits.items() if field in fields}
        return structs.replace(self, hits=hits, too_early={f: self.too_early[f] for f in hits})
