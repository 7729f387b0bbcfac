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
from stream_logreg.events.event import MAX_DEPTH, MAX_FEATURES, MAX_NAME_LENGTH, MAX_VALUE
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
        flat: dict[str, Any] = {}
        if not (self._categorical or self._crosses):
            with suppress(msgspec.ValidationError):
                return msgspec.convert({"fields": fields}, _Flat).fields
        self._collect("", fields, flat, depth=1)
        for cross in self._crosses:
            flat[_short(CROSS_MARK.join(cross))] = _combinations([flat.get(each) for each in cross])
        if (
            sum(len(value) or 1 if type(value) is list else 1 for value in flat.values())
            > MAX_FEATURES
        ):
            raise _too_many()
        return flat

    def _collect(
        self, prefix: str, fields: dict[str, Any], flat: dict[str, Any], depth: int
    ) -> None:
        if depth > MAX_DEPTH:
            raise too_deep()
        for key, value in fields.items():
            name, kind = prefix + key, type(value)
            if value is None:
                continue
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
            if (name := _short(name)) in flat:
                raise _bad_feature(name, "appears twice once nested names are joined by dots")
            flat[name] = value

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


def _combinations(values: list[Any]) -> list[str]:
    choices = [
        [each] if type(each) is str else each if type(each) is list else [] for each in values
    ]
    if math.prod(map(len, choices)) > MAX_FEATURES:
        raise _too_many()
    return sorted({_short(CROSS_MARK.join(each)) for each in itertools.product(*choices)})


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
