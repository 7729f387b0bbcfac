"""One Avro schema's values as JSON, in time and memory that are bounded by a value's size."""

import io
import json
from collections.abc import Callable
from decimal import Decimal
from functools import partial
from typing import Any

import fastavro
from fastavro.read import LOGICAL_READERS

from stream_logreg.events.connect import DATES
from stream_logreg.events.fields import DEBEZIUM_DECIMAL, read_decimal
from stream_logreg.events.records import BadEventError, Reason
from stream_logreg.registry.values import as_json, undecodable

# fastavro's readers of logical types are global, so ours have names of their own.
_OURS = "stream-logreg-"


class AvroReader:
    def __init__(self, name: str, texts: list[str]) -> None:
        """`texts` are the schemas that it refers to, each before its users, and then its own."""
        self._name = name
        named: dict[str, Any] = {}
        try:
            *references, own = (json.loads(text, object_hook=_adapt) for text in texts)
            for schema in references:
                fastavro.parse_schema(schema, named)
            # fastavro keeps the references only of a record, and a topic of several types of event
            # has a union. A record of one field has the same bytes as that field.
            fields = [{"name": "value", "type": own}]
            wrapper = {"type": "record", "name": "StreamLogregValue", "fields": fields}
            self._schema = fastavro.parse_schema(wrapper, named)
            _takes_bytes(self._schema, named, {})
        # fastavro has no one class for a fault in what it is given.
        except Exception as error:
            raise BadEventError(Reason.MALFORMED, f"{name} cannot be used: {error}") from None

    def to_json(self, payload: bytes) -> bytes:
        stream = io.BytesIO(payload)
        try:
            wrapper: Any = fastavro.schemaless_reader(stream, self._schema)
            if stream.tell() < len(payload):
                raise ValueError("bytes are left over")
            return as_json(wrapper["value"])
        except Exception as error:
            raise undecodable(f"Avro of {self._name}", error) from None


def _adapt(node: dict[str, Any]) -> dict[str, Any]:
    if node.get("connect.name") == DEBEZIUM_DECIMAL:
        node["logicalType"] = "decimal"
    if node.get("connect.name") in DATES:
        node["logicalType"] = "date"
    if "logicalType" in node:
        node["logicalType"] = f"{_OURS}{node['logicalType']}"
    # A default plays no part in reading, and fastavro refuses some that Java accepts.
    node.pop("default", None)
    return node


def _read_decimal(data: Any, schema: Any, _reader_schema: object) -> Decimal:
    """In place of fastavro's own, which has no bound. Debezium's carries its scale with it."""
    if isinstance(data, dict):
        return read_decimal(data["value"], data["scale"])
    return read_decimal(data, int(schema.get("scale", 0)))


def _read_time(read: Callable[..., Any], data: Any, *schemas: object) -> Any:
    """One that Python cannot hold, such as the largest long for "never", stays as it was sent."""
    try:
        return read(data, *schemas)
    except (OverflowError, ValueError):
        return data


def _register_logical_types() -> None:
    """A type that is left out is read as the type under it. So a UUID keeps its spelling."""
    for key, read in list(LOGICAL_READERS.items()):
        under, _, logical = key.partition("-")
        if logical.startswith(("date", "duration", "time", "local-time")):
            LOGICAL_READERS[f"{under}-{_OURS}{logical}"] = partial(_read_time, read)
    for under in ("bytes", "fixed", "record"):
        LOGICAL_READERS[f"{under}-{_OURS}decimal"] = _read_decimal


_register_logical_types()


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
