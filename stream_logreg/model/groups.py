"""Which groups of features have fills. unknown.py applies them.

A review, at fixed steps, starts to watch the groups of the event in hand. It gives a group a fill
for a cause that is seldom why events lack it. A group keeps its fills for good, because the
intercept has been learned beside them.
"""

from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from stream_logreg.arrays import Floats, Indices, Mask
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
    crossed_key,
    key_of,
    key_with,
)
from stream_logreg.model.layout import Vector
from stream_logreg.model.unknown import (
    ABSENT,
    FILL,
    GROUP,
    MAX_FIELDS,
    NEW,
    NO_GROUP,
    NUMBERS,
    USUAL,
    Fills,
    place_of,
)

MAX_GROUPS = 2**15
# A cause that is commoner needs no fill, since the intercept learns from those events.
MAX_SHARES = {ABSENT: 0.2, NEW: 0.03}
# After so many absences, what the model has learned of them is the start of their fill.
MANY_MISSES = 20
MEMORY_EVENTS = 2**12  # past so many, a group's counts are halved at each review
_WATCHED_SHARE = 0.05  # a group that fewer events have is forgotten
# Reviews are half the model's age apart, within these bounds. Each reads every name, so those of a
# large model are further apart.
_SHORTEST_INTERVAL, _LONGEST_INTERVAL, _NAMES_PER_STEP = 16, 2**14, 8
_IS_NUMBER = np.uint64(1)  # a key's last bit


class ServedFill(NamedTuple):
    """What the weights cannot absorb. One of the two is added if an event has none of the slots."""

    slots: Indices
    absent: Floats  # [outputs]
    new: Floats


class Groups:
    _fills: Fills
    _rows: int  # of the table, whose groups have been found

    def __init__(self, outputs: int, lanes: int, step: int) -> None:
        self._reviews = np.array([step, step + _SHORTEST_INTERVAL])  # the last one, and the next
        self._hold(np.zeros(1, GROUP), np.zeros((1, outputs, NUMBERS, lanes)))

    @classmethod
    def restore(cls, saved: dict[str, NDArray[Any]], outputs: int, lanes: int) -> Self:
        groups, records = cls(outputs, lanes, 0), saved["groups"].view(GROUP)
        numbers = saved["numbers"].reshape(len(records), outputs, NUMBERS, lanes)
        groups._reviews[:] = saved["reviews"]
        groups.add(records, numbers)
        groups._fills.numbers[NO_GROUP] = numbers[NO_GROUP]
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
            fills = self._fills
            _find_groups(names, self._keys, fills.of_row[:rows], fills.first_rows, self._rows)
            self._rows = rows
        return self._fills

    def retain(self, kept: Mask) -> None:
        """Of the slots. The rows of those that are kept move up."""
        own = self._fills.of_row[1 : self._rows][kept[: self._rows - 1]]
        self._fills.first_rows[:] = 0
        self._fills.of_row[1 : len(own) + 1], self._rows = own, len(own) + 1
        self._fills.first_rows[own[::-1]] = np.arange(len(own), 0, -1)

    def review(self, names: Names, rows: int, event: Vector, plain_entries: int) -> None:
        """`event` was learned at the `review_step`, and the table then had so many `rows`."""
        fills, (last, step) = self.fills(names, rows), self._reviews
        groups, numbers = fills.groups, fills.numbers
        groups["events"][1:] += step - last
        misses, present = groups["misses"], groups["events"] - groups["misses"][:, ABSENT]
        for cause, chances in ((ABSENT, groups["events"]), (NEW, present)):
            is_seldom = (misses[:, cause] <= MAX_SHARES[cause] * chances) & (
                chances >= _SHORTEST_INTERVAL
            )
            starts = is_seldom & (groups["has_fill"][:, cause] == 0)
            groups["has_fill"][starts, cause] = 1
            # Every value was new once, so a count of those shows nothing.
            starts &= (misses[:, cause] < MANY_MISSES) | (cause == NEW)
            numbers[starts, :, FILL + cause] = numbers[starts, :, USUAL]
        is_common = present - misses[:, NEW] >= _WATCHED_SHARE * groups["events"]
        is_old = groups["events"] > MEMORY_EVENTS
        groups["events"][is_old] //= 2
        misses[is_old] //= 2

        has_names = (fills.first_rows > 0) & (fills.first_rows < rows)
        for gone in numbers[1:][~has_names[1:]]:
            numbers[NO_GROUP, :, FILL] += gone[:, FILL + ABSENT]
        kept = has_names & (is_common | groups["has_fill"].any(axis=1))
        kept[NO_GROUP] = True
        self._hold(groups[kept], numbers[kept])

        new, entries, of_entry = groups_of(names, event.rows.view(np.int64))
        new["is_plain"] = entries < plain_entries
        new["sum_of_x"] = np.bincount(of_entry, event.values) * (1 - new["is_number"])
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

    def mixed(self, coefficients: Floats) -> tuple[Floats, Floats]:
        """Returns [groups, outputs] to take from each served weight, and [groups, outputs, causes]
        that is then left of each fill. The lanes are mixed by these [outputs, lanes]."""
        groups, numbers, *_ = self._fills
        fills = (numbers[:, :, FILL : FILL + 2] * coefficients[:, np.newaxis]).sum(axis=3)
        sums = fixed_sums(groups)[:, np.newaxis]
        absorbed = fills[..., ABSENT] * (sums != 0)
        return absorbed / np.where(sums, sums, 1), fills - absorbed[..., np.newaxis]

    def served(
        self, names: Names, rows: int, coefficients: Floats
    ) -> tuple[Floats, list[ServedFill]]:
        """Returns [slots, outputs] to take from the served weights, and the fills that are left."""
        of_slot, (shifts, fills) = self.fills(names, rows).of_row[1:rows], self.mixed(coefficients)
        slots = np.flatnonzero(np.asarray(fills.any(axis=(1, 2)))[of_slot] & (of_slot != NO_GROUP))
        slots = slots[np.argsort(of_slot[slots], kind="stable")]
        groups, firsts = np.unique(of_slot[slots], return_index=True)
        by_group = zip(np.split(slots, firsts)[1:], fills[groups], strict=True)
        return shifts[of_slot], [ServedFill(own, *each.T) for own, each in by_group]

    def _hold(self, groups: NDArray[Any], numbers: Floats) -> None:
        count, outputs, _, lanes = numbers.shape
        fields = np.unique(groups["fields"])
        self._keys, self._rows = groups["key"].copy(), 1
        self._fills = Fills(
            groups,
            numbers,
            of_row=np.zeros(1, np.uint16),
            first_rows=np.zeros(count, np.int64),
            fields=fields,
            counts=np.zeros(count, np.int64),
            sums=np.zeros(count),
            causes=np.zeros(count, np.int64),
            lacking=np.zeros(count, np.int64),
            has_field=np.zeros(len(fields), np.bool_),
            logits=np.zeros((outputs, lanes)),
        )


