"""What is written down as a model learns: single steps in full, so that a checker can repeat them
later and elsewhere, and the reasons for its predictions."""

from collections.abc import Iterable
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from stream_logreg.arrays import Floats
from stream_logreg.events.batch import TEACHES
from stream_logreg.events.event import NO_TICKET
from stream_logreg.features.examples import Lessons, Vectors
from stream_logreg.model.layout import Forecasts, Terms
from stream_logreg.model.model import NO_TERMS, Model
from stream_logreg.model.reasons import Explanation, explanations

# No row, the first few that have a label, or every row.
Tracing = Literal["none", "sample", "all"]
SAMPLE_ROWS = 4


class Trace(NamedTuple):
    x: Floats  # the intercept's 1 comes first
    before: Floats  # the table's rows for those features
    after: Floats
    lesson: Lessons  # of this one row
    totals: Floats  # before
    coefficients: Floats  # the mix's, before
    forecast: Forecasts  # of this one event
    published: Floats | None  # its logits, unless they were given earlier
    fills: Floats  # [outputs, lanes]: what stood in for the groups that it lacks
    inherits: NDArray[np.bool_]  # for each feature: it is new, and starts from a fill


class Tracer:
    """Its `learn` is the model's, with the same results and the same state afterwards."""

    def __init__(self, model: Model, tracing: Tracing, reasons: int = 0) -> None:
        """`reasons` is how many each explanation lists. With 0 there are no explanations."""
        self.traces: list[Trace] = []
        self.explanations: list[Explanation] = []  # for each row, and within it each output
        self.terms = NO_TERMS  # of the latest vectors
        self.reasons = reasons
        self.model = model
        self._tracing = tracing

    def learn(self, vectors: Vectors) -> Forecasts:
        if not self.reasons:
            return self._learn(vectors)
        self.terms = Terms.blank(vectors.starts[-1], self.model.outputs)
        forecasts, names = self._learn(vectors), self.model.vocabulary.table
        self.explanations += explanations(
            names, vectors, self.terms, forecasts.logits, self.reasons
        )
        return forecasts

    def _learn(self, vectors: Vectors) -> Forecasts:
        model, count, parts, done = self.model, vectors.events, [], 0
        rows: Iterable[int] = range(count if self._tracing == "all" else 0)
        if self._tracing == "sample":
            labelled = np.flatnonzero(vectors.lessons.kinds & TEACHES)
            rows = labelled[: SAMPLE_ROWS - len(self.traces)]
        for row in rows:
            if row > done:
                parts.append(model.learn(vectors.cut(done, row), False, self.terms))
            parts.append(self._trace(vectors.cut(row, row + 1)))
            done = row + 1
        rest = vectors.cut(done, count) if done else vectors
        return Forecasts.joined([*parts, model.learn(rest, False, self.terms)])

    def _trace(self, event: Vectors) -> Forecasts:
        model, entries = self.model, slice(*event.starts)
        model.reserve(event.slot_count + 1, 0)
        rows, table = event.rows[entries], model.parameters.table
        before, coefficients = table[rows], model.coefficients.copy()
        totals = model.parameters.totals.copy()
        fills = model.groups.fills(model.vocabulary.table, event.slot_count + 1)
        inherits = (rows >= len(model.table)) & fills.groups["has_fill"][fills.of_row[rows]].any(
            axis=1
        )
        forecasts = model.learn(event, False, self.terms)
        trace = Trace(
            x=event.values[entries].copy(),  # river's scaler differs by design, so it gets ours
            before=before,
            after=table[rows],
            lesson=Lessons._make([each.copy() for each in event.lessons]),
            totals=totals,
            coefficients=coefficients,
            forecast=Forecasts._make(each.copy() for each in model.scratch.forecast),
            published=forecasts.logits[0] if event.lessons.tickets[0] == NO_TICKET else None,
            fills=fills.logits.copy(),
            inherits=inherits,
        )
        self.traces.append(trace)
        return forecasts
