"""One linear model: its vocabulary, its arrays, and the calls into the loop.

What it learns depends only on the sequence of examples. Spare capacity is never saved.
"""

from typing import Any, NamedTuple, Self

import numpy as np
from msgspec import Struct

from stream_logreg.arrays import Floats, StoredArray, grown
from stream_logreg.config.model import EventSettings, LearningSettings
from stream_logreg.errors import FatalError
from stream_logreg.features import scaling
from stream_logreg.features.examples import Examples
from stream_logreg.features.vocabulary import Vocabulary
from stream_logreg.model import loop, mixer
from stream_logreg.model.layout import (
    LABELS,
    NEGATIVE_WEIGHT,
    POSITIVE_WEIGHT,
    ROWS_USED,
    STEP,
    Forecasts,
    Parameters,
    Scratch,
    Vector,
    lay_out,
)
from stream_logreg.model.rule import RULE_VERSION, Rule, rule_for


class SavedModel(Struct, forbid_unknown_fields=True):
    """It describes itself, so a release with other lanes or columns can still read it."""

    settings: LearningSettings
    rule_version: int
    rule: Rule
    names: bytes
    streaks: StoredArray
    columns: list[str]
    parameters: dict[str, StoredArray]
    waiting: dict[str, StoredArray]


class Served(NamedTuple):
    """The lanes and their mix as one linear model. An event's logit is the intercept, plus the
    weight of each category, plus weight · clip((x − center) · factor, ±limit) for each number."""

    weights: Floats  # [slots, outputs]
    intercepts: Floats  # [outputs]
    centers: Floats  # [slots]
    factors: Floats  # [slots]
    limit: float  # infinite when scaling is off


