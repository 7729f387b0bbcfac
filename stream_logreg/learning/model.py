"""The model: its arrays, the calls into the kernel, and its state as it is saved and served.

What is learned depends only on the sequence of examples. Spare capacity and the record of what
has changed are never part of what is saved.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from stream_logreg.errors import FatalError
from stream_logreg.learning import kernel, mixing, scaling
from stream_logreg.learning.arrays import ROWS_LEARNED, STEP, Event, RowSet, State, grown
from stream_logreg.learning.examples import Examples, Floats, Verdicts
from stream_logreg.learning.plan import choose_lanes, make_plan
from stream_logreg.settings import LearningSettings

Arrays = dict[str, NDArray[Any]]


class Served(NamedTuple):
    """The one linear model that is served. An event's logit is the intercept, plus the weight of
    each category, plus weight · clip((x − center) · factor, ±limit) for each number.

    The arrays end with the last slot that was learned; a later slot's weight is 0.
    """

    weights: Floats  # [slots, outputs]
    intercepts: Floats  # [outputs]
    centers: Floats  # [slots]
    factors: Floats  # [slots]
    limit: float  # infinite when scaling is off


def probabilities(logits: Floats) -> Floats:
    """The sigmoid, with no overflow.

    >>> probabilities(np.array([-1000.0, 0.0, 1000.0])).tolist()
    [0.0, 0.5, 1.0]
    """
    decay = np.exp(-np.abs(logits))
    return np.where(logits >= 0, 1.0, decay) / (1 + decay)


class Model:
    def __init__(self, settings: LearningSettings, outputs: int) -> None:
        self.settings = settings
        self.outputs = outputs
        self.plan = plan = make_plan(settings)
        lanes = len(plan.lanes)
        self.state = State(
            table=np.zeros((16, plan.first_block + outputs * plan.block_width)),
            counters=np.array([0, 1, 0], np.int64),
            totals=np.zeros((outputs, 3)),
            mixers=np.zeros((outputs, mixing.MIXER_ROWS, lanes)),
            tickets=np.zeros((0, outputs, lanes + 3)),
            changed_rows=RowSet.empty(16),
            changed_tickets=RowSet.empty(0),
            batch_rows=RowSet.empty(16),
        )
        self.state.mixers[:, mixing.SHARES] = 1 / lanes
        self.event = Event(np.zeros(16, np.uint64), np.zeros(16), np.zeros((outputs, lanes + 3)))
        self._tickets_used = 0

    @property
    def step(self) -> int:
        """The number of examples learned."""
        return int(self.state.counters[STEP])

    def process(self, examples: Examples) -> Verdicts:
        """Predict each example and then learn from it, in order."""
        count = len(examples.tickets)
        shape = (count, self.outputs)
        verdicts = Verdicts(np.empty(shape), np.empty(shape), np.empty(count, np.int64))
        self.reserve(examples.slot_count, int(examples.tickets.max(initial=-1)) + 1)
        kernel.run(self.plan, self.state, examples, self.event, verdicts)
        if not np.isfinite(verdicts.logits).all():
            raise FatalError("the weights overflowed; lower --learning-rate")
        return verdicts

    def finish_batch(self) -> None:
        """Apply a mini-batch that is only partly filled."""

    def take_changes(self) -> Arrays:
        """Copies of all that changed since the last call, or the last `apply`."""
        state = self.state
        rows, tickets = state.changed_rows.drain(), state.changed_tickets.drain()
        return {
            "rows": rows,
            "table": state.table[rows],
            "counters": state.counters.copy(),
            "totals": state.totals.copy(),
            "mixers": state.mixers.copy(),
            "tickets": tickets,
            "ticket_table": state.tickets[tickets],
        }

    def snapshot(self) -> Arrays:
        """The whole state, in the format of `take_changes`, as views that learning will alter."""
        state = self.state
        rows = state.counters[ROWS_LEARNED]
        return {
            "rows": np.arange(rows),
            "table": state.table[:rows],
            "counters": state.counters,
            "totals": state.totals,
            "mixers": state.mixers,
            "tickets": np.arange(self._tickets_used),
            "ticket_table": state.tickets[: self._tickets_used],
        }

    def apply(self, arrays: Mapping[str, NDArray[Any]]) -> None:
        """Take over a snapshot, or the changes that followed this model's state."""
        rows, tickets = arrays["rows"], arrays["tickets"]
        rows_learned = int(arrays["counters"][ROWS_LEARNED])
        self.reserve(rows_learned - 1, int(tickets.max(initial=-1)) + 1)
        state = self.state
        # An older snapshot has fewer rows than the model that it replaces.
        state.table[rows_learned : state.counters[ROWS_LEARNED]] = 0
        state.table[rows] = arrays["table"]
        state.counters[:] = arrays["counters"]
        state.totals[:] = arrays["totals"]
        state.mixers[:] = arrays["mixers"]
        state.tickets[tickets] = arrays["ticket_table"]
        state.changed_rows.drain()
        state.changed_tickets.drain()

    def served(self) -> Served:
        plan, state = self.plan, self.state
        table = state.table[: state.counters[ROWS_LEARNED]]
        weights = np.empty((len(table), self.outputs))
        for output in range(self.outputs):
            block = table[:, plan.first_block + output * plan.block_width :]
            shares = state.mixers[output, mixing.SHARES]
            weights[:, output] = block[:, : len(shares)] @ shares
            base = kernel.base_rate_logit(plan, state.totals[output]) if plan.mixed else plan.offset
            weights[0, output] += base + plan.sampling_shift
        centers, factors, limit = np.zeros(len(table)), np.ones(len(table)), np.inf
        if plan.scale:
            for row in np.flatnonzero(table[:, scaling.COUNT]):
                centers[row], factors[row] = scaling.center_and_factor(table[row], self.step)
            limit = scaling.limit_at(self.step)
        return Served(weights[1:], weights[0], centers[1:], factors[1:], limit)

    def lane_shares(self) -> dict[str, float]:
        """Each lane's share of the served logit, as a mean over the outputs."""
        shares = self.state.mixers[:, mixing.SHARES].mean(axis=0).tolist()
        names = (lane.name for lane in choose_lanes(self.settings))
        return dict(zip(names, shares, strict=True))

    def reserve(self, slots: int, tickets: int) -> None:
        """Make room. Capacity doubles, and what is spare takes no memory until it is written."""
        state = self.state
        if slots >= len(state.table):
            capacity = 1 << slots.bit_length()
            state = state._replace(
                table=grown(state.table, capacity),
                changed_rows=state.changed_rows.grown(capacity),
                batch_rows=state.batch_rows.grown(capacity),
            )
            # An event holds a slot at most once, so none is longer than the table.
            self.event = Event(np.zeros(capacity, np.uint64), np.zeros(capacity), self.event.said)
        if tickets > len(state.tickets):
            capacity = 1 << tickets.bit_length()
            state = state._replace(
                tickets=grown(state.tickets, capacity),
                changed_tickets=state.changed_tickets.grown(capacity),
            )
        self.state = state
        self._tickets_used = max(self._tickets_used, tickets)
