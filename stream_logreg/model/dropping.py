"""Dropping the features that other settings no longer read, or have no room for.

The values of a field share an offset with the intercept, even if the field says nothing. So what
the dropped features added to a logit on average goes to the intercept.
"""

import functools
import math
import re
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from stream_logreg.arrays import Floats, Indices
from stream_logreg.config.model import ModelSettings
from stream_logreg.events.packed import CROSS_MARK
from stream_logreg.events.selection import matcher, patterns_of_crosses
from stream_logreg.events.translator import flags_by_name
from stream_logreg.events.views import view_of
from stream_logreg.features.derived.crosses import ASKED_TAG
from stream_logreg.features.vocabulary import WORD_KINDS, CrossName, Name
from stream_logreg.model.frequencies import Shapes, frequencies_of, mean_x
from stream_logreg.model.groups import fixed_sums, shift_usual
from stream_logreg.model.model import Model
from stream_logreg.model.unknown import ABSENT, FILL, USUAL

Mask = NDArray[np.bool_]
_LEAST_FREQUENCY = 1e-4  # so that weights decide where the frequencies are not known


def drop_features(model: Model, before: ModelSettings, after: ModelSettings) -> int:
    """Drop them from `model`, which has the settings `before`. Returns how many there were."""
    count, cap = len(model.vocabulary), after.events.max_features
    has_room = count < cap and (after.derives or count <= before.events.max_features)
    reads_alike = view_of(before) == view_of(after) and before.events.cross == after.events.cross
    if reads_alike and (has_room or cap == before.events.max_features):
        return 0
    shapes, is_read = Shapes.of(model.vocabulary), _test_if_read(model, before, after)
    asked = model.vocabulary.is_cross_of([ASKED_TAG])[shapes.slots].tolist()
    kept = np.array(list(map(is_read, shapes.names, asked)), bool)[shapes.of_slot]
    frequencies = frequencies_of(model, shapes)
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
    means = shapes.for_each_slot(mean_x)[dropped] * frequencies[dropped]
    _give_to_intercept(model, dropped + 1, means)
    if len(dropped):
        model.retain(kept)
        fields = {shapes.names[shape].field for shape in np.unique(shapes.of_slot[kept])}
        model.presence = model.presence.among(fields)
    return len(dropped)


def _give_to_intercept(model: Model, rows: Indices, means: Floats) -> None:
    """`means` are these rows' mean x over all events."""
    groups, numbers, of_row, *_ = model.fills
    columns, own = model.plan.lanes["weight"].ravel(), of_row[rows]
    # Where a group's x has a fixed sum, a fill stands in for each name that is gone.
    means = means * (fixed_sums(groups)[own] == 0)
    terms = model.table[np.ix_(rows, columns)] * means[:, np.newaxis]
    model.table[0, columns] += list(map(math.fsum, terms.T.tolist()))
    given = np.zeros_like(numbers[:, :, USUAL])
    np.add.at(given, own, terms.reshape(-1, *model.plan.lanes.shape))
    shift_usual(groups, numbers, -given)

    # A field that is no longer read adds its average, whatever its absence was worth.
    emptied = np.setdiff1d(own, np.delete(of_row[: len(model.table)], rows))
    emptied = emptied[groups["has_fill"][emptied, ABSENT] == 1]
    lacking = (groups["misses"][emptied, ABSENT] / groups["events"][emptied].clip(1)).clip(max=1)
    worths = numbers[emptied, :, FILL + ABSENT] - numbers[emptied, :, USUAL]
    numbers[emptied, :, FILL + ABSENT] -= worths * (1 - lacking)[:, np.newaxis, np.newaxis]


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
            return kind in WORD_KINDS
        if "text" in flags | former and not (before.derives and after.derives):
            return is_same_kind and "text" in flags & former
        if "categorical" in new:
            return kind == "category"
        if "numeric" in new and kind in ("category", *WORD_KINDS):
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
        if name.kind in ("interval", "interval_bin"):
            other = name.value if name.kind == "interval" else str(name.value).partition(" ")[2]
            return reads(name.field, name.kind, False) and reads(other, name.kind, False)
        return reads(name.field, name.kind, bool(re.fullmatch("-?[0-9]+", name.value or "")))

    return is_read
