"""Finding an event's id, label, weight and time, and reading each."""

import math
import reprlib
from datetime import UTC, datetime
from typing import Any

from stream_logreg.events.event import MAX_ID_LENGTH, MAX_WEIGHT
from stream_logreg.events.records import BadEventError, Reason

# 1, 1.0 and True are one key.
_LABELS: dict[object, float] = {
    **dict.fromkeys([1, "1", "1.0", "+1", "+1.0", "true", "yes"], 1.0),
    **dict.fromkeys([0, -1, "0", "0.0", "-1", "-1.0", "−1", "false", "no"], 0.0),
}
# As seconds this is the year 5138, as milliseconds 1973: no real time is near it in either unit.
_FIRST_EPOCH_MS = 1e11
_LAST_EPOCH_MS = 253_402_300_799_999  # the end of the year 9999

quote = reprlib.repr


def take(document: dict[str, Any], path: str) -> Any:
    """Remove and return the value at a dotted path, or None. A key may itself hold dots.

    >>> take({"user": {"geo.city": "Oslo"}}, "user.geo.city")
    'Oslo'
    """
    if path in document:
        return document.pop(path)
    dot = path.find(".")
    while dot != -1:
        inner = document.get(path[:dot])
        if type(inner) is dict and (found := take(inner, path[dot + 1 :])) is not None:
            if not inner:
                del document[path[:dot]]
            return found
        dot = path.find(".", dot + 1)
    return None


def as_text(value: object) -> str:
    """One spelling for a value, however it was typed: 7, 7.0 and "7" are all "7"."""
    if type(value) is bool:
        return "true" if value else "false"
    if type(value) is float and value.is_integer():
        return str(int(value))
    return str(value)


def read_label(value: object, positive: str | None) -> float:
    if value is None:
        return math.nan
    if type(value) is not list and type(value) is not dict:
        if positive is not None:
            return float(_label_text(value) == _label_text(positive))
        label = _LABELS.get(value.strip().lower() if type(value) is str else value)
        if label is not None:
            return label
    raise BadEventError(
        Reason.BAD_LABEL,
        f"the label {quote(value)} is not 1/0, +1/-1, true/false or yes/no;"
        " --positive VALUE names another value as true",
    )


def _label_text(value: object) -> str:
    return as_text(value).strip().casefold().removesuffix(".0")


def read_weight(value: object) -> float:
    if (type(value) is float or type(value) is int) and 0 <= value <= MAX_WEIGHT:
        return float(value)
    raise BadEventError(
        Reason.BAD_WEIGHT, f"the weight {quote(value)} is not a number from 0 to {MAX_WEIGHT:g}"
    )


def read_id(value: object, key: bytes | None) -> str | int | float | None:
    if value is None:
        return None if key is None else key.decode(errors="backslashreplace")
    if type(value) is int or type(value) is float:
        return value
    if type(value) is str and len(value) <= MAX_ID_LENGTH:
        return value
    raise BadEventError(
        Reason.BAD_ID,
        f"the id {quote(value)} is not a number or a string of up to {MAX_ID_LENGTH} characters",
    )


def read_time_ms(value: object) -> int:
    """Read ISO 8601 (UTC unless it says otherwise), or epoch seconds, milliseconds or microseconds.

    >>> {read_time_ms(t) for t in ("2020-01-01T01:00+01:00", 1577836800, "1577836800000")}
    {1577836800000}
    """
    try:
        if type(value) is str:
            # Eight digits are a date, as in 20200101.
            is_epoch = value.replace(".", "", 1).isdigit() and len(value) != 8
            value = float(value) if is_epoch else _iso_seconds(value)
        if type(value) is float or type(value) is int:
            time_ms = round(value * 1000 if value < _FIRST_EPOCH_MS else value)
            if time_ms > _LAST_EPOCH_MS:  # microseconds, as Debezium writes them
                time_ms //= 1000
            if 0 <= time_ms <= _LAST_EPOCH_MS:
                return time_ms
    except (ValueError, OverflowError):
        pass
    raise BadEventError(
        Reason.BAD_TIME,
        f"the time {quote(value)} is not ISO 8601, epoch seconds or epoch milliseconds",
    )


def _iso_seconds(text: str) -> float:
    moment = datetime.fromisoformat(text)
    seconds = (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()
    return seconds if seconds < _FIRST_EPOCH_MS else seconds * 1000
