"""A model's served weights by name, as plain data. The formats are in docs/export.md."""

import math
from collections import defaultdict
from typing import Any

from stream_logreg.arrays import Floats, Indices
from stream_logreg.events.packed import CROSS_MARK
from stream_logreg.events.selection import FLAGS, patterns_of
from stream_logreg.features.derived.crosses import ASKED_TAG, CROSS_SIZE
from stream_logreg.features.derived.deriver import Deriver
from stream_logreg.features.vocabulary import NUMBER_KINDS, CrossName, Name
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
        "intercepts": (served.intercepts - sum(each.absent for each in served.fills)).tolist(),
        "fills": [_fill(model, *each) for each in served.fills],
        "categorical": [],
        "ignore": [],
    }
    common |= {flag: names for flag in FLAGS if (names := patterns_of(events, flag))}
    common |= {"missing": events.missing} if events.missing else {}
    if model.entities and model.entities.fields:
        common["without_history_of"] = model.entities.fields
    if model.deriver:
        return common | _derived(model, model.deriver, served)
    return common | _as_given(model, served)


def _fill(model: Model, slots: Indices, absent: Floats, new: Floats) -> dict[str, Any]:
    """One of the two is added if an event has no weight in any of these terms."""
    first = model.vocabulary.name(slots[0])
    is_number = isinstance(first, Name) and first.kind in NUMBER_KINDS
    terms = sorted(set(map(_term_of, map(model.vocabulary.name, slots) if is_number else [first])))
    return {
        "terms": [list(map(list, each)) for each in terms],
        "absent": absent.tolist(),
        "new": new.tolist(),
    }


def _term_of(name: Name | CrossName) -> tuple[tuple[Any, str], ...]:
    return tuple((each.field, each.kind) for each in name.members)


def _derived(model: Model, deriver: Deriver, served: Served) -> dict[str, Any]:
    terms: dict[Any, dict[str, Any]] = defaultdict(dict)
    are_found = model.vocabulary.is_cross_of() & ~model.vocabulary.is_cross_of([ASKED_TAG])
    rows = zip(model.vocabulary.names(), are_found.tolist(), served.weights, strict=True)
    for name, is_found, weights in rows:
        values = CROSS_MARK.join(each.value or "" for each in name.members)
        size = CROSS_SIZE if name.members[1:] else 1
        terms[_term_of(name), is_found][values] = (weights * size).tolist()
    numbers = deriver.number_slots().tolist()
    return {
        "scale": model.settings.scale,
        "limit": deriver.limit,
        "numbers": {model.vocabulary.name(slot).field: deriver.describe(slot) for slot in numbers},
        "terms": [
            {"of": list(map(list, of)), "weights": weights} | ({"found": True} if is_found else {})
            for (of, is_found), weights in terms.items()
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
