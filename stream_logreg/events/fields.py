"""Single values: taking one out of its wrapping, and reading an id, a label or a weight."""

import math
import re
import reprlib
from contextlib import suppress
from decimal import Decimal
from typing import Any

from jiter import from_json

from stream_logreg.events.containers import from_text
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
_SYNONYMS = {"true": "1", "yes": "1", "+1": "1", "false": "0", "no": "0"}
# Ids that are the same in any letter case, as a UUID is, and whole numbers that were floats.
_HEXADECIMAL = re.compile(r"[0-9A-Fa-f][0-9A-Fa-f-]{19,}")
_WHOLE = re.compile(r"(-?\d+)\.0+", re.ASCII)

# Avro's JSON form of a union is an object whose one key is the value's type.
AVRO_BRANCH = re.compile(r"boolean|int|long|float|double|string|array|map|(\w++\.)++[A-Z]\w*+")
_SPARK_VECTOR = re.compile(r"\((\d+, ?\[.*\])\)")
JSON_STARTS = ("{", "[", "(")  # of text that may hold other fields
CHANGE_MARKS = ("__op", "__deleted")  # what Debezium adds to a row that it has flattened

quote = reprlib.repr  # for a name. In a `BadEventError`, a value goes through `quoting`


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
    return inner if type(inner := unpacked(value)) in (dict, list) else value


def unpacked(value: Any) -> Any:
    """As `unwrapped`, and out of the text that Python, NumPy and Postgres write."""
    return from_text(inner) if type(inner := unwrapped(value)) is str else inner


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
            return float(class_of(value) == class_of(positive))
        label = _LABELS.get(value.strip().lower() if type(value) is str else value)
        if label is not None:
            return label
    raise BadEventError.quoting(
        Reason.BAD_LABEL,
        "the label ",
        value,
        " is not 1/0, +1/-1, true/false or yes/no; --positive VALUE names another value as true",
    )


def class_of(label: object) -> str:
    """One spelling for a label, as `--positive` compares them."""
    text = canonical(as_text(label)).strip().casefold().removesuffix(".0")
    return _SYNONYMS.get(text, text)


def read_weight(value: object) -> float:
    """NaN for none."""
    if value is None or value != value:
        return math.nan
    number = read_number(value.strip(), "point") if type(value) is str else value
    if (type(number) is float or type(number) is int) and 0 <= number <= MAX_WEIGHT:
        return float(number)
    fault = f" is not a number from 0 to {MAX_WEIGHT:g}"
    raise BadEventError.quoting(Reason.BAD_WEIGHT, "the weight ", value, fault)


def are_ids(values: list[Any]) -> bool:
    """True only if `read_id` would give each as it is."""
    kinds = set(map(type, values))
    return kinds == {int} or (kinds == {str} and max(map(len, values)) <= MAX_ID_LENGTH)


def id_texts(ids: list[Any]) -> list[str]:
    """One spelling for each id. Other ids keep their case, since it can be all that parts them.

    >>> id_texts([7, 7.0, "7.0", "F81D4FAE-7DEC-11D0-A765-00A0C91E6BF6", "Ab"])
    ['7', '7', '7', 'f81d4fae-7dec-11d0-a765-00a0c91e6bf6', 'Ab']
    """
    texts = list(map(as_text if float in map(type, ids) else str, ids))
    if ".0" in (every := "".join(texts)):
        texts = [found[1] if (found := _WHOLE.fullmatch(each)) else each for each in texts]
    if every != every.lower():
        texts = [each.lower() if _HEXADECIMAL.fullmatch(each) else each for each in texts]
    return texts


def read_id(value: object, key: bytes | None) -> str | int | float | None:
    if value is None:
        return None if key is None else key.decode(errors="backslashreplace")
    if type(value) is int or (type(value) is float and math.isfinite(value)):
        return value
    if type(value) is str and len(value) <= MAX_ID_LENGTH:
        return value
    fault = f" is not a number or a string of up to {MAX_ID_LENGTH} characters"
    raise BadEventError.quoting(Reason.BAD_ID, "the id ", value, fault)
