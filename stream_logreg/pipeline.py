"""The step that the service, its followers, `run FILE` and `replay` share.

    Records → parser → Events → label join → Batch → each model → StepResult

It touches no socket, file, clock or metrics library. Its result depends only on the order of the
records, never on where batches were cut or when state was saved.
"""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Generic, Self, TypeVar

from msgspec import Struct

from stream_logreg.arrays import StoredArray
from stream_logreg.config.change import Change
from stream_logreg.config.model import EventSettings, JoinSettings, ModelSettings
from stream_logreg.events.batch import Batch
from stream_logreg.events.event import CARRIED, Events
from stream_logreg.events.notes import carried_of
from stream_logreg.events.parser import Parsed, Parser
from stream_logreg.events.recorded import Recorded
from stream_logreg.events.records import Records
from stream_logreg.events.views import View, view_of
from stream_logreg.join.join import Joined, LabelJoin
from stream_logreg.join.saved import SavedJoin, StoredJoin
from stream_logreg.join.turn import NO_CUT
from stream_logreg.model.challenger import Challenger, SavedChallenger
from stream_logreg.model.entities.sightings import Sightings
from stream_logreg.model.lineup import Lineup
from stream_logreg.model.model import Model, SavedModel
from stream_logreg.model.stages import ModelResult, Stages
from stream_logreg.model.trace import Tracer, Tracing
from stream_logreg.result import StepResult

DEFAULT_NAME = "default"

AnyJoin = TypeVar("AnyJoin")  # an earlier format has another


class SavedPipeline(Struct, Generic[AnyJoin], forbid_unknown_fields=True):
    event_settings: EventSettings
    join_settings: JoinSettings
    join: AnyJoin | None
    models: dict[str, SavedModel]  # the published one, under its name
    challengers: dict[str, SavedChallenger]
    overflowed: list[str]
    changes: list[Change]
    step_offset: int = 0
    recorded: StoredArray | None = None


