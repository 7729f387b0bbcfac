"""One linear model: its vocabulary, its arrays, and the calls into the loop.

What it learns depends only on the sequence of examples. Spare capacity is never saved.
"""

from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from stream_logreg.arrays import Floats, StoredArray, copy_into, greatest, grown, keep_rows
from stream_logreg.config.model import EventSettings, LearningSettings, entity_setting, is_deriving
from stream_logreg.errors import FatalError
from stream_logreg.events.batch import TEACHES, Batch, begins
from stream_logreg.events.event import NO_TICKET
from stream_logreg.events.selection import patterns_of_crosses
from stream_logreg.features import as_given, scaling
from stream_logreg.features.derived.deriver import Deriver
from stream_logreg.features.examples import INTERCEPT, Examples, Vectors
from stream_logreg.features.presence import Presence
from stream_logreg.features.vocabulary import Vocabulary
from stream_logreg.model import loop, mixer
from stream_logreg.model.entities.entities import Entities, SavedEntities
from stream_logreg.model.estimate import estimate_groups
from stream_logreg.model.groups import Groups, ServedFill
from stream_logreg.model.ieee import probabilities
from stream_logreg.model.layout import (
    LABELS,
    LOGISTIC,
    NEGATIVE_WEIGHT,
    POSITIVE_WEIGHT,
    ROWS_USED,
    STEP,
    TOTALS,
    UNFINISHED,
    USES,
    Forecasts,
    Parameters,
    Scratch,
    Terms,
    Vector,
    lay_out,
)
from stream_logreg.model.progress import Progress
from stream_logreg.model.rule import RULE_VERSION, Rule, rule_for
from stream_logreg.model.unknown import Fills

_LEAST_SQUARE = 0.01  # a weight that is still near 0 may yet matter
_NAMES_PER_HALF_LIFE = 8  # so that is 62,500 events by default
_FEWEST_LABELS = 100
NO_TERMS = Terms.blank(0, 0)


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
    deriver: dict[str, StoredArray]
    presence: Presence = Presence()
    groups: dict[str, StoredArray] = {}
    entities: SavedEntities | None = None
    progress: dict[str, StoredArray] = {}


class Served(NamedTuple):
    """The lanes and their mix as one linear model. An event's logit is the intercept, plus the
    weight of each category, plus weight · clip((x − center) · factor, ±limit) for each number.
    Derived features have their x from the deriver instead. The intercept is of an event with no
    features, so it holds each of the `fills` for absence."""

    weights: Floats  # [slots, outputs]
    intercepts: Floats  # [outputs]
    centers: Floats  # [slots]
    factors: Floats  # [slots]
    limit: float  # infinite when scaling is off
    fills: list[ServedFill]


