"""Dropping the features that other settings no longer read, or have no room for.

The values of a field share an offset with the intercept, even if the field says nothing. So what
the dropped features added to a logit on average goes to the intercept.
"""

import functools
import math
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from stream_logreg.arrays import Floats, Indices
from stream_logreg.config.model import ModelSettings
from stream_logreg.events.flatten import CROSS_MARK
from stream_logreg.events.selection import matcher, patterns_of_crosses
from stream_logreg.events.views import flags_by_name, view_of
from stream_logreg.features.derived.crosses import ASKED_TAG, CROSS_SIZE
from stream_logreg.features.vocabulary import CrossName, Name
from stream_logreg.model.layout import ADAGRAD, BAYES, FTRL, USES
from stream_logreg.model.model import Model

Mask = NDArray[np.bool_]
# A reading's usual x. Scaled ones average 0, and any other is 1.
_MEAN_X = {"size": 0.0, "distance": 0.0, "log": 0.0, "pair": 0.5}
_WORDS = ("word", "pair")
_LEAST_SHARE = 1e-4  # so that weights decide where the shares are not known


def prune(model: Model, before: ModelSettings, after: ModelSettings) -> int:
    """Drop them from `model`, which has the settings `before`. Returns how many there were."""
    count, cap = len(model.vocabulary), after.events.max_features
    has_room = count < cap and (after.derives or count <= before.events.max_features)
    reads_alike = view_of(before) == view_of(after) and before.events.cross == after.events.cross
    if reads_alike and (has_room or cap == before.events.max_features):
        return 0
    names, is_read = model.vocabulary.names(), _reader(model, before, after)
    asked = model.vocabulary.is_cross_of([ASKED_TAG]).tolist()
    kept = np.array(list(map(is_read, names, asked)), bool)
    shares = _shares(model, names)
    columns = model.plan.lanes["weight"].ravel()
    weights = model.table[1:, columns]
    if kept.sum() >= cap and (cap != before.events.max_features or after.derives):
        worth = np.where(kept, (shares + _LEAST_SHARE) * (weights * weights).sum(axis=1), -1)
        # A model that derives makes room by itself, and is never left full.
        kept[np.argsort(-worth, kind="stable")[cap * 3 // 4 if after.derives else cap :]] = False
    [gone] = np.nonzero(~kept)
    means = np.array([_mean_x(names[slot]) for slot in gone.tolist()]) * shares[gone]
    model.table[0, columns] += [math.fsum(each) for each in weights[gone].T * means]
    if len(gone):
        model.retain(kept)
    return len(gone)


def evidence(model: Model) -> Floats | None:
    """[rows, outputs]: about each weight's sum of squared gradients. Plain SGD keeps none."""
    lanes = model.plan.lanes
    usable = [at for at, lane in enumerate(lanes[0]) if lane["optimizer"] in (ADAGRAD, FTRL, BAYES)]
    if not usable:
        return None
    found = []
    for at in usable:
        memory = model.table[:, lanes["memory"][:, at]]
        if lanes[0, at]["optimizer"] == BAYES:
            variances = first_variances(model, at)
            memory = memory / np.maximum(1 - memory, 1e-12) / variances
        found.append(memory)
    # A lane that forgets, or that does not see a feature, knows less than there is.
    return np.asarray(np.max(found, axis=0))


def first_variances(model: Model, lane: int) -> Floats:
    """[rows, 1], of a Bayesian lane."""
    variances = np.full((len(model.table), 1), model.rule.lanes[lane].rate)
    variances[0] = model.plan.intercept_variance
    return variances


def _reader(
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
    def reads(field: str, kind: str, is_whole: bool) -> bool:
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
            return after.derives and is_whole
        if before.derives and not after.derives:
            is_number = is_whole and model.vocabulary.slot(field) >= 0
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
        return reads(name.field, name.kind, (name.value or "").removeprefix("-").isdecimal())

    return is_read


def _shares(model: Model, names: list[Name | CrossName]) -> Floats:
    """For each slot, about the share of events that have it."""
    numbers: dict[object, int] = {}
    groups: Indices = np.array(
        [numbers.setdefault(_group_of(name), len(numbers)) for name in names], np.int64
    )
    known = evidence(model)
    if model.deriver:
        uses, most = model.table[1:, USES], float(model.step)
    elif known is not None:
        uses, most = known[1:].sum(axis=1), math.inf
    else:
        # Under SGD, the weights of a field that is always there add up to the intercept.
        intercept, *weights = model.table[:, model.plan.lanes[0, 0]["weight"]]
        is_always = abs(np.bincount(groups, weights) - intercept) <= abs(intercept) / 2
        return np.asarray((is_always / np.bincount(groups))[groups])
    is_cell = np.array([isinstance(name, Name) and _mean_x(name) == 1 for name in names], bool)
    # Uses fade, so all events are taken to be as many as the commonest field has.
    events = min(most, np.bincount(groups, uses * is_cell).max(initial=0) or most)
    return np.asarray(uses / events)


def _group_of(name: Name | CrossName) -> object:
    if isinstance(name, CrossName):
        return None
    return name.field if isinstance(name.field, str) else 0, name.kind


def _mean_x(name: Name | CrossName) -> float:
    if isinstance(name, CrossName):
        return CROSS_SIZE * math.prod(map(_mean_x, name.members))
    return _MEAN_X.get(name.kind, 1.0)
