"""Feature names and their slots, in bounded memory.

A name gets its slot when it is first learned from, so scoring never changes the vocabulary.
"""

import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from stream_logreg.arrays import Indices, grown
from stream_logreg.events.packed import CROSS_MARK
from stream_logreg.features import names as compiled
from stream_logreg.features.names import COUNT, CROSS, END, EQUALS, KINDS, SHARED, USED_BYTES, Names

# Python's hash of a string differs in each process, so no input can be made to crowd the table.
SCATTER = np.uint64(hash("scatter") % 2**64 | 1)
_KIND_OF = {letter.encode(): kind for kind, letter in KINDS.items()}
_NAME = re.compile(rb"(?s)([^\xfc\xff]*)(?:\xff(.*)|\xfc(.)(.*))?")
NUMBER_KINDS = ("size", "bin", "distance", "log")  # the readings of how large a number is
WORD_KINDS = ("word", "pair")
_WEEKDAYS = ["Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"]


class Name(NamedTuple):
    field: str | int  # a shared bucket's is its number
    value: str | None  # None for a number's size
    derived: str | None = None  # the kind of reading, unless it is a size or a category

    @property
    def kind(self) -> str:
        return self.derived or ("size" if self.value is None else "category")

    @property
    def members(self) -> tuple["Name", ...]:
        """As a cross has them."""
        return (self,)

    def __str__(self) -> str:
        """
        >>> [str(Name(*each)) for each in [("os", "ios"), (7, ""), ("amount", "+12", "bin")]]
        ['os=ios', '(shared bucket 7)', 'amount in [64, 91)']
        """
        field, value = self.field, self.value or ""
        if isinstance(field, int):
            return f"(shared bucket {field})"
        match self.kind:
            case "size":
                return field
            case "category":
                fields = field.split(CROSS_MARK)
                pairs = zip(fields, value.split(CROSS_MARK, len(fields) - 1), strict=False)
                return " × ".join(f"{field}={value}" for field, value in pairs)
            case "bin":
                return f"{field} in {_bin(value)}"
            case "distance":
                return f"distance of {field} from its mean"
            case "log":
                return f"log of {field}"
            case "decimal":
                return f"{field}={int(value) / 100}"
            case "interval":
                return f"log of the days from {field} to {value}"
            case "interval_bin":
                days, _, other = value.partition(" ")
                return f"days from {field} to {other} in {_bin(days)}"
            case "word" | "pair":
                return f'{field} has "{value}"'
        return (
            f"{self.kind} of {field} = {_WEEKDAYS[int(value)] if self.kind == 'weekday' else value}"
        )


class CrossName(NamedTuple):
    """Of a model that derives. In any other, a cross is a category of a field of its own."""

    members: tuple[Name, ...]

    @property
    def field(self) -> str:
        return " × ".join(str(each.field) for each in self.members)

    def __str__(self) -> str:
        return " × ".join(map(str, self.members))


