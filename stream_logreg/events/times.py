"""A time, however it is written: an event's own, or one among its features."""

import functools
import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta, timezone, tzinfo
from itertools import repeat
from operator import getitem, sub
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

import numpy as np

from stream_logreg.config.model import SPREADSHEET
from stream_logreg.events.dates import mark_of, order_of, readings_of
from stream_logreg.events.fields import as_text
from stream_logreg.events.records import NO_TIME, BadEventError, Faults, Reason

_EPOCH, _EPOCH_IN_UTC = datetime(1970, 1, 1), datetime(1970, 1, 1, tzinfo=UTC)
SPREADSHEET_EPOCH = datetime(1899, 12, 30)
# As seconds this is the year 5138, as milliseconds 1973: no real time is near it in either unit.
_FIRST_EPOCH_MS = 1e11
LAST_EPOCH_MS = 253_402_300_799_999  # the end of the year 9999
MAX_TIME_LENGTH = 80
_MARKS = slice(4, 14, 3)  # between the parts of a date and time

_NUMBER = re.compile(r"\d+(?:\.\d*)?(?:[eE]\+?\d\d?)?", re.ASCII)
# 20240131, and that with a minute, a second or a millisecond. No real epoch time is so written.
_DIGITS = re.compile(r"((?:19|20)\d{6})(?:(\d{4})?(?:\.0*)?|(\d{6})(?:\.(\d*)|(\d{3}))?)", re.ASCII)
_CLOCK = re.compile(
    r"(?ia)(?<!\d)(\d\d?):(\d\d)(?::(\d\d)(?:[.,](\d+))?)?(?:[ \u202f]?([ap])\.?m\b\.?)?"
)
_BEFORE_CLOCK = re.compile(r"(?:[ ,:@-]|(?<=\d)[Tt]| at )+$")
_LAST_YEAR = re.compile(r" \d{4}$")  # C and Java put it after the zone
_ZONE = re.compile(
    r"(?a)([A-Z]{1,5}(?![\w/]))?(?:([+-]\d\d?):?(\d\d)?)? ?"
    r"(?:\[?([A-Z]\w*(?:/[\w+-]+)*)\]?|\([\w ]+\))?"
)
_HOURS = {"Z": 0, "UTC": 0, "GMT": 0, "CET": 1, "CEST": 2, "EST": -5, "EDT": -4}
_HOURS |= {"CDT": -5, "MST": -7, "MDT": -6, "PST": -8, "PDT": -7}
_SECONDS = re.compile(r"(?i)_?(?:epoch)?sec(?:ond)?s?(?:_since_epoch)?")
_NANOSECONDS = re.compile(r"(?i)_?nano(?:second)?s?(?:_since_epoch)?")


class _AmbiguousDateError(ValueError):
    """Its arguments are the formats that it could have."""


class _Written(NamedTuple):
    moment: datetime  # by the clock that it was written by
    zone: str = ""  # as it was written, if the moment has none
    has_clock: bool = True


