"""Finding an event's id, label, weight and time, and reading each."""

import functools
import math
import re
import reprlib
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from typing import Any

from jiter import from_json

from stream_logreg.events.event import MAX_ID_LENGTH, MAX_WEIGHT
from stream_logreg.events.numbers import MISSING, read_number
from stream_logreg.events.records import BadEventError, Reason
from stream_logreg.events.selection import canonical

DEBEZIUM_DECIMAL = "io.debezium.data.VariableScaleDecimal"
_MAX_DECIMAL_BYTES = 256
# 1, 1.0 and True are one key.
_LABELS: dict[object, float] = {
    **dict.fromkeys([1, "1", "1.0", "+1", "+1.0", "true", "yes"], 1.0),
    **dict.fromkeys([0, -1, "0", "0.0", "-1", "-1.0", "−1", "false", "no"], 0.0),
}
_EPOCH, _EPOCH_IN_UTC = datetime(1970, 1, 1), datetime(1970, 1, 1, tzinfo=UTC)
# As seconds this is the year 5138, as milliseconds 1973: no real time is near it in either unit.
_FIRST_EPOCH_MS = 1e11
_LAST_EPOCH_MS = 253_402_300_799_999  # the end of the year 9999

# Avro's JSON form of a union is an object whose one key is the value's type.
AVRO_BRANCH = re.compile(r"boolean|int|long|float|double|string|array|map|(\w++\.)++[A-Z]\w*+")
_SPARK_VECTOR = re.compile(r"\((\d+, ?\[.*\])\)")
JSON_STARTS = ("{", "[", "(")  # of text that may hold other fields
CHANGE_MARKS = ("__op", "__deleted")  # what Debezium adds to a row that it has flattened

quote = reprlib.repr  # for a name. In a `BadEventError`, a value goes through `quoting`


def take(document: dict[str, Any], path: str, remove: bool = True) -> Any:
    """Remove and return the value at a dotted path, or None. A key may itself hold dots.

    >>> take({"user": '{"geo.city": "Oslo"}'}, "user.geo.city")
    'Oslo'
    """
    if path in document:
        return document.pop(path) if remove else document[path]
    dot = path.find(".")
    while dot != -1:
        if (key := path[:dot]) in document:
            inner = as_object(document[key])
            if remove:
                document[key] = inner
            if type(inner) is dict and (found := take(inner, path[dot + 1 :], remove)) is not None:
                if not inner:
                    del document[key]
                return found
        dot = path.find(".", dot + 1)
    return None


def find(document: dict[str, Any], path: str, features: str) -> Any:
    """The value at a dotted path from the event's top, or else from its `features`, out of any Avro
    union. None if there is none. The document stays as it is.

    >>> [find({"a": '{"b.c": {"int": 1}}'}, path, "a") for path in ("a.b.c", "b.c", "a.b")]
    [1, 1, None]
    >>> [find({"b": "", "c": "", "a": {"b": 1}}, path, "a") for path in "bc"]
    [1, '']
    """
    if as_scalar(value := take(document, path, remove=False)) is None:
        inner = take(document, f"{features}.{path}", remove=False)
        value = value if inner is None else inner
    return unwrapped(value) if type(value) is dict else value


def take_scalar(document: dict[str, Any], path: str) -> Any:
    """As `take`, for an id, a label, a weight or a time."""
    return as_scalar(take(document, path))


def as_scalar(value: Any) -> Any:
    """NaN and empty text are None."""
    value = unwrapped(value) if type(value) is dict else value
    return value if value == value and value != "" else None


def unwrapped(value: Any) -> Any:
    """The value itself, out of Avro's JSON union, JSON text, or Spark's text for a sparse vector.

    >>> [unwrapped(each) for each in ({"int": 1}, "[1, 2]", "[a]", "(9,[7],[0.5])")]
    [1, [1, 2], '[a]', {'size': 9, 'indices': [7], 'values': [0.5]}]
    """
    if type(value) is dict and len(value) == 1 and AVRO_BRANCH.fullmatch(next(iter(value))):
        [value] = value.values()
    if type(value) is str and value.startswith(JSON_STARTS):
        with suppress(ValueError):
            if sparse := _SPARK_VECTOR.fullmatch(value):
                parts = from_json(f"[{sparse[1]}]".encode())
                return dict(zip(("size", "indices", "values"), parts, strict=True))
            return from_json(value.encode())
    return value


def as_object(value: Any) -> Any:
    """Unwrapped, if an object or a list is then found. Any other value as it is."""
    return inner if type(inner := unwrapped(value)) in (dict, list) else value


def paths_in(document: dict[str, Any], prefix: str = "") -> list[str]:
    """The dotted paths of its values, the shallow ones first."""
    nested = {key: value for key, value in document.items() if type(value) is dict}
    return [prefix + key for key in document if key not in nested] + [
        path for key, inner in nested.items() for path in paths_in(inner, f"{prefix}{key}.")
    ]


def missing_values(texts: tuple[str, ...]) -> frozenset[object]:
    """What `--missing` names: each text, and the number that it spells."""
    numbers = [each for text in texts if (each := read_number(text, "point")) is not None]
    return frozenset([*texts, *numbers, *map(float, numbers)])