class Model:
    def __init__(
        self, settings: LearningSettings, events: EventSettings, rule: Rule | None = None
    ) -> None:
        self.settings = settings
        self.outputs = outputs = len(events.label)
        self.rule = rule or rule_for(settings)
        self.frozen = False  # if so, a pipeline shows it no labels
        self.vocabulary = Vocabulary(events.max_features)
        self.plan, self.columns = lay_out(settings, self.rule, outputs)
        lanes = len(self.rule.lanes)
        self.parameters = Parameters(
            table=np.zeros((1, len(self.columns))),
            counters=np.array([0, 1, 0], np.int64),  # the intercept's row is always in use
            totals=np.zeros((outputs, 3)),
            mixers=np.array([mixer.first_mixer(lanes, self.plan.mixer_variance)] * outputs),
        )
        self.waiting = Forecasts.zeros(0, outputs, lanes)
        self.tickets_used = 0
        self.make_scratch()

    @classmethod
    def restore(cls, saved: SavedModel, events: EventSettings) -> Self:
        model = cls(saved.settings, events, saved.rule)
        stored = {name: each.view() for name, each in (saved.parameters | saved.waiting).items()}
        table = stored.pop("table")
        model.vocabulary.extend(saved.names)
        model.vocabulary.streaks[:] = saved.streaks.view()
        model.reserve(len(table), len(stored["steps"]))
        # A column that the model did not have then starts from 0, as a new row does.
        model.parameters.table[: len(table), list(map(model.columns.index, saved.columns))] = table
        ours = model.parameters._asdict() | model.waiting._asdict()
        for name, array in stored.items():
            ours[name][: len(array)] = array
        model.make_scratch()
        return model

    def save(self) -> SavedModel:
        """Its arrays are views, which learning will alter."""
        parameters, waiting = self.parameters._replace(table=self.table), self.waiting._asdict()
        return SavedModel(
            settings=self.settings,
            rule_version=RULE_VERSION,
            rule=self.rule,
            names=self.vocabulary.save(),
            streaks=StoredArray.of(self.vocabulary.streaks),
            columns=self.columns,
            parameters={name: StoredArray.of(each) for name, each in parameters._asdict().items()},
            waiting={name: StoredArray.of(waiting[name][: self.tickets_used]) for name in waiting},
        )

    @property
    def step(self) -> int:
        """The number of examples learned."""
        return int(self.parameters.counters[STEP])

    @property
    def table(self) -> Floats:
        return self.parameters.table[: self.parameters.counters[ROWS_USED]]

    @property
    def coefficients(self) -> Floats:
        """For each output, the mix's coefficient of each lane, and then its bias."""
        return self.parameters.mixers[:, mixer.COEFFICIENTS]

    def process(self, examples: Examples, ends_batch: bool = False) -> Forecasts:
        """Predict each example and then learn from it, in order. For a late label, the forecast
        is the one that was made when its event came. `ends_batch` applies a part of a mini-batch.

        Raises FatalError if any number overflowed. The model must then be neither used nor saved.
        """
        out = Forecasts.zeros(len(examples.tickets), *self.plan.lanes.shape)
        self.reserve(examples.slot_count + 1, int(examples.tickets.max(initial=-1)) + 1)
        arrays = loop.Arrays(self.plan, self.parameters, self.waiting, self.scratch)
        finite = loop.run(arrays, examples, out, ends_batch)
        if not (finite and all(np.isfinite(a).all() for a in (out.logits, self.parameters.mixers))):
            cure = "lower --learning-rate, or leave it and --optimizer out"
            raise FatalError(
                f"the weights overflowed by step {self.step}, because the steps are too large: "
                + (cure if self.settings.scale else f"drop --no-scale, {cure}")
            )
        if shift := self.plan.sampling_shift:
            out = out._replace(
                logits=out.logits + shift, baseline_logits=out.baseline_logits + shift
            )
        return out

    def finish_batch(self) -> None:
        self.process(Examples.featureless(0, self.outputs), ends_batch=True)

    def served(self) -> Served:
        plan, table = self.plan, self.table[1:]
        by_output = zip(plan.lanes["weight"], self.coefficients[:, :-1], strict=True)
        weights = np.column_stack([table[:, columns] @ mix for columns, mix in by_output])
        centers, factors, limit = np.zeros(len(table)), np.ones(len(table)), np.inf
        if plan.scale:
            scaling.describe(table, self.step, centers, factors)
            limit = scaling.limit_at(self.step, plan.scaled_limit)
        intercepts = self.process(Examples.featureless(1, self.outputs)).logits[0]
        return Served(weights, intercepts, centers, factors, limit)

    def labels_of_one_class(self) -> list[tuple[int, int]]:
        """For each output: how many labels it has learned if all were alike, else 0; and which."""
        return [
            (
                0 if totals[POSITIVE_WEIGHT] and totals[NEGATIVE_WEIGHT] else int(totals[LABELS]),
                int(totals[POSITIVE_WEIGHT] > 0),
            )
            for totals in self.parameters.totals
        ]

    def lane_shares(self) -> dict[str, float]:
        """The size of each lane's coefficient in the served logit, as a share of all of them."""
        sizes = np.abs(self.coefficients[:, :-1]).sum(axis=0)
        names = (lane.name for lane in self.rule.lanes)
        return dict(zip(names, (sizes / sizes.sum()).tolist(), strict=True))

    def reserve(self, rows: int, tickets: int) -> None:
        """Make room. Capacity doubles, and what is spare takes no memory until it is written."""
        if rows > len(self.parameters.table):
            table = grown(self.parameters.table, 1 << rows.bit_length())
            self.parameters = self.parameters._replace(table=table)
            self.make_scratch()
        if tickets > len(self.waiting.steps):
            longer: list[Any] = [grown(each, 1 << tickets.bit_length()) for each in self.waiting]
            self.waiting = Forecasts(*longer)
        self.tickets_used = max(self.tickets_used, tickets)

    def make_scratch(self) -> None:
        """Call it whenever anything but the loop has written to the table."""
        # An event holds a slot at most once, so none is longer than the table.
        capacity, (outputs, lanes) = len(self.parameters.table), self.plan.lanes.shape
        batch_rows, batch_sizes = np.zeros((capacity, outputs), np.uint64), np.zeros(outputs, int)
        if self.plan.batch_size > 1:
            for output, column in enumerate(self.plan.lanes["batch_events"][:, 0]):
                [rows] = self.table[:, column].nonzero()
                batch_rows[: len(rows), output], batch_sizes[output] = rows, len(rows)
        x = Vector(np.zeros(capacity, np.uint64), np.zeros(capacity))
        forecast, mixing = Forecasts.zeros(1, outputs, lanes), np.zeros((2, lanes + 1))
        self.scratch = Scratch(x, forecast, mixing, batch_rows, batch_sizes)
