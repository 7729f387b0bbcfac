"""The step that the service, its followers, `run FILE` and `replay` share.

    records → events → (label join) → for each model: derive, encode, predict, learn → StepResult

It touches no socket, file, clock or metrics library. Its result depends only on the order of the
records, never on where batches were cut or when state was saved.
"""

import math
from collections import Counter
from collections.abc import Callable, Iterable
from typing import Any, Self

from msgspec import Struct

from stream_logreg.config.model import EventSettings, JoinSettings, ModelSettings
from stream_logreg.errors import FatalError
from stream_logreg.events.event import Event
from stream_logreg.events.parser import Parser
from stream_logreg.events.records import Record
from stream_logreg.features.examples import Batch
from stream_logreg.join.join import LabelJoin
from stream_logreg.join.state import Joined, SavedJoin
from stream_logreg.model.model import Model, SavedModel
from stream_logreg.model.trace import Tracer, Tracing
from stream_logreg.result import ModelResult, StepResult

DEFAULT_NAME = "default"


class SavedPipeline(Struct, forbid_unknown_fields=True):
    event_settings: EventSettings
    join_settings: JoinSettings
    join: SavedJoin | None
    models: dict[str, SavedModel]


class Pipeline:
    """One parser, one join, and named models. The first is the one that is published."""

    def __init__(self, settings: ModelSettings, models: dict[str, Model] | None = None) -> None:
        """`settings` are the published model's. With no `models`, it is new and alone."""
        self.settings = settings
        self.outputs = settings.events.label
        self.parser = Parser(settings)
        self.join = LabelJoin.of(settings)
        self.models = models or {DEFAULT_NAME: Model(settings.learning, settings.events)}
        # Of the input, as (topic, number). The next step tells the join of them.
        self.partitions: Iterable[tuple[str, int]] = ()
        # Models share nothing, so the `map` of a pool of threads gives the same results.
        self.map: Callable[..., Iterable[Any]] = map

    @property
    def model(self) -> Model:
        return next(iter(self.models.values()))

    @property
    def pending(self) -> int:
        """How many events wait for labels."""
        return len(self.join.waiting) if self.join else 0

    def step(
        self, records: list[Record], tracing: Tracing = "none", max_work: float = math.inf
    ) -> StepResult:
        """Predict and learn. A record that is no event is rejected, and changes nothing.

        Parsing and the join each stop after about `max_work` bytes. The result's `record_count`
        says how many records were taken, which may be none. The rest must be given again.
        """
        events, rejections, count = self.parser.parse_all(records, max_work)
        if self.join:
            events, self.partitions = self.join.notices(self.partitions) + events, ()
        result = self.apply(events, tracing, max_work)
        last = result.events[-1] if result.events else None
        if last and last.record and last.arrival and last.arrival.cut_after is not None:
            count = records.index(last.record)
            taken = set(map(id, records[:count]))
            rejections = [each for each in rejections if id(each.record) in taken]
        return result._replace(record_count=count, rejections=rejections)

    def apply(
        self, events: list[Event], tracing: Tracing = "none", max_work: float = math.inf
    ) -> StepResult:
        """The step for events that are parsed already, as those in the state log are."""
        if not self.join:
            return self.predict_and_learn(events, tracing)
        return self._run(self.join.process(events, max_work), tracing)

    def finish(self, tracing: Tracing = "none") -> StepResult:
        """Learn the events whose windows close because the stream is over for good."""
        return self._run(self.join.finish(), tracing) if self.join else self.predict_and_learn([])

    def predict_and_learn(self, events: list[Event], tracing: Tracing = "none") -> StepResult:
        """With no join: predict for each event, and learn at once from those that say so."""
        return self._run(Joined(events, Counter(), events), tracing)

    def _run(self, joined: Joined, tracing: Tracing) -> StepResult:
        rows, counts, events = joined
        batch = Batch.of(rows, len(self.outputs))

        def run(name: str, model: Model) -> tuple[str, ModelResult]:
            own = batch.only_to_score() if model.frozen else batch
            tracer = Tracer(model, tracing)
            try:
                forecasts, numbers_read_from_text = model.run(own, tracer.learn)
            except FatalError as error:
                raise (error if name == DEFAULT_NAME else FatalError(f"{name}: {error}")) from None
            return name, ModelResult(forecasts, tracer.traces, numbers_read_from_text)

        results = dict(self.map(run, self.models, self.models.values()))
        return StepResult(self.settings, len(events), [], events, counts, batch, results)

    def save(self) -> SavedPipeline:
        """The whole state. It shares memory with the pipeline, so use it before the next step."""
        models = {name: model.save() for name, model in self.models.items()}
        join = self.join.save() if self.join else None
        return SavedPipeline(self.settings.events, self.settings.join, join, models)

    @classmethod
    def restore(cls, saved: SavedPipeline) -> Self:
        events = saved.event_settings
        models = {name: Model.restore(model, events) for name, model in saved.models.items()}
        learning = next(iter(models.values())).settings
        pipeline = cls(ModelSettings(events, learning, saved.join_settings), models)
        if pipeline.join and saved.join:
            pipeline.join.restore(saved.join)
        return pipeline

    @property
    def size_bytes(self) -> int:
        """About what `save` holds."""
        arrays = (model.size_bytes for model in self.models.values())
        return sum(arrays) + (self.join.size_bytes if self.join else 0)

    def forget_waiting_events(self) -> None:
        """For a model that goes on elsewhere in the input, where their labels will not come."""
        self.join = LabelJoin.of(self.settings)
        for model in self.models.values():
            model.tickets_used = 0
