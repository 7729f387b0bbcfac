"""Which groups of features are always there, and so have a fill. unknown.py applies the fills.

A review, at fixed steps, starts to watch the groups of the event in hand. It gives a fill to those
that nearly every event has had since they were first watched. A group keeps its fill for good,
because the intercept has been learned beside it.
"""

from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from stream_logreg.arrays import Floats, Indices
from stream_logreg.compiled import compiled, entry_point
from stream_logreg.features.derived.readings import BIN, DISTANCE, LOG
from stream_logreg.features.names import (
    COUNT,
    CROSS,
    EMPTY_KEY,
    EQUALS,
    READING,
    SHARED,
    Names,
    key_with,
)
from stream_logreg.model.layout import Vector
from stream_logreg.model.unknown import GROUP, NO_GROUP, USUAL, WORTH, Fills

MAX_GROUPS = 2**15
# Where more events lack a group, the intercept learns from them what that is worth.
MAX_LACKING = 0.02
MEMORY_EVENTS = 2**12  # past so many, a group's counts are halved at each review
_WATCHED_LACKING = 0.95  # a group that is rarer is forgotten
# Reviews are half the model's age apart, within these bounds. Each reads every name, so those of a
# large model are further apart.
_SHORTEST_INTERVAL, _LONGEST_INTERVAL, _NAMES_PER_STEP = 16, 2**14, 8
_IS_NUMBER = np.uint64(1)  # a key's last bit


class ServedFills(NamedTuple):
    shifts: Floats  # [slots, outputs]: taken from a weight, it makes a weight of 0 the average
    # The groups that have no size, so that no shift will do: their slots, and their fill by output.
    others: list[tuple[Indices, Floats]]


