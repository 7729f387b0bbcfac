"""Whether a score rests on each label being known at once, as it is in a history.

Now and then the model is copied, and the copy scores the next few events with no label. If it does
far worse on them than the model itself, then so will a live model whose labels are late.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from stream_logreg.events.batch import NEW_EVENT, SCORE
from stream_logreg.events.event import NO_TICKET
from stream_logreg.events.records import Records
from stream_logreg.metrics import scores
from stream_logreg.metrics.scores import Scores
from stream_logreg.model.model import Model
from stream_logreg.model.stages import run_stages
from stream_logreg.model.timeline import Timeline, column, difference_of, mean_of
from stream_logreg.model.trace import Tracer
from stream_logreg.pipeline import Pipeline
from stream_logreg.result import StepResult

# A trial begins whenever the input has grown by a quarter, and lasts for a 32nd of what was read.
_FIRST_TRIAL_RECORDS, _GROWTH_DIVISOR, _LENGTH_DIVISOR, _SHORTEST_TRIAL = 1000, 4, 32, 100
# A copy's loss is higher by these shares of the model's gain over the base rate, and of its loss.
_LEAST_LOST_GAIN, _LEAST_RISE = 0.25, 0.05
_AMPLE_RISE = 0.5  # is enough alone, since a strong model keeps most of its gain even then


class Reliance(NamedTuple):
    """On the events of the trials."""

    loss: float
    loss_without_latest_labels: float


class Hindsight:
    """Of the first candidate. Give it each batch to `split`, and then each part's result."""

    def __init__(self, pipeline: Pipeline) -> None:
        self._pipeline, outputs = pipeline, len(pipeline.outputs)
        self._read, self._start, self._end = 0, _FIRST_TRIAL_RECORDS, 0
        self._copy: Model | None = None
        self._has_prompt_labels = False
        self._scores = Scores(pipeline.settings.learning, outputs)
        self._timelines = [Timeline(outputs, len(scores.SUMS)) for _ in range(2)]

    def split(self, records: Records) -> Iterator[Records]:
        """Trials begin and end at fixed counts, wherever the batches were cut."""
        while len(records):
            if self._read == self._end:
                self._copy = None
            if self._read == self._start:
                self._begin_trial()
            count = (self._end if self._copy else self._start) - self._read
            part, records = records[:count], records[count:]
            self._read += len(part)
            yield part

    def _begin_trial(self) -> None:
        if self._has_prompt_labels:
            self._copy = Model.restore(self._pipeline.model.save(), self._pipeline.settings.events)
            self._copy.frozen = True
        self._end = self._read + max(self._read // _LENGTH_DIVISOR, _SHORTEST_TRIAL)
        self._start += self._start // _GROWTH_DIVISOR

    def add(self, result: StepResult) -> None:
        batch, own = result.batch, result.published.forecasts
        # With a join, an event that is learned at once has two rows, one after the other.
        is_prompt = batch.learns & batch.scored
        is_prompt[1:] |= (
            batch.learns[1:] & batch.scored[:-1] & (batch.events[1:] == batch.events[:-1])
        )
        self._has_prompt_labels |= bool(is_prompt.any())
        if self._copy is None:
            return
        scored = batch.take(batch.scored)
        none = {
            "labels": np.full_like(scored.labels, np.nan),
            "tickets": np.full(len(scored), NO_TICKET),
        }
        blind = replace(scored, kinds=scored.kinds & (SCORE | NEW_EVENT), **none)
        theirs = run_stages(Tracer(self._copy, "none"), blind).forecasts
        places = batch.scored.cumsum()[is_prompt] - 1
        labels, weights = batch.labels[is_prompt], batch.weights[is_prompt]
        for timeline, forecasts in zip(
            self._timelines, (own.take(is_prompt), theirs.take(places)), strict=True
        ):
            timeline.add(self._scores.add(labels, weights, forecasts))

    def reliance(self) -> Reliance | None:
        """None unless the copies clearly lost much of what the model gained."""
        (own, copies), loss = self._timelines, column(scores.LOSS)
        ours, theirs = (float(mean_of(loss, each.total)) for each in (own, copies))
        gain = float(mean_of(column(scores.BASELINE_LOSS), own.total)) - ours
        difference = difference_of((copies, loss), (own, loss))
        least = min(max(_LEAST_LOST_GAIN * gain, _LEAST_RISE * ours), _AMPLE_RISE * ours)
        is_large = difference.mean >= least
        return Reliance(ours, theirs) if gain > 0 and is_large and difference.significant else None
