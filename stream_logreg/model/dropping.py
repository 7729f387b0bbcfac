"""Dropping the features that other settings no longer read, or have no room for.

The values of a field share an offset with the intercept, even if the field says nothing. So what
the dropped features added to a logit on average goes to the intercept.
"""

import functools
import math
import re
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from stream_logreg.arrays import Floats, Indices
from stream_logreg.config.model import ModelSettings
from stream_logreg.events.flatten import CROSS_MARK
from stream_logreg.events.selection import matcher, patterns_of_crosses
from stream_logreg.events.views import flags_by_name, view_of
from stream_logreg.features.derived.crosses import ASKED_TAG, CROSS_SIZE
from stream_logreg.features.names import END, EQUALS, KINDS, READING, SHARED
from stream_logreg.features.vocabulary import CrossName, Name, Vocabulary
from stream_logreg.model.layout import ADAGRAD, BAYES, FTRL, USES
from stream_logreg.model.model import Model

Mask = NDArray[np.bool_]
# A reading's usual x. Scaled ones average 0, and any other is 1.
_MEAN_X = {"size": 0.0, "distance": -1.0, "log": 0.0, "pair": 0.5}
_WORDS = ("word", "pair")
_LEAST_FREQUENCY = 1e-4  # so that weights decide where the frequencies are not known


class NameGroups(NamedTuple):
    """A vocabulary's names, grouped by their fields, their kinds, and which values are integers.

    Predictions wait while a model is changed, and reading every name would take most of that time.
    """

    names: list[Name | CrossName]  # one of each group
    slots: Indices  # of those
    of_slot: Indices  # each slot's group

    @classmethod
    def of(cls, vocabulary: Vocabulary) -> "NameGroups":
        text = vocabulary.save()
        for mark in [bytes([EQUALS]), *(bytes([READING, ord(each)]) for each in KINDS.values())]:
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


def drop_features(model: Model, before: ModelSettings, after: ModelSettings) -> int:
    """Drop them from `model`, which has the settings `before`. Returns how many there were."""
    count, cap = len(model.vocabulary), after.events.max_features
    has_room = count < cap and (after.derives or count <= before.events.max_features)
    reads_alike = view_of(before) == view_of(after) and before.events.cross == after.events.cross
    if reads_alike and (has_room or cap == before.events.max_features):
        return 0
    groups, is_read = NameGroups.of(model.vocabulary), _test_if_read(model, before, after)
    asked = model.vocabulary.is_cross_of([ASKED_TAG])[groups.slots].tolist()
    kept = np.array(list(map(is_read, groups.names, asked)), bool)[groups.of_slot]
    frequencies = _frequencies(model, groups)
    columns = model.plan.lanes["weight"].ravel()
    if kept.sum() >= cap and (cap != before.events.max_features or after.derives):
        weights = model.table[1:, columns]
        importance = np.where(
            kept, (frequencies + _LEAST_FREQUENCY) * (weights * weights).sum(axis=1), -1
        )
        # A model that derives makes room by itself, and is never left full.
        kept[np.argsort(-importance, kind="stable")[cap * 3 // 4 if after.derives else cap :]] = (
            False
        )
    [dropped] = np.nonzero(~kept)
    means = groups.for_each_slot(_mean_x)[dropped] * frequencies[dropped]
    terms = model.table[np.ix_(dropped + 1, columns)].T * means
    model.table[0, columns] += list(map(math.fsum, terms.tolist()))
    if len(dropped):
        model.retain(kept)
        fields = {groups.names[group].field for group in np.unique(groups.of_slot[kept])}
        model.presence = model.presence.among(fields)
    return len(dropped)


def squared_gradients(model: Model) -> Floats | None:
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


def prior_variances(model: Model, lane: int) -> Floats:
    """[rows, 1], of a Bayesian lane."""
    variances = np.full((len(model.table), 1), model.rule.lanes[lane].rate)
    variances[0] = model.plan.intercept_variance
    return variances


def _test_if_read(
    model: Model, before: ModelSettings, after: ModelSettings
) -> Callable[[Name | CrossName, bool], bool]:
    """Whether a name would still be read. The flag tells a cross that `--cross` asked for."""
    former_flags, flags_of = flags_by_name(before.events), flags_by_name(after.events)
    crosses = patterns_of_crosses(after.events)
    is_same_kind = before.derives == after.derives
    keeps_buckets = is_same_kind and before.events.max_features == after.events.max_features

    @functools.cache
    def is_asked(fields: tuple[str, ...]) -> bool:
        alike = (cross for cross in crosses if len(cross) == len(fields))
        return any(all(matcher(a)(b) for a, b in zip(each, fields, strict=True)) for each in alike)

    @functools.cache
    def reads(field: str, kind: str, is_integer: bool) -> bool:
        if (flags := flags_of(field)) is None:
            return False
        former = former_flags(field) or frozenset()
        new = flags - former
        if after.derives and "text" in (new if before.derives else flags):
            return kind in _WORDS
        if "text" in flags | former and not (before.derives and after.derives):
            return is_same_kind and "text" in flags & former
        if "categorical" in new:
            return kind == "category"
        if "numeric" in new and kind in ("category", *_WORDS):
            return after.derives and is_integer
        if before.derives and not after.derives:
            is_number = is_integer and model.vocabulary.slot(field) >= 0
            return kind == "size" or (kind == "category" and not is_number)
        return True

    def is_read(name: Name | CrossName, was_asked: bool) -> bool:
        if isinstance(name, CrossName):
            fields = tuple(str(each.field) for each in name.members)
            is_wanted = is_same_kind and (not was_asked or is_asked(fields))
            return is_wanted and all(is_read(each, False) for each in name.members)
        if isinstance(name.field, int):
            return keeps_buckets
        if CROSS_MARK in name.field:
            fields = tuple(name.field.split(CROSS_MARK))
            return is_same_kind and is_asked(fields) and None not in map(flags_of, fields)
        return reads(name.field, name.kind, bool(re.fullmatch("-?[0-9]+", name.value or "")))

    return is_read


def _frequencies(model: Model, groups: NameGroups) -> Floats:
    """For each slot, about the share of events that have it."""
    numbers: dict[object, int] = {}
    fields = groups.for_each_slot(lambda name: numbers.setdefault(_field_of(name), len(numbers)))
    field_of_slot = fields.astype(np.int64)
    if model.deriver:
        uses, max_events = model.table[1:, USES], float(model.step)
    elif (squares := squared_gradients(model)) is not None:
        uses, max_events = squares[1:].sum(axis=1), math.inf
    else:
        # Under SGD, the weights of a field that is always there add up to the intercept.
        intercept, *weights = model.table[:, model.plan.lanes[0, 0]["weight"]]
        is_always = abs(np.bincount(field_of_slot, weights) - intercept) <= abs(intercept) / 2
        return np.asarray((is_always / np.bincount(field_of_slot))[field_of_slot])
    is_indicator = groups.for_each_slot(lambda name: isinstance(name, Name) and _mean_x(name) == 1)
    # Uses fade, so all events are taken to be as many as the commonest field has.
    events = min(
        max_events, np.bincount(field_of_slot, uses * is_indicator).max(initial=0) or max_events
    )
    return np.asarray(uses / events)


def _field_of(name: Name | CrossName) -> object:
    if isinstance(name, CrossName):
        return None
    return name.field if isinstance(name.field, str) else 0, name.kind


def _mean_x(name: Name | CrossName) -> float:
    if isinstance(name, CrossName):
        return CROSS_SIZE * math.prod(map(_mean_x, name.members))
    return _MEAN_X.get(name.kind, 1.0)
