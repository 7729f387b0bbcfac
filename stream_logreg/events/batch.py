"""The rows that models are given: each asks for a prediction, or brings a label, or both."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from stream_logreg.arrays import Bytes, Floats, Indices, Mask, Objects, Table
from stream_logreg.buffers import joined
from stream_logreg.events.event import NO_TICKET, Events

# A row's kind is a sum of these:
#
#     SCORE            predict
#     SCORE | LEARN    predict, and then learn
#     SCORE | WAIT     predict, and keep the forecast under the ticket
#     LEARN            learn; the ticket's forecast is the one that is judged
SCORE, LEARN, WAIT = 1, 2, 4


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

    @classmethod
    def of(cls, events: Events) -> Self:
        """With no join, each event is scored, and learned at once if it teaches."""
        learns = events.has_labels & (events.weights > 0)
        labels = np.where(learns[:, np.newaxis], events.labels, np.nan)
        places, tickets = np.arange(len(learns)), np.full(len(learns), NO_TICKET)
        kinds = SCORE + LEARN * learns
        return cls(kinds, places, events.ids, events.features, labels, events.weights, tickets)

    @property
    def scored(self) -> Mask:
        return (self.kinds & SCORE).astype(bool)

    @property
    def learns(self) -> Mask:
        return (self.kinds & LEARN).astype(bool)

    @property
    def changes_state(self) -> Mask:
        """The rows that the state log holds, and so all that a follower sees."""
        return np.asarray(self.kinds != SCORE)

    def packed(self) -> tuple[Bytes, Indices]:
        """The rows' features in one buffer, and where each starts."""
        packed, starts = joined(self.features[:, 0].tolist())
        return packed, starts[:-1]

    def in_view(self, view: int) -> Self:
        return replace(self, features=self.features[:, view:]) if view else self

    def only_to_score(self) -> Self:
        kinds, tickets = np.full(len(self), SCORE), np.full(len(self), NO_TICKET)
        return replace(self, kinds=kinds, labels=np.full_like(self.labels, np.nan), tickets=tickets)
