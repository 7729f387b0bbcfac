"""One cell of text: what it looks like."""

import re
from enum import Enum, auto

from stream_logreg.events.numbers import COMMON, NUMBER, UNIT, is_missing, undress

BOOLEANS = {"true": True, "false": False}


class Look(Enum):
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


def look_of(cell: str) -> Look:
    """
    >>> [look_of(cell).name for cell in ("0.125", "1.125", "1 234,5", "$5", "007", "12e45678")]
    ['POINT', 'EITHER', 'COMMA', 'WHOLE', 'PADDED', 'TEXT']
    """
    if common := COMMON.fullmatch(cell):
        return Look.WHOLE if common[1] == cell else Look.POINT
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
