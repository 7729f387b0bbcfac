"""The groups and fills of a model that learned without them: one that an earlier release stored,
or that a named optimizer trained.

A group that may be lacked now and then gets no fill, since that would change the scores of known
values. Later reviews and samples put right what this leaves out.
"""

import functools
import re
import statistics
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from stream_logreg.arrays import Floats, Indices
from stream_logreg.events.flatten import CROSS_MARK
from stream_logreg.events.words import words_of
from stream_logreg.features.vocabulary import NUMBER_KINDS, CrossName, Name
from stream_logreg.model.frequencies import Shapes, frequencies_of, mean_x
from stream_logreg.model.groups import MAX_LACKING, MEMORY_EVENTS, Groups, groups_of
from stream_logreg.model.layout import SGD, USES
from stream_logreg.model.loop import FIRST_USE
from stream_logreg.model.unknown import MEMORY_SAMPLES, USUAL

if TYPE_CHECKING:
    from stream_logreg.model.model import Model

_PLAIN, _WORDS = ("size", "category", "word"), ("word", "pair")


def estimate_groups(model: "Model") -> Groups:
    outputs, lanes = model.plan.lanes.shape
    result = Groups(outputs, lanes, model.step)
    if not (model.plan.auto and model.step and len(model.vocabulary)):
        return result
    shapes = Shapes.of(model.vocabulary)
    groups, firsts, of_shape = groups_of(model.vocabulary.table, shapes.slots + 1)
    names, of_slot = [shapes.names[each] for each in firsts], of_shape[shapes.of_slot]
    groups["is_plain"] = [_kind(each) in _PLAIN for each in names]
    groups["size"] = _sizes(model, of_slot) * (1 - groups["is_number"])

    frequencies = frequencies_of(model, shapes)
    is_counted = shapes.for_each_slot(lambda name: _kind(name) not in NUMBER_KINDS[1:])
    counts: Any = np.bincount(of_slot, frequencies * is_counted)  # of names, in a mean event
    # The share of names that were met once is about the chance that the next one is new.
    once = np.bincount(of_slot, (frequencies * model.step < 1.5) * is_counted) / model.step
    novelty = np.minimum(once / np.maximum(counts, 1 / model.step), 1)
    unit = _count_of_one_name(model, names, counts)
    counts, frequencies = counts / unit, frequencies / unit
    is_always = ~_are_lacked_by_known_values(model, names, of_slot, is_counted)
    is_always = _are_always_there(model, names, counts * is_always, groups["size"] * is_always)
    if model.deriver and unit < 1 - MAX_LACKING:  # names were evicted, the new ones first
        is_always &= counts >= 1 - MAX_LACKING
    is_always &= novelty ** np.maximum(counts, 1) <= MAX_LACKING

    # A group that is always there has at least one name in each event.
    scales = np.maximum(counts, 1) / np.maximum(counts, 1 / model.step)
    means = shapes.for_each_slot(mean_x) * frequencies * scales[of_slot]
    totals = np.bincount(of_slot, means)
    is_sized = (groups["size"] != 0) & (totals != 0)
    means *= np.divide(groups["size"], totals, out=np.ones(len(groups)), where=is_sized)[of_slot]
    numbers = np.zeros((len(groups), outputs, 3, lanes))
    for (output, lane), column in np.ndenumerate(model.plan.lanes["weight"]):
        numbers[:, output, USUAL, lane] = np.bincount(of_slot, model.table[1:, column] * means)
    groups["has_fill"], groups["events"], groups["samples"] = 1, MEMORY_EVENTS, MEMORY_SAMPLES
    result.add(groups[is_always], numbers[is_always])
    return result


