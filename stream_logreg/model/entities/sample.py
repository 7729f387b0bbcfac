"""Which fields of some events could be entities, and which are amounts. No label is needed."""

import math
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Self

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from stream_logreg.arrays import Floats, StoredArray
from stream_logreg.events.packed import Fields, unpack
from stream_logreg.features.derived.text import read_date
from stream_logreg.model.entities.sightings import FieldFinder, Keys

# So many fields are sampled, by the kind of value that each first had. In a wide event, hundreds of
# flags or measures then leave room for the ids and the money.
_MAX_FIELDS = {"text": 48, "whole": 24, "money": 12, "other": 12}
# New fields are looked for in the first events, and then in one of every so many.
_FIRST_EVENTS, _NAMING_INTERVAL = 16, 251
# Among 16,384 events, 16 million values that come alike would repeat so often.
_FEWEST_VALUES, _FEWEST_REPEATS = 8, 8
_FEWEST_AMOUNTS = 32
_ALIAS_SHARE = 0.8  # of a field's repeats, in which another repeats too
_ORDERED_SHARE = 0.9  # of a clock's or a row number's changes, which go one way
_SKEW = 1.2  # the least mean of a whole amount, in medians. That of ids is about 1
_STRAY_SHARE = 0.05  # of an entity's values, that may have fractions
_HEAD_START = 2  # of a field that is in use, so that two alike do not take turns


class SavedSample(Struct, forbid_unknown_fields=True):
    kinds: dict[str, str]
    keys: StoredArray
    numbers: StoredArray