class Groups:
    _fills: Fills
    _rows: int  # of the table, whose groups have been found

    def __init__(self, outputs: int, lanes: int, step: int) -> None:
        self._reviews = np.array([step, step + _SHORTEST_INTERVAL])  # the last one, and the next
        self._hold(np.zeros(1, GROUP), np.zeros((1, outputs, 3, lanes)))

    @classmethod
    def restore(cls, saved: dict[str, NDArray[Any]], outputs: int, lanes: int) -> Self:
        groups, records = cls(outputs, lanes, 0), saved["groups"].view(GROUP)
        groups._reviews[:] = saved["reviews"]
        groups.add(records, saved["numbers"].reshape(len(records), outputs, 3, lanes))
        groups._fills.numbers[NO_GROUP] = saved["numbers"][NO_GROUP]
        return groups

    def save(self) -> dict[str, NDArray[Any]]:
        groups, numbers = self._fills.groups.view(np.uint8), self._fills.numbers
        return {"reviews": self._reviews, "groups": groups, "numbers": numbers}

    @property
    def review_step(self) -> int:
        return int(self._reviews[1])

    def fills(self, names: Names, rows: int) -> Fills:
        """Returns them with the group of each of the table's first `rows`."""
        if rows > self._rows:
            if rows > len(self._fills.of_row):
                of_row = np.zeros(1 << rows.bit_length(), np.uint16)
                of_row[: self._rows] = self._fills.of_row[: self._rows]
                self._fills = self._fills._replace(of_row=of_row)
            _find_groups(names, self._fills.groups, self._fills.of_row[:rows], self._rows)
            self._rows = rows
        return self._fills

    def retain(self, kept: NDArray[np.bool_]) -> None:
        """The other slots are dropped. A group keeps its fill."""
        of_slot = self._fills.of_row[1 : self._rows]
        of_slot = of_slot[kept[: len(of_slot)]]
        self._rows = 1 + len(of_slot)
        self._fills.of_row[1 : self._rows] = of_slot

    def review(self, names: Names, rows: int, event: Vector, plain_entries: int) -> None:
        """`event` was learned at the `review_step`, and the table then had so many `rows`."""
        (groups, numbers, of_row, *_), (last, step) = self.fills(names, rows), self._reviews
        watched = groups[1:]
        watched["events"] += step - last
        is_always = watched["misses"] <= MAX_LACKING * watched["events"]
        watched["has_fill"] |= is_always
        watched["is_frozen"] = watched["has_fill"] & ~is_always
        is_old = watched["events"] > MEMORY_EVENTS
        watched["events"][is_old] //= 2
        watched["misses"][is_old] //= 2

        has_fill = groups["has_fill"] == 1
        has_names = np.bincount(of_row[:rows], minlength=len(groups)) > 0
        for gone in numbers[has_fill & ~has_names]:
            numbers[NO_GROUP, :, USUAL] += gone[:, USUAL] + gone[:, WORTH]
        kept = has_names & (has_fill | (groups["misses"] < _WATCHED_LACKING * groups["events"]))
        kept[NO_GROUP] = True
        self._hold(groups[kept], numbers[kept])

        new, entries, of_entry = groups_of(names, event.rows.view(np.int64))
        new["is_plain"] = entries < plain_entries
        new["size"] = np.bincount(of_entry, event.values) * (1 - new["is_number"])
        self.add(new, np.zeros((len(new), *numbers.shape[1:])))
        longest = max(_LONGEST_INTERVAL, rows // _NAMES_PER_STEP)
        self._reviews[:] = step, step + min(max(step // 2, _SHORTEST_INTERVAL), longest)

    def add(self, groups: NDArray[Any], numbers: Floats) -> None:
        """Watch those of them that are new, as far as there is room."""
        ours = self._fills
        is_new = ~np.isin(groups["key"], ours.groups["key"])
        groups = np.concatenate([ours.groups, groups[is_new]])[:MAX_GROUPS]
        order = np.argsort(groups["key"])
        self._hold(groups[order], np.concatenate([ours.numbers, numbers[is_new]])[order])

    def mixed(self, coefficients: Floats) -> Floats:
        """Returns each fill as [groups, outputs], with the lanes mixed by [outputs, lanes]."""
        groups, numbers, *_ = self._fills
        fills = ((numbers[:, :, USUAL] + numbers[:, :, WORTH]) * coefficients).sum(axis=2)
        return np.asarray(fills * groups["has_fill"][:, np.newaxis])

    def served(self, names: Names, rows: int, coefficients: Floats) -> ServedFills:
        groups, _, of_row, *_ = self.fills(names, rows)
        mixed, sizes = self.mixed(coefficients), groups["size"][:, np.newaxis]
        shifts = np.divide(mixed, sizes, out=np.zeros_like(mixed), where=sizes != 0)
        of_slot = of_row[1:rows]
        slots = np.flatnonzero(((groups["has_fill"] == 1) & (groups["size"] == 0))[of_slot])
        slots = slots[np.argsort(of_slot[slots], kind="stable")]
        others, firsts = np.unique(of_slot[slots], return_index=True)
        by_group = np.split(slots, firsts)[1:]
        return ServedFills(shifts[of_slot], list(zip(by_group, mixed[others], strict=True)))

    def _hold(self, groups: NDArray[Any], numbers: Floats) -> None:
        count, outputs, _, lanes = numbers.shape
        of_row, self._rows = np.zeros(1, np.uint16), 1
        scratch = np.zeros(count, np.int64), np.zeros(count), np.zeros(count, np.int64)
        self._fills = Fills(groups, numbers, of_row, *scratch, np.zeros((outputs, lanes)))


def groups_of(names: Names, rows: Indices) -> tuple[NDArray[Any], Indices, Indices]:
    """Returns blank records for these rows' groups, each one's first place among the rows, and
    each row's record. The intercept and the shared buckets have the key of NO_GROUP."""
    keys = np.empty(len(rows), np.uint64)
    _list_keys(names, rows, keys)
    keys, firsts, of_row = np.unique(keys, return_index=True, return_inverse=True)
    groups = np.zeros(len(keys), GROUP)
    groups["key"], groups["is_number"] = keys, keys & _IS_NUMBER
    return groups, firsts, of_row


@compiled
def _key_of_group(names: Names, row: int) -> Any:
    """A hash of the row's name without its values. It is part of the stored format."""
    if not 0 < row <= names.sizes[COUNT] or names.text[names.starts[row - 1]] == SHARED:
        return np.uint64(0)
    text, key, at, end = names.text, EMPTY_KEY, names.starts[row - 1], names.starts[row] - 1
    is_cross = text[at] == CROSS
    at += 2 * is_cross  # past the tag
    while at < end:
        byte, following = text[at], text[at + 1]
        if byte == READING and following in (BIN, DISTANCE, LOG) and not is_cross:
            break
        key, at = key_with(key, byte), at + 1
        if byte in (READING, EQUALS):
            key = key_with(key, following) if byte == READING else key
            if not is_cross:
                return key << _IS_NUMBER
            while at < end and text[at] != CROSS:
                at += 1
    return key << _IS_NUMBER | np.uint64(not is_cross)


@entry_point
def _list_keys(names: Names, rows: Indices, keys: NDArray[np.uint64]) -> None:
    for place, row in enumerate(rows):
        keys[place] = _key_of_group(names, row)


@entry_point
def _find_groups(
    names: Names, groups: NDArray[Any], of_row: NDArray[np.uint16], first: int
) -> None:
    for row in range(first, len(of_row)):
        key, low, high = _key_of_group(names, row), 0, len(groups)
        while high - low > 1:
            middle = (low + high) // 2
            low, high = (middle, high) if groups[middle].key <= key else (low, middle)
        of_row[row] = low if groups[low].key == key else NO_GROUP
