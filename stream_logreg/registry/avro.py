"""One Avro schema's values as JSON, in time and memory that are bounded by a value's size."""

import io
import json
import math
from decimal import Decimal
from typing import Any

import fastavro
import msgspec
from fastavro.read import LOGICAL_READERS

from stream_logreg.events.fields import quote
from stream_logreg.events.records import BadEventError, Reason

# Times become ISO 8601, and bytes Base64.
_encode = msgspec.json.Encoder(decimal_format="number").encode
_MAX_DECIMAL_BYTES = 256
_BOUNDED_DECIMAL = "stream-logreg-decimal"


class AvroReader:
    def __init__(self, name: str, texts: list[str]) -> None:
        """`texts` are the schemas that it refers to, each before its users, and then its own."""
        self._name = name
        named: dict[str, Any] = {}
        try:
            for text in texts:
                schema = json.loads(text, object_hook=_adapt)
                self._schema = fastavro.parse_schema(schema, named)
            _takes_bytes(self._schema, named, {})
        # fastavro has no one class for a fault in what it is given.
        except Exception as error:
            raise BadEventError(Reason.MALFORMED, f"{name} cannot be used: {error}") from None

    def to_json(self, payload: bytes) -> bytes:
        stream = io.BytesIO(payload)
        try:
            value = fastavro.schemaless_reader(stream, self._schema)
            if stream.tell() < len(payload):
                raise ValueError("bytes are left over")
            text = _encode(value)
        except Exception as error:
            cause = "it ends too soon" if isinstance(error, EOFError) else str(error)[:200]
            fault = f"the value is not Avro of {self._name}: {cause or type(error).__name__}"
            raise BadEventError(Reason.MALFORMED, fault) from None
        # The encoder writes NaN as null, which is what it means, but infinity too.
        if b"null" in text:
            _refuse_infinity(value, "")
        return text


def _adapt(node: dict[str, Any]) -> dict[str, Any]:
    if node.get("logicalType") == "decimal":
        node["logicalType"] = _BOUNDED_DECIMAL
    # A default plays no part in reading, and fastavro refuses some that Java accepts.
    node.pop("default", None)
    return node


def _read_decimal(data: bytes, schema: Any, _reader_schema: object) -> Decimal:
    """fastavro's own takes time that is quadratic in a length which the sender chooses."""
    if len(data) > _MAX_DECIMAL_BYTES:
        raise ValueError(f"a decimal is over {_MAX_DECIMAL_BYTES} bytes")
    return Decimal(f"{int.from_bytes(data, signed=True)}e{-int(schema.get('scale', 0))}")


LOGICAL_READERS[f"bytes-{_BOUNDED_DECIMAL}"] = _read_decimal
LOGICAL_READERS[f"fixed-{_BOUNDED_DECIMAL}"] = _read_decimal


def _takes_bytes(schema: Any, named: dict[str, Any], records: dict[str, bool | None]) -> bool:
    """Whether each value takes a byte or more. Raises for a schema that is not safe to read:
    fastavro recurses on the C stack with no limit, and believes an array's claimed length."""
    match schema:
        case str() if schema in named:
            return _takes_bytes(named[schema], named, records)
        case list():
            for branch in schema:
                _takes_bytes(branch, named, records)
        case {"type": "record" | "error", "name": name, "fields": fields}:
            if name not in records:
                records[name] = None
                takes = [_takes_bytes(field["type"], named, records) for field in fields]
                records[name] = any(takes)
            if records[name] is None:
                raise ValueError(f"the record {name} contains itself")
            return bool(records[name])
        case {"type": "array", "items": items}:
            if not _takes_bytes(items, named, records):
                raise ValueError("an array's items can hold nothing")
        case {"type": "map", "values": values}:
            _takes_bytes(values, named, records)
        case "null" | {"type": "null"} | {"type": "fixed", "size": 0}:
            return False
        case {"type": inner}:
            return _takes_bytes(inner, named, records)
    return True


def _refuse_infinity(value: Any, path: str) -> None:
    if type(value) is dict or type(value) is list:
        for key, inner in value.items() if type(value) is dict else enumerate(value):
            if type(inner) is not float:
                if type(inner) is dict or type(inner) is list:
                    _refuse_infinity(inner, f"{path}{key}.")
            elif math.isinf(inner):
                fault = f"{quote(f'{path}{key}')} is {inner}; send null for a missing value"
                raise BadEventError(Reason.BAD_FEATURE, fault)
