"""A decoded value as JSON, and the failure to decode one, alike for Avro and Protobuf."""

import math
from typing import Any

import msgspec

from stream_logreg.events.fields import quote
from stream_logreg.events.records import BadEventError, Reason

_encode = msgspec.json.Encoder(decimal_format="number").encode


def as_json(value: Any) -> bytes:
    """Times become ISO 8601, bytes Base64, and NaN null. Infinity raises `BadEventError`."""
    text = _encode(value)
    if b"null" in text:  # which is how the encoder writes infinity too
        _refuse_infinity(value, "")
    return text


def undecodable(expected: str, error: Exception) -> BadEventError:
    if isinstance(error, BadEventError):
        return error
    cause = "it ends too soon" if isinstance(error, EOFError) else str(error)[:200]
    fault = f"the value is not {expected}"  # a library's error may quote the value
    return BadEventError(Reason.MALFORMED, f"{fault}: {cause or type(error).__name__}", fault)


def _refuse_infinity(value: Any, path: str) -> None:
    if type(value) is dict or type(value) is list:
        for key, inner in value.items() if type(value) is dict else enumerate(value):
            if type(inner) is not float:
                if type(inner) is dict or type(inner) is list:
                    _refuse_infinity(inner, f"{path}{key}.")
            elif math.isinf(inner):
                fault = f"{quote(f'{path}{key}')} is {inner}; send null for a missing value"
                raise BadEventError(Reason.BAD_FEATURE, fault)