class Pipeline:
    """One parser, one join, the model that is published, and its challengers.

    A challenger may read events in its own way. It sees only those that can change it, and never
    stops the step. The other candidates of a replay are challengers too.
    """

    def __init__(
        self,
        settings: ModelSettings,
        model: Model | None = None,
        challengers: dict[str, Challenger] | None = None,
        name: str = DEFAULT_NAME,
    ) -> None:
        """`settings` and `name` are the published model's. With no `model`, that is new."""
        self.settings, self.name = settings, name
        self.outputs = settings.events.label
        self.model = model or Model(settings.learning, settings.events)
        self._admit(challengers or {})
        self.join = self.new_join()
        self.recorded = Recorded()
        self.overflowed: list[str] = []  # the challengers that were dropped for it
        self.changes: list[Change] = []
        self.step_offset = 0  # lets the step count on when a model of another age is promoted
        # Of the input, as (topic, number). The next step tells the join of them.
        self.partitions: Iterable[tuple[str, int]] = ()
        self.first_labels_ms: dict[int, int] = {}  # when those of the labels topic begin
        # Models share no state, so the `map` of a pool of threads gives the same results.
        self.map: Callable[..., Iterable[Any]] = map

    @property
    def step_count(self) -> int:
        """The `step` of the next prediction."""
        return self.model.step + self.step_offset

    @property
    def tickets(self) -> list[int]:
        """Those of the events that wait for labels."""
        return list(self.join.entries().ticket.tolist()) if self.join else []

    @property
    def pending(self) -> int:
        """How many events wait for labels."""
        return self.join.count() if self.join else 0

    @property
    def every_model(self) -> list[Model]:
        return [self.model, *(each.model for each in self.challengers.values())]

    def step(
        self,
        records: Records,
        tracing: Tracing = "none",
        max_work: float = math.inf,
        reasons: int = 0,
        fields: Sequence[str] = (),
        in_outcomes: Sequence[str] | None = None,
    ) -> StepResult:
        """Predict and learn. A record that is no event is rejected, and changes nothing.

        Parsing and the join each stop after about `max_work` bytes. The result has the records that
        were taken, which may be none. The rest must be given again. It also has so many `reasons`
        for each prediction, and each record's values of the `fields`. If outcomes are wanted,
        `in_outcomes` are those of the fields that they carry.
        """
        parsed = self.parser.parse(records, max_work, fields, is_timed=in_outcomes is not None)
        parsed = parsed.without(self.recorded.repeats(parsed.events, bool(self.join)))
        events = parsed.events
        if in_outcomes:
            [rows] = events.has_features.nonzero()
            columns = {path: parsed.fields[path][events.places[rows]] for path in in_outcomes}
            events.notes[rows, CARRIED] = carried_of(columns)
        if self.join and self.partitions:
            notices = self.join.notices(self.partitions, self.first_labels_ms)
            events, self.partitions = Events.concatenate([notices, events]), ()
        result = self.apply(events, tracing, max_work, reasons)
        if result.joined.cut_after != NO_CUT:
            parsed = parsed.before(result.events.places[-1])
        return result.with_input(parsed)

    def apply(
        self,
        events: Events,
        tracing: Tracing = "none",
        max_work: float = math.inf,
        reasons: int = 0,
    ) -> StepResult:
        """The step for events that are parsed already."""
        return self._run(events, self._models(tracing, reasons), max_work)

    def repeat(
        self, events: Events, cut_after: int, sightings: Mapping[str, Sightings]
    ) -> StepResult:
        """A learner's step, from what the state log holds of it. `sightings` are by model."""
        return self._run(events, self._models("none", 0, sightings), cut_after=cut_after)

    def score(self, parsed: Parsed, reasons: int = 0) -> StepResult:
        """Predictions for what `parse_to_score` gave. This changes nothing."""
        events, models = parsed.events, self._models("none", reasons)
        models.run(batch := Batch.of(events).only_to_score())
        return self._result(events, Joined.without_join(events, batch), models).with_input(parsed)

    def finish(self, tracing: Tracing = "none") -> StepResult:
        """Learn the events whose windows close because the stream is over for good."""
        none, models = Events.blank(0, len(self.outputs), len(self.views)), self._models(tracing, 0)
        return (
            self._result(none, self.join.finish(models), models) if self.join else self.apply(none)
        )

    def _models(
        self, tracing: Tracing, reasons: int, logged: Mapping[str, Sightings] = {}
    ) -> Lineup:
        others: Tracing = "all" if tracing == "all" else "none"
        published = Stages(Tracer(self.model, tracing, reasons), logged.get(self.name))
        challengers = {
            name: (Stages(Tracer(each.model, others), logged.get(name)), self._places[name])
            for name, each in self.challengers.items()
        }
        title = "" if self.name == DEFAULT_NAME else f"{self.name}: "
        return Lineup(title, published, challengers, self.map)

    def _run(
        self, events: Events, models: Lineup, max_work: float = math.inf, cut_after: int = NO_CUT
    ) -> StepResult:
        if not self.join:
            models.run(batch := Batch.of(events))
            joined = Joined.without_join(events, batch)
        else:
            if len(events) and not self.join.state.runs[0].has_first_share:
                self.join.note_shares(self.model.positive_shares())
            joined = self.join.process(events, models, max_work, cut_after)
        self.recorded.add(joined.finished(events), bool(self.join))
        return self._result(events, joined, models)

    def _result(self, events: Events, joined: Joined, models: Lineup) -> StepResult:
        events = events if joined.taken == len(events) else events.take(slice(joined.taken))
        published, seen = self._counting_on(models.published.result()), models.challenged
        head = self.settings, self.name, events, joined, published, seen
        result = StepResult(*head, {}, {}, models.overflowed)
        if results := models.results():
            rows, logits = joined.batch.take(seen), published.forecasts.logits[seen]
            for name, own in results.items():
                result.challengers[name] = self._counting_on(own)
                judge = self.challengers[name].judge
                result.trials[name] = judge(rows, own.forecasts, self.model, logits)
        if result.overflowed:
            self._drop(list(result.overflowed))
        return result

    def _counting_on(self, result: ModelResult) -> ModelResult:
        steps = result.forecasts.steps + self.step_offset
        return result._replace(forecasts=result.forecasts._replace(steps=steps))

    def _admit(self, challengers: dict[str, Challenger]) -> None:
        self.challengers = challengers
        # Each with the settings of a model that reads so. The published model's is the first.
        self.views: dict[View, ModelSettings] = {view_of(self.settings): self.settings}
        self._places: dict[str, int] = {}
        for name, each in challengers.items():
            self.views.setdefault(view := view_of(each.settings), each.settings)
            self._places[name] = list(self.views).index(view)
        self.parser = Parser(self.settings, list(self.views.values())[1:])

    def _drop(self, overflowed: list[str]) -> None:
        former, self.overflowed = list(self.views), sorted([*self.overflowed, *overflowed])
        self._admit({name: c for name, c in self.challengers.items() if name not in overflowed})
        if self.join and list(self.views) != former:
            saved, places = self.join.save(), list(map(former.index, self.views))
            self.join = self.new_join(saved.with_features(saved.waiting.features[:, places]))

    def new_join(self, saved: SavedJoin | None = None) -> LabelJoin | None:
        """One that suits these settings and views, if they need any."""
        gives_shares = any(m.settings.takes_shares and not m.frozen for m in self.every_model)
        join = LabelJoin.of(self.settings, len(self.views), gives_shares)
        if join and saved:
            join.restore(saved)
        return join

    def save(self) -> SavedPipeline[StoredJoin]:
        """The whole state. It shares memory with the pipeline, so use it before the next step."""
        join = self.join.save().stored() if self.join else None
        models = {self.name: self.model.save()}
        settings = self.settings.events, self.settings.join
        challengers = {name: each.save() for name, each in self.challengers.items()}
        recorded = StoredArray.of(self.recorded.keys) if len(self.recorded) else None
        return SavedPipeline(
            *settings,
            join,
            models,
            challengers,
            self.overflowed,
            self.changes,
            self.step_offset,
            recorded,
        )

    @classmethod
    def restore(cls, saved: SavedPipeline[StoredJoin]) -> Self:
        events, join = saved.event_settings, saved.join_settings
        [(name, own)] = saved.models.items()
        model = Model.restore(own, events)
        challengers = {n: Challenger.restore(each, join) for n, each in saved.challengers.items()}
        pipeline = cls(ModelSettings(events, model.settings, join), model, challengers, name)
        pipeline.overflowed, pipeline.changes = saved.overflowed, saved.changes
        pipeline.step_offset = saved.step_offset
        pipeline.recorded = Recorded(
            saved.recorded.view().ravel().tolist() if saved.recorded else ()
        )
        if pipeline.join and saved.join:
            pipeline.join.restore(SavedJoin.of(saved.join, len(events.label), len(pipeline.views)))
        return pipeline

    @property
    def size_bytes(self) -> int:
        """About what `save` holds."""
        arrays = sum(model.size_bytes for model in self.every_model)
        return arrays + (self.join.size_bytes if self.join else 0)

    def expect_other_input(self) -> None:
        """For a model that reads on elsewhere. Its events wait on if that input takes up there."""
        self.recorded = Recorded()
        if self.join:
            saved = self.join.save()
            saved.expect_other_input(self.join.rules)
            self.join.state = saved.state

    def add_time_formats(self, formats: tuple[str, ...]) -> None:
        """Those that the input has shown, before any of it is read."""
        self.settings = self.settings.with_time_formats(formats)
        for each in self.challengers.values():
            each.settings = each.settings.with_time_formats(formats)
        self._admit(self.challengers)

    def forget_waiting_events(self) -> None:
        """For a model that will not be given their labels."""
        self.join, self.recorded = self.new_join(), Recorded()
        for model in self.every_model:
            model.tickets_used = 0
            if model.entities:
                model.entities.take_waiting_events(None)
        for challenger in self.challengers.values():
            challenger.unjudged = set()
