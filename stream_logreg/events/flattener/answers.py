"""The rules for names and values that take a pattern or a library. They answer the walk."""

import hashlib
import math
from typing import Any

from stream_logreg.config.model import EventSettings
from stream_logreg.events.containers import from_pairs
from stream_logreg.events.event import (
    EXACT_WHOLE,
    MAX_DEPTH,
    MAX_FEATURES,
    MAX_NAME_LENGTH,
    MAX_TEXT_LENGTH,
    MAX_VALUE,
)
from stream_logreg.events.fields import (
    AVRO_BRANCH,
    as_text,
    missing_values,
    quote,
    unpacked,
    unwrapped,
)
from stream_logreg.events.flattener.workspace import (
    CATEGORICAL,
    IGNORE,
    IGNORE_INSIDE,
    KEPT,
    NUMERIC,
    PATTERN_INSIDE,
    TEXT,
    Question,
)
from stream_logreg.events.numbers import is_missing, read_number
from stream_logreg.events.records import BadEventError, Reason
from stream_logreg.events.selection import FLAGS, Selection, canonical, patterns_of
from stream_logreg.events.times import MAX_TIME_LENGTH, TimeReader
from stream_logreg.events.words import TEXT_MARK, words_of


class Answers:
    def __init__(self, settings: EventSettings, derives: bool, selection: Selection) -> None:
        self.missing = missing_values(settings.missing)
        self._derives, self._selection = derives, selection
        self._interprets, self._times = settings.interprets, TimeReader(settings.time_format)
        inner = (each for each in patterns_of(settings, "ignore") if "." in each or "*" in each)
        self._ignored_keys = [max(each.split(".")[-1].split("*"), key=len) for each in inner]
        self.ignores_inside = bool(self._ignored_keys)
        self.top_flags = KEPT * selection.keeps(frozenset()) | PATTERN_INSIDE * bool(selection)

    def answer(self, kind: int, flags: int, name: str, value: Any = None) -> Any:
        """Raises `BadEventError` for a value that no event may have."""
        match kind:
            case Question.PATH:
                return self._flags(name := canonical(name), flags), name
            case Question.NAME:
                return shortened(name)
            case Question.SCALAR:
                return self._scalar(name, flags, value)
            case Question.TOKEN:
                return _token(value)
            case Question.WORDS:
                return _words([each for each in value if not (flags and self._is_absent(each))])
            case Question.SUM:
                return math.fsum(value)
            case Question.IS_BRANCH:
                return bool(AVRO_BRANCH.fullmatch(name))
            case Question.JSON:
                return self._unpacked(flags, value) if self._interprets else unwrapped(value)
            case Question.PAIRS:
                if flags & IGNORE_INSIDE:  # a total would hold what is ignored
                    return from_pairs(self._unignored(name, value))
                return from_pairs(value, may_be_items=True)
            case Question.DATE:
                return self._times.feature(value)
        return _by_position(value)

    def _flags(self, name: str, inherited: int) -> int:
        selection, bits = self._selection, {flag: 1 << place for place, flag in enumerate(FLAGS)}
        flags = selection.flags_of(name, frozenset(f for f in FLAGS if inherited & bits[f]))
        if flags is None:
            return IGNORE
        inside = selection.flags_inside(name)
        return (
            sum(map(bits.__getitem__, flags))
            | KEPT * selection.keeps(flags)
            | PATTERN_INSIDE * bool(inside)
            | IGNORE_INSIDE * ("ignore" in inside)
        )

    def _unpacked(self, flags: int, text: str) -> Any:
        """Text that cannot be unpacked is dropped if it mentions a field that is ignored."""
        value = unpacked(text)
        is_opaque = flags & IGNORE_INSIDE and type(value) is str
        return None if is_opaque and any(key in text for key in self._ignored_keys) else value

    def _unignored(self, name: str, value: Any, depth: int = MAX_DEPTH) -> Any:
        """`--ignore` may name the members of a list's objects, which lose those names as pairs."""
        if depth and type(value) is list:
            return [self._unignored(name, each, depth - 1) for each in value]
        if not depth or type(value) is not dict:
            return value
        paths = {key: canonical(f"{name}.{key}") for key in value}
        return {
            key: None
            if self._selection.ignores(path)
            else self._unignored(path, value[key], depth - 1)
            for key, path in paths.items()
        }

    def _spelled(self, text: str) -> float | str:
        """The number or the date that a table's cell would be, or else the text."""
        if len(text) > MAX_TIME_LENGTH:
            return text
        number = read_number(cell := text.strip(), "point")
        number = read_number(cell, "comma") if number is None else number
        if number is not None and abs(number) < EXACT_WHOLE:
            return number
        return self._times.feature(cell) or text

    def _scalar(self, name: str, flags: int, value: Any) -> Any:
        if self._is_absent(value):
            return None
        if type(value) is str and flags & NUMERIC:
            text = value.strip()
            if (value := read_number(text, "point")) is None and not is_missing(text):
                raise _bad_value(name, text, "and --numeric wants a number")
            return self._scalar(name, flags, value)
        if flags & TEXT and self._derives:
            return TEXT_MARK + canonical(as_text(value))[:MAX_TEXT_LENGTH]
        if flags & TEXT:
            return _words([value])
        if flags & CATEGORICAL:
            return [_token(value)] if self._derives else _token(value)
        is_interpreted = self._derives and self._interprets and type(value) is str
        if is_interpreted and self._is_absent(value := self._spelled(value)):
            return None
        if self._derives and (
            type(value) is str or (type(value) is int and EXACT_WHOLE <= abs(value) <= MAX_VALUE)
        ):
            text = canonical(str(value))
            return shortened(text) if text.isalnum() else text[:MAX_TEXT_LENGTH]
        if type(value) is str:
            return _token(value)
        if not -MAX_VALUE <= value <= MAX_VALUE:
            raise _bad_value(name, value, f"outside ±{MAX_VALUE:g}")
        return float(value)

    def _is_absent(self, value: Any) -> bool:
        return (
            value is None or value != value or (type(value) is not bool and value in self.missing)
        )


def shortened(text: str) -> str:
    """Bounds the memory that a name takes, and keeps long ones apart."""
    if len(text) <= MAX_NAME_LENGTH:
        return text
    return f"{text[:64]}…{hashlib.sha256(text.encode()).hexdigest()[:16]}"


def too_many_features() -> BadEventError:
    return BadEventError(Reason.TOO_MANY_FEATURES, f"the event has over {MAX_FEATURES} features")


def _token(value: Any) -> str:
    return shortened(canonical(as_text(value)))


def _words(values: list[Any]) -> list[str]:
    words = words_of(canonical(" ".join(map(as_text, values))[:MAX_TEXT_LENGTH]))
    return sorted(set(map(canonical, words)))


def _by_position(value: dict[str, Any]) -> dict[str, Any]:
    if value.keys() - {"type"} == {"size", "indices", "values"}:
        places, values = value["indices"], value["values"]
        if type(places) is list and type(values) is list and len(places) == len(values):
            return {"values": dict(zip(map(as_text, places), values, strict=True))}
    return value


def _bad_value(name: str, value: object, fault: str) -> BadEventError:
    subject = f"the feature {quote(name)} is "
    return BadEventError.quoting(Reason.BAD_FEATURE, subject, value, f", {fault}")
