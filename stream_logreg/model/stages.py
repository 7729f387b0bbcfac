"""A model's two stages over a batch: its own features, and then its entities' history."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from stream_logreg.arrays import Floats, Mask
from stream_logreg.events.batch import NEW_EVENT, SCORE, Batch
from stream_logreg.model.entities.entities import Entities
from stream_logreg.model.entities.loop import FirstModel
from stream_logreg.model.entities.reasons import with_history
from stream_logreg.model.entities.sightings import Sightings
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


def run_stages(tracer: Tracer, batch: Batch, logged: Sightings | None = None) -> ModelResult:
    """Run the tracer's model. A follower has no features of the events that were only scored, and
    gives the learner's sightings in their place.

    Raises `FatalError` if the model overflowed, and `ValueError` if `logged` is of other events.
    """
    model, entities = tracer.model, tracer.model.entities
    parts, from_text = [], 0
    bare = _BareRows(batch, logged)
    for rows in _parts(batch, None if model.frozen else entities):
        part = batch if rows.stop - rows.start == len(batch) else batch.take(rows)
        first = FirstModel(model.plan, model.parameters.totals.copy(), model.frozen)
        forecasts, count = model.run(part.only_to_score() if model.frozen else part, tracer.learn)
        if entities and entities.fields:
            sightings = entities.sight(part, _unshifted(model, forecasts.logits))
            bare.exchange(rows, sightings)
            forecasts = _with_history(tracer, entities, part, sightings, forecasts, first)
        if entities and not model.frozen:
            _observe(model, entities, part)
        parts.append(forecasts)
        from_text += count
    forecasts = Forecasts.joined(parts)
    return ModelResult(forecasts, tracer.traces, from_text, tracer.explanations, bare.sightings)


class _BareRows:
    """A batch's new events that neither teach nor wait, of which the log has only sightings."""

    def __init__(self, batch: Batch, logged: Sightings | None) -> None:
        [self._rows] = (batch.kinds == SCORE | NEW_EVENT).nonzero()
        self.sightings, self._are_logged = logged, logged is not None
        if logged is not None and {*map(len, vars(logged).values())} != {len(self._rows)}:
            raise ValueError("its sightings are of other events")

    def exchange(self, part: slice, own: Sightings) -> None:
        """A follower puts the logged ones in `own`, and a learner takes them from it."""
        if not len(self._rows):
            return
        places = slice(*self._rows.searchsorted([part.start, part.stop]))
        rows = self._rows[places] - part.start
        if self.sightings is None:
            self.sightings = Sightings.blank(len(self._rows), own.logits.shape[1])
        if self._are_logged:
            own.put(rows, self.sightings.take(places))
        else:
            self.sightings.put(places, own.take(rows))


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
