"""An event's fields, made flat and packed.

Flat features map a name to a float, a boolean, null, a string or a list of distinct strings. They
travel packed as a MessagePack map, which compiled code can read and a waiting event can keep.
Names and tokens are sorted, so the order that they came in does not change a bit of the model.
"""

import hashlib
import itertools
import math
from contextlib import suppress
from typing import Annotated, Any

import msgspec
from msgspec import Meta

from stream_logreg.config.model import EventSettings
from stream_logreg.events.event import (
    MAX_DEPTH,
    MAX_FEATURES,
    MAX_NAME_LENGTH,
    MAX_NAMES_LENGTH,
    MAX_VALUE,
)
from stream_logreg.events.fields import as_text, quote
from stream_logreg.events.records import BadEventError, Reason

# Joins the fields of a cross, and likewise their values.
CROSS_MARK = "\x1f"

_Short = Annotated[str, Meta(max_length=MAX_NAME_LENGTH)]
_Number = Annotated[float, Meta(ge=-MAX_VALUE, le=MAX_VALUE)]
FlatValue = _Number | bool | _Short | None
# Most events are flat as they come, and msgspec can then make every check by itself.
AlreadyFlat = Annotated[dict[_Short, FlatValue], Meta(max_length=MAX_FEATURES)]

pack = msgspec.msgpack.Encoder(order="sorted").encode
unpack = msgspec.msgpack.Decoder().decode


class _Flat(msgspec.Struct):
    """msgspec compiles a Struct's checks once, and a bare type's at every call."""

    fields: AlreadyFlat


class _Collected(msgspec.Struct):
    """An event's flat fields so far, counted as they come, so that a refusal takes little work."""

    fields: dict[str, Any] = {}
    features: int = 0
    characters: int = 0

    def count(self, features: int) -> None:
        self.features += features
        if self.features > MAX_FEATURES:
            raise _too_many()


class Flattener:
    def __init__(self, settings: EventSettings) -> None:
        self._categorical = frozenset(settings.categorical)
        self._crosses = [cross.split(":") for cross in settings.cross]

    def flatten(self, fields: dict[str, Any]) -> dict[str, Any]:
        """
        >>> Flattener(EventSettings()).flatten({"user": {"age": 41, "tags": ["new", "new"]}})
        {'user.age': 41.0, 'user.tags': ['new']}
        """
        if len(fields) > MAX_FEATURES:
            raise _too_many()
        if not (self._categorical or self._crosses):
            with suppress(msgspec.ValidationError):
                return msgspec.convert({"fields": fields}, _Flat).fields
        flat = _Collected()
        self._collect("", fields, flat, depth=1)
        for cross in self._crosses:
            values = (flat.fields.get(field) for field in cross)
            choices = [[v] if type(v) is str else v if type(v) is list else [] for v in values]
            flat.count(math.prod(map(len, choices)) or 1)
            combinations = {_short(CROSS_MARK.join(each)) for each in itertools.product(*choices)}
            flat.fields[_short(CROSS_MARK.join(cross))] = sorted(combinations)
        return flat.fields

    def _collect(self, prefix: str, fields: dict[str, Any], flat: _Collected, depth: int) -> None:
        if depth > MAX_DEPTH:
            raise too_deep()
        for key, value in fields.items():
            if value is None:
                continue
            name, kind = prefix + key, type(value)
            flat.characters += len(name)
            if flat.characters > MAX_NAMES_LENGTH:
                fault = f"the event's names, joined by dots, pass {MAX_NAMES_LENGTH} characters"
                raise BadEventError(Reason.TOO_LARGE, fault)
            if kind is dict:
                self._collect(name + ".", value, flat, depth + 1)
                continue
            if kind is list:
                if not self._is_tokens(name, value):
                    self._collect(name + ".", by_position(value), flat, depth + 1)
                    continue
                value = sorted({_short(as_text(item)) for item in value if item is not None})
            elif kind is str or name in self._categorical:
                value = _short(as_text(value))
            elif -MAX_VALUE <= value <= MAX_VALUE:
                value = float(value)
            else:
                raise _bad_feature(name, f"is {quote(value)}, outside ±{MAX_VALUE:g}")
            flat.count(len(value) or 1 if kind is list else 1)
            if (name := _short(name)) in flat.fields:
                raise _bad_feature(name, "appears twice once nested names are joined by dots")
            flat.fields[name] = value

    def _is_tokens(self, name: str, items: list[Any]) -> bool:
        if len(items) > MAX_FEATURES:
            raise _too_many()
        kinds = set(map(type, items)) - {type(None)}
        if kinds & {list, dict}:
            raise _bad_feature(name, "is a list of lists or objects; --ignore drops a field")
        if name in self._categorical or kinds == {str}:
            return True
        if str in kinds:
            raise _bad_feature(name, "mixes strings and numbers; --categorical reads all as tokens")
        return False


def by_position(items: list[Any]) -> dict[str, Any]:
    return {str(position): item for position, item in enumerate(items)}


def check_depth(value: object, depth: int = 0) -> None:
    if type(value) is dict or type(value) is list:
        if depth > MAX_DEPTH:
            raise too_deep()
        for inner in value.values() if type(value) is dict else value:
            check_depth(inner, depth + 1)


def _short(text: str) -> str:
    """Bounds the memory that a name takes, and keeps long ones apart."""
    if len(text) <= MAX_NAME_LENGTH:
        return text
    return f"{text[:64]}…{hashlib.sha256(text.encode()).hexdigest()[:16]}"


def too_deep() -> BadEventError:
    return BadEventError(Reason.TOO_DEEP, f"the event is nested more than {MAX_DEPTH} deep")


def _too_many() -> BadEventError:
    return BadEventError(Reason.TOO_MANY_FEATURES, f"the event has over {MAX_FEATURES} features")


def _bad_feature(name: str, fault: str) -> BadEventError:
    return BadEventError(Reason.BAD_FEATURE, f"the feature {quote(name)} {fault}")