def fixed_sums(groups: NDArray[Any]) -> Floats:
    """Returns each group's `sum_of_x` if it has both fills, and else 0."""
    return np.asarray(groups["sum_of_x"] * groups["has_fill"].all(axis=1))


def shift_usual(groups: NDArray[Any], numbers: Floats, amounts: Floats) -> None:
    """Add these [groups, outputs, lanes] to the usual contributions, and to the fills."""
    numbers[1:, :, USUAL] += amounts[1:]
    for cause in (ABSENT, NEW):
        has_fill = groups["has_fill"][:, cause] == 1
        numbers[has_fill, :, FILL + cause] += amounts[has_fill]


def groups_of(names: Names, rows: Indices) -> tuple[NDArray[Any], Indices, Indices]:
    """Returns blank records for these rows' groups, each one's first place among the rows, and
    each row's record. A row that is in no group has the key of NO_GROUP."""
    keys = np.zeros((len(rows), 1 + MAX_FIELDS), np.uint64)
    _list_keys(names, rows, keys)
    _, firsts, of_row = np.unique(keys[:, 0], return_index=True, return_inverse=True)
    groups = np.zeros(len(firsts), GROUP)
    groups["key"], groups["fields"] = keys[firsts, 0], keys[firsts, 1:]
    groups["is_number"] = groups["key"] & _IS_NUMBER
    return groups, firsts, of_row


@compiled
def _key_of_group(names: Names, row: int, fields: NDArray[np.uint64]) -> Any:
    """Returns a hash of the row's name without its values, and lists its fields' keys in `fields`
    unless that is empty. It is 0 for the intercept, a shared bucket and too long a cross."""
    if not 0 < row <= names.sizes[COUNT] or names.text[names.starts[row - 1]] == SHARED:
        return np.uint64(0)
    text, key, at, end = names.text, EMPTY_KEY, names.starts[row - 1], names.starts[row] - 1
    is_cross, is_number, members = text[at] == CROSS, False, 0
    at += 3 * is_cross  # past the tag
    while at <= end and (is_cross or not members):
        if members == MAX_FIELDS:
            return np.uint64(0)
        start = at
        while text[at] < CROSS:
            at += 1
        field = key_of(EMPTY_KEY, text, start, at)
        if len(fields):
            fields[members] = field
        kind = text[at + 1] if text[at] == READING else text[at] if text[at] == EQUALS else 0
        is_number = not is_cross and kind in (0, BIN, DISTANCE, LOG)
        key = key_with(crossed_key(key, field), 0 if is_number else kind)
        while is_cross and at < end and text[at] != CROSS:
            at += 1
        at, members = at + 1, members + 1
    return key << _IS_NUMBER | np.uint64(is_number)


@entry_point
def _list_keys(names: Names, rows: Indices, keys: NDArray[np.uint64]) -> None:
    for place, row in enumerate(rows):
        keys[place, 0] = _key_of_group(names, row, keys[place, 1:])


@entry_point
def _find_groups(
    names: Names, keys: NDArray[np.uint64], of_row: NDArray[np.uint16], firsts: Indices, first: int
) -> None:
    for row in range(first, len(of_row)):
        key = _key_of_group(names, row, keys[:0])
        group = place_of(keys, key)
        group = of_row[row] = group if keys[group] == key else NO_GROUP
        firsts[group] = firsts[group] or row