class Sample:
    """Of texts it holds only hashes."""

    def __init__(self) -> None:
        self._kinds: dict[str, str] = {}  # by field
        self._keys: NDArray[np.uint32] = np.zeros((0, 0), np.uint32)  # [events, fields]; 0 for none
        self._numbers: Floats = np.zeros((0, 0))
        self._count = 0

    def save(self) -> SavedSample:
        keys, numbers = (
            StoredArray.of(each[: self._count]) for each in (self._keys, self._numbers)
        )
        return SavedSample(self._kinds, keys, numbers)

    @classmethod
    def restore(cls, saved: SavedSample) -> Self:
        sample, shape = cls(), (saved.keys.shape[0], len(saved.kinds))
        sample._kinds, sample._count = dict(saved.kinds), shape[0]
        sample._keys = saved.keys.view().reshape(shape).astype(np.uint32)
        sample._numbers = saved.numbers.view().reshape(shape).astype(np.float64)
        return sample

    @property
    def fields(self) -> list[str]:
        return list(self._kinds)

    def add(self, features: Sequence[bytes]) -> None:
        first, done = self._count, 0
        firsts = range(min(_FIRST_EVENTS - first, len(features)))
        for row in sorted(
            {*firsts, *range(-first % _NAMING_INTERVAL, len(features), _NAMING_INTERVAL)}
        ):
            if new := self._new_fields(unpack(features[row])):
                self._append(features[done:row])
                self._kinds, done = self._kinds | new, row
        self._append(features[done:])

    def keep(self, is_wanted: Callable[[str], bool]) -> None:
        """Forget the other fields."""
        kept = np.array(list(map(is_wanted, self.fields)), bool)
        self._keys, self._numbers = self._keys[:, kept], self._numbers[:, kept]
        self._kinds = {field: kind for field, kind in self._kinds.items() if is_wanted(field)}

    def forget(self, keys: Keys) -> None:
        """All of each event that has any of these values."""
        rows = np.isin(self._keys, keys >> np.uint64(32)).any(axis=1)
        self._keys[rows], self._numbers[rows] = 0, np.nan

    def _new_fields(self, event: Fields) -> dict[str, str]:
        counts, new = Counter(self._kinds.values()), {}
        for field, value in event.items():
            kind = None if field in self._kinds else _kind_of(value)
            if kind and counts[kind] < _MAX_FIELDS[kind]:
                new[field], counts[kind] = kind, counts[kind] + 1
        return new

    def _append(self, features: Sequence[bytes]) -> None:
        end, (capacity, columns) = self._count + len(features), self._keys.shape
        if end > capacity or len(self.fields) > columns:
            widths = (0, max(2 * end - capacity, 0)), (0, len(self.fields) - columns)
            self._keys = np.pad(self._keys, widths)
            self._numbers = np.pad(self._numbers, widths, constant_values=np.nan)
        keys, self._numbers[self._count : end] = FieldFinder(self.fields).read(features)
        self._keys[self._count : end], self._count = keys >> np.uint64(32), end

    def entities(
        self,
        count: int,
        taken: Collection[str],
        in_use: Collection[str],
        failures: Mapping[str, int],
    ) -> list[str]:
        """Up to `count` fields that are no aliases of each other or of those `taken`. Those that
        have failed least come first, and among them those with the most values."""
        values = {field: self._values(field) for field in self.fields if self._may_be_entity(field)}
        ranked = sorted(
            values,
            key=lambda each: (
                failures.get(each, 0),
                -values[each] * (_HEAD_START if each in in_use else 1),
            ),
        )
        chosen: list[str] = []
        for field in ranked:
            others = (each for each in (*taken, *chosen) if each in self.fields)
            if len(chosen) < count and not any(self._are_aliases(field, each) for each in others):
                chosen.append(field)
        return chosen

    def amounts(self, entities: Iterable[str]) -> list[str]:
        """The likeliest first: those that are never negative, and then those of most values."""
        known, ranks = [each for each in entities if each in self.fields], {}
        for field in filter(self.is_numeric, self.fields):
            numbers, values = self._numbers_of(field), self._values(field)
            mean = math.fsum(numbers.tolist()) / len(numbers)
            is_measure = (numbers % 1).any() or mean > _SKEW * np.sort(numbers)[len(numbers) // 2]
            is_fixed = any(self._settles(each, field) for each in known if each != field)
            if values >= _FEWEST_AMOUNTS and is_measure and not (is_fixed or _is_ordered(numbers)):
                ranks[field] = bool(numbers.min() < 0), -values
        return sorted(ranks, key=ranks.__getitem__)

    def is_numeric(self, field: str) -> bool:
        """Whether it has a number in half of the events."""
        return field in self.fields and 2 * len(self._numbers_of(field)) >= max(self._count, 1)

    def has(self, field: str) -> bool:
        return field in self._kinds

    def _may_be_entity(self, field: str) -> bool:
        numbers, count = self._numbers_of(field), len(self._keys_of(field))
        has_fractions = np.count_nonzero(numbers % 1) > _STRAY_SHARE * count
        # Some hexadecimal ids happen to spell numbers.
        if (
            2 * count < self._count
            or has_fractions
            or (self.is_numeric(field) and _is_ordered(numbers))
        ):
            return False
        return self._values(field) >= _FEWEST_VALUES and self._repeats(field) >= _FEWEST_REPEATS

    def _are_aliases(self, one: str, other: str) -> bool:
        """Where nearly every event repeats a value, only the counts of values can tell."""
        fewest = min(self._values(one), self._values(other))
        has_as_many = _ALIAS_SHARE * self._values(one, other) <= fewest
        return has_as_many and self._settles(one, other) and self._settles(other, one)

    def _settles(self, one: str, other: str) -> bool:
        """Whether events that agree in the one field mostly agree in the other."""
        return self._repeats(one, other) >= _ALIAS_SHARE * self._repeats(one) > 0

    def _repeats(self, *fields: str) -> int:
        keys = self._keys_of(*fields)
        return len(keys) - len(np.unique(keys))

    def _values(self, *fields: str) -> int:
        return len(np.unique(self._keys_of(*fields)))

    def _keys_of(self, *fields: str) -> NDArray[np.uint32 | np.uint64]:
        """Of one field or two, in the events that have them."""
        keys = self._keys[: self._count, list(map(self.fields.index, fields))]
        return np.ascontiguousarray(keys[keys.all(axis=1)]).view(f"u{4 * len(fields)}").ravel()

    def _numbers_of(self, field: str) -> Floats:
        numbers = self._numbers[: self._count, self.fields.index(field)]
        return numbers[~np.isnan(numbers)]


def _kind_of(value: object) -> str | None:
    """None for a value that shows no entity and no amount: a date, a list of several, or a flag."""
    if type(value) is float and value % 1:
        return "money" if value > 0 and value == round(value, 2) else "other"
    if type(value) is float:
        return "whole" if abs(value) >= _FEWEST_VALUES - 1 else None
    if type(value) is str:
        text = value.encode()
        return None if read_date(text, 0, len(text))[0] else "text"  # type: ignore[arg-type]
    return "text" if type(value) is list and len(value) == 1 else None


def _is_ordered(numbers: Floats) -> bool:
    rises, falls = (np.diff(numbers) > 0).sum(), (np.diff(numbers) < 0).sum()
    return bool(max(rises, falls) > _ORDERED_SHARE * (rises + falls))
