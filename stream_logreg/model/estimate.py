"""The groups and fills of a model that learned without them: one that an earlier release stored,
or that a named optimizer trained. Later reviews and samples put right what this gets wrong."""

import math
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from stream_logreg.arrays import Floats, Indices
from stream_logreg.events.flatten import CROSS_MARK
from stream_logreg.features.vocabulary import NUMBER_KINDS, CrossName, Name
from stream_logreg.model.frequencies import Shapes, frequencies_of, mean_x
from stream_logreg.model.groups import MAX_LACKING, MEMORY_EVENTS, Groups, groups_of
from stream_logreg.model.layout import SGD
from stream_logreg.model.unknown import MEMORY_SAMPLES, USUAL

if TYPE_CHECKING:
    from stream_logreg.model.model import Model

_PLAIN = ("size", "category", "word")
_LEAST_COVERAGE = 0.9  # the frequencies are rough


def estimate_groups(model: "Model") -> Groups:
    outputs, lanes = model.plan.lanes.shape
    result = Groups(outputs, lanes, model.step)
    if not (model.plan.auto and model.step and len(model.vocabulary)):
        return result
    shapes = Shapes.of(model.vocabulary)
    groups, firsts, of_shape = groups_of(model.vocabulary.table, shapes.slots + 1)
    names, of_slot = [shapes.names[each] for each in firsts], of_shape[shapes.of_slot]
    groups["is_plain"] = [isinstance(each, Name) and each.kind in _PLAIN for each in names]
    groups["size"] = _sizes(model, of_slot) * (1 - groups["is_number"])

    frequencies = frequencies_of(model, shapes)
    is_counted = shapes.for_each_slot(lambda name: _kind(name) not in NUMBER_KINDS[1:])
    counts: Any = np.bincount(of_slot, frequencies * is_counted)  # of names, in a mean event
    # The share of names that were met once is about the chance that the next one is new.
    once = np.bincount(of_slot, (frequencies * model.step < 1.5) * is_counted) / model.step
    novelty = np.minimum(once / np.maximum(counts, 1 / model.step), 1) ** np.maximum(counts, 1)
    is_always = _are_always_there(model, names, counts, groups["size"]) & (novelty <= MAX_LACKING)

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


def _are_always_there(
    model: "Model", names: list[Name | CrossName], counts: Floats, sizes: Floats
) -> NDArray[np.bool_]:
    """For the groups of these names. A cross is if its members are, whenever it was found."""
    shares = model.presence.shares()

    def is_always(name: Name, count: float, size: float) -> bool:
        fields = str(name.field).split(CROSS_MARK)
        if size or not model.presence.samples:  # format 1 has no tallies
            return bool(size) or math.isclose(count, 1, rel_tol=1 - _LEAST_COVERAGE)
        if min(shares.get(field, 0) for field in fields) < 1 - MAX_LACKING:
            return False
        hits = min(model.presence.tallies[field].hits for field in fields)
        return count >= _LEAST_COVERAGE * hits / model.presence.samples

    def group_of(name: Name) -> Any:
        return name.field, "size" if name.kind in NUMBER_KINDS else name.kind

    always = {
        group_of(name)
        for name, count, size in zip(names, counts.tolist(), sizes.tolist(), strict=True)
        if isinstance(name, Name) and is_always(name, count, size)
    }
    return np.array([always.issuperset(map(group_of, name.members)) for name in names])


def _kind(name: Name | CrossName) -> str | None:
    return name.kind if isinstance(name, Name) else None
