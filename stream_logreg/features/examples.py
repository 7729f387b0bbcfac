"""A batch of events as flat arrays: for any model, then in one model's slots, then as its x.

What a row asks of a model:

| labels  | ticket | meaning                                                       |
|---------|--------|---------------------------------------------------------------|
| some    | none   | predict, then learn                                           |
| all NaN | none   | predict                                                       |
| all NaN | set    | predict, and keep the forecast under the ticket               |
| some    | set    | learn; the ticket's forecast is the one that is judged        |

A ticket is a small number that a waiting event holds. It is used again, even within one batch.
"""

import itertools
import math
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from stream_logreg.arrays import Bytes, Floats, Indices
from stream_logreg.events.event import NO_TICKET, Event

INTERCEPT = 0  # the row of a feature whose value is always 1
_NO_BYTES, _NO_STARTS = np.frombuffer(b"", np.uint8), np.zeros(0, np.int64)
_NO_FEATURES = b"\x80"  # an empty map, so that every row has one


class Batch(NamedTuple):
    """Row i is `events[i]`, in stream order."""

    events: list[Event]
    packed: bytes  # their features, one after another
    learns: NDArray[np.bool_]
    labels: Floats  # [rows, outputs]: 1, 0, or NaN where absent
    weights: Floats  # in (0, 1e9] for a row that learns
    tickets: Indices

    @classmethod
    def of(cls, events: list[Event], outputs: int) -> Self:
        absent = (math.nan,) * outputs
        labels = [event.labels or absent if event.learns else absent for event in events]
        return cls(
            events,
            packed=b"".join([event.features or _NO_FEATURES for event in events]),
            learns=np.array([event.learns for event in events], bool),
            labels=np.fromiter(itertools.chain.from_iterable(labels), float).reshape(
                len(events), outputs
            ),
            weights=np.array([event.weight for event in events], float),
            tickets=np.array([event.ticket for event in events], np.int64),
        )

    @property
    def scored(self) -> NDArray[np.bool_]:
        """The rows that need a prediction: all but those that bring a waiting event its label."""
        return np.asarray(~self.learns | (self.tickets == NO_TICKET))

    def packed_arrays(self) -> tuple[Bytes, Indices]:
        """`packed`, and where each row's features start in it."""
        lengths = np.array([len(event.features or b"") for event in self.events], np.int64)
        return np.frombuffer(self.packed, np.uint8), lengths.cumsum() - lengths

    def only_to_score(self) -> Self:
        return self._replace(
            learns=np.zeros_like(self.learns),
            labels=np.full_like(self.labels, np.nan),
            tickets=np.full_like(self.tickets, NO_TICKET),
        )


class Examples(NamedTuple):
    """Features as they are given. A row holds a slot at most once."""

    number_starts: Indices  # row i's numbers are [number_starts[i], number_starts[i + 1])
    number_slots: Indices
    number_values: Floats  # as they came: finite, and at most 1e20 in size
    category_starts: Indices
    category_slots: Indices  # a category's value is 1, and is never scaled
    labels: Floats
    weights: Floats
    tickets: Indices
    slot_count: int  # slots in use once this batch is done
    packed: Bytes = _NO_BYTES
    packed_starts: Indices = _NO_STARTS

    @classmethod
    def featureless(cls, count: int, outputs: int) -> Self:
        starts, slots = np.zeros(count + 1, np.int64), np.zeros(0, np.int64)
        labels, tickets = np.full((count, outputs), np.nan), np.full(count, NO_TICKET)
        return cls(starts, slots, np.zeros(0), starts, slots, labels, np.ones(count), tickets, 0)


class Vectors(NamedTuple):
    """Each event's x, as the model takes it: the intercept's 1, plain features, derived ones."""

    starts: Indices  # event i's entries are [starts[i], starts[i + 1])
    derived_starts: Indices  # where its plain ones end
    rows: NDArray[np.uint64]  # of the model's table, each at most once. Slot s has the row s + 1
    values: Floats
    labels: Floats
    weights: Floats
    tickets: Indices
    slot_count: int
    # The events' features, which tell a value that is new from one that is absent. Or none.
    packed: Bytes = _NO_BYTES
    packed_starts: Indices = _NO_STARTS

    def cut(self, start: int, stop: int) -> Self:
        return self._replace(
            starts=self.starts[start : stop + 1],
            derived_starts=self.derived_starts[start:stop],
            labels=self.labels[start:stop],
            weights=self.weights[start:stop],
            tickets=self.tickets[start:stop],
            packed_starts=self.packed_starts[start:stop],
        )
