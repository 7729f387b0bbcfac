"""One cell of text: what it looks like, and the number that it spells."""

import math
import re
from enum import Enum, auto

# Absent in any column. The weaker markers could be categories, and are absent only among numbers.
MISSING = frozenset(["", "NA", "N/A", "n/a", "#N/A", "<NA>", "NULL", "null", "NaN", "nan", r"\N"])
_WEAKLY_MISSING = {*map(str.lower, MISSING), "n.a.", "none", "nil", "?", ".", "-", "--", "–", "—"}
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


def _number_pattern(mark: str, group: str) -> re.Pattern[str]:
    # The last form of grouping is India's, as in 12,34,567.
    whole = rf"\d+|[1-9]\d{{0,2}}(?:[{group} ']\d{{3}})+|[1-9]\d?(?:[{group}]\d\d)+[{group}]\d{{3}}"
    # A longer exponent is a hexadecimal code, such as 12e45678.
    digits = rf"(?:(?:{whole})(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eE][+-]?\d{{1,3}})?"
    return re.compile(rf"[+-]?{digits}", re.ASCII)


_NUMBER = {"point": _number_pattern(".", ","), "comma": _number_pattern(",", ".")}
_TO_PYTHON = {"point": str.maketrans("", "", ", '"), "comma": str.maketrans(",", ".", ". '")}
_TYPOGRAPHY = str.maketrans("\u2212\u2013\u00a0\u202f\u2009\u2019", "--   '")
UNIT = re.compile("[$€£¥₹%]")
# Most cells of most files, settled by one match.
_COMMON = re.compile(r"(-?(?:0|[1-9]\d*))(?:\.(?:\d\d?|\d{4,}))?", re.ASCII)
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
    if common := _COMMON.fullmatch(cell):
        return Look.WHOLE if common[1] == cell else Look.POINT
    if is_missing(cell):
        return Look.MISSING
    if cell.lower() in BOOLEANS:
        return Look.BOOLEAN
    bare = _undress(cell)
    if bare.startswith("0") and bare.isdecimal() and len(bare) > 1 and not UNIT.search(cell):
        return Look.PADDED
    point, comma = _NUMBER["point"].fullmatch(bare), _NUMBER["comma"].fullmatch(bare)
    if point and comma:
        return Look.EITHER if "." in bare or "," in bare else Look.WHOLE
    if point or comma:
        return Look.POINT if point else Look.COMMA
    return next((look for look, form in _OTHERS.items() if form.fullmatch(cell)), Look.TEXT)


def is_missing(cell: str) -> bool:
    return cell.lower() in _WEAKLY_MISSING


def read_number(cell: str, decimal: str) -> float | None:
    """None if the cell is not a finite number with this decimal mark.

    >>> [read_number(cell, "comma") for cell in ("1.234,5", "(3 €)", "12,5%", "1.5")]
    [1234.5, -3, 0.125, None]
    """
    if decimal == "point" and _COMMON.fullmatch(cell):
        number = float(cell)
    elif _NUMBER[decimal].fullmatch(bare := _undress(cell)):
        digits, _, exponent = bare.translate(_TO_PYTHON[decimal]).lower().partition("e")
        # Dividing by 100 would round twice, and 1.1% would not be 0.011.
        number = float(f"{digits}e{int(exponent or 0) - 2 * ('%' in cell)}")
    else:
        return None
    if number.is_integer() and abs(number) < 2**53:
        return int(number)
    return number if math.isfinite(number) else None


def _undress(cell: str) -> str:
    """Without the currency or percent sign, and with an accountant's minus put in front."""
    if cell.startswith(("'", '="')):  # how an export keeps a spreadsheet from reformatting it
        cell = cell.removeprefix("=").strip("'\"")
    if not cell.isascii():
        cell = cell.translate(_TYPOGRAPHY)
    if cell.startswith("(") and cell.endswith(")"):
        cell = "-" + cell[1:-1]
    elif cell.endswith("-"):
        cell = "-" + cell[:-1]
    if unit := UNIT.search(cell):
        before, after = cell[: unit.start()].strip(), cell[unit.end() :].strip()
        if before in ("", "-", "+") or not after:
            return before + after
    return cell