class Vocabulary:
    def __init__(self, max_features: int) -> None:
        self.table = Names(
            text=np.zeros(4096, np.uint8),
            starts=np.zeros(33, np.int64),
            table=np.zeros((64, 2), np.uint64),
            sizes=np.zeros(2, np.int64),
            scatter=SCATTER,
            max_named=max_features,
            buckets=max_features // 4,
            streaks=np.zeros(33, np.uint8),
            last_entry=np.zeros(32, np.int64),
        )

    def __len__(self) -> int:
        return int(self.table.sizes[COUNT])

    @property
    def capacity(self) -> int:
        return len(self.table.table) // 2

    @property
    def is_full(self) -> bool:
        return len(self) >= self.table.max_named

    def name(self, slot: int) -> Name | CrossName:
        start, end = self.table.starts[slot : slot + 2]
        return _read(self.table.text[start : end - 1].tobytes())

    def names(self) -> list[Name | CrossName]:
        """In the order of their slots."""
        return [_read(text) for text in self.save().split(bytes([END]))[:-1]]

    def count_by_field(self, kind: str) -> Counter[str]:
        """The names of one kind, other than sizes."""
        mark = rb"\xff" if kind == "category" else rb"\xfc" + KINDS[kind].encode()
        pattern = rb"\xfe([^\xfb-\xff]*+)%s" % mark
        fields = Counter(re.findall(pattern, bytes([END]) + self.save()))
        return Counter({field.decode(): count for field, count in fields.items()})

    def is_cross_of(self, tags: Sequence[int] = range(128)) -> NDArray[np.bool_]:
        """For each slot: whether it is a derived cross with one of these tags."""
        text, starts = self.table.text, self.table.starts[: len(self)]
        has_tag = np.isin(text.take(starts + 1, mode="clip"), tags)
        return np.asarray((text[starts] == CROSS) & has_tag)

    def slot(self, field: str, category: str | None = None) -> int:
        """Negative if the name is unknown."""
        name = field.encode() + (b"" if category is None else bytes([EQUALS]) + category.encode())
        return compiled.slot_of(self.table, np.frombuffer(name, np.uint8))

    @property
    def size_bytes(self) -> int:
        return int(self.table.sizes[USED_BYTES])

    def save(self) -> bytes:
        return self.table.text[: self.size_bytes].tobytes()

    @property
    def streaks(self) -> NDArray[np.uint8]:
        """For each slot: see `Names`. It is a view."""
        return self.table.streaks[: len(self)]

    def extend(self, saved: bytes) -> None:
        """Give the next slots to these names."""
        self._reserve(saved.count(END), len(saved))
        end = self.size_bytes + len(saved)
        self.table.text[self.size_bytes : end] = np.frombuffer(saved, np.uint8)
        compiled.index(self.table, end)

    def retain(self, kept: NDArray[np.bool_]) -> None:
        """Drop the other names. Those that are kept move up, in their order."""
        self._rehash(self.table, np.append(0, kept.cumsum() * kept))
        compiled.move_up(self.table, kept)

    def _rehash(self, into: Names, slots: Indices) -> None:
        entries = np.empty((len(self), 2), np.uint64)
        compiled.put_entries(into, entries[: compiled.take_entries(self.table, slots, entries)])

    def grow(self) -> None:
        """After compiled code has found no room for a name."""
        is_text_full = len(self) < self.capacity
        self._reserve(1, 2 * len(self.table.text) - self.size_bytes if is_text_full else 0)

    def _reserve(self, count: int, size_bytes: int) -> None:
        names, (held, used_bytes) = self.table, self.table.sizes.tolist()
        if used_bytes + size_bytes > len(names.text):
            names = names._replace(text=grown(names.text, used_bytes + size_bytes))
        if held + count > self.capacity:
            capacity = 1 << (held + count).bit_length()
            names = names._replace(
                starts=grown(names.starts, capacity + 1),
                table=np.zeros((2 * capacity, 2), np.uint64),
                streaks=grown(names.streaks, capacity + 1),
                last_entry=np.zeros(capacity, np.int64),
            )
            self._rehash(names, np.arange(held + 1))
        self.table = names


def _read(text: bytes) -> Name | CrossName:
    if text[:1] == bytes([CROSS]):
        return CrossName(tuple(map(_read_one, text.split(bytes([CROSS]))[2:])))
    if text[:1] == bytes([SHARED]):
        return Name(int(text[-8:], 16), "" if EQUALS in text else None)
    return _read_one(text)


def _read_one(text: bytes) -> Name:
    parts = _NAME.fullmatch(text)
    assert parts
    field, category, kind, value = parts.groups()
    if kind and _KIND_OF[kind] in ("bin", "interval_bin"):
        halves, sign = divmod(value[0] << 7 | value[1], 4)
        spelled = f"{' -+'[sign]}{halves - 2 * 1023}".encode() if sign else b"0"
        value = spelled if kind == KINDS["bin"].encode() else b"%b %b" % (spelled, value[2:])
    if kind:
        return Name(field.decode(), value.decode(), _KIND_OF[kind])
    return Name(field.decode(), None if category is None else category.decode())


def _bin(value: str) -> str:
    if value == "0":
        return "[0, 0]"
    edges = (2 ** (halves / 2) for halves in (int(value[1:]), int(value[1:]) + 1))
    low, high = (f"{edge:,.0f}" if 20 < edge < 1e12 else f"{edge:.3g}" for edge in edges)
    return f"[{low}, {high})" if value[0] == "+" else f"(-{high}, -{low}]"
