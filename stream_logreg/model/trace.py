"""Single steps, written down in full so that a checker can repeat them later and elsewhere."""

from collections.abc import Iterable
from typing import Literal, NamedTuple

import numpy as np

from stream_logreg.arrays import Floats
from stream_logreg.events.event import NO_TICKET
from stream_logreg.features.examples import Vectors
from stream_logreg.model.layout import Forecasts
from stream_logreg.model.model import Model

# No row, the first few that have a label, or every row.
Tracing = Literal["none", "sample", "all"]
SAMPLE_ROWS = 4


class Trace(NamedTuple):
    x: Floats  # the intercept's 1 comes first
    before: Floats  # the table's rows for those features
    after: Floats
    labels: Floats
    weight: float
    totals: Floats  # before
    coefficients: Floats  # the mix's, before
    forecast: Forecasts  # of this one event
    published: Floats | None  # its logits, unless they were given earlier


class Tracer:
    """Its `learn` is the model's, with the same results and the same state afterwards."""

    def __init__(self, model: Model, tracing: Tracing) -> None:
        self.traces: list[Trace] = []
        self._model = model
        self._tracing = tracing

    def learn(self, vectors: Vectors) -> Forecasts:
        model, count, parts, done = self._model, len(vectors.tickets), [], 0
        rows: Iterable[int] = range(count if self._tracing == "all" else 0)
        if self._tracing == "sample":
            labelled = np.flatnonzero(~np.isnan(vectors.labels).all(axis=1))
            rows = labelled[: SAMPLE_ROWS - len(self.traces)]
        for row in rows:
            if row > done:
                parts.append(model.learn(vectors.cut(done, row)))
            parts.append(self._trace(vectors.cut(row, row + 1)))
            done = row + 1
        return Forecasts.joined(
            [*parts, model.learn(vectors.cut(done, count) if done else vectors)]
        )

    def _trace(self, event: Vectors) -> Forecasts:
        model, entries = self._model, slice(*event.starts)
        model.reserve(event.slot_count + 1, 0)
        rows, table = event.rows[entries], model.parameters.table
        before, coefficients = table[rows], model.coefficients.copy()
        totals = model.parameters.totals.copy()
        forecasts = model.learn(event)
        trace = Trace(
            x=event.values[entries].copy(),  # river's scaler differs by design, so it gets ours
            before=before,
            after=table[rows],
            labels=event.labels[0].copy(),
            weight=float(event.weights[0]),
            totals=totals,
            coefficients=coefficients,
            forecast=Forecasts._make(each.copy() for each in model.scratch.forecast),
            published=forecasts.logits[0] if event.tickets[0] == NO_TICKET else None,
        )
        self.traces.append(trace)
        return forecasts
