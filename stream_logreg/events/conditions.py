"""Which records `--where` and `--labels-where` select."""

import functools
from typing import Any

import numpy as np

from stream_logreg.arrays import Mask
from stream_logreg.config.model import HEADER_PREFIX
from stream_logreg.events.fields import as_scalar, as_text
from stream_logreg.events.numbers import read_number
from stream_logreg.events.paths import Document, find
from stream_logreg.events.records import Faults
from stream_logreg.events.selection import canonical, matcher


class Conditions:
    """Each path must have one of the values that are given for it. A blank stands for none."""

    def __init__(self, conditions: tuple[str, ...], features: str) -> None:
        self._features = features
        self.unmet = set(conditions)  # for the cautions; it changes no result
        self._patterns: dict[str, tuple[str, ...]] = {}
        for path, _, pattern in (each.partition("=") for each in conditions):
            self._patterns[path] = (*self._patterns.get(path, ()), pattern)

    def __bool__(self) -> bool:
        return bool(self._patterns)

    def are_met(self, documents: list[Document], faults: Faults) -> Mask:
        """A record that could not be read is judged by its headers alone, so that it is rejected
        unless it is known to be unwanted."""
        are_met = np.ones(len(documents), bool)
        for path, patterns in self._patterns.items():
            values = find(documents, path, self._features)
            found = [_matching(patterns, _spelled(each), type(each).__name__) for each in values]
            self.unmet -= {f"{path}={each}" for met in set(found) for each in met}
            own = np.array(list(map(bool, found)), bool)
            own[list(faults)] |= not path.startswith(HEADER_PREFIX)
            are_met &= own
        return are_met


def _spelled(value: Any) -> str:
    """An object or a list equals no value, but is not absent."""
    if type(value) is dict or type(value) is list:
        return "…"
    return "" if as_scalar(value) is None else as_text(value)[:1000]


@functools.lru_cache(2**10)
def _matching(patterns: tuple[str, ...], text: str, kind: str) -> tuple[str, ...]:
    """A number or a flag matches however the pattern spells it, as in 1.10 or False."""

    def matches(pattern: str) -> bool:
        if kind in ("int", "float") and (number := read_number(pattern, "point")) is not None:
            return as_text(number) == text
        if not text:
            return not pattern
        return bool(matcher(pattern.lower() if kind == "bool" else pattern)(canonical(text)))

    return tuple(filter(matches, patterns))
