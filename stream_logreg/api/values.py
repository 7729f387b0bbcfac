"""Python's values as those of an event."""

from collections.abc import Mapping
from datetime import date
from decimal import Decimal
from typing import Any

import msgspec

from stream_logreg.events.records import BadEventError, Reason


def plain(value: Any) -> Any:
    """A copy made of the types that JSON has. Decimals and numpy's values are welcome."""
    if isinstance(value, Mapping):
        return {str(key): plain(inner) for key, inner in value.items()}
    if isinstance(value, list | tuple | set | frozenset):
        return [plain(inner) for inner in value]
    if isinstance(value, Decimal):
        return float(value)
    if type(value).__name__ in ("NAType", "NaTType"):  # pandas' own ways to say NaN
        return None
    if isinstance(value, date):
        return value.isoformat()
    try:
        return msgspec.to_builtins(value, enc_hook=lambda other: other.tolist())
    except (AttributeError, TypeError):
        raise BadEventError(Reason.MALFORMED, f"a {type(value).__name__} is no feature") from None
