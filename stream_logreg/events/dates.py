"""A calendar date as people write it, in each way that it could be read. `strptime` reads it."""

import functools
import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import date, datetime

_NUMERIC = re.compile(r"\d{1,4}([-/.])\d\d?\1\d{1,4}", re.ASCII)
_NUMERIC_FORMS = ("%Y %m %d", "%d %m %Y", "%m %d %Y", "%d %m %y", "%m %d %y", "%y %m %d")
_NAMED_FORMS = ("%d %b %Y", "%b %d %Y", "%Y %b %d", "%d %b %y", "%b %d %y")
_MONTH = (
    r"jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    r"|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?"
)
_WEEKDAY = re.compile(r"(?i)^(?:mon|tues?|wed(?:nes)?|thu(?:rs)?|fri|sat(?:ur)?|sun)(?:day)?[., ]+")
_PART = re.compile(rf"(?ia)(\d+)(?:st|nd|rd|th)?|({_MONTH})|[^-/., ]")
_DIRECTIVE = re.compile(r"%-?[dmyY]")


@functools.lru_cache(2**14)
def readings_of(text: str) -> dict[str, date]:
    """By format. Empty if it is no date. The caller must not alter it.

    >>> [list(readings_of(each)) for each in ("1/31/24", "01.02.2024", "Wed, 31st Jan 2024")]
    [['%m/%d/%y'], ['%d.%m.%Y', '%m.%d.%Y'], ['%d %b %Y']]
    """
    forms: Iterable[str] = _NAMED_FORMS
    if numeric := _NUMERIC.fullmatch(text := _WEEKDAY.sub("", text)):
        if numeric[1] == "." and len(text) < len("31.01.24"):  # a version, such as 1.2.10
            return {}
        forms = [each.replace(" ", numeric[1]) for each in _NUMERIC_FORMS]
    else:
        text = " ".join(digits or month[:3] or "?" for digits, month in _PART.findall(text))
    found = {}
    for form in forms:
        with suppress(ValueError):
            found[form] = datetime.strptime(text, form).date()
    return found


@functools.lru_cache(2**10)
def order_of(form: str) -> str:
    """The order of the day, month and year in a format, with the marks between them.

    >>> order_of("%d/%m/%Y %H:%M"), order_of("%H:%M")
    ('d/m/y', '')
    """
    parts = list(_DIRECTIVE.finditer(form))
    span = form[parts[0].start() : parts[-1].end()] if parts else ""
    return re.sub("%-?", "", span).lower()


def mark_of(form: str) -> str:
    return order_of(form).strip("dmy")[:1]
