"""The groups and fills of a model that learned without them: one that an earlier release stored,
or that a named optimizer trained.

A cause counts as average only if the model hardly ever met it, and no known value can have it. So
known values keep their scores, and absence its learned worth. Later reviews fill in the rest.
"""

import functools
import re
import statistics
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from stream_logreg.arrays import Floats, Indices
from stream_logreg.events.packed import CROSS_MARK
from stream_logreg.events.words import words_of
from stream_logreg.features.vocabulary import NUMBER_KINDS, WORD_KINDS, CrossName, Name
from stream_logreg.model.frequencies import Shapes, frequencies_of, mean_x
from stream_logreg.model.groups import MANY_MISSES, MEMORY_EVENTS, Groups, groups_of
from stream_logreg.model.layout import SGD, USES
from stream_logreg.model.loop import FIRST_USE
from stream_logreg.model.unknown import ABSENT, FILL, MEMORY_SAMPLES, NEW, NUMBERS, USUAL

if TYPE_CHECKING:
    from stream_logreg.model.model import Model

_PLAIN = ("size", "category", "word")
_SLIGHT = 0.02  # a share of events

GroupNames = list[Name | CrossName]  # one of each group


def estimate_groups(model: "Model") -> Groups:
    outputs, lanes = model.plan.lanes.shape
    result = Groups(outputs, lanes, model.age)
    if not (model.plan.auto and model.age and len(model.vocabulary)):
        return result
    shapes = Shapes.of(model.vocabulary)
    groups, firsts, of_shape = groups_of(model.vocabulary.table, shapes.slots + 1)
    names, of_slot = [shapes.names[each] for each in firsts], of_shape[shapes.of_slot]
    groups["is_plain"] = [_kind(each) in _PLAIN for each in names]
    groups["sum_of_x"] = _fixed_sums(model, of_slot) * (1 - groups["is_number"])

    frequencies = frequencies_of(model, shapes)
    is_counted = shapes.for_each_slot(lambda name: _kind(name) not in NUMBER_KINDS[1:])
    counts: Any = np.bincount(of_slot, frequencies * is_counted)  # of names, in a mean event
    # The share of names that were met once is about the chance that the next one is new.
    once = np.bincount(of_slot, (frequencies * model.age < 1.5) * is_counted) / model.age
    novelty = np.minimum(once / np.maximum(counts, 1 / model.age), 1)
    unit = _count_of_one_name(model, names, counts)
    counts, frequencies = counts / unit, frequencies / unit
    novelty **= np.maximum(counts, 1)
    absence = _absence(model, names, counts, groups["sum_of_x"])
    if model.deriver and unit < 1 - _SLIGHT:  # names were evicted, the new ones first
        novelty = np.maximum(novelty, 1 - counts / np.maximum(1 - absence, _SLIGHT))
    novelty[_are_lacked_by_known_values(model, names, of_slot, is_counted, counts)] = 1

    # The means are of the events that have the field, which have a name unless many are new.
    scales = np.maximum(counts, 1) / np.maximum(counts, 1 / model.age)
    scales = np.where(novelty <= _SLIGHT, scales, 1 / np.maximum(1 - absence, _SLIGHT))
    means = shapes.for_each_slot(mean_x) * frequencies * scales[of_slot]
    totals, fixed = np.bincount(of_slot, means), groups["sum_of_x"]
    means *= np.divide(fixed, totals, out=np.ones(len(groups)), where=fixed * totals != 0)[of_slot]
    numbers = np.zeros((len(groups), outputs, NUMBERS, lanes))
    for (output, lane), column in np.ndenumerate(model.plan.lanes["weight"]):
        numbers[:, output, USUAL, lane] = np.bincount(of_slot, model.table[1:, column] * means)

    groups["events"], groups["samples"] = MEMORY_EVENTS, MEMORY_SAMPLES
    for cause, shares, is_rare in (
        (ABSENT, absence, absence == 0),
        (NEW, novelty, novelty <= _SLIGHT),
    ):
        groups["has_fill"][:, cause] = is_rare
        groups["misses"][:, cause] = np.maximum(shares * MEMORY_EVENTS, MANY_MISSES) * ~is_rare
        numbers[is_rare, :, FILL + cause] = numbers[is_rare, :, USUAL]
    kept = absence < 1 - _SLIGHT
    result.add(groups[kept], numbers[kept])
    return result


