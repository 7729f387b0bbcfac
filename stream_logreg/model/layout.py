"""The arrays that hold a model, as the kernel sees them."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from stream_logreg.arrays import Floats, Indices, grown
from stream_logreg.compiled import compiled

Rows = NDArray[np.uint64]  # unsigned, which spares a test for a negative index at every use

INTERCEPT = 0  # the intercept is row 0 of the table, a feature whose value is always 1

# State.counters
STEP, ROWS_LEARNED, EVENTS_IN_BATCH = range(3)
# State.totals, for each output
POSITIVE_WEIGHT, NEGATIVE_WEIGHT, LABELS = range(3)
# What is said of an event, for each output. A ticket keeps a copy. The lanes' logits come first.
MIXED, BASELINE, SAID_AT_STEP = -3, -2, -1


class RowSet(NamedTuple):
    """A set of row numbers that can be listed and emptied in time proportional to its size."""

    contains: NDArray[np.bool_]
    members: Indices
    size: Indices  # one number

    @staticmethod
    def empty(capacity: int) -> "RowSet":
        return RowSet(np.zeros(capacity, bool), np.zeros(capacity, np.int64), np.zeros(1, np.int64))

    def grown(self, capacity: int) -> "RowSet":
        return RowSet(grown(self.contains, capacity), grown(self.members, capacity), self.size)

    def extend(self, rows: Indices) -> None:
        new = rows[~self.contains[rows]]
        self.contains[new] = True
        self.members[self.size[0] : self.size[0] + len(new)] = new
        self.size[0] += len(new)

    def drain(self) -> Indices:
        """Empty the set, and return its members in order."""
        rows = np.sort(self.members[: self.size[0]])
        self.contains[rows] = False
        self.size[0] = 0
        return rows


@compiled
def include(rows: RowSet, row: int) -> None:
    if not rows.contains[row]:
        rows.contains[row] = True
        rows.members[rows.size[0]] = row
        rows.size[0] += 1


class State(NamedTuple):
    table: Floats  # [1 + slots, columns]: slot s is row s + 1, laid out as plan.py says
    counters: Indices
    totals: Floats  # [outputs, 3]
    mixers: Floats  # [outputs, lanes + 2, lanes + 1]: see mixing.py
    tickets: Floats  # [tickets, outputs, lanes + 3]
    touched_rows: RowSet  # by the call in progress
    changed_rows: RowSet  # since changes were last taken
    changed_tickets: RowSet
    batch_rows: RowSet  # includes every row with a gradient waiting for its mini-batch's end


class Event(NamedTuple):
    """Room for the event in hand. Its features are the intercept, the numbers, the categories."""

    rows: Rows
    values: Floats  # scaled
    said: Floats  # [outputs, lanes + 3]
    mixing: Floats  # [2, lanes + 1]
