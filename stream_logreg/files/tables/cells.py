"""One cell of text: what it looks like."""

import functools
import re
from collections.abc import Collection, Iterable
from enum import IntEnum, auto

from stream_logreg.events.numbers import NUMBER, UNIT, is_missing, undress

BOOLEANS = {"true": True, "false": False}


class Look(IntEnum):
    MISSING = auto()
    BOOLEAN = auto()
    WHOLE = auto()  # 12
    PADDED = auto()  # 012
    POINT = auto()  # 1,234.5
    COMMA = auto()  # 1.234,5
    EITHER = auto()  # 1,234
    INFINITE = auto()
    MEASURE = auto()  # 12 kg
    DATE = auto()
    TEXT = auto()


# Letters in front make a name, as in v1 or RTX 3060, unless they are a currency's.
_BEFORE = (
    r"[<>~≈≤≥±]=? ?|[A-Z]{0,3}[$£¥₩₽₺₪₫₱฿₦] ?|[A-Z]{3} ?(?=[\d.,]+[.,]\d\d$)|[€₹]"
    r"|(USD|EUR|GBP|JPY|CNY|INR|CHF|CAD|AUD|BRL|Rs|Rp|[Kk]r)\.? ?"
)
# So does one capital after a whole number, as in seat 12A, unless it is a multiple.
_AFTER = r" [^\d\s]{1,12}|[^\d\s]{2,8}|[^\d\sA-Z]|[KMBGT]|\.\d+[A-Z]"
_OTHERS = {
    Look.INFINITE: re.compile(r"[+-]?inf(inity)?", re.IGNORECASE),
    Look.DATE: re.compile(r"(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{2,4})([T ]\d.*)?"),
    Look.MEASURE: re.compile(rf"({_BEFORE})?[+-]?\d[\d.,]*({_AFTER})?"),
}


# Characters that make no difference to a look, and what stands for them in a shape.
_ALIKE = bytes.maketrans(b"23456789cdghjmqvwxz", b"1" * 8 + b"b" * 11)


def shapes_of(cells: Iterable[str]) -> list[str]:
    """Each has the look, width and unit of its cell, and far fewer are distinct. Cells have no NUL.

    >>> shapes_of(["$203.57", "c0d4"])
    ['$101.11', 'b0b1']
    """
    return "\0".join(cells).encode().translate(_ALIKE).decode().split("\0")


def look_of(cell: str) -> Look:
    """
    >>> [look_of(cell).name for cell in ("0.125", "1.125", "1 234,5", "$5", "007", "12e45678")]
    ['POINT', 'EITHER', 'COMMA', 'WHOLE', 'PADDED', 'TEXT']
    """
    if is_missing(cell):
        return Look.MISSING
    if cell.lower() in BOOLEANS:
        return Look.BOOLEAN
    bare = undress(cell)
    if bare.startswith("0") and bare.isdecimal() and len(bare) > 1 and not UNIT.search(cell):
        return Look.PADDED
    point, comma = NUMBER["point"].fullmatch(bare), NUMBER["comma"].fullmatch(bare)
    if point and comma:
        return Look.EITHER if "." in bare or "," in bare else Look.WHOLE
    if point or comma:
        return Look.POINT if point else Look.COMMA
    return next((look for look, form in _OTHERS.items() if form.fullmatch(cell)), Look.TEXT)


def looks_of(cells: Collection[str]) -> list[Look]:
    is_short = max(map(len, cells), default=0) < 50  # a longer one is unlikely to recur
    return list(map(_remembered if is_short else look_of, map(str.strip, cells)))


_remembered = functools.lru_cache(2**17)(look_of)
