"""A run of records that was decoded under one shape, seen as a column for each member."""

import functools
from collections.abc import Callable, Iterable
from operator import attrgetter
from typing import Any, TypeVar

import msgspec

from stream_logreg.events.bound_shape import Attributes, BoundShape
from stream_logreg.events.fields import JSON_STARTS
from stream_logreg.events.records import BadEventError

_MISFITS = (BadEventError, msgspec.DecodeError, UnicodeDecodeError, RecursionError)

Item = TypeVar("Item")


class Columns:
    """Its rows are the texts that could be decoded, and `undecoded` are the places of the others.
    `misfits` are the rows that have since proved not to fit."""

    def __init__(self, shape: BoundShape, decode: Callable[[Any], Any], texts: list[bytes]) -> None:
        rows, self.undecoded = _map_or_note(decode, [texts], None)
        self.misfits: set[int] = set()
        if self.undecoded:
            rows, texts = self.without_undecoded(rows), self.without_undecoded(texts)
        self._empty, self._texts = shape.empty, texts
        self._columns: dict[Attributes, list[Any]] = {(): rows}

    def __len__(self) -> int:
        return len(self._texts)

    @property
    def size_bytes(self) -> int:
        return sum(map(len, self._texts))

    def without_undecoded(self, items: list[Item]) -> list[Item]:
        """Takes one item for each text that was given, and returns one for each row."""
        kept = items.copy()
        for place in reversed(self.undecoded):
            del kept[place]
        return kept

    def __getitem__(self, path: Attributes | None) -> list[Any]:
        if path is None:
            return [None] * len(self)
        if path not in self._columns:
            column = list(map(attrgetter(path[-1]), self[path[:-1]]))
            if (empty := self._empty.get(path)) and not all(column):
                column = [each or empty for each in column]
            self._columns[path] = column
        return self._columns[path]

    @functools.cached_property
    def has_plain_strings(self) -> bool:
        """True only if all are ASCII and none holds JSON. It spares a look at each column."""
        text = b"".join(self._texts)
        marks = (mark for mark in map(str.encode, JSON_STARTS) if mark in text)
        return text.isascii() and b"\\" not in text and all(b'"' + m not in text for m in marks)

    def map(
        self, rule: Callable[..., Any], *columns: Iterable[Any], instead: Any = None
    ) -> list[Any]:
        """A row that the rule refuses is a misfit, and gets `instead`."""
        results, refused = _map_or_note(rule, columns, instead)
        self.misfits.update(refused)
        return results


def _map_or_note(
    rule: Callable[..., Any], columns: Iterable[Iterable[Any]], instead: Any
) -> tuple[list[Any], list[int]]:
    """The rule's results, and the places at which it refused."""
    results: list[Any] = []
    refused: list[int] = []
    remaining = map(rule, *columns)
    while True:
        try:
            results.extend(remaining)
            return results, refused
        except _MISFITS:
            refused.append(len(results))
            results.append(instead)


def remembering(rule: Callable[..., Any]) -> Callable[..., Any]:
    return functools.lru_cache(None, typed=True)(rule)
