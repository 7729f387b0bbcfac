"""A model's served weights by name: the strongest, an event's, and all of them for export."""

import math
from typing import Any

import numpy as np

from stream_logreg.events.event import MAX_FEATURES
from stream_logreg.events.flatten import CROSS_MARK
from stream_logreg.features.examples import Batch, Examples
from stream_logreg.features.vocabulary import Vocabulary
from stream_logreg.pipeline import Pipeline
from stream_logreg.store.format import fingerprint

EXPORT_VERSION = 1


def strongest_weights(pipeline: Pipeline, count: int) -> list[dict[str, Any]]:
    """A number's weight is for its scaled value, unless scaling is off."""
    names, weights = pipeline.model.vocabulary.names(), pipeline.model.served().weights
    order = np.argsort(-np.abs(weights), axis=None, kind="stable")[:count]
    return [
        {
            "feature": str(names[slot]),
            "output": pipeline.outputs[output],
            "weight": float(weights[slot, output]),
        }
        for slot, output in zip(*np.unravel_index(order, weights.shape), strict=True)
    ]


def explain(pipeline: Pipeline, text: bytes) -> dict[str, Any]:
    """An event's logits, the terms that add up to them, and its features that have no weight."""
    event = pipeline.parser.parse_to_score(text)
    example, forecasts, *_ = pipeline.predict_and_learn([event]).published
    terms = _terms(pipeline, example)
    # A new vocabulary takes every name, and so lists the event's.
    event.learns, own = True, Vocabulary(MAX_FEATURES)
    own.encode(Batch.of([event], len(pipeline.outputs)))
    unknown = set(map(str, own.names())) - {term["feature"] for term in terms}
    logits = dict(zip(pipeline.outputs, forecasts.logits[0].tolist(), strict=True))
    return {"logits": logits, "terms": terms, "unknown": sorted(unknown)}


def _terms(pipeline: Pipeline, example: Examples) -> list[dict[str, Any]]:
    names, served = pipeline.model.vocabulary.names(), pipeline.model.served()
    numbers = slice(*example.number_starts)
    values = dict.fromkeys(example.category_slots[slice(*example.category_starts)], 1.0)
    for slot, value in zip(
        example.number_slots[numbers], example.number_values[numbers], strict=True
    ):
        scaled = (value - served.centers[slot]) * served.factors[slot]
        values[slot] = float(np.clip(scaled, -served.limit, served.limit))
    terms = [("(intercept)", 1.0, served.intercepts)] + [
        (str(names[slot]), value, served.weights[slot]) for slot, value in values.items()
    ]
    rows: list[dict[str, Any]] = [
        {"feature": name, "output": output, "value": value, "weight": w, "logit": value * w}
        for name, value, weights in terms
        for output, w in zip(pipeline.outputs, weights.tolist(), strict=True)
    ]
    return sorted(rows, key=lambda row: -abs(row["logit"]))


def export_weights(pipeline: Pipeline) -> dict[str, Any]:
    """The format is in docs/export.md."""
    served, vocabulary = pipeline.model.served(), pipeline.model.vocabulary
    numbers: dict[str, Any] = {}
    categories: dict[str, Any] = {}
    crosses: dict[str, Any] = {}
    shared: dict[str, Any] = {"buckets": vocabulary.buckets, "numbers": {}, "categories": {}}
    crossed = {cross.replace(":", CROSS_MARK): cross for cross in pipeline.settings.events.cross}
    for (field, value), weights, center, factor in zip(
        vocabulary.names(),
        served.weights.tolist(),
        served.centers.tolist(),
        served.factors.tolist(),
        strict=True,
    ):
        number = {"weights": weights, "center": center, "factor": factor}
        if isinstance(field, int):
            kind = "numbers" if value is None else "categories"
            shared[kind][str(field)] = number if value is None else weights
        elif value is None:
            numbers[field] = number
        elif field in crossed:
            crosses.setdefault(crossed[field], {})[value] = weights
        else:
            categories.setdefault(field, {})[value] = weights
    return {
        "export_version": EXPORT_VERSION,
        "model": pipeline.settings.learning.model,
        "step": pipeline.model.step,
        "fingerprint": fingerprint(pipeline.model),
        "outputs": pipeline.outputs,
        "intercepts": served.intercepts.tolist(),
        "limit": served.limit if math.isfinite(served.limit) else 1e300,  # JSON has no infinity
        "categorical": pipeline.settings.events.categorical,
        "ignore": pipeline.settings.events.ignore,
        "numbers": numbers,
        "categories": categories,
        "crosses": crosses,
        "shared": shared if shared["numbers"] or shared["categories"] else None,
    }