def read_decimal(unscaled: bytes, scale: int) -> Decimal:
    """Bounded, because the time it takes is quadratic in a length which the sender chooses."""
    if len(unscaled) > _MAX_DECIMAL_BYTES:
        raise ValueError(f"a decimal is over {_MAX_DECIMAL_BYTES} bytes")
    return Decimal(f"{int.from_bytes(unscaled, signed=True)}e{-scale}")


def as_text(value: object) -> str:
    """One spelling for a value, however it was typed: 7, 7.0 and "7" are all "7"."""
    if type(value) is bool:
        return "true" if value else "false"
    if type(value) is float and value.is_integer():
        return str(int(value))
    return str(value)


def read_label(value: object, positive: str | None, missing: frozenset[object]) -> float:
    """1, 0, or NaN for no label."""
    if type(value) is not list and type(value) is not dict:
        is_blank = type(value) is str and value.strip() in MISSING and value != positive
        if value is None or value != value or is_blank:
            return math.nan
        if value in missing and type(value) is not bool:
            return math.nan
        if positive is not None:
            return float(_label_text(value) == _label_text(positive))
        label = _LABELS.get(value.strip().lower() if type(value) is str else value)
        if label is not None:
            return label
    raise BadEventError.quoting(
        Reason.BAD_LABEL,
        "the label ",
        value,
        " is not 1/0, +1/-1, true/false or yes/no; --positive VALUE names another value as true",
    )


def _label_text(value: object) -> str:
    return canonical(as_text(value)).strip().casefold().removesuffix(".0")


def read_weight(value: object) -> float:
    if value is None or value != value:
        return 1.0
    number = read_number(value.strip(), "point") if type(value) is str else value
    if (type(number) is float or type(number) is int) and 0 <= number <= MAX_WEIGHT:
        return float(number)
    fault = f" is not a number from 0 to {MAX_WEIGHT:g}"
    raise BadEventError.quoting(Reason.BAD_WEIGHT, "the weight ", value, fault)


def read_id(value: object, key: bytes | None) -> str | int | float | None:
    if value is None:
        return None if key is None else key.decode(errors="backslashreplace")
    if type(value) is int or (type(value) is float and math.isfinite(value)):
        return value
    if type(value) is str and len(value) <= MAX_ID_LENGTH:
        return value
    fault = f" is not a number or a string of up to {MAX_ID_LENGTH} characters"
    raise BadEventError.quoting(Reason.BAD_ID, "the id ", value, fault)


def read_time_ms(value: object) -> int:
    """Read ISO 8601 (UTC unless it says otherwise), or an epoch time in s, ms, µs or ns.

    >>> {read_time_ms(t) for t in ("2020-01-01T01:00+01:00", 1577836800, "1577836800000")}
    {1577836800000}
    """
    try:
        if 0 <= (time_ms := _time_ms(value)) <= _LAST_EPOCH_MS:
            return time_ms
    except (ValueError, OverflowError):
        pass
    fault = " is not ISO 8601 or an epoch time; see --time"
    raise BadEventError.quoting(Reason.BAD_TIME, "the time ", value, fault)


def time_as_text(value: object) -> str | None:
    """In ISO 8601, by the clock that it was written by. None if it is no time.

    >>> time_as_text(86_400), time_as_text("2020-01-01T01:30+01:00"), time_as_text("soon")
    ('1970-01-02T00:00', '2020-01-01T01:30', None)
    """
    try:
        if type(value) is str and "-" in value:
            moment = _read_moment(value)
            return value[:16] if value[4:14:3] == "--T:" else moment.isoformat()[:16]
        return None if value is None else _minute_as_text(read_time_ms(value) // 60_000)
    except ValueError:
        return None


@functools.lru_cache(2**10)
def _minute_as_text(minutes: int) -> str:
    return (_EPOCH + timedelta(minutes=minutes)).isoformat(timespec="minutes")


def _time_ms(value: object) -> int:
    if type(value) is not str:
        return _epoch_ms(value) if type(value) is int or type(value) is float else -1
    if "-" not in value and _is_epoch_time(value):
        return _epoch_ms(float(value))
    moment = _read_moment(value)
    return round((moment - (_EPOCH_IN_UTC if moment.tzinfo else _EPOCH)).total_seconds() * 1000)


def _read_moment(text: str) -> datetime:
    """RFC 3339 allows lower case, and BigQuery writes the zone as a word."""
    return datetime.fromisoformat(text.upper().removesuffix(" UTC"))


def _is_epoch_time(text: str) -> bool:
    """Eight digits are a date, as in 20200101."""
    return text.replace(".", "", 1).isdigit() and len(text) != 8


def _epoch_ms(time: float) -> int:
    time_ms = round(time * 1000 if time < _FIRST_EPOCH_MS else time)
    if time_ms > _LAST_EPOCH_MS:  # microseconds, or else nanoseconds
        time_ms //= 1000 if time_ms // 1000 <= _LAST_EPOCH_MS else 1_000_000
    return time_ms
