"""An event's fields, made flat and packed. This is the one rule for a value, from any source.

Flat features map a name to a float, a boolean, null, a string or a list of distinct strings. They
travel packed as a MessagePack map, which compiled code can read and a waiting event can keep.
Names and tokens are sorted, so the order that they came in does not change a bit of the model.
"""

import hashlib
import itertools
import math
from collections import defaultdict
from collections.abc import Iterable
from typing import Any, NamedTuple

import msgspec

from stream_logreg.config.model import EventSettings
from stream_logreg.events.document import too_deep
from stream_logreg.events.event import (
    EXACT_WHOLE,
    MAX_DEPTH,
    MAX_FEATURES,
    MAX_NAME_LENGTH,
    MAX_NAMES_LENGTH,
    MAX_TEXT_LENGTH,
    MAX_VALUE,
)
from stream_logreg.events.fields import JSON_STARTS, as_text, missing_values, quote, unwrapped
from stream_logreg.events.numbers import is_missing, read_number
from stream_logreg.events.records import BadEventError, Reason
from stream_logreg.events.selection import Selection, canonical, matcher, patterns_of_crosses
from stream_logreg.events.words import TEXT_MARK, words_of

# Joins the fields of a cross, and likewise their values.
CROSS_MARK = "\x1f"
MAX_CODES = 1000  # a longer list of whole numbers is only a vector
_NUMBERS = frozenset([int, float])
_NO_FLAGS: frozenset[str] = frozenset()
AS_TEXT = frozenset(["text", "numeric", "categorical"])

pack = msgspec.msgpack.Encoder(order="sorted").encode
unpack = msgspec.msgpack.Decoder().decode

Fields = dict[str, Any]


class Place(NamedTuple):
    """Where an object stands among an event's features."""

    prefix: str  # of its members' names
    flags: frozenset[str]  # that name it, or an object that holds it
    depth: int


TOP = Place("", _NO_FLAGS, 1)