class Model:
    def __init__(
        self, settings: LearningSettings, events: EventSettings, rule: Rule | None = None
    ) -> None:
        self.settings = settings
        self.outputs = outputs = len(events.label)
        derives = is_deriving(events, settings)
        self.rule = rule or rule_for(settings, derives)
        self.frozen = False  # if so, a pipeline shows it no labels
        self.presence = Presence()
        self.plan, self.columns = lay_out(settings, self.rule, outputs, derives)
        self.vocabulary = Vocabulary(events.max_features)
        deriving = patterns_of_crosses(events), outputs, settings.scale, self.plan.scaled_limit
        self.deriver = (
            Deriver(self.vocabulary, *deriving, self.rule.reads_intervals) if derives else None
        )
        self.entities = None if "none" in entity_setting(events, settings) else Entities(events)
        lanes = len(self.rule.lanes)
        self.parameters = Parameters(
            table=np.zeros((1, len(self.columns))),
            counters=np.array([0, 1, 0, 0], np.int64),  # the intercept's row is always in use
            totals=np.zeros((outputs, TOTALS)),
            mixers=np.array([mixer.first_mixer(lanes, self.plan.mixer_variance)] * outputs),
        )
        self.waiting = Forecasts.zeros(0, outputs, lanes)
        self.progress = Progress.new(outputs)
        self.tickets_used = 0
        self.make_scratch()

    @classmethod
    def restore(cls, saved: SavedModel, events: EventSettings) -> Self:
        model = cls(saved.settings, events, saved.rule)
        arrays = saved.parameters | saved.waiting | saved.progress
        stored = {name: each.view() for name, each in arrays.items()}
        table = stored.pop("table")
        model.presence = saved.presence
        model.vocabulary.extend(saved.names)
        model.vocabulary.streaks[:] = saved.streaks.view()
        if model.deriver:
            model.deriver.restore({name: each.view() for name, each in saved.deriver.items()})
        if model.entities and saved.entities:
            model.entities = Entities.restore(saved.entities, events)
        model.reserve(len(table), len(stored["steps"]))
        # A column that the model did not have then starts from 0, as a new row does.
        places = list(map(model.columns.index, saved.columns))
        is_same = places == list(range(len(model.columns)))  # and then copied several times faster
        model.parameters.table[: len(table), slice(None) if is_same else places] = table
        ours = model.parameters._asdict() | model.waiting._asdict() | model.progress._asdict()
        for name, array in stored.items():
            copy_into(ours[name], array)
        groups = {name: each.view() for name, each in saved.groups.items()}
        shape = model.plan.lanes.shape
        model.groups = Groups.restore(groups, *shape) if groups else estimate_groups(model)
        model.make_scratch()
        return model

    def save(self) -> SavedModel:
        """Its arrays are views, which learning will alter."""
        parameters, waiting = self.parameters._replace(table=self.table), self.waiting._asdict()
        derived = self.deriver.save() if self.deriver else {}
        progress = self.progress.first(self.tickets_used)._asdict()
        return SavedModel(
            settings=self.settings,
            rule_version=RULE_VERSION,
            rule=self.rule,
            names=self.vocabulary.save(),
            streaks=StoredArray.of(self.vocabulary.streaks),
            columns=self.columns,
            parameters={name: StoredArray.of(each) for name, each in parameters._asdict().items()},
            waiting={name: StoredArray.of(waiting[name][: self.tickets_used]) for name in waiting},
            deriver={name: StoredArray.of(each) for name, each in derived.items()},
            presence=self.presence,
            groups={name: StoredArray.of(each) for name, each in self.groups.save().items()},
            entities=self.entities.save() if self.entities else None,
            progress={name: StoredArray.of(each) for name, each in progress.items()},
        )

    @cached_property
    def groups(self) -> Groups:
        """Estimated when first needed, since a commit of format 1 makes an estimate stale."""
        return estimate_groups(self)

    @property
    def fills(self) -> Fills:
        return self.groups.fills(self.vocabulary.table, len(self.table))

    @property
    def step(self) -> int:
        """The number of events that it has learned, each with an outcome."""
        return int(self.parameters.counters[STEP])

    @property
    def age(self) -> int:
        """The number of events that it has learned from, if only a share."""
        return self.step + int(self.parameters.counters[UNFINISHED])

    @property
    def table(self) -> Floats:
        return self.parameters.table[: self.parameters.counters[ROWS_USED]]

    @property
    def coefficients(self) -> Floats:
        """For each output, the mix's coefficient of each lane, and then its bias."""
        return self.parameters.mixers[:, mixer.COEFFICIENTS]

    @property
    def size_bytes(self) -> int:
        """About what is saved, but for the waiting events' forecasts."""
        derived = self.deriver.size_bytes if self.deriver else 0
        entities = self.entities.size_bytes if self.entities else 0
        return self.table.nbytes + self.vocabulary.size_bytes + derived + entities

    def lessons_in(self, batch: Batch) -> Batch:
        """A join's batch, as this model must now learn it."""
        if (last_ticket := int(batch.tickets.max(initial=NO_TICKET))) == NO_TICKET:
            return batch
        self.reserve(0, last_ticket + 1)
        return self.progress.advance(batch, self.settings.takes_shares)

    def run(self, batch: Batch, learn: Callable[[Vectors], Forecasts]) -> tuple[Forecasts, int]:
        """Make the batch into vectors, and give them to `learn`: this model's, or one that calls
        it. Also returns how many numbers were read from strings against their field's habit.

        Its `entities` take no part in this: see stages.py.
        """
        _ = self.groups  # an estimate must come before the batch brings any name
        self.presence = self.presence.after(batch)
        if self.deriver is None:
            examples, from_text = as_given.encode(self.vocabulary, batch)
            return learn(self.scaled(examples)), from_text
        parts, teaches = [], batch.teaches.any()
        for vectors in self.deriver.encode(batch):
            parts.append(forecasts := learn(vectors))
            if teaches:
                self._revise_features(vectors, forecasts)
        return Forecasts.joined(parts or [Forecasts.zeros(0, *self.plan.lanes.shape)]), 0

    def _revise_features(self, vectors: Vectors, forecasts: Forecasts) -> None:
        """After each part: note the errors, and search for crosses or evict if that is due."""
        if self.deriver is None:
            return
        if (kept := self.deriver.note(vectors, self._answers(forecasts))) is not None:
            self.retain(kept)
        if self.vocabulary.is_full and vectors.lessons.kinds[-1] & TEACHES:
            self._evict()

    def scaled(self, examples: Examples) -> Vectors:
        self.reserve(examples.slot_count + 1, 0)
        has_statistics = self.settings.scale and self.deriver is None
        table = self.parameters.table if has_statistics else None
        return scaling.scale(examples, table, self.age, self.plan.scaled_limit)

    def process(self, examples: Examples, ends_batch: bool = False) -> Forecasts:
        return self.learn(self.scaled(examples), ends_batch)

    def learn(
        self, vectors: Vectors, ends_batch: bool = False, terms: Terms = NO_TERMS
    ) -> Forecasts:
        """Predict each event and then learn from it, in order. For a late label, the forecast
        is the one that was made when its event came. `ends_batch` applies a part of a mini-batch.
        In `terms` is noted what each feature adds to its event's logit.

        Raises FatalError if any number overflowed. The model must then be neither used nor saved.
        """
        parts = []
        while (last := self._row_before_review(vectors)) is not None:
            parts.append(self._run_loop(vectors.cut(0, last + 1), False, terms))
            first, end = vectors.starts[last : last + 2]
            event = Vector(vectors.rows[first:end], vectors.values[first:end])
            plain_entries = vectors.derived_starts[last] - first
            self.groups.review(self.vocabulary.table, len(self.table), event, plain_entries)
            vectors = vectors.cut(last + 1, vectors.events)
        return Forecasts.joined([*parts, self._run_loop(vectors, ends_batch, terms)])

    def _row_before_review(self, vectors: Vectors) -> int | None:
        """Only `auto` has fills: a named optimizer and the perceptron are the textbook's."""
        steps_left = self.groups.review_step - self.age
        if not self.plan.auto or steps_left > vectors.events:
            return None
        learned = np.flatnonzero(begins(vectors.lessons.kinds))
        return int(learned[steps_left - 1]) if steps_left <= len(learned) else None

    def _run_loop(self, vectors: Vectors, ends_batch: bool, terms: Terms) -> Forecasts:
        out = Forecasts.zeros(vectors.events, *self.plan.lanes.shape)
        self.reserve(vectors.slot_count + 1, int(vectors.lessons.tickets.max(initial=-1)) + 1)
        fills = self.groups.fills(self.vocabulary.table, vectors.slot_count + 1)
        most = vectors.events * len(fills.groups) if len(terms.of_entries) else 0
        new = np.empty((most, 2), np.int64), np.empty((most, self.outputs)), np.zeros(1, np.int64)
        waiting = self.waiting, self.progress.shared_ages
        state = self.plan, self.parameters, *waiting, self.scratch, fills
        finite = loop.run(loop.Arrays(*state, terms.of_entries, new), vectors, out, ends_batch)
        if count := new[2][0]:
            terms.of_new.append((new[0][:count].copy(), new[1][:count].copy()))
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

    def expect_late_labels(self) -> None:
        """Its labels have come at once until now. Stop trusting what only that made useful."""
        quick = [at for at, lane in enumerate(self.rule.lanes) if lane.follows_latest_labels]
        for own in self.parameters.mixers if len(quick) < len(self.rule.lanes) else ():
            for lane in quick:
                mixer.silence(own, lane)
        if self.entities:
            self.entities.expect_late_labels()

    def finish_batch(self) -> None:
        self.process(Examples.featureless(0, self.outputs), ends_batch=True)

    def retain(self, kept: NDArray[np.bool_]) -> None:
        """Drop the features of the other slots, and their weights."""
        self.groups.retain(kept)
        (self.deriver or self.vocabulary).retain(kept)
        self.parameters.counters[ROWS_USED] = keep_rows(self.table, np.append(True, kept))
        if self.plan.batch_size > 1:
            self.make_scratch()

    def _evict(self) -> None:
        """Free a quarter of the slots: those whose loss of weights would cost least, lately."""
        table, columns = self.table[1:], self.plan.lanes["weight"].ravel()
        squares = np.full(len(table), _LEAST_SQUARE * len(columns))
        for column in columns:  # one at a time, since numpy's sums may depend on the processor
            squares += table[:, column] * table[:, column]
        kept = greatest(table[:, USES] * squares, self.vocabulary.table.max_named * 3 // 4)
        # Uses fade with the events learned, and no faster if a flood of names forces many rounds.
        half_life = self.vocabulary.table.max_named / _NAMES_PER_HALF_LIFE
        if self.table[INTERCEPT, USES] >= 2 * half_life:
            table[:, USES] /= 2
            self.table[INTERCEPT, USES] = half_life
        self.retain(kept)

    def _answers(self, forecasts: Forecasts) -> Floats:
        """As probabilities for the stream that it learns from."""
        if self.plan.model == LOGISTIC:
            return probabilities(forecasts.logits - self.plan.sampling_shift)
        return np.asarray(np.clip((forecasts.logits + 1) / 2, 0.01, 0.99))

    def served(self) -> Served:
        plan, table = self.plan, self.table[1:]
        by_output = zip(plan.lanes["weight"], self.coefficients[:, :-1], strict=True)
        weights = np.column_stack([table[:, columns] @ mix for columns, mix in by_output])
        centers, factors, limit = np.zeros(len(table)), np.ones(len(table)), np.inf
        if plan.scale and not self.deriver:
            scaling.describe(table, self.age, centers, factors)
            limit = scaling.limit_at(self.age, plan.scaled_limit)
        intercepts = self.process(Examples.featureless(1, self.outputs)).logits[0]
        shifts, fills = self.groups.served(
            self.vocabulary.table, len(self.table), self.coefficients[:, :-1]
        )
        return Served(weights - shifts, intercepts, centers, factors, limit, fills)

    def labels_of_one_class(self) -> list[tuple[int, int]]:
        """For each output: how many labels it has learned if all were alike, else 0; and which."""
        return [
            (
                0 if totals[POSITIVE_WEIGHT] and totals[NEGATIVE_WEIGHT] else int(totals[LABELS]),
                int(totals[POSITIVE_WEIGHT] > 0),
            )
            for totals in self.parameters.totals
        ]

    def positive_shares(self) -> list[float]:
        """For each output, by weight. It is 1 for one that has learned too little to tell."""
        totals = self.parameters.totals[:, [POSITIVE_WEIGHT, NEGATIVE_WEIGHT, LABELS]].tolist()
        return [yes / (yes + no) if count >= _FEWEST_LABELS else 1.0 for yes, no, count in totals]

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
            self.progress = self.progress.with_room(len(self.waiting.steps))
        self.tickets_used = max(self.tickets_used, tickets)

    def make_scratch(self) -> None:
        """Call it whenever anything but the loop has written to the table."""
        # A mini-batch holds a row at most once, so none is longer than the table.
        capacity, (outputs, lanes) = len(self.parameters.table), self.plan.lanes.shape
        batch_rows, batch_sizes = np.zeros((capacity, outputs), np.uint64), np.zeros(outputs, int)
        if self.plan.batch_size > 1:
            for output, column in enumerate(self.plan.lanes["batch_events"][:, 0]):
                [rows] = self.table[:, column].nonzero()
                batch_rows[: len(rows), output], batch_sizes[output] = rows, len(rows)
        batch = Vector(np.zeros(capacity, np.uint64), np.zeros(capacity))
        forecast, mixing = Forecasts.zeros(1, outputs, lanes), np.zeros((2, lanes + 1))
        self.scratch = Scratch(batch, forecast, mixing, batch_rows, batch_sizes)
