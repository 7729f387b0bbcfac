"""The rows that models are given: each asks for a prediction, or brings a label, or both."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from stream_logreg.arrays import Bytes, Floats, Indices, Mask, Objects, Table
from stream_logreg.buffers import joined
from stream_logreg.events.event import NO_TICKET, Events

# A row's kind is a sum of these:
#
#     SCORE                        predict, and change nothing
#     SCORE | NEW_EVENT            predict, and then count the event in its entities' histories
#     SCORE | NEW_EVENT | LEARN    and learn it
#     SCORE | NEW_EVENT | WAIT     or keep the forecast under the ticket
#     LEARN                        learn; the ticket's forecast is the one that is judged
#     REPORT                       count a positive whose event waits on. The row has no features
SCORE, LEARN, WAIT, NEW_EVENT, REPORT = 1, 2, 4, 8, 16


@dataclass(frozen=True, eq=False)
class Batch(Table):
    """In stream order. A ticket is a small number that a waiting event holds. It is used again,
    even within one batch."""

    kinds: Indices
    events: Indices  # each one's place among the step's events, unless it came in an earlier step
    ids: Objects
    features: Objects  # [rows, views]. A model reads the first
    labels: Floats  # [rows, outputs]: 1, 0, or NaN where absent or not learned
    weights: Floats  # in (0, 1e9] for a row that learns
    tickets: Indices
    reports: Indices  # [rows, 2]: for a report, its event's ticket and the output. Else `NO_TICKET`

    @classmethod
    def of(cls, events: Events) -> Self:
        """With no join, each event is scored, and learned at once if it teaches."""
        learns = events.has_labels & (events.weights > 0)
        labels = np.where(learns[:, np.newaxis], events.labels, np.nan)
        count, kinds = len(learns), SCORE + NEW_EVENT + LEARN * learns
        places, of_join = np.arange(count), (np.full(n, NO_TICKET) for n in (count, (count, 2)))
        return cls(kinds, places, events.ids, events.features, labels, events.weights, *of_join)

    @property
    def scored(self) -> Mask:
        return (self.kinds & SCORE).astype(bool)

    @property
    def learns(self) -> Mask:
        return (self.kinds & LEARN).astype(bool)

    @property
    def teaches_or_waits(self) -> Mask:
        """The rows whose features the state log holds."""
        return (self.kinds & (LEARN | WAIT)).astype(bool)

    def packed(self) -> tuple[Bytes, Indices]:
        """The rows' features in one buffer, and where each starts."""
        packed, starts = joined(self.features[:, 0].tolist())
        return packed, starts[:-1]

    def in_view(self, view: int) -> Self:
        return replace(self, features=self.features[:, view:]) if view else self

    def only_to_score(self) -> Self:
        kinds, tickets = np.full(len(self), SCORE), np.full(len(self), NO_TICKET)
        return replace(self, kinds=kinds, labels=np.full_like(self.labels, np.nan), tickets=tickets)
