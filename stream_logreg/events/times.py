"""An event's own time, however it is written."""

import functools
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from itertools import repeat
from operator import getitem, sub
from typing import Any

import numpy as np

from stream_logreg.events.records import NO_TIME, BadEventError, Faults, Reason

_EPOCH, _EPOCH_IN_UTC = datetime(1970, 1, 1), datetime(1970, 1, 1, tzinfo=UTC)
# As seconds this is the year 5138, as milliseconds 1973: no real time is near it in either unit.
_FIRST_EPOCH_MS = 1e11
LAST_EPOCH_MS = 253_402_300_799_999  # the end of the year 9999
_MARKS = slice(4, 14, 3)  # between the parts of a date and time


def read_times_ms(values: list[Any], faults: Faults) -> Any:
    """`read_time_ms` of each, or else `NO_TIME`."""
    with suppress(TypeError):  # of those with a zone among those with none
        if moments := _usual_moments(values):
            since = map(sub, moments, repeat(_EPOCH_IN_UTC if moments[0].tzinfo else _EPOCH))
            times_ms = np.rint(np.fromiter(map(timedelta.total_seconds, since), float) * 1000)
            if times_ms.min() >= 0 and times_ms.max() <= LAST_EPOCH_MS:
                return times_ms
    return faults.map(read_time_ms, values, instead=NO_TIME)


def times_as_text(values: list[Any]) -> list[str | None]:
    return (
        [each[:16] for each in values]
        if _usual_moments(values)
        else list(map(time_as_text, values))
    )


def _usual_moments(values: list[Any]) -> list[datetime]:
    """Empty unless all are written as 2020-01-31T23:59 begins."""
    with suppress(KeyError, TypeError, ValueError):
        if set(map(getitem, values, repeat(_MARKS))) == {"--T:"}:
            return list(map(datetime.fromisoformat, values))
    return []


def read_time_ms(value: object) -> int:
    """Read ISO 8601 (UTC unless it says otherwise), or an epoch time in s, ms, µs or ns.

    >>> {read_time_ms(t) for t in ("2020-01-01T01:00+01:00", 1577836800, "1577836800000")}
    {1577836800000}
    """
    try:
        if 0 <= (time_ms := _time_ms(value)) <= LAST_EPOCH_MS:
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
            return value[:16] if value[_MARKS] == "--T:" else moment.isoformat()[:16]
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
    if time_ms > LAST_EPOCH_MS:  # microseconds, or else nanoseconds
        time_ms //= 1000 if time_ms // 1000 <= LAST_EPOCH_MS else 1_000_000
    return time_ms
