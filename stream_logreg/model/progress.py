"""How much of each waiting event one model has learned, and so what each of a join's rows asks of
it. Each model keeps its own account, so it gives an event one say, whenever it was added or
changed."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from stream_logreg.arrays import Floats, Indices, Mask, grown
from stream_logreg.compiled import compiled, entry_point
from stream_logreg.events.batch import AFTER, BEFORE, CONTINUED, LEARN, SHARE, TEACHES, WAIT, Batch
from stream_logreg.events.event import NO_TICKET
from stream_logreg.events.packed import NO_FEATURES
from stream_logreg.features.examples import Lessons

IDLE = 0  # the kind of a row that asks nothing of this model
_SCALE_MEMORY = 512.0  # events


class Progress(NamedTuple):
    learned_shares: Floats  # [tickets, outputs]. Short of the close, 1 is a positive
    has_begun: Mask  # [tickets]
    shared_ages: Indices  # [tickets]: the model's age at its last share, which the loop notes
    # How many events one has lately stood for. Steps are relative to it, since a sample knows no
    # more than its own events do.
    scale: Floats  # [2]: that, and how many events it is the mean of

    @classmethod
    def new(cls, outputs: int) -> Self:
        return cls(
            np.zeros((0, outputs)),
            np.zeros(0, np.bool_),
            np.zeros(0, np.int64),
            np.array([1.0, 0.0]),
        )

    def first(self, tickets: int) -> Self:
        return self._with(lambda each: each[:tickets])

    def with_room(self, tickets: int) -> Self:
        return self._with(lambda each: grown(each, tickets))

    def moved(self, former: Indices, present: Indices) -> Self:
        """For another join, in which the events of these tickets have those."""

        def move(by_ticket: NDArray[Any]) -> NDArray[Any]:
            new = np.zeros_like(by_ticket)
            new[present] = by_ticket[former]
            return new

        return self._with(move)

    def _with(self, change: Callable[[NDArray[Any]], NDArray[Any]]) -> Self:
        shares, has_begun, ages = map(
            change, (self.learned_shares, self.has_begun, self.shared_ages)
        )
        return type(self)(shares, has_begun, ages, self.scale)

    def advance(self, batch: Batch, learns_early: bool) -> Batch:
        """The batch as this model must now learn it. There must be room for its tickets."""
        rows = Lessons._make([each.copy() for each in Lessons.of(batch)])
        _advance(self, rows, learns_early)
        features = batch.features
        if (is_idle := rows.kinds == IDLE).any():
            features = features.copy()
            features[is_idle] = NO_FEATURES
        return replace(batch, features=features, **rows._asdict())


@entry_point
def _advance(progress: Progress, rows: Lessons, learns_early: bool) -> None:
    for row, ticket in enumerate(rows.tickets):
        if ticket == NO_TICKET:
            continue
        if rows.kinds[row] & WAIT:
            progress.learned_shares[ticket], progress.has_begun[ticket] = 0.0, False
        if not rows.kinds[row] & TEACHES:
            continue
        size = _take_shares(progress.learned_shares[ticket], rows, row, learns_early)
        if rows.kinds[row] & SHARE and not size:
            rows.kinds[row] = IDLE
            continue
        rows.kinds[row] |= CONTINUED * progress.has_begun[ticket]
        progress.has_begun[ticket] = True
        progress.scale[1] = min(progress.scale[1] + size, _SCALE_MEMORY)
        if size:
            progress.scale[0] += (
                (rows.stands_for[row] - progress.scale[0]) * size / progress.scale[1]
            )
        rows.stands_for[row] /= progress.scale[0]
        rows.thinning[row] /= progress.scale[0]


@compiled
def _take_shares(learned: Floats, rows: Lessons, row: int, learns_early: bool) -> float:
    """Fill in the row's shares and labels. Returns the largest share."""
    size = 0.0
    for output, before in enumerate(learned):
        after = rows.shares[row, output, AFTER]
        if not rows.kinds[row] & LEARN:
            if after and not (learns_early and after > before):
                after = before
            is_positive = max(before, after) == 1
            rows.labels[row, output] = math.nan if after == before else 1.0 * is_positive
        rows.shares[row, output, BEFORE], rows.shares[row, output, AFTER] = before, after
        learned[output], size = after, max(size, abs(after - before))
    return size