def _sizes(model: "Model", of_slot: Indices) -> Floats:
    """Under SGD the weights of a group that has a size add up to that times the intercept."""
    lane = model.plan.lanes[0, 0]
    intercept, *weights = model.table[:, lane["weight"]].tolist()
    if lane["optimizer"] != SGD or not intercept:
        return np.zeros(of_slot.max() + 1)
    quarters = 4 * np.bincount(of_slot, weights) / intercept
    is_whole = (abs(quarters - quarters.round()) < 1e-6) & (quarters > 0.5)
    return np.asarray(quarters.round() / 4 * is_whole)


def _count_of_one_name(model: "Model", names: list[Name | CrossName], counts: Floats) -> float:
    """Returns what the frequencies of a field add up to, if it has one name in every event."""
    shares, by_field = model.presence.shares(), dict[object, float]()
    for name, count in zip(names, counts.tolist(), strict=True):
        if isinstance(name, Name) and name.kind in ("category", *NUMBER_KINDS):
            by_field[name.field] = max(count, by_field.get(name.field, 0))
    always = [count for field, count in by_field.items() if shares.get(str(field)) == 1 and count]
    return min(1.0, statistics.median_high(always)) if always else 1.0


def _are_always_there(
    model: "Model", names: list[Name | CrossName], counts: Floats, sizes: Floats
) -> NDArray[np.bool_]:
    """For the groups of these names. A cross is if its members are, whenever it was found."""
    presence, shares = model.presence, model.presence.shares()

    def is_always(name: Name, count: float, size: float) -> bool:
        fields = str(name.field).split(CROSS_MARK)
        if size or min(shares.get(field, 0) for field in fields) < 1 - MAX_LACKING:
            return bool(size)
        # A field that came late has been in fewer events. Only derived ones are counted exactly.
        since = min(presence.tallies[field].hits for field in fields) / presence.samples
        return count > 0 and count >= since * (1 - MAX_LACKING if model.deriver else 0.5)

    def group_of(name: Name) -> Any:
        return name.field, "size" if name.kind in NUMBER_KINDS else name.kind

    always = {
        group_of(name)
        for name, count, size in zip(names, counts.tolist(), sizes.tolist(), strict=True)
        if isinstance(name, Name) and is_always(name, count, size)
    }
    # A list of several values is no member of a cross that was found.
    single = always - {
        group_of(n)
        for n, c in zip(names, counts, strict=True)
        if isinstance(n, Name) and c > 1 + MAX_LACKING
    }
    return np.array(
        [
            (single if name.members[1:] else always).issuperset(map(group_of, name.members))
            for name in names
        ]
    )


def _are_lacked_by_known_values(
    model: "Model", names: list[Name | CrossName], of_slot: Indices, is_counted: Floats
) -> NDArray[np.bool_]:
    """For the groups of these names: 12.5 is no category, and a single word has no words."""
    if not model.deriver:
        return np.zeros(len(names), bool)
    # A first use counted for less, and may have been halved since. So these are bounds.
    least = np.bincount(of_slot, model.table[1:, USES] * is_counted)
    uses = least + (1 - FIRST_USE) * np.bincount(of_slot, is_counted)
    most, categories = dict[object, float](), {}
    for at, name in enumerate(names):
        if _kind(name) not in (None, *_WORDS):
            most[name.field] = max(least[at], most.get(name.field, 0))
        if _kind(name) == "category":
            categories[name.field] = at

    @functools.cache
    def has_single_words(field: str | int) -> bool:
        slots = np.flatnonzero(of_slot == categories.get(field, -1)).tolist()
        values = (model.vocabulary.name(slot).members[0].value or "" for slot in slots)
        return any(len(words_of(re.sub("[-_]", "", each))) < 2 for each in values)

    def is_lacked(name: Name | CrossName, own_uses: float) -> bool:
        if _kind(name) in _WORDS:
            return has_single_words(name.field)
        return isinstance(name, Name) and own_uses < most[name.field]

    return np.array(list(map(is_lacked, names, uses.tolist())))


def _kind(name: Name | CrossName) -> str | None:
    return name.kind if isinstance(name, Name) else None
