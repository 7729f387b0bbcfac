"""The step that the service, its followers, `run FILE` and `replay` share.

    records → events → (label join) → for each model: derive, encode, predict, learn → StepResult

It touches no socket, file, clock or metrics library. Its result depends only on the order of the
records, never on where batches were cut or when state was saved.
"""

import itertools
import math
from collections import Counter
from collections.abc import Callable, Iterable
from typing import Any, Self

import numpy as np
from msgspec import Struct, structs
from numpy.typing import NDArray

from stream_logreg.config.change import Change
from stream_logreg.config.model import EventSettings, JoinSettings, ModelSettings
from stream_logreg.errors import FatalError
from stream_logreg.events.event import NO_TICKET, Event
from stream_logreg.events.parser import Parser
from stream_logreg.events.records import Record
from stream_logreg.events.views import View, add_view, view_of
from stream_logreg.features.examples import Batch
from stream_logreg.join.join import LabelJoin
from stream_logreg.join.state import Joined, SavedJoin
from stream_logreg.model.challenger import Challenger, SavedChallenger, Trial
from stream_logreg.model.model import Model, SavedModel
from stream_logreg.model.sharing import SharedRun, share_where_equal
from stream_logreg.model.trace import Tracer, Tracing
from stream_logreg.result import ModelResult, StepResult

DEFAULT_NAME = "default"


class SavedPipeline(Struct, forbid_unknown_fields=True):
    event_settings: EventSettings
    join_settings: JoinSettings
    join: SavedJoin | None
    models: dict[str, SavedModel]
    challengers: dict[str, SavedChallenger]
    overflowed: list[str]
    changes: list[Change]
    step_offset: int = 0


