"""Python's values as those of an event."""

from collections.abc import Mapping
from datetime import date, timedelta
from decimal import Decimal
from typing import Any

import msgspec
import numpy as np

from stream_logreg.events.fields import as_text, quote
from stream_logreg.events.records import BadEventError, Reason

SCALAR_TYPES = frozenset((str, int, float, bool, type(None)))  # those of JSON


def features_of(x: Any) -> dict[str, Any]:
    """A `plain` copy of one event's features."""
    if not _is_mapping(x):
        fault = f"x must be a mapping, such as a dict or a frame's row, not {_kind(x)}"
        raise BadEventError(Reason.BAD_FEATURE, fault)
    return dict(plain(x))


def plain(value: Any, name: str = "") -> Any:
    """A copy made of the types that JSON has. Those of numpy and pandas are welcome.

    >>> plain({1: Decimal("2.5"), "wait": timedelta(minutes=2), "on": date(2030, 1, 2)})
    {'1': 2.5, 'wait': 120.0, 'on': '2030-01-02'}
    """
    if type(value) in SCALAR_TYPES:
        return value
    if _is_mapping(value):
        prefix, items = name and f"{name}.", list(value.items())
        copy = {str(key): plain(inner, f"{prefix}{key}") for key, inner in items}
        if len(copy) < len(items) and not isinstance(value, Mapping):
            raise BadEventError(Reason.BAD_FEATURE, "two columns have the same name")
        return copy
    if isinstance(value, list | tuple | set | frozenset):
        return [plain(inner, name) for inner in value]
    if isinstance(value, Decimal):
        return float(value)
    # pandas' own types go by name, since it may not be installed.
    if type(value).__name__ in ("NAType", "NaTType"):
        return None
    if type(value).__name__ == "Period":
        return str(value)
    if type(value).__name__ == "Interval":
        # pandas makes floats of whole ends where a column has a gap.
        left, right = (as_text(plain(end)) for end in (value.left, value.right))
        return f"{'(['[value.closed_left]}{left}, {right}{')]'[value.closed_right]}"
    if isinstance(value, date):
        return value.isoformat()
    if isinstance(value, timedelta):
        return value.total_seconds()
    if isinstance(value, np.timedelta64 | np.datetime64):
        return plain(value.astype(f"{value.dtype.char}8[us]").item(), name)
    try:
        builtin = msgspec.to_builtins(value, enc_hook=_from_numpy)
    except (AttributeError, TypeError, RecursionError):
        fault = f"{_kind(value)} is no feature" + f", and {quote(name)} holds one" * bool(name)
        raise BadEventError(Reason.MALFORMED, fault) from None
    return plain(builtin, name)  # its keys may be no texts, and compiled code takes them for such


def _from_numpy(value: Any) -> Any:
    return float(value) if isinstance(value, np.floating) else value.tolist()


def _is_mapping(value: Any) -> bool:
    """A frame has `items` too, but is many events."""
    return hasattr(type(value), "items") and getattr(type(value), "columns", None) is None


def _kind(value: Any) -> str:
    return f"a value of type {type(value).__name__}"
