"""A model's served weights by name, as plain data. The formats are in docs/export.md."""

import math
from collections import defaultdict
from typing import Any

from stream_logreg.events.flatten import CROSS_MARK
from stream_logreg.events.selection import FLAGS, patterns_of
from stream_logreg.features.derived.crosses import CROSS_SIZE
from stream_logreg.features.derived.deriver import Deriver
from stream_logreg.features.vocabulary import CrossName, Name
from stream_logreg.model.model import Model, Served
from stream_logreg.pipeline import Pipeline
from stream_logreg.store.format import fingerprint

_NO_LIMIT = 1e300  # JSON has no infinity


def export_weights(pipeline: Pipeline) -> dict[str, Any]:
    model, events, served = pipeline.model, pipeline.settings.events, pipeline.model.served()
    common = {
        "export_version": 2 if model.deriver else 1,
        "model": pipeline.settings.learning.model,
        "step": model.step,
        "fingerprint": fingerprint(model),
        "outputs": pipeline.outputs,
        "intercepts": served.intercepts.tolist(),
        "categorical": [],
        "ignore": [],
    }
    common |= {flag: names for flag in FLAGS if (names := patterns_of(events, flag))}
    common |= {"missing": events.missing} if events.missing else {}
    if model.deriver:
        return common | _derived(model, model.deriver, served)
    return common | _as_given(model, served)


def _derived(model: Model, deriver: Deriver, served: Served) -> dict[str, Any]:
    terms: dict[Any, dict[str, Any]] = defaultdict(dict)
    for name, weights in zip(model.vocabulary.names(), served.weights, strict=True):
        members = name.members if isinstance(name, CrossName) else (name,)
        term = terms[tuple((each.field, each.kind) for each in members)]
        values = CROSS_MARK.join(each.value or "" for each in members)
        # A cross may have been both asked for and found.
        term[values] = weights * (CROSS_SIZE if members[1:] else 1) + term.get(values, 0)
    numbers = deriver.number_slots().tolist()
    return {
        "scale": model.settings.scale,
        "limit": deriver.limit,
        "numbers": {model.vocabulary.name(slot).field: deriver.describe(slot) for slot in numbers},
        "terms": [
            {"of": of, "weights": {values: each.tolist() for values, each in term.items()}}
            for of, term in terms.items()
        ],
    }


def _as_given(model: Model, served: Served) -> dict[str, Any]:
    numbers: dict[str, Any] = {}
    categories: dict[str, Any] = {}
    crosses: dict[str, Any] = {}
    buckets = model.vocabulary.table.buckets
    shared: dict[str, Any] = {"buckets": buckets, "numbers": {}, "categories": {}}
    for name, weights, center, factor in zip(
        model.vocabulary.names(),
        served.weights.tolist(),
        served.centers.tolist(),
        served.factors.tolist(),
        strict=True,
    ):
        assert isinstance(name, Name)
        field, value = name.field, name.value
        number = {"weights": weights, "center": center, "factor": factor}
        if isinstance(field, int):
            kind = "numbers" if value is None else "categories"
            shared[kind][str(field)] = number if value is None else weights
        elif value is None:
            numbers[field] = number
        elif CROSS_MARK in field:
            crosses.setdefault(field.replace(CROSS_MARK, ":"), {})[value] = weights
        else:
            categories.setdefault(field, {})[value] = weights
    return {
        "limit": served.limit if math.isfinite(served.limit) else _NO_LIMIT,
        "numbers": numbers,
        "categories": categories,
        "crosses": crosses,
        "shared": shared if shared["numbers"] or shared["categories"] else None,
    }