class TimeReader:
    """`formats` are those of `--time-format`. Each also gives the order of the day and the month
    in other dates that have its marks."""

    def __init__(self, formats: tuple[str, ...] = ()) -> None:
        self._counts_days = SPREADSHEET in formats
        self._orders = set(map(order_of, formats))
        self._ordered_marks = set(map(mark_of, formats)) - {""}
        # The others need no more than their order, and `strptime` is slow to refuse a text.
        self._formats = [each for each in formats if "%" in each and not _is_usual(each)]

    def time_ms(self, value: object) -> int:
        """In UTC unless it says otherwise. A number is an epoch time in s, ms, µs or ns.

        >>> forms = "2020-01-01T01:00+01:00", 1577836800, 20200101000000, "Jan 1, 2020 1:00 AM CET"
        >>> set(map(TimeReader().time_ms, forms))
        {1577836800000}
        """
        fault = " is not ISO 8601, an epoch time or a usual date; see --time and --time-format"
        try:
            if 0 <= (time_ms := self._time_ms(value)) <= LAST_EPOCH_MS:
                return time_ms
        except _AmbiguousDateError as error:
            fault = f" can be read in two ways; give {format_choices(error.args)}"
        except KeyError:
            fault = " is in a zone that is not known; write the zone as +01:00 or Europe/Oslo"
        except (ValueError, OverflowError):
            pass
        raise BadEventError.quoting(Reason.BAD_TIME, "the time ", value, fault)

    def times_ms(self, values: list[Any], faults: Faults) -> Any:
        """`time_ms` of each, or else `NO_TIME`."""
        with suppress(TypeError):  # of those with a zone among those with none
            if moments := self._usual_moments(values):
                since = map(sub, moments, repeat(_EPOCH_IN_UTC if moments[0].tzinfo else _EPOCH))
                times_ms = np.rint(np.fromiter(map(timedelta.total_seconds, since), float) * 1000)
                if times_ms.min() >= 0 and times_ms.max() <= LAST_EPOCH_MS:
                    return times_ms
        return faults.map(self.time_ms, values, instead=NO_TIME)

    def minute(self, value: object) -> str | None:
        """In ISO 8601, by the clock that it was written by. None if it is no time.

        >>> list(map(TimeReader().minute, [86_400, "2020-01-01T01:30+01:00", "soon"]))
        ['1970-01-02T00:00', '2020-01-01T01:30', None]
        """
        try:
            if isinstance(read := self._read(value), _Written):
                return read.moment.isoformat()[:16]
            return _minute_as_text(read // 60_000) if 0 <= read <= LAST_EPOCH_MS else None
        except (ValueError, OverflowError):
            return None

    def minutes(self, values: list[Any]) -> list[str | None]:
        if self._usual_moments(values):
            return [each[:16] for each in values]
        return [None if each is None else self.minute(each) for each in values]

    def feature(self, value: str | list[Any]) -> str | None:
        """As `minute`, but a date alone has no hour, and a number is no time."""
        with suppress(ValueError, OverflowError):
            if isinstance(read := self._read(value), _Written):
                return read.moment.isoformat()[: 16 if read.has_clock else 10]
        return None

    def _usual_moments(self, values: list[Any]) -> list[datetime]:
        """Empty unless all are written as 2020-01-31T23:59 begins."""
        with suppress(KeyError, TypeError, ValueError):
            if not self._formats and set(map(getitem, values, repeat(_MARKS))) == {"--T:"}:
                return list(map(datetime.fromisoformat, values))
        return []

    def _time_ms(self, value: object) -> int:
        if not isinstance(read := self._read(value), _Written):
            return read
        moment = read.moment.replace(tzinfo=_zone_of(read.zone)) if read.zone else read.moment
        return round((moment - (_EPOCH_IN_UTC if moment.tzinfo else _EPOCH)).total_seconds() * 1000)

    def _read(self, value: Any) -> _Written | int:
        """An epoch time is in milliseconds. Raises `ValueError` or `OverflowError`."""
        if type(value) is int or type(value) is float:
            # Only these can be a year and more, in 12, 14 or 17 digits.
            if self._formats or 1.9e11 < value < 2.1e11 or 1.9e13 < value < 2.1e13 or value > 1e16:
                text = as_text(value)
                if written := self._by_format(text) or (len(text) > 8 and _from_digits(text)):
                    return written
            return self._from_number(value)
        if type(value) is str and len(value) <= MAX_TIME_LENGTH:
            text = value.strip()
            if written := self._by_format(text):
                return written
            if _NUMBER.fullmatch(text):
                return _from_digits(text) or self._from_number(float(text))
            return self._from_text(text)
        if type(value) is list and 3 <= len(value) <= 7 and set(map(type, value)) == {int}:
            parts: list[Any] = [*value[:6], *(nanoseconds // 1000 for nanoseconds in value[6:])]
            return _Written(datetime(*parts), has_clock=len(value) > 3)  # as Jackson writes it
        if type(value) is dict:
            is_wrapped = value.keys() in ({"$date"}, {"$numberLong"})  # by MongoDB
            return self._read(*value.values()) if is_wrapped else _from_seconds(value)
        raise ValueError

    def _by_format(self, text: str) -> _Written | None:
        for form in self._formats:
            with suppress(ValueError):
                return _Written(datetime.strptime(text, form), "", "%H" in form or "%I" in form)
        return None

    def _from_number(self, number: float) -> _Written | int:
        if self._counts_days and number < 1e6:
            return _Written(SPREADSHEET_EPOCH + timedelta(seconds=round(number * 86_400)))
        time_ms = round(number * 1000 if number < _FIRST_EPOCH_MS else number)
        if time_ms > LAST_EPOCH_MS:  # microseconds, or else nanoseconds
            time_ms //= 1000 if time_ms // 1000 <= LAST_EPOCH_MS else 1_000_000
        return time_ms

    def _from_text(self, text: str) -> _Written:
        if text[:4].isdigit():
            with suppress(ValueError):  # RFC 3339 allows lower case
                return _Written(datetime.fromisoformat(text.upper()), "", len(text) > 10)
        day, clock, zone = split(text)
        moment = datetime.combine(self._date(day), _time_of_day(clock) if clock else time())
        if zone and not _ZONE.fullmatch(zone):
            raise ValueError
        return _Written(moment, zone, bool(clock))

    def _date(self, text: str) -> date:
        found = readings_of(text)
        if len(found) > 1 or (found and not next(iter(found)).startswith("%Y")):
            found = {
                form: day
                for form, day in found.items()
                if order_of(form) in self._orders or mark_of(form) not in self._ordered_marks
            }
        if len(days := set(found.values())) != 1:
            raise _AmbiguousDateError(*found) if found else ValueError
        return days.pop()


def split(text: str) -> tuple[str, re.Match[str] | None, str]:
    """The parts that may be a date, a time of day and a zone."""
    if not (clock := _CLOCK.search(text)):
        return text, None, ""
    day, zone = _BEFORE_CLOCK.sub("", text[: clock.start()]), text[clock.end() :]
    if year := _LAST_YEAR.search(zone):
        day, zone = day + year[0], zone[: year.start()]
    return day, clock, zone.strip()


def format_choices(formats: Iterable[str]) -> str:
    return "--time-format " + " or ".join(f"'{each}'" for each in formats)


def _is_usual(form: str) -> bool:
    """Whether a time of this format is read rightly with no help but for its order."""
    written = (moment := datetime(2031, 12, 25, 13, 45)).strftime(form)
    day, clock, zone = split(written)
    has_clock = clock and _time_of_day(clock) == moment.time()
    is_whole = not zone and (has_clock or not ("%H" in form or "%I" in form))
    return bool(is_whole and order_of(form) in map(order_of, readings_of(day)))


def _time_of_day(clock: re.Match[str]) -> time:
    hour, minute, second, fraction, half = clock.groups("")
    hours = int(hour) % 12 + 12 * (half in "pP") if half else int(hour)
    return time(hours, int(minute), int(second or 0), int(fraction[:6].ljust(6, "0")))


def _from_digits(text: str) -> _Written | None:
    with suppress(ValueError):
        if found := _DIGITS.fullmatch(text):
            clock = f"{found[3]}.{found[4] or found[5] or 0}" if found[3] else found[2] or "0000"
            return _Written(datetime.fromisoformat(f"{found[1]}T{clock}"), "", len(text) > 8)
    return None


def _from_seconds(value: dict[str, Any]) -> int:
    """Seconds and nanoseconds, as Protobuf, Firestore and Java name them."""
    parts = [
        [value[key] for key in value if form.fullmatch(key)] for form in (_SECONDS, _NANOSECONDS)
    ]
    [seconds], [nanoseconds] = parts[0], parts[1] or [0]
    return round(float(as_text(seconds)) * 1000 + float(as_text(nanoseconds or 0)) / 1e6)


@functools.lru_cache(2**10)
def _zone_of(text: str) -> tzinfo:
    """Raises `KeyError` for a name that is not known, or that several zones have."""
    found = _ZONE.fullmatch(text)
    assert found
    letters, hours, minutes, place = found.groups()
    if hours:
        return timezone(timedelta(hours=int(hours), minutes=int(hours[0] + (minutes or "0"))))
    if letters or "/" not in (place or ""):
        return timezone(timedelta(hours=_HOURS[letters or place]))
    try:
        return ZoneInfo(place)
    except OSError:  # such as a folder of zones
        raise KeyError(place) from None


@functools.lru_cache(2**10)
def _minute_as_text(minutes: int) -> str:
    return (_EPOCH + timedelta(minutes=minutes)).isoformat(timespec="minutes")