class Flattener:
    def __init__(self, settings: EventSettings, derives: bool = False) -> None:
        """For a model that `derives`, it keeps what derived features need, and makes no crosses."""
        self._derives = derives
        self.selection = Selection(settings)
        self._selects = bool(self.selection)
        self._missing = missing_values(settings.missing)
        self._crosses = patterns_of_crosses(settings)
        # Of the event in hand, counted as they come, so that a refusal takes little work.
        self._features = self._characters = 0

    def flatten(self, fields: Fields | list[Any]) -> Fields:
        """
        >>> order = {"user": {"age": 41}, "items": [{"sku": "b", "n": 1}, {"sku": "a", "n": 2}]}
        >>> Flattener(EventSettings()).flatten(order)
        {'user.age': 41.0, 'items.#': 2.0, 'items.sku': ['a', 'b'], 'items.n': 3.0}
        """
        return self.extend({}, [(TOP, _members(fields))])

    def extend(self, flat: Fields, objects: Iterable[tuple[Place, Fields]]) -> Fields:
        """Add these objects' members to the fields that are flat already, and then the crosses."""
        self._characters = 0
        self._features = sum([len(v) or 1 if type(v) is list else 1 for v in flat.values()])
        for (prefix, flags, depth), members in objects:
            self._collect(prefix, members, flat, flags, depth)
        if self._crosses:
            flat |= self._crossed(flat)
        return flat

    def leaves_as_they_are(self, values: list[Any]) -> bool:
        """For short scalars that no flag names: true only if each is its own flat value."""
        if self._missing and not self._missing.isdisjoint(values):
            return False
        try:
            text = "\n".join(values)
        except TypeError:
            text = "\n".join([each for each in values if type(each) is str])
        may_be_json = any(mark in text and f"\n{mark}" in f"\n{text}" for mark in JSON_STARTS)
        return not may_be_json and canonical(text) == text

    def flat_value(self, name: str, flags: frozenset[str], value: Any) -> Any:
        """For a scalar. Raises `BadEventError` too if it is text that holds other fields."""
        if self._unwraps(name, value, flags) and unwrapped(value) is not value:
            raise _bad_feature(name, "holds other fields")
        return self._scalar(name, value, flags)

    def _unwraps(self, name: str, value: Any, flags: frozenset[str]) -> bool:
        """JSON text that may hold an ignored field is never read whole, or that would be too."""
        if self._derives and (type(value) is dict or not flags & AS_TEXT):
            return True
        is_json = type(value) is str and value.startswith(JSON_STARTS)
        return is_json and self.selection.may_ignore_in(name)

    def _collect(
        self, prefix: str, fields: Fields, flat: Fields, inherited: frozenset[str], depth: int
    ) -> None:
        if depth > MAX_DEPTH:
            raise too_deep()
        self._characters += len(prefix) * len(fields) + sum(map(len, fields))
        if self._characters > MAX_NAMES_LENGTH:
            fault = f"the event's names, joined by dots, pass {MAX_NAMES_LENGTH} characters"
            raise BadEventError(Reason.TOO_LARGE, fault)
        if not (self._selects or self._missing) and self._put_numbers(prefix, fields, flat):
            return
        for key, value in fields.items():
            name, kind = prefix + (key if key.isascii() else canonical(key)), type(value)
            flags = self.selection.flags_of(name, inherited) if self._selects else inherited
            if flags is None or value is None:
                continue
            if kind in (dict, str) and self._unwraps(name, value, flags):
                kind = type(value := unwrapped(value))
            if kind is dict:
                self._collect(name + ".", _members(value), flat, flags, depth + 1)
            elif kind is list:
                self._collect_list(name, value, flat, flags, depth)
            elif self.selection.keeps(flags):
                self._put(name, self._scalar(name, value, flags), flat)

    def _put_numbers(self, prefix: str, fields: Fields, flat: Fields) -> bool:
        """A vector or a bag of counts, all at once. False if a member needs a closer look."""
        values = fields.values()
        if len(fields) < 8 or not _NUMBERS.issuperset(map(type, values)):
            return False
        names = [prefix + key for key in fields] if prefix else fields.keys()
        if not (
            max(map(abs, values)) < EXACT_WHOLE
            and not math.isnan(sum(values))
            and max(map(len, names)) <= MAX_NAME_LENGTH
            and "".join(fields).isascii()
            and flat.keys().isdisjoint(names)
            and self._features + len(fields) <= MAX_FEATURES
        ):
            return False
        self._features += len(fields)
        flat.update(zip(names, map(float, values), strict=True))
        return True

    def _scalar(self, name: str, value: Any, flags: frozenset[str]) -> Any:
        if self._is_absent(value):
            return None
        if type(value) is str and "numeric" in flags:
            text = value.strip()
            if (value := read_number(text, "point")) is None and not is_missing(text):
                raise _bad_value(name, text, "and --numeric wants a number")
            return self._scalar(name, value, flags)
        if "text" in flags and self._derives:
            return TEXT_MARK + canonical(as_text(value))[:MAX_TEXT_LENGTH]
        if "text" in flags:
            return _tokens([value], flags)
        if self._derives and "categorical" in flags:
            return _tokens([value])  # a token is read in no other way
        if self._derives and (
            type(value) is str or (type(value) is int and EXACT_WHOLE <= abs(value) <= MAX_VALUE)
        ):
            text = canonical(str(value))
            return _short(text) if text.isalnum() else text[:MAX_TEXT_LENGTH]
        if type(value) is str or "categorical" in flags:
            return _short(canonical(as_text(value)))
        if not -MAX_VALUE <= value <= MAX_VALUE:
            raise _bad_value(name, value, f"outside ±{MAX_VALUE:g}")
        return value if type(value) is bool else float(value)

    def _is_absent(self, value: Any) -> bool:
        if value is None or value != value:
            return True
        return bool(self._missing) and type(value) is not bool and value in self._missing

    def _collect_list(
        self, name: str, items: list[Any], flat: Fields, flags: frozenset[str], depth: int
    ) -> None:
        kinds = {type(item) for item in items if item is not None and item == item}
        if kinds == {dict}:
            self._collect_objects(name, list(filter(_is_object, items)), flat, flags, depth)
            return
        is_tokens = flags & {"categorical", "text"} or (str in kinds and "numeric" not in flags)
        if is_vector := bool(kinds & {dict, list}) or not is_tokens:
            self._collect(name + ".", _members(items), flat, flags, depth + 1)
        may_be_codes = self._derives and kinds == {int} and len(items) <= MAX_CODES
        if self.selection.keeps(flags) and (may_be_codes or not is_vector):
            tokens = _tokens([each for each in items if not self._is_absent(each)], flags)
            self._features -= len(tokens) * is_vector  # they have been counted
            self._put(name, tokens, flat)

    def _collect_objects(
        self, name: str, objects: list[Fields], flat: Fields, flags: frozenset[str], depth: int
    ) -> None:
        """Their count; for each field, the sum of its numbers or else the set of its values."""
        self._collect(name + ".", {"#": len(objects)}, flat, flags - AS_TEXT, depth + 1)
        columns: dict[str, list[Any]] = defaultdict(list)
        for each in objects:
            own: Fields = {}
            self._collect(name + ".", _members(each), own, flags, depth + 1)
            for field, value in own.items():
                columns[field] += value if type(value) is list else [value]
            self._features -= len(own)
        for field, values in columns.items():
            values = [float(value) if type(value) is bool else value for value in values]
            if values and all(type(value) is float for value in values):
                self._put(field, self._scalar(field, math.fsum(values), _NO_FLAGS), flat)
                if self._derives and all(map(float.is_integer, values)):
                    self._put(field + "[]", _tokens(values), flat)  # they may be codes
            else:
                is_text = str(values[0]).startswith(TEXT_MARK) if values else False
                self._put(field, _tokens(values, frozenset(["text"] * is_text)), flat)

    def _put(self, name: str, value: Any, flat: Fields) -> None:
        if value is None:
            return
        self._features += len(value) or 1 if type(value) is list else 1
        if self._features > MAX_FEATURES:
            raise _too_many()
        if (name := name if len(name) <= MAX_NAME_LENGTH else _short(name)) in flat:
            raise _bad_feature(name, "appears twice once nested names are joined by dots")
        flat[name] = value

    def _crossed(self, flat: Fields) -> Fields:
        """They count toward the limit even where the model makes them."""
        choices = {
            name: value if type(value) is list else [value]
            for name, value in flat.items()
            if type(value) in (str, list) or self._derives
        }
        crossed = {}
        for cross in self._crosses:
            named = (
                list(filter(matcher(each), choices)) if "*" in each else [each] for each in cross
            )
            for names in itertools.product(*named):
                values = [choices.get(name, []) for name in names]
                self._features += math.prod(map(len, values)) or 1
                if self._features > MAX_FEATURES:
                    raise _too_many()
                # `*` does not cross a field with itself.
                if not self._derives and len(set(names)) == len(set(cross)):
                    combinations = map(CROSS_MARK.join, itertools.product(*values))
                    crossed[_short(CROSS_MARK.join(names))] = sorted(set(map(_short, combinations)))
        return crossed


