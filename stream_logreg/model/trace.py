"""Single steps, written down in full so that a checker can repeat them later and elsewhere."""

from typing import Literal, NamedTuple

import numpy as np

from stream_logreg.arrays import Floats
from stream_logreg.events.event import NO_TICKET
from stream_logreg.features.examples import Examples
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


def process(model: Model, examples: Examples, tracing: Tracing) -> tuple[Forecasts, list[Trace]]:
    """As `model.process`, with the same results and the same state afterwards."""
    if tracing == "none":
        return model.process(examples), []
    labelled = np.flatnonzero(~np.isnan(examples.labels).all(axis=1))
    model.reserve(examples.slot_count + 1, 0)
    parts, traces, done = [], [], 0
    for row in range(len(examples.labels)) if tracing == "all" else labelled[:SAMPLE_ROWS]:
        if row > done:
            parts.append(model.process(examples.cut(done, row)))
        forecasts, trace = _trace(model, examples.cut(row, row + 1))
        parts.append(forecasts)
        traces.append(trace)
        done = row + 1
    parts.append(model.process(examples.cut(done, len(examples.labels))))
    return Forecasts._make(map(np.concatenate, zip(*parts, strict=True))), traces


def _trace(model: Model, example: Examples) -> tuple[Forecasts, Trace]:
    numbers, categories = slice(*example.number_starts), slice(*example.category_starts)
    slots = [-1], example.number_slots[numbers], example.category_slots[categories]
    rows, table = np.concatenate(slots) + 1, model.parameters.table
    before, coefficients = table[rows], model.coefficients.copy()
    totals = model.parameters.totals.copy()
    forecasts = model.process(example)

    # river's scaler differs from ours by design, so a checker gets our scaled numbers.
    raw, x = example.number_values[numbers], np.ones(len(rows))
    x[1 : 1 + len(raw)] = model.scratch.x.values[1 : 1 + len(raw)] if model.plan.scale else raw
    return forecasts, Trace(
        x=x,
        before=before,
        after=table[rows],
        labels=example.labels[0].copy(),
        weight=float(example.weights[0]),
        totals=totals,
        coefficients=coefficients,
        forecast=Forecasts._make(each.copy() for each in model.scratch.forecast),
        published=forecasts.logits[0] if example.tickets[0] == NO_TICKET else None,
    )
