"""A model's served weights by name: the strongest, an event's, and all of them for export."""

import math
from typing import Any

import numpy as np

from stream_logreg.events.event import Features
from stream_logreg.learning.vocabulary import display
from stream_logreg.pipeline import Pipeline
from stream_logreg.state.codec import fingerprint

EXPORT_VERSION = 1


def strongest_weights(pipeline: Pipeline, count: int) -> list[dict[str, Any]]:
    """A number's weight is for its scaled value, unless scaling is off."""
    weights = pipeline.model.served().weights
    order = np.argsort(-np.abs(weights), axis=None, kind="stable")[:count]
    return [
        {
            "feature": display(pipeline.vocabulary.names[slot]),
            "output": pipeline.outputs[output],
            "weight": float(weights[slot, output]),
        }
        for slot, output in zip(*np.unravel_index(order, weights.shape), strict=True)
    ]


def contributions(pipeline: Pipeline, features: Features) -> list[dict[str, Any]]:
    """Each known feature's term of the logit, largest first. With the intercept they sum to it."""
    served = pipeline.model.served()
    numbers, categories = pipeline.vocabulary.resolve(features, learns=False)
    values = dict.fromkeys(categories, 1.0)
    for slot, value in numbers.items():
        scaled = (value - served.centers[slot]) * served.factors[slot]
        values[slot] = float(np.clip(scaled, -served.limit, served.limit))
    terms = [("(intercept)", 1.0, served.intercepts)] + [
        (display(pipeline.vocabulary.names[slot]), value, served.weights[slot])
        for slot, value in values.items()
    ]
    rows: list[dict[str, Any]] = [
        {"feature": name, "output": output, "value": value, "weight": w, "logit": value * w}
        for name, value, weights in terms
        for output, w in zip(pipeline.outputs, weights.tolist(), strict=True)
    ]
    return sorted(rows, key=lambda row: -abs(row["logit"]))


def export(pipeline: Pipeline) -> dict[str, Any]:
    """The format is in docs/export.md."""
    served, vocabulary = pipeline.model.served(), pipeline.vocabulary
    numbers: dict[str, Any] = {}
    categories: dict[str, Any] = {}
    crosses: dict[str, Any] = {}
    shared: dict[str, Any] = {"buckets": vocabulary.buckets, "numbers": {}, "categories": {}}
    for name, weights, center, factor in zip(
        vocabulary.names,
        served.weights.tolist(),
        served.centers.tolist(),
        served.factors.tolist(),
        strict=True,
    ):
        number = {"weights": weights, "center": center, "factor": factor}
        if isinstance(name, str):
            numbers[name] = number
        elif isinstance(name, int):
            kind, bucket = ("numbers", ~name) if name < 0 else ("categories", name)
            shared[kind][str(bucket)] = number if name < 0 else weights
        else:
            table = categories if len(name) == 2 else crosses
            for key in (":".join(name[::2]), *name[1:-1:2]):
                table = table.setdefault(key, {})
            table[name[-1]] = weights
    return {
        "export_version": EXPORT_VERSION,
        "model": pipeline.settings.learning.model,
        "step": pipeline.model.step,
        "fingerprint": fingerprint(pipeline.snapshot()),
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
