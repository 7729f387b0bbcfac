"""Text that spells a number, or that says there is no value."""

import math
import re
from collections.abc import Sequence
from decimal import Decimal

import msgspec
import numpy as np

from stream_logreg.arrays import objects

# Absent in any column or label. The weaker markers could be categories, so only among numbers.
MISSING = frozenset(["", "NA", "N/A", "n/a", "#N/A", "<NA>", "NULL", "null", "NaN", "nan", r"\N"])
_WEAKLY_MISSING = {*map(str.lower, MISSING), "n.a.", "none", "nil", "?", ".", "-", "--", "–", "—"}


def _number_pattern(mark: str, group: str) -> re.Pattern[str]:
    # The last form of grouping is India's, as in 12,34,567.
    whole = rf"\d+|[1-9]\d{{0,2}}(?:[{group} ']\d{{3}})+|[1-9]\d?(?:[{group}]\d\d)+[{group}]\d{{3}}"
    # A longer exponent is a hexadecimal code, such as 12e45678.
    digits = rf"(?:(?:{whole})(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eE][+-]?\d{{1,3}})?"
    return re.compile(rf"[+-]?{digits}", re.ASCII)


NUMBER = {"point": _number_pattern(".", ","), "comma": _number_pattern(",", ".")}
_TO_PYTHON = {"point": str.maketrans("", "", ", '"), "comma": str.maketrans(",", ".", ". '")}
_TYPOGRAPHY = str.maketrans("\u2212\u2013\u00a0\u202f\u2009\u2019", "--   '")
UNIT = re.compile("[$€£¥₹%]")
# Most numbers of most files. With a decimal point, `float` reads them as they are.
_PLAIN = re.compile(r"-?\d{1,15}+(?:\.\d++)?", re.ASCII)
_decode_numbers = msgspec.json.Decoder(list[float | None]).decode


def is_missing(cell: str) -> bool:
    return cell.lower() in _WEAKLY_MISSING


def plain_numbers(cells: Sequence[str]) -> list[float | None] | None:
    """What `read_number` gives for each with a decimal point, if all are blank or spell a number as
    JSON does. Otherwise None.

    >>> plain_numbers(["1.50", "", "7.0"]), plain_numbers(["1,5", "2"])
    ([1.5, None, 7], None)
    """
    try:
        numbers = _decode_numbers(f"[{','.join([cell or 'null' for cell in cells])}]")
    except msgspec.DecodeError:
        return None
    values, floats = objects(numbers), np.array(numbers, float)
    if len(numbers) != len(cells) or (np.abs(floats) >= 2**53).any():
        return None
    is_whole = floats == np.rint(floats)
    values[is_whole] = floats[is_whole].astype(np.int64)
    return list(values.tolist())


def read_number(cell: str, decimal: str) -> float | None:
    """None if the cell is not a finite number with this decimal mark. As in JSON, a whole
    number is exact at any length, unless it is written with a fraction or an exponent.

    >>> [read_number(cell, "comma") for cell in ("1.234,5", "(3 €)", "12,5%", "1.5")]
    [1234.5, -3, 0.125, None]
    """
    if decimal == "point" and _PLAIN.fullmatch(cell):
        text = cell
    elif NUMBER[decimal].fullmatch(bare := undress(cell)):
        digits, _, exponent = bare.translate(_TO_PYTHON[decimal]).lower().partition("e")
        # Dividing by 100 would round twice, and 1.1% would not be 0.011.
        power = int(exponent or 0) - 2 * ("%" in cell)
        text = f"{digits}e{power}" if power else digits
    else:
        return None
    if not (number := float(text)).is_integer():
        return number if math.isfinite(number) else None
    if abs(number) < 2**53:
        return int(number)
    return number if "." in text or "e" in text else int(Decimal(text))


def undress(cell: str) -> str:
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
