"""Feature names into slots, in bounded memory.

A name gets its slot when it is first learned from, so scoring never changes the vocabulary. Once
`max_features` names have one, new names share buckets, chosen by a fixed hash.
"""

import hashlib
import zlib
from collections.abc import Iterable

from stream_logreg.events.event import MAX_VALUE, Category, Features

# A number's name, a category, or a shared bucket: negative for numbers, else for categories.
Name = str | Category | int

MAX_NAME_LENGTH = 200


class Vocabulary:
    def __init__(self, max_features: int) -> None:
        self.names: list[Name] = []
        self.slots: dict[Name, int] = {}
        self.numbers_read_from_text = 0
        self.grows = True
        self._max_features = max_features
        self.buckets = max_features // 4
        self._saved = 0
        # Every category would otherwise keep its own copy of its field's name.
        self._fields: dict[str, str] = {}

    def resolve(self, features: Features, learns: bool) -> tuple[dict[int, float], list[int]]:
        """The values by slot, and the categories' slots. Unknown names are added, or left out."""
        names, values, categories = features
        known = self.slots.get
        named_numbers = list(zip(names, values, strict=True))
        category_slots = []
        for category in categories:
            slot = known(category)
            if slot is None:
                # A producer that starts to quote its numbers must not make a category of each.
                if category[0] in self.slots and (number := _as_number(category)) is not None:
                    named_numbers.append((category[0], number))
                    self.numbers_read_from_text += 1
                    continue
                slot = self._slot_of_unknown(category, learns)
            if slot is not None:
                category_slots.append(slot)

        numbers: dict[int, float] = {}
        for name, value in named_numbers:
            slot = known(name)
            if slot is not None or (slot := self._slot_of_unknown(name, learns)) is not None:
                numbers[slot] = max(-MAX_VALUE, min(numbers.get(slot, 0.0) + value, MAX_VALUE))
        return numbers, list(dict.fromkeys(category_slots))

    def take_changes(self) -> list[Name]:
        added, self._saved = self.names[self._saved :], len(self.names)
        return added

    def apply(self, added: Iterable[Name]) -> None:
        for name in added:
            self._add(name)
        self._saved = len(self.names)

    def _slot_of_unknown(self, given: str | Category, learns: bool) -> int | None:
        name: Name = given
        text = given if isinstance(given, str) else "\x1f".join(given)
        if len(text) > MAX_NAME_LENGTH:
            name = _shorten(given) if isinstance(given, str) else tuple(map(_shorten, given))
            if name in self.slots:
                return self.slots[name]
        if len(self.names) >= self._max_features:
            bucket = zlib.crc32(text.encode()) % self.buckets
            name = ~bucket if isinstance(given, str) else bucket
            if name in self.slots:
                return self.slots[name]
        return self._add(name) if learns and self.grows else None

    def _add(self, name: Name) -> int:
        if type(name) is tuple:
            name = (self._fields.setdefault(name[0], name[0]), *name[1:])
        slot = self.slots[name] = len(self.names)
        self.names.append(name)
        return slot


def display(name: Name) -> str:
    """
    >>> [display(name) for name in ("age", ("os", "ios"), ("os", "ios", "city", "Oslo"), 7)]
    ['age', 'os=ios', 'os=ios × city=Oslo', '(shared bucket 7)']
    """
    if isinstance(name, str):
        return name
    if isinstance(name, int):
        return f"(shared bucket {name})"
    return " × ".join(
        f"{field}={value}" for field, value in zip(name[::2], name[1::2], strict=True)
    )


def _shorten(text: str) -> str:
    if len(text) <= MAX_NAME_LENGTH:
        return text
    return f"{text[:64]}…{hashlib.sha256(text.encode()).hexdigest()[:16]}"


def _as_number(category: Category) -> float | None:
    try:
        _, text = category
        number = float(text)
    except ValueError:
        return None
    return number if abs(number) <= MAX_VALUE else None
