"""How often a model met each of its features, as far as what it stores can tell."""

import math
import re
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from stream_logreg.arrays import Floats, Indices
from stream_logreg.features.derived.crosses import CROSS_SIZE
from stream_logreg.features.names import END, EQUALS, KINDS, READING, SHARED
from stream_logreg.features.vocabulary import CrossName, Name, Vocabulary
from stream_logreg.model.layout import ADAGRAD, BAYES, FTRL, USES

if TYPE_CHECKING:
    from stream_logreg.model.model import Model

# A reading's usual x. Scaled ones average 0, and any other is 1.
_MEAN_X = {"size": 0.0, "distance": -1.0, "log": 0.0, "pair": 0.5}


class Shapes(NamedTuple):
    """A vocabulary's names, by their shapes: fields, kinds, and which values are integers.

    Predictions wait while a model is changed, and reading every name would take most of that time.
    """

    names: list[Name | CrossName]  # one of each shape
    slots: Indices  # of those
    of_slot: Indices  # each slot's shape

    @classmethod
    def of(cls, vocabulary: Vocabulary) -> "Shapes":
        text = vocabulary.save()
        marks = {kind: bytes([READING, ord(letter)]) for kind, letter in KINDS.items()}
        # An interval's value is its other field, which is part of its shape.
        del marks["interval"]
        binned = marks.pop("interval_bin")
        text = re.sub(b"(?s)%b.." % binned, binned + bytes(2), text)
        for mark in [bytes([EQUALS]), *marks.values()]:
            escaped = re.escape(mark)
            text = re.sub(escaped + rb"(?!-?\d++[\xfb-\xff])[^\xfb-\xff]*", mark, text)
            text = re.sub(escaped + rb"-?\d+", mark + b"0", text)
        text = re.sub(bytes([SHARED]) + rb"\w+", bytes([SHARED]), text)
        firsts: dict[bytes, int] = {}
        keys = text.split(bytes([END]))[:-1]
        first_of_slot = np.fromiter(map(firsts.setdefault, keys, range(len(keys))), np.int64)
        slots = np.fromiter(firsts.values(), np.int64)
        names = list(map(vocabulary.name, firsts.values()))
        return cls(names, slots, np.searchsorted(slots, first_of_slot))

    def for_each_slot(self, value_of: Callable[[Name | CrossName], float]) -> Floats:
        return np.array(list(map(value_of, self.names)), float)[self.of_slot]


def squared_gradients(model: "Model") -> Floats | None:
    """[rows, outputs]: about each weight's sum of squared gradients. Plain SGD keeps none."""
    lanes = model.plan.lanes
    usable = [at for at, lane in enumerate(lanes[0]) if lane["optimizer"] in (ADAGRAD, FTRL, BAYES)]
    if not usable:
        return None
    found = []
    for at in usable:
        memory = model.table[:, lanes["memory"][:, at]]
        if lanes[0, at]["optimizer"] == BAYES:
            variances = prior_variances(model, at)
            memory = memory / np.maximum(1 - memory, 1e-12) / variances
        found.append(memory)
    # A lane that forgets, or that does not see a feature, knows less than there is.
    return np.asarray(np.max(found, axis=0))


def prior_variances(model: "Model", lane: int) -> Floats:
    """[rows, 1], of a Bayesian lane."""
    variances = np.full((len(model.table), 1), model.rule.lanes[lane].rate)
    variances[0] = model.plan.intercept_variance
    return variances


def frequencies_of(model: "Model", shapes: Shapes) -> Floats:
    """For each slot, about the share of events that have it."""
    numbers: dict[object, int] = {}
    fields = shapes.for_each_slot(lambda name: numbers.setdefault(_field_of(name), len(numbers)))
    field_of_slot = fields.astype(np.int64)
    if model.deriver:
        uses, max_events = model.table[1:, USES], float(model.age)
    elif (squares := squared_gradients(model)) is not None:
        uses, max_events = squares[1:].sum(axis=1), math.inf
    else:
        # Under SGD, the weights of a field that is always there add up to the intercept.
        intercept, *weights = model.table[:, model.plan.lanes[0, 0]["weight"]]
        is_always = abs(np.bincount(field_of_slot, weights) - intercept) <= abs(intercept) / 2
        return np.asarray((is_always / np.bincount(field_of_slot))[field_of_slot])
    is_indicator = shapes.for_each_slot(lambda name: isinstance(name, Name) and mean_x(name) == 1)
    # Uses fade, so all events are taken to be as many as the commonest field has.
    events = min(
        max_events, np.bincount(field_of_slot, uses * is_indicator).max(initial=0) or max_events
    )
    return np.asarray(uses / events)


def _field_of(name: Name | CrossName) -> object:
    if isinstance(name, CrossName):
        return None
    return name.field if isinstance(name.field, str) else 0, name.kind


def mean_x(name: Name | CrossName) -> float:
    if isinstance(name, CrossName):
        return CROSS_SIZE * math.prod(map(mean_x, name.members))
    return _MEAN_X.get(name.kind, 1.0)
