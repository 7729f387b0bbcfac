"""The model: its arrays, the calls into the kernel, and its state as it is saved and served.

What is learned depends only on the sequence of examples. Spare capacity and the record of what
has changed are never part of what is saved.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from stream_logreg.arrays import Floats, grown
from stream_logreg.config.model import LearningSettings
from stream_logreg.errors import FatalError
from stream_logreg.events.event import NO_TICKET
from stream_logreg.features import scaling
from stream_logreg.features.examples import Examples, Verdicts
from stream_logreg.model import loop as kernel
from stream_logreg.model import mixer as mixing
from stream_logreg.model.layout import ROWS_LEARNED, STEP, Event, RowSet, State
from stream_logreg.model.rule import choose_lanes, make_plan

Arrays = dict[str, NDArray[Any]]

FIRST_CAPACITY = 16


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
    sigmoid: Floats = np.where(logits >= 0, 1.0, decay) / (1 + decay)
    return sigmoid


class Model:
    def __init__(self, settings: LearningSettings, outputs: int) -> None:
        self.settings = settings
        self.outputs = outputs
        self.plan = plan = make_plan(settings)
        lanes = len(plan.lanes)
        self.state = State(
            table=np.zeros((FIRST_CAPACITY, plan.first_block + outputs * plan.block_width)),
            counters=np.array([0, 1, 0], np.int64),  # the intercept's row is always saved
            totals=np.zeros((outputs, 3)),
            mixers=mixing.first_mixer(lanes)[np.newaxis].repeat(outputs, axis=0),
            tickets=np.zeros((0, outputs, lanes + 3)),
            touched_rows=RowSet.empty(FIRST_CAPACITY),
            changed_rows=RowSet.empty(FIRST_CAPACITY),
            changed_tickets=RowSet.empty(0),
            batch_rows=RowSet.empty(FIRST_CAPACITY),
        )
        self.event = Event(
            rows=np.zeros(FIRST_CAPACITY, np.uint64),
            values=np.zeros(FIRST_CAPACITY),
            said=np.zeros((outputs, lanes + 3)),
            mixing=np.zeros((2, lanes + 1)),
        )
        self._tickets_used = 0

    @property
    def step(self) -> int:
        """The number of examples learned."""
        return int(self.state.counters[STEP])

    def process(self, examples: Examples) -> Verdicts:
        """Predict each example and then learn from it, in order.

        Raises FatalError if any number overflowed. The model must then be neither used nor saved.
        """
        return self._run(examples, finish_batch=False)

    def finish_batch(self) -> None:
        """Apply a mini-batch that is only partly filled."""
        self._run(self._featureless(0), finish_batch=True)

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
        if self.plan.batch_size > 1:
            first_count = self.plan.first_block + self.plan.block_width - 1
            counts = arrays["table"][:, first_count :: self.plan.block_width]
            state.batch_rows.extend(rows[counts.any(axis=1)])

    def served(self) -> Served:
        plan, state = self.plan, self.state
        table = state.table[1 : state.counters[ROWS_LEARNED]]
        weights = np.empty((len(table), self.outputs))
        for output, coefficients in enumerate(self._coefficients()):
            block = plan.first_block + output * plan.block_width
            weights[:, output] = table[:, block : block + len(coefficients)] @ coefficients
        centers, factors = np.zeros(len(table)), np.ones(len(table))
        if plan.scale:
            scaling.describe(table, self.step, centers, factors)
        return Served(
            weights=weights,
            intercepts=self.process(self._featureless(1)).logits[0],
            centers=centers,
            factors=factors,
            limit=scaling.limit_at(self.step) if plan.scale else np.inf,
        )

    def lane_shares(self) -> dict[str, float]:
        """The size of each lane's coefficient in the served logit, as a share of all of them."""
        sizes = np.abs(self._coefficients()).sum(axis=0)
        names = (lane.name for lane in choose_lanes(self.settings))
        return dict(zip(names, (sizes / sizes.sum()).tolist(), strict=True))

    def reserve(self, slots: int, tickets: int) -> None:
        """Make room. Capacity doubles, and what is spare takes no memory until it is written."""
        state = self.state
        if slots >= len(state.table):
            capacity = 1 << slots.bit_length()
            state = state._replace(
                table=grown(state.table, capacity),
                touched_rows=RowSet.empty(capacity),
                changed_rows=state.changed_rows.grown(capacity),
                batch_rows=state.batch_rows.grown(capacity),
            )
            # An event holds a slot at most once, so none is longer than the table.
            self.event = self.event._replace(
                rows=np.zeros(capacity, np.uint64), values=np.zeros(capacity)
            )
        if tickets > len(state.tickets):
            capacity = 1 << tickets.bit_length()
            state = state._replace(
                tickets=grown(state.tickets, capacity),
                changed_tickets=state.changed_tickets.grown(capacity),
            )
        self.state = state
        self._tickets_used = max(self._tickets_used, tickets)

    def _run(self, examples: Examples, finish_batch: bool) -> Verdicts:
        count = len(examples.tickets)
        shape = (count, self.outputs)
        verdicts = Verdicts(np.empty(shape), np.empty(shape), np.empty(count, np.int64))
        self.reserve(examples.slot_count, int(examples.tickets.max(initial=-1)) + 1)
        if not kernel.run(self.plan, self.state, examples, self.event, verdicts, finish_batch):
            cure = "lower --learning-rate, or leave it and --optimizer out"
            raise FatalError(
                f"the weights overflowed by step {self.step}, because the steps are too large: "
                + (cure if self.settings.scale else f"drop --no-scale, {cure}")
            )
        return verdicts

    def _coefficients(self) -> Floats:
        return self.state.mixers[:, mixing.COEFFICIENTS, :-1]

    def _featureless(self, count: int) -> Examples:
        starts, slots = np.zeros(count + 1, np.int64), np.zeros(0, np.int64)
        labels, tickets = np.full((count, self.outputs), np.nan), np.full(count, NO_TICKET)
        return Examples(
            starts, slots, np.zeros(0), starts, slots, labels, np.ones(count), tickets, 0
        )