class Pipeline:
    """One parser, one join, and named models. The first is the one that is published.

    The others, of a replay, read events as it does and are scored alike. Challengers may read them
    in their own way, see only the events that teach or wait, and never stop the step.
    """

    def __init__(
        self,
        settings: ModelSettings,
        models: dict[str, Model] | None = None,
        challengers: dict[str, Challenger] | None = None,
    ) -> None:
        """`settings` are the published model's. With no `models`, it is new and alone."""
        self.settings = settings
        self.outputs = settings.events.label
        self.parser = Parser(settings)
        self.join = LabelJoin.of(settings)
        self.models = models or {DEFAULT_NAME: Model(settings.learning, settings.events)}
        self.challengers = challengers or {}
        self.overflowed: list[str] = []  # the challengers that were dropped for it
        self.changes: list[Change] = []
        self.step_offset = 0  # lets the step count on when a model of another age is promoted
        self._arrange_views()
        # Of the input, as (topic, number). The next step tells the join of them.
        self.partitions: Iterable[tuple[str, int]] = ()
        self.first_labels_ms: dict[int, int] = {}  # when those of the labels topic begin
        # Only challengers share state, so the `map` of a pool of threads gives the same results.
        self.map: Callable[..., Iterable[Any]] = map

    @property
    def model(self) -> Model:
        return next(iter(self.models.values()))

    @property
    def name(self) -> str:
        return next(iter(self.models))

    @property
    def step_count(self) -> int:
        """The `step` of the next prediction."""
        return self.model.step + self.step_offset

    @property
    def tickets(self) -> list[int]:
        """Those of the events that wait for labels."""
        return [each.ticket for each in self.join.waiting.entries.values()] if self.join else []

    @property
    def pending(self) -> int:
        """How many events wait for labels."""
        return len(self.join.waiting) if self.join else 0

    def step(
        self,
        records: list[Record],
        tracing: Tracing = "none",
        max_work: float = math.inf,
        reasons: int = 0,
    ) -> StepResult:
        """Predict and learn. A record that is no event is rejected, and changes nothing.

        Parsing and the join each stop after about `max_work` bytes. The result's `record_count`
        says how many records were taken, which may be none. The rest must be given again.
        The published model gives so many `reasons` for each prediction.
        """
        events, rejections, count = self.parser.parse_all(records, max_work)
        for parser in self._view_parsers:
            add_view(events, parser)
        if self.join:
            notices = self.join.notices(self.partitions, self.first_labels_ms)
            events, self.partitions = notices + events, ()
        result = self.apply(events, tracing, max_work, reasons)
        last = result.events[-1] if result.events else None
        if last and last.record and last.arrival and last.arrival.cut_after is not None:
            count = records.index(last.record)
            taken = set(map(id, records[:count]))
            rejections = [each for each in rejections if id(each.record) in taken]
        return result._replace(record_count=count, rejections=rejections)

    def apply(
        self,
        events: list[Event],
        tracing: Tracing = "none",
        max_work: float = math.inf,
        reasons: int = 0,
    ) -> StepResult:
        """The step for events that are parsed already, as those in the state log are."""
        if not self.join:
            return self.predict_and_learn(events, tracing, reasons)
        if events and not (positives := self.join.state.positives).first_shares:
            positives.first_shares = self.model.positive_shares()
        return self._run(self.join.process(events, max_work), tracing, reasons)

    def finish(self, tracing: Tracing = "none") -> StepResult:
        """Learn the events whose windows close because the stream is over for good."""
        return self._run(self.join.finish(), tracing) if self.join else self.predict_and_learn([])

    def predict_and_learn(
        self, events: list[Event], tracing: Tracing = "none", reasons: int = 0
    ) -> StepResult:
        """With no join: predict for each event, and learn at once from those that say so."""
        return self._run(Joined(events, Counter(), events), tracing, reasons)

    def _run(self, joined: Joined, tracing: Tracing, reasons: int = 0) -> StepResult:
        rows, counts, events = joined
        batch = Batch.of(rows, len(self.outputs))
        # These are the rows that the log holds, so a follower's challengers see just the same.
        logged = batch.learns | (batch.tickets != NO_TICKET)
        shared = self._shared_run() if self.challengers and logged.any() else None

        def run(name: str, model: Model) -> tuple[str, ModelResult]:
            own = batch.only_to_score() if model.frozen else batch
            tracer = Tracer(model, tracing, reasons if model is self.model else 0)
            try:
                forecasts, from_text = (
                    shared.lead(model, own, tracer.learn, logged)
                    if shared
                    else model.run(own, tracer.learn)
                )
            except FatalError as error:
                raise (error if name == DEFAULT_NAME else FatalError(f"{name}: {error}")) from None
            forecasts = forecasts._replace(steps=forecasts.steps + self.step_offset)
            return name, ModelResult(forecasts, tracer.traces, from_text, tracer.explanations)

        results = dict(self.map(run, self.models, self.models.values()))
        result = StepResult(self.settings, len(events), [], events, counts, batch, results, {}, [])
        return self._challenge(result, logged, shared) if shared else result

    def _shared_run(self) -> SharedRun:
        if self._may_share_more:
            by_view: list[list[Model]] = [[] for _ in self.views]
            by_view[0] += [] if self.model.frozen else [self.model]
            for name, each in self.challengers.items():
                by_view[self._places[name]].append(each.model)
            for models in by_view:
                share_where_equal(models)
        return SharedRun([each.model for each in self.challengers.values()])

    def _challenge(
        self, result: StepResult, rows: NDArray[np.bool_], shared: SharedRun
    ) -> StepResult:
        events, batches = result.batch.events, [result.batch]
        if not rows.all():
            events = list(itertools.compress(events, rows.tolist()))
            batches = [Batch.of(events, len(self.outputs))]
        for place in range(len(self.views) - 1):
            seen = [structs.replace(each, features=each.views[place]) for each in events]
            packed = b"".join([each.views[place] for each in events])
            batches.append(batches[0]._replace(events=seen, packed=packed))

        trials: dict[str, Trial] = {}
        logits = result.published.forecasts.logits[rows]
        for name, challenger in self.challengers.items():
            batch = batches[self._places[name]]
            if forecasts := shared.finish(challenger.model, batch):
                trials[name] = challenger.judge(batch, forecasts, self.model, logits)
        self._may_share_more = shared.has_split
        if overflowed := [name for name in self.challengers if name not in trials]:
            self._drop(overflowed)
        return result._replace(trials=trials, overflowed=overflowed)

    def _drop(self, overflowed: list[str]) -> None:
        former = list(self.views)
        self.overflowed = sorted([*self.overflowed, *overflowed])
        self.challengers = {n: each for n, each in self.challengers.items() if n not in overflowed}
        self._arrange_views()
        if self.join and list(self.views) != former:
            saved, places = self.join.save(), list(map(former.index, self.views))
            saved.waiting = [each.with_views(map(each.view, places)) for each in saved.waiting]
            self.join = LabelJoin.of(self.settings)
            assert self.join
            self.join.restore(saved)

    def _arrange_views(self) -> None:
        # Each with the settings of a model that reads so. The published model's is the first.
        self.views: dict[View, ModelSettings] = {view_of(self.settings): self.settings}
        self._places: dict[str, int] = {}
        for name, each in self.challengers.items():
            self.views.setdefault(view := view_of(each.settings), each.settings)
            self._places[name] = list(self.views).index(view)
        self._may_share_more = True
        self._view_parsers = [Parser(each) for each in list(self.views.values())[1:]]

    def save(self) -> SavedPipeline:
        """The whole state. It shares memory with the pipeline, so use it before the next step."""
        models = {name: model.save() for name, model in self.models.items()}
        join = self.join.save() if self.join else None
        challengers = {name: each.save() for name, each in self.challengers.items()}
        settings = self.settings.events, self.settings.join
        return SavedPipeline(
            *settings, join, models, challengers, self.overflowed, self.changes, self.step_offset
        )

    @classmethod
    def restore(cls, saved: SavedPipeline) -> Self:
        events = saved.event_settings
        models = {name: Model.restore(model, events) for name, model in saved.models.items()}
        learning = next(iter(models.values())).settings
        join = saved.join_settings
        challengers = {n: Challenger.restore(each, join) for n, each in saved.challengers.items()}
        pipeline = cls(ModelSettings(events, learning, join), models, challengers)
        pipeline.overflowed, pipeline.changes = saved.overflowed, saved.changes
        pipeline.step_offset = saved.step_offset
        if pipeline.join and saved.join:
            pipeline.join.restore(saved.join)
        return pipeline

    @property
    def size_bytes(self) -> int:
        """About what `save` holds."""
        arrays = sum(model.size_bytes for model in self.every_model)
        return arrays + (self.join.size_bytes * len(self.views) if self.join else 0)

    @property
    def every_model(self) -> list[Model]:
        return [*self.models.values(), *(each.model for each in self.challengers.values())]

    def expect_other_input(self) -> None:
        """For a model that reads on elsewhere. Its events wait on if that input takes up there."""
        if self.join:
            self.join.expect_other_input()

    def forget_waiting_events(self) -> None:
        """For a model that will not be given their labels."""
        self.join = LabelJoin.of(self.settings)
        for model in self.every_model:
            model.tickets_used = 0
        for challenger in self.challengers.values():
            challenger.unjudged = set()
