"""A model's served weights in plain words: the strongest, and those that made an event's logit."""

from collections import defaultdict
from typing import Any

import numpy as np

from stream_logreg.events.flatten import unpack
from stream_logreg.features.derived.crosses import CROSS_SIZE
from stream_logreg.features.examples import Batch, Vectors
from stream_logreg.features.vocabulary import Name
from stream_logreg.model.layout import USES, Forecasts
from stream_logreg.pipeline import Pipeline

Term = dict[str, Any]


def strongest_weights(pipeline: Pipeline, count: int) -> list[dict[str, Any]]:
    """A number's weight is for its scaled value, unless scaling is off. Where features are derived
    most names are rare, and their weights mostly chance, so each is ranked by its use as well."""
    model, weights = pipeline.model, pipeline.model.served().weights
    strengths = weights**2
    if model.deriver:
        weights[model.vocabulary.is_cross_of()] *= CROSS_SIZE
        strengths = weights**2 * model.table[1:, USES, np.newaxis]
    order = np.argsort(-strengths, axis=None, kind="stable")[:count]
    return [
        {
            "feature": str(model.vocabulary.name(int(slot))),
            "output": pipeline.outputs[output],
            "weight": float(weights[slot, output]),
        }
        for slot, output in zip(*np.unravel_index(order, weights.shape), strict=True)
    ]


def explain(pipeline: Pipeline, text: bytes) -> dict[str, Any]:
    """An event's logits, the terms that add up to them, and its values that have no weight."""
    model, event = pipeline.model, pipeline.parser.parse_to_score(text)
    x: dict[int, float] = {}  # by slot

    def score(vectors: Vectors) -> Forecasts:
        entries = slice(1, vectors.starts[1])
        x.update(
            zip((vectors.rows[entries] - 1).tolist(), vectors.values[entries].tolist(), strict=True)
        )
        return model.learn(vectors)

    [logits] = model.run(Batch.of([event], model.outputs), score)[0].logits.tolist()
    served, names = model.served(), {slot: model.vocabulary.name(slot) for slot in x}
    terms = []
    for output, label in enumerate(pipeline.outputs):
        terms.append(_term("(intercept)", label, 1.0, served.intercepts[output]))
        by_field = defaultdict(list)
        for slot, name in names.items():
            size = 1.0 if isinstance(name, Name) else CROSS_SIZE  # shown as part of the weight
            term = _term(str(name), label, x[slot] / size, served.weights[slot, output] * size)
            by_field[name.field if model.deriver else slot].append(term)
        terms += [_summed(str(field), readings) for field, readings in by_field.items()]

    known = {name.field for name in names.values()} if model.deriver else set()
    given = [
        Name(field, token)
        for field, value in unpack(event.features or b"").items()
        if value is not None and field not in known
        for token in (value if type(value) is list else [value if type(value) is str else None])
    ]
    return {
        "logits": dict(zip(pipeline.outputs, logits, strict=True)),
        "terms": _largest_first(terms),
        "unknown": sorted(map(str, set(given) - set(names.values()))),
    }


def _term(feature: str, output: str, value: float, weight: float) -> Term:
    weight = float(weight)
    return {
        "feature": feature,
        "output": output,
        "value": value,
        "weight": weight,
        "logit": value * weight,
    }


def _summed(field: str, readings: list[Term]) -> Term:
    """A field that is read in several ways has no one value or weight."""
    if len(readings) == 1:
        return readings[0]
    logit = sum(each["logit"] for each in readings)
    total = {"feature": field, "value": None, "weight": None, "logit": logit}
    return readings[0] | total | {"readings": _largest_first(readings)}


def _largest_first(terms: list[Term]) -> list[Term]:
    return sorted(terms, key=lambda term: -abs(term["logit"]))
