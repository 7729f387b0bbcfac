"""A batch's features in one model's slots, and then as its x."""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from stream_logreg.arrays import Bytes, Floats, Indices
from stream_logreg.events.batch import SCORE, Batch, whole_shares
from stream_logreg.events.event import NO_TICKET

INTERCEPT = 0  # the row of a feature whose value is always 1
_NO_BYTES, _NO_STARTS = np.frombuffer(b"", np.uint8), np.zeros(0, np.int64)


class Lessons(NamedTuple):
    """What each row asks of a model: these columns of a `Batch`."""

    kinds: Indices
    labels: Floats
    weights: Floats
    tickets: Indices
    shares: Floats
    stands_for: Floats
    thinning: Floats

    @classmethod
    def of(cls, batch: Batch) -> Self:
        return cls._make([getattr(batch, name) for name in cls._fields])

    @classmethod
    def none(cls, count: int, outputs: int) -> Self:
        """The rows are only scored."""
        kinds, tickets = np.full(count, SCORE), np.full(count, NO_TICKET)
        labels, shares = np.full((count, outputs), np.nan), whole_shares(count, outputs)
        return cls(kinds, labels, np.ones(count), tickets, shares, np.ones(count), np.ones(count))

    def cut(self, start: int, stop: int) -> Self:
        return type(self)._make([each[start:stop] for each in self])


class Examples(NamedTuple):
    """Features as they are given. A row holds a slot at most once."""

    number_starts: Indices  # row i's numbers are [number_starts[i], number_starts[i + 1])
    number_slots: Indices
    number_values: Floats  # as they came: finite, and at most 1e20 in size
    category_starts: Indices
    category_slots: Indices  # a category's value is 1, and is never scaled
    lessons: Lessons
    slot_count: int  # slots in use once this batch is done
    packed: Bytes = _NO_BYTES
    packed_starts: Indices = _NO_STARTS

    @classmethod
    def featureless(cls, count: int, outputs: int) -> Self:
        starts, slots = np.zeros(count + 1, np.int64), np.zeros(0, np.int64)
        return cls(starts, slots, np.zeros(0), starts, slots, Lessons.none(count, outputs), 0)


class Vectors(NamedTuple):
    """Each event's x, as the model takes it: the intercept's 1, plain features, derived ones."""

    starts: Indices  # event i's entries are [starts[i], starts[i + 1])
    derived_starts: Indices  # where its plain ones end
    rows: NDArray[np.uint64]  # of the model's table, each at most once. Slot s has the row s + 1
    values: Floats
    lessons: Lessons
    slot_count: int
    # The events' features, which tell a value that is new from one that is absent. Or none.
    packed: Bytes = _NO_BYTES
    packed_starts: Indices = _NO_STARTS

    @property
    def events(self) -> int:
        return len(self.derived_starts)

    def cut(self, start: int, stop: int) -> Self:
        return self._replace(
            starts=self.starts[start : stop + 1],
            derived_starts=self.derived_starts[start:stop],
            lessons=self.lessons.cut(start, stop),
            packed_starts=self.packed_starts[start:stop],
        )
