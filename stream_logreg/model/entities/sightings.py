"""What a history takes from an event: hashes of its entities, its amounts, and its first logit."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from stream_logreg.arrays import Bytes, Floats, Indices, Table
from stream_logreg.buffers import joined
from stream_logreg.compiled import compiled, entry_point
from stream_logreg.config.model import MAX_ENTITY_FIELDS
from stream_logreg.events import messagepack as msgpack
from stream_logreg.events.event import EXACT_WHOLE
from stream_logreg.events.packed import skip_value
from stream_logreg.features.derived.readings import trimmed
from stream_logreg.features.derived.text import read_number
from stream_logreg.features.names import EMPTY_KEY, EQUALS, Key, crossed_key, key_of, key_with
from stream_logreg.model.unknown import place_of

MAX_AMOUNTS = 2
Keys = NDArray[np.uint64]  # each is a hash of a field and its value, or 0 where there is none


@dataclass(frozen=True, eq=False)
class Sightings(Table):
    """The state log holds these for the events that were only scored, in place of features."""

    keys: Keys  # [rows, MAX_ENTITY_FIELDS]
    amounts: Floats  # [rows, MAX_AMOUNTS], or NaN
    logits: Floats  # [rows, outputs]

    @classmethod
    def blank(cls, count: int, outputs: int) -> Self:
        keys = np.zeros((count, MAX_ENTITY_FIELDS), np.uint64)
        return cls(keys, np.full((count, MAX_AMOUNTS), np.nan), np.zeros((count, outputs)))


class FieldFinder:
    """Finds some fields in packed features. A whole number is the same entity in quotes."""

    def __init__(self, fields: Sequence[str]) -> None:
        spellings = (np.frombuffer(each.encode(), np.uint8) for each in fields)
        names = np.array([0, *map(_key_of_name, spellings)], np.uint64)
        self._names, places = np.unique(names, return_inverse=True)
        self._places = places[1:]

    def read(self, features: Sequence[bytes]) -> tuple[Keys, Floats]:
        """Each is [events, fields]: the values' keys, and those values that are numbers."""
        shape = len(features), len(self._names)
        keys, numbers = np.zeros(shape, np.uint64), np.full(shape, np.nan)
        _read(*joined(features), self._names, keys, numbers)
        return keys[:, self._places], numbers[:, self._places]


@entry_point
def _key_of_name(name: Bytes) -> Key:
    return key_of(EMPTY_KEY, name, 0, len(name))


@entry_point
def _read(packed: Bytes, starts: Indices, names: Keys, keys: Keys, numbers: Floats) -> None:
    for event in range(len(keys)):
        fields, at = msgpack.header(packed, starts[event])
        for _ in range(fields):
            start, at = msgpack.text_span(packed, at)
            name = key_of(EMPTY_KEY, packed, start, at)
            place = place_of(names, name)
            if names[place] == name:
                keys[event, place], numbers[event, place] = _value(packed, at, name)
            at = skip_value(packed, at)[1]


@compiled
def _value(packed: Bytes, at: int, name: Key) -> tuple[Key, float]:
    """A list is a value only if it holds one token, as under `--categorical`, and is no amount."""
    is_token, tokens, number = msgpack.is_list(packed[at]), 1, math.nan
    if is_token:
        tokens, at = msgpack.header(packed, at)
    if tokens != 1 or packed[at] == msgpack.NIL:
        return np.uint64(0), number
    if msgpack.is_number(packed[at]):
        number = msgpack.number(packed, at)[0]
    else:
        start, end, _ = trimmed(packed, at)
        if start == end:
            return np.uint64(0), number
        number = read_number(packed, start, end)
        number = number if abs(number) < EXACT_WHOLE else math.nan
        if math.isnan(number) or not _has_only_digits(packed, start, end):
            key = key_of(key_with(name, EQUALS), packed, start, end)
            return key | np.uint64(1), math.nan if is_token else number
    # Mixed twice, since a small whole number has only its highest bits set.
    key = crossed_key(crossed_key(name, np.float64(number + 0.0).view(np.uint64)), name)
    return key | np.uint64(1), math.nan if is_token else number


@compiled
def _has_only_digits(text: Bytes, start: int, end: int) -> bool:
    """After any minus. A code such as 1e3 is not the entity 1000."""
    start += text[start] == ord("-")
    while start < end and ord("0") <= text[start] <= ord("9"):
        start += 1
    return bool(start == end)