def has_features(flat: Fields) -> bool:
    """An empty list is none."""
    return any(value != [] for value in flat.values())


def _members(value: Fields | list[Any]) -> Fields:
    """A list's items go by position, and so do the `values` of one of Spark's sparse vectors."""
    if isinstance(value, list):
        if len(value) > MAX_FEATURES:
            raise _too_many()
        return {str(position): item for position, item in enumerate(value)}
    if "indices" in value and value.keys() - {"type"} == {"size", "indices", "values"}:
        places, values = value["indices"], value["values"]
        if type(places) is list and type(values) is list and len(places) == len(values):
            return {"values": dict(zip(map(as_text, places), values, strict=True))}
    return value


def _is_object(item: object) -> bool:
    return type(item) is dict


def _tokens(items: list[Any], flags: frozenset[str] = _NO_FLAGS) -> list[str]:
    if "text" in flags:
        items = words_of(canonical(" ".join(map(as_text, items))[:MAX_TEXT_LENGTH]))
    if len(items) > MAX_FEATURES:
        raise _too_many()
    return sorted(map(_short, {canonical(as_text(item)) for item in items}))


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


def _too_many() -> BadEventError:
    return BadEventError(Reason.TOO_MANY_FEATURES, f"the event has over {MAX_FEATURES} features")


def _bad_feature(name: str, fault: str) -> BadEventError:
    return BadEventError(Reason.BAD_FEATURE, f"the feature {quote(name)} {fault}")


def _bad_value(name: str, value: object, fault: str) -> BadEventError:
    subject = f"the feature {quote(name)} is "
    return BadEventError.quoting(Reason.BAD_FEATURE, subject, value, f", {fault}")