def _fixed_sums(model: "Model", of_slot: Indices) -> Floats:
    """Under SGD a group's weights add up to the intercept times the sum of its x, if that is
    the same in every event. Returns those sums, and 0 for the other groups."""
    lane = model.plan.lanes[0, 0]
    intercept, *weights = model.table[:, lane["weight"]].tolist()
    if lane["optimizer"] != SGD or not intercept:
        return np.zeros(of_slot.max() + 1)
    quarters = 4 * np.bincount(of_slot, weights) / intercept
    is_whole = (abs(quarters - quarters.round()) < 1e-6) & (quarters > 0.5)
    return np.asarray(quarters.round() / 4 * is_whole)


def _commonest_counts(names: GroupNames, counts: Floats) -> dict[object, float]:
    """For each field, the count of its commonest group that is not of words."""
    by_field: dict[object, float] = {}
    for name, count in zip(names, counts.tolist(), strict=True):
        if _kind(name) not in (None, *WORD_KINDS):
            by_field[name.field] = max(count, by_field.get(name.field, 0))
    return by_field


def _count_of_one_name(model: "Model", names: GroupNames, counts: Floats) -> float:
    """Returns what the frequencies of a field add up to, if it has one name in every event."""
    shares, by_field = model.presence.shares(), _commonest_counts(names, counts)
    always = [count for field, count in by_field.items() if shares.get(str(field)) == 1 and count]
    return min(1.0, statistics.median_high(always)) if always else 1.0


def _absence(model: "Model", names: GroupNames, counts: Floats, fixed_sums: Floats) -> Floats:
    """For each group, the share of events that lacked one of its fields since that first came.
    It is 0 if there were too few to learn from."""
    shares, commonest = model.presence.shares(), _commonest_counts(names, counts)
    proven = {name.field for name, total in zip(names, fixed_sums, strict=True) if total}
    has_evicted = len(model.vocabulary) >= model.vocabulary.table.max_named * 3 // 4
    are_exact = bool(model.deriver) and not has_evicted

    def of_field(field: str) -> float:
        if field in proven:
            return 0.0
        sampled = 1 - shares.get(field, min(commonest.get(field, 0), 1))
        tally = model.presence.tallies.get(field)
        if sampled or not are_exact or not tally or tally.too_early or field not in commonest:
            return sampled
        # The sample has missed any absences, which the uses count. Each first use falls short.
        missing = (1 - commonest[field]) * model.age - (1 - FIRST_USE) * categories[field]
        return missing / model.age if missing >= MANY_MISSES else 0.0

    categories = model.vocabulary.count_by_field("category")
    fields = (CROSS_MARK.join(str(each.field) for each in name.members) for name in names)
    return np.array([max(map(of_field, each.split(CROSS_MARK))) for each in fields])


def _are_lacked_by_known_values(
    model: "Model", names: GroupNames, of_slot: Indices, is_counted: Floats, counts: Floats
) -> NDArray[np.bool_]:
    """For each group: 12.5 is no category, one word has no words, and a list has no cell."""
    if not model.deriver:
        return np.zeros(len(names), bool)
    # A first use counted for less, and may have been halved since. So these are bounds.
    least: Any = np.bincount(of_slot, model.table[1:, USES] * is_counted)
    most = least + (1 - FIRST_USE) * np.bincount(of_slot, is_counted)
    commonest, shares = _commonest_counts(names, least), model.presence.shares()
    places = {_group_of(name): at for at, name in enumerate(names) if isinstance(name, Name)}

    @functools.cache
    def has_single_words(field: str | int) -> bool:
        slots = np.flatnonzero(of_slot == places.get((field, "category"), -1)).tolist()
        values = (model.vocabulary.name(slot).members[0].value or "" for slot in slots)
        return any(len(words_of(re.sub("[-_]", "", each))) < 2 for each in values)

    def is_lacked(name: Name, is_member: bool) -> bool:
        if name.kind in WORD_KINDS:
            return has_single_words(name.field)
        if (at := places.get(_group_of(name))) is None:
            return True
        is_list = counts[at] > shares.get(str(name.field), 1) + _SLIGHT
        return bool(most[at] < commonest[name.field] or (is_member and is_list))

    return np.array([any(is_lacked(m, bool(n.members[1:])) for m in n.members) for n in names])


def _group_of(name: Name) -> tuple[str | int, str]:
    return name.field, "size" if name.kind in NUMBER_KINDS else name.kind


def _kind(name: Name | CrossName) -> str | None:
    return name.kind if isinstance(name, Name) else None
