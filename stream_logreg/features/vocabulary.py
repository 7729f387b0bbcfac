"""Feature names into slots, in bounded memory.

A name gets its slot when it is first learned from, so scoring never changes the vocabulary. Once
`max_features` names have one, new names share buckets, chosen by a fixed hash.
"""

import re
from collections import Counter
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from stream_logreg.arrays import grown
from stream_logreg.events.event import MAX_VALUE
from stream_logreg.events.flatten import CROSS_MARK, pack, unpack
from stream_logreg.features import names as compiled
from stream_logreg.features.examples import Batch, Examples
from stream_logreg.features.names import COUNT, END, EQUALS, SHARED, USED_BYTES, Names

# Python's hash of a string differs in each process, so no input can be made to crowd the table.
_SCATTER = np.uint64(hash("scatter") % 2**64 | 1)
_FIELD_OF_CATEGORY = re.compile(rb"\xfe([^\xfd-\xff]*)\xff")


class Name(NamedTuple):
    field: str | int  # a shared bucket's is its number
    value: str | None  # None for a number

    def __str__(self) -> str:
        """
        >>> [str(Name(*name)) for name in [("age", None), ("os", "ios"), (7, "")]]
        ['age', 'os=ios', '(shared bucket 7)']
        """
        if isinstance(self.field, int):
            return f"(shared bucket {self.field})"
        if self.value is None:
            return self.field
        fields = self.field.split(CROSS_MARK)
        pairs = zip(fields, self.value.split(CROSS_MARK, len(fields) - 1), strict=False)
        return " × ".join(f"{field}={value}" for field, value in pairs)


class Vocabulary:
    def __init__(self, max_features: int) -> None:
        self.buckets = max_features // 4
        self._names = Names(
            text=np.zeros(4096, np.uint8),
            table=np.zeros((64, 2), np.uint64),
            sizes=np.zeros(2, np.int64),
            scatter=_SCATTER,
            max_named=max_features,
            buckets=self.buckets,
            streaks=np.zeros(33, np.uint8),
            last_entry=np.zeros(32, np.int64),
        )

    def __len__(self) -> int:
        return int(self._names.sizes[COUNT])

    def names(self) -> list[Name]:
        """In the order of their slots."""
        return [_read_name(text) for text in self.save().split(bytes([END]))[:-1]]

    def categories_by_field(self) -> Counter[str]:
        fields = Counter(_FIELD_OF_CATEGORY.findall(bytes([END]) + self.save()))
        return Counter({field.decode(): count for field, count in fields.items()})

    def encode(self, batch: Batch) -> tuple[Examples, int]:
        """The batch in this vocabulary's slots, and how many of its numbers came as strings."""
        packed, count = batch.packed, len(batch.events)
        # No feature takes less than a byte, and an array costs no memory until it is written.
        out = Examples(
            number_starts=np.zeros(count + 1, np.int64),
            number_slots=np.empty(len(packed) // 2, np.int64),
            number_values=np.empty(len(packed) // 2),
            category_starts=np.zeros(count + 1, np.int64),
            category_slots=np.empty(len(packed), np.int64),
            labels=batch.labels,
            weights=batch.weights,
            tickets=batch.tickets,
            slot_count=0,
        )
        row = at = from_text = 0
        while row < count:
            row, at, codes = self._encode(packed, at, (row, count), batch.learns, out, stops=True)
            from_text += codes
            if row < count:
                features = batch.events[row].features or b""
                unquoted, numbers = self._unquote(features)
                *_, codes = self._encode(unquoted, 0, (row, row + 1), batch.learns, out, False)
                row, at, from_text = row + 1, at + len(features), from_text + numbers + codes
        return out._replace(slot_count=len(self)), from_text

    @property
    def size_bytes(self) -> int:
        return int(self._names.sizes[USED_BYTES])

    def save(self) -> bytes:
        return self._names.text[: self.size_bytes].tobytes()

    @property
    def streaks(self) -> NDArray[np.uint8]:
        """For each slot: see `Names`. It is a view."""
        return self._names.streaks[: len(self)]

    def extend(self, saved: bytes) -> None:
        """Give the next slots to these names."""
        self._reserve(saved.count(END), len(saved))
        end = self.size_bytes + len(saved)
        self._names.text[self.size_bytes : end] = np.frombuffer(saved, np.uint8)
        compiled.index(self._names, end)

    def _encode(
        self,
        packed: bytes,
        at: int,
        rows: tuple[int, int],
        learns: NDArray[np.bool_],
        out: Examples,
        stops: bool,
    ) -> tuple[int, int, int]:
        """As `names.encode`, but it makes room when that is needed."""
        text, (row, end), codes = np.frombuffer(packed, np.uint8), rows, 0
        while True:
            why, row, at, more = compiled.encode(
                self._names, text, at, (row, end), learns, out, stops
            )
            codes += more
            if why != compiled.IS_FULL:
                return row, at, codes
            self._reserve(1, compiled.LONGEST_NAME_BYTES)

    def _unquote(self, features: bytes) -> tuple[bytes, int]:
        """A producer that starts to quote its numbers must not make a category of each."""
        fields: dict[str, Any] = unpack(features)
        count = 0
        for field, value in fields.items():
            if type(value) is str and self._slot(field) >= 0 > self._slot(field, value):
                with suppress(ValueError):
                    if abs(number := float(value)) <= MAX_VALUE:
                        fields[field], count = number, count + 1
        return pack(fields), count

    def _slot(self, *parts: str) -> int:
        name = bytes([EQUALS]).join(part.encode() for part in parts)
        return compiled.slot_of(self._names, np.frombuffer(name, np.uint8))

    def _reserve(self, count: int, size_bytes: int) -> None:
        names, (held, used_bytes) = self._names, self._names.sizes.tolist()
        if used_bytes + size_bytes > len(names.text):
            names = names._replace(text=grown(names.text, 2 * (used_bytes + size_bytes)))
        if 2 * (held + count) > len(names.table):
            capacity = 1 << (2 * (held + count)).bit_length()
            names = names._replace(
                table=np.zeros((capacity, 2), np.uint64),
                sizes=np.zeros(2, np.int64),
                streaks=grown(names.streaks, capacity // 2 + 1),
                last_entry=np.zeros(capacity // 2, np.int64),
            )
            compiled.index(names, used_bytes)
        self._names = names


def _read_name(text: bytes) -> Name:
    field, equals, value = text.partition(bytes([EQUALS]))
    if text[:1] == bytes([SHARED]):
        return Name(int(text[-8:], 16), "" if equals else None)
    return Name(field.decode(), value.decode() if equals else None)
