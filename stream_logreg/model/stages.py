"""A model's two stages over a batch: its own features, and then its entities' history."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from stream_logreg.arrays import Floats, Indices, Mask
from stream_logreg.events.batch import NEW_EVENT, SCORE, Batch
from stream_logreg.model.entities.entities import Entities
from stream_logreg.model.entities.reasons import with_history
from stream_logreg.model.entities.sightings import Sightings
from stream_logreg.model.entities.state import FirstModel
from stream_logreg.model.layout import Forecasts
from stream_logreg.model.model import Model
from stream_logreg.model.reasons import Explanation
from stream_logreg.model.trace import Trace, Tracer


class ModelResult(NamedTuple):
    forecasts: Forecasts
    traces: list[Trace]
    numbers_read_from_text: int
    # For each row, and within it each output, if reasons were asked for
    explanations: Sequence[Explanation] = ()
    # Of the new events that neither teach nor wait, if a history has counted any
    sightings: Sightings | None = None


class Stages:
    """Runs the tracer's model through one step, which may come in several batches.

    A follower has no features of the events that were only scored, and gives the learner's
    sightings of them as `logged`.
    """

    def __init__(self, tracer: Tracer, logged: Sightings | None = None) -> None:
        self.model, self._tracer, self._logged = tracer.model, tracer, logged
        self._forecasts: list[Forecasts] = []
        self._sightings: list[Sightings] = []
        self._from_text = 0

    def run(self, batch: Batch) -> None:
        """Raises `FatalError` if the model overflowed, and `ValueError` if too little is logged."""
        tracer, model, entities = self._tracer, self.model, self.model.entities
        batch = batch if model.frozen else model.lessons_in(batch)
        for rows in _parts(batch, None if model.frozen else entities):
            part = batch if rows.stop - rows.start == len(batch) else batch.take(rows)
            first = FirstModel(model.plan, model.parameters.totals.copy(), model.frozen)
            own = part.only_to_score() if model.frozen else part
            forecasts, from_text = model.run(own, tracer.learn)
            if entities and entities.fields:
                sightings = entities.sight(part, _unshifted(model, forecasts.logits))
                self._exchange(np.flatnonzero(part.kinds == SCORE | NEW_EVENT), sightings)
                forecasts = _with_history(tracer, entities, part, sightings, forecasts, first)
            if entities and not model.frozen:
                _observe(model, entities, part)
            self._forecasts.append(forecasts)
            self._from_text += from_text

    def _exchange(self, bare_rows: Indices, own: Sightings) -> None:
        """For the new events that neither teach nor wait, a follower puts the logged ones in
        `own`, and a learner takes them from it."""
        if not (count := len(bare_rows)):
            return
        if self._logged is not None:
            if any(len(column) < count for column in vars(self._logged).values()):
                raise ValueError("its sightings are of other events")
            own.put(bare_rows, self._logged.take(slice(count)))
            self._logged = self._logged.take(slice(count, None))
        self._sightings.append(own.take(bare_rows))

    @property
    def has_run(self) -> bool:
        return bool(self._forecasts)

    def result(self) -> ModelResult:
        if self._logged:
            raise ValueError("its sightings are of other events")
        tracer, forecasts = self._tracer, Forecasts.joined(self._forecasts)
        sightings = Sightings.concatenate(self._sightings) if self._sightings else None
        return ModelResult(
            forecasts, tracer.traces, self._from_text, tracer.explanations, sightings
        )


def run_stages(tracer: Tracer, batch: Batch) -> ModelResult:
    """For a step of one batch."""
    stages = Stages(tracer)
    stages.run(batch)
    return stages.result()


def needs_every_event(model: Model, batch: Batch) -> bool:
    """Whether a history may count those of this batch's events that neither teach nor wait."""
    if not (entities := model.entities):
        return False
    return bool(entities.fields or _observed(batch).sum() >= entities.events_to_review)


def _observed(batch: Batch) -> Mask:
    return batch.teaches_or_waits & batch.scored


def _parts(batch: Batch, entities: Entities | None) -> Iterator[slice]:
    """Each but the last ends at a review. Run one before asking for the next."""
    start = 0
    if entities and len(batch) > entities.events_to_review:
        ends = np.flatnonzero(_observed(batch)[:-1]) + 1
        while len(ends) >= (count := entities.events_to_review):
            end, ends = int(ends[count - 1]), ends[count:]
            yield slice(start, end)
            start = end
    yield slice(start, len(batch))


def _unshifted(model: Model, logits: Floats) -> Floats:
    """As they are for the stream that it learns from."""
    return logits - model.plan.sampling_shift


def _with_history(
    tracer: Tracer,
    entities: Entities,
    batch: Batch,
    sightings: Sightings,
    forecasts: Forecasts,
    first: FirstModel,
) -> Forecasts:
    baselines = _unshifted(tracer.model, forecasts.baseline_logits)
    additions = entities.run(batch, sightings, baselines, first, bool(tracer.reasons))
    if tracer.reasons and len(batch):
        own = slice(-forecasts.logits.size, None)
        tracer.explanations[own] = with_history(
            tracer.explanations[own], forecasts.logits, entities.layout, additions, tracer.reasons
        )
    return forecasts._replace(logits=forecasts.logits + additions.shifts)


def _observe(model: Model, entities: Entities, batch: Batch) -> None:
    if len(features := batch.features[_observed(batch), 0]):
        shifts = entities.observe(features.tolist())
        model.waiting.logits[: len(shifts)] += shifts  # an outcome is of what was published
