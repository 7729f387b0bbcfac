"""The rows that models are given: each asks for a prediction, or brings a label, or both."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from stream_logreg.arrays import Bytes, Floats, Indices, Mask, Objects, Table
from stream_logreg.buffers import joined
from stream_logreg.compiled import compiled
from stream_logreg.events.event import NO_TICKET, Events

# A row's kind is a sum of these:
#
#     SCORE                        predict, and change nothing
#     SCORE | NEW_EVENT            predict, and then count the event in its entities' histories
#     SCORE | NEW_EVENT | LEARN    and learn it
#     SCORE | NEW_EVENT | WAIT     or keep the forecast under the ticket
#     REPORT                       count a positive before its event's close. It has no features,
#                                  and no ticket if no event waits for it
#     SHARE                        learn a share of an event that waits on
#     LEARN                        learn the rest; the ticket's forecast is the one that is judged
#
# A model adds CONTINUED to either of the last two if it has had a share of that event before.
# A join adds PRESUMED to a WAIT, and to its LEARN, if the event is a negative until a label comes.
SCORE, LEARN, WAIT, NEW_EVENT, REPORT, SHARE, CONTINUED, PRESUMED = (1 << bit for bit in range(8))
TEACHES = LEARN | SHARE
# How much of an event a model has learned before a row, and after it. A join gives the second: the
# share of all positives that are reported by the event's age, or 1 once its label is known, or 0 to
# take back what was learned, or NaN if it cannot tell.
# A REPORT has 1 for each output that is positive.
BEFORE, AFTER = range(2)


@compiled
def begins(kinds: Any) -> Any:
    """Whether a row is the first that teaches its event, and so counts it. Python may give an
    array."""
    return (kinds & TEACHES != 0) & (kinds & CONTINUED == 0)


def whole_shares(rows: int, outputs: int) -> Floats:
    shares = np.zeros((rows, outputs, 2))
    shares[..., AFTER] = 1
    return shares


@dataclass(frozen=True, eq=False)
class Batch(Table):
    """In stream order. A ticket is a small number that a waiting event holds. It is used again,
    even within one batch."""

    kinds: Indices
    events: Indices  # each one's place among the step's events, unless it came in an earlier step
    ids: Objects
    features: Objects  # [rows, views]. A model reads the first
    labels: Floats  # [rows, outputs]: 1, 0, or NaN where absent or not learned
    weights: Floats  # in (0, 1e9] for a row that teaches
    tickets: Indices
    shares: Floats  # [rows, outputs, 2]
    stands_for: Floats  # how many events: over 1 if a full join has evicted others like it
    thinning: Floats  # the part of that which its score alone decided

    @classmethod
    def of(cls, events: Events) -> Self:
        """With no join, each event is scored, and learned at once if it teaches."""
        learns = events.has_labels & (events.weights > 0)
        labels = np.where(learns[:, np.newaxis], events.labels, np.nan)
        count, kinds = len(learns), SCORE + NEW_EVENT + LEARN * learns
        of_join = (
            np.full(count, NO_TICKET),
            whole_shares(*labels.shape),
            np.ones(count),
            np.ones(count),
        )
        given = events.ids, events.features, labels, events.weights
        return cls(kinds, np.arange(count), *given, *of_join)

    @property
    def scored(self) -> Mask:
        return (self.kinds & SCORE).astype(bool)

    @property
    def learns(self) -> Mask:
        """One row for each event that is learned: its last, which has its labels."""
        return (self.kinds & LEARN).astype(bool)

    @property
    def teaches(self) -> Mask:
        return (self.kinds & TEACHES).astype(bool)

    @property
    def teaches_or_waits(self) -> Mask:
        """The rows whose features the state log holds."""
        return (self.kinds & (TEACHES | WAIT)).astype(bool)

    @property
    def score_weights(self) -> Floats:
        """Sums by these are unbiased, even where a join is full."""
        return self.weights * self.stands_for

    def packed(self) -> tuple[Bytes, Indices]:
        """The rows' features in one buffer, and where each starts."""
        packed, starts = joined(self.features[:, 0].tolist())
        return packed, starts[:-1]

    def in_view(self, view: int) -> Self:
        return replace(self, features=self.features[:, view:]) if view else self

    def only_to_score(self) -> Self:
        kinds, tickets = np.full(len(self), SCORE), np.full(len(self), NO_TICKET)
        return replace(self, kinds=kinds, labels=np.full_like(self.labels, np.nan), tickets=tickets)
