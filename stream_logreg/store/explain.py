"""A model's served weights in plain words: the strongest, and those that made an event's logit."""

from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np

from stream_logreg.arrays import Floats
from stream_logreg.events.batch import Batch
from stream_logreg.events.event import MAX_FEATURES, Events
from stream_logreg.events.packed import unpack
from stream_logreg.features.derived.crosses import CROSS_SIZE
from stream_logreg.features.examples import Vectors
from stream_logreg.features.vocabulary import Name
from stream_logreg.model.layout import USES, Forecasts
from stream_logreg.model.model import Model
from stream_logreg.model.reasons import Explanation
from stream_logreg.model.stages import ModelResult, run_stages
from stream_logreg.model.trace import Tracer
from stream_logreg.pipeline import Pipeline

Term = dict[str, Any]


class _Scored(NamedTuple):
    explanations: list[Explanation]
    x: dict[int, float]  # by slot
    terms: Floats  # [those slots, outputs]
    new: list[tuple[int, Floats]]  # for each new value: a slot of its field, and its terms


def strongest_weights(pipeline: Pipeline, count: int) -> list[dict[str, Any]]:
    """A number's weight is for its scaled value, unless scaling is off. Where features are derived
    most names are rare, and their weights mostly chance, so each is ranked by its use as well."""
    model, weights = pipeline.model, pipeline.model.served().weights
    strengths = weights**2
    if model.deriver:
        weights[model.vocabulary.is_cross_of()] *= CROSS_SIZE
        groups, _, of_row, *_ = model.fills
        x = groups["sum_of_x"][of_row[1 : len(model.table)]]  # under 1 for a weekday or a month
        uses = model.table[1:, USES] * np.where((x > 0) & (x < 1), x * x, 1)
        strengths = weights**2 * uses[:, np.newaxis]
    order = np.argsort(-strengths, axis=None, kind="stable")[:count]
    return [
        {
            "feature": str(model.vocabulary.name(int(slot))),
            "output": pipeline.outputs[output],
            "weight": float(weights[slot, output]),
        }
        for slot, output in zip(*np.unravel_index(order, weights.shape), strict=True)
    ]


def describe_entities(pipeline: Pipeline, count: int) -> dict[str, Any] | None:
    """The fields that have a history, and its `count` strongest weights. None if no field has."""
    if not ((entities := pipeline.model.entities) and entities.fields):
        return None
    layout = entities.layout
    weights = [
        {"feature": name, "output": pipeline.outputs[output], "weight": weight}
        for name, output, weight in entities.weights.strongest(layout, count)
    ]
    return {
        "fields": layout.fields,
        "amounts": layout.amounts,
        **entities.counts,
        "weights": weights,
    }


def reasons_of(model: Model, features: bytes, count: int = MAX_FEATURES) -> list[Explanation]:
    """For each output, the `count` fields that move the logit of an event most, as `--reasons`
    gives them. The features are packed. Nothing is learned."""
    return list(_whole(model, features, count).explanations)


def _to_score(model: Model, features: bytes) -> Batch:
    return Batch.of(Events.of([features], np.full((1, model.outputs), np.nan))).only_to_score()


def _whole(model: Model, features: bytes, count: int) -> ModelResult:
    return run_stages(Tracer(model, "none", count), _to_score(model, features))


def _without_history(model: Model, features: bytes) -> _Scored:
    tracer = Tracer(model, "none", MAX_FEATURES)
    x: dict[int, float] = {}

    def score(vectors: Vectors) -> Forecasts:
        entries = slice(1, vectors.starts[1])
        slots, values = (vectors.rows[entries] - 1).tolist(), vectors.values[entries].tolist()
        x.update(zip(slots, values, strict=True))
        return tracer.learn(vectors)

    model.run(_to_score(model, features), score)
    new = [
        (row - 1, own)
        for at, terms in tracer.terms.of_new
        for row, own in zip(at[:, 1], terms, strict=True)
    ]
    return _Scored(tracer.explanations, x, tracer.terms.of_entries[1:], new)


def explain(pipeline: Pipeline, text: bytes) -> dict[str, Any]:
    """An event's logits, the terms that add up to them, and its values that have no weight.

    Where features are derived the terms are its reasons, each with the readings that make it up.
    """
    model, features = pipeline.model, pipeline.parser.parse_to_score([text]).events.features[0, 0]
    explanations, x, shares, new = _without_history(model, features)
    whole = _whole(model, features, MAX_FEATURES)
    served, names = model.served(), {slot: model.vocabulary.name(slot) for slot in x}
    weights = served.weights
    has_fill = {slot for each in served.fills for slot in each.slots.tolist()}
    terms = []
    for output, label in enumerate(pipeline.outputs):
        intercept = whole.explanations[output].intercept
        terms.append(_term("(intercept)", label, 1.0, intercept, intercept))
        terms += _of_history(label, explanations[output], whole.explanations[output])
        by_field, usual = defaultdict(list), defaultdict[str | int, float](float)
        for (slot, name), share in zip(names.items(), shares[:, output].tolist(), strict=True):
            members = name.members
            # A cross's size is shown as part of its weight, of which each field gets as much.
            size, parts = (CROSS_SIZE, len(members)) if members[1:] else (1.0, 1)
            feature = f"1/{parts} of {name}" if parts > 1 else str(name)
            weight = weights[slot, output] * size / parts
            for member in members:
                term = _term(feature, label, x[slot] / size, weight, weight * x[slot] / size)
                by_field[member.field].append(term)
                if slot in has_fill:
                    usual[member.field] += share / parts - term["logit"]
        for slot, share in new:
            for member in (members := model.vocabulary.name(slot).members):
                usual[member.field] += share[output] / len(members)
        for field, logit in usual.items():
            feature = f"{field} against its average" if by_field[field] else f"a new {field}"
            by_field[field] += [_term(feature, label, 1.0, logit, logit)] if logit else []
        for field, readings in by_field.items():
            terms += [_summed(str(field), readings)] if model.deriver and readings else readings

    known = {name.field for name in names.values()} if model.deriver else set()
    given = [
        Name(field, token)
        for field, value in unpack(features).items()
        if value is not None and field not in known
        for token in (value if type(value) is list else [value if type(value) is str else None])
    ]
    return {
        "logits": dict(zip(pipeline.outputs, whole.forecasts.logits[0].tolist(), strict=True)),
        "terms": _largest_first(terms),
        "unknown": sorted(map(str, set(given) - set(names.values()))),
    }


def _of_history(output: str, first: Explanation, whole: Explanation) -> list[Term]:
    """What the reasons have gained from the entities' history."""
    shares, before = ({r.field: r.share for r in each.reasons} for each in (whole, first))
    rescaling = sum(shares.pop(field, 0) - share for field, share in before.items())
    shares["(the other terms, weighed against history)"] = rescaling
    return [_term(name, output, 1.0, share, share) for name, share in shares.items() if share]


def _term(feature: str, output: str, value: float, weight: float, logit: float) -> Term:
    return {
        "feature": feature,
        "output": output,
        "value": value,
        "weight": float(weight),
        "logit": float(logit),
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
