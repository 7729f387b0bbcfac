"""What the schema of Kafka Connect's JSON converter says of a record's values."""

import base64
from collections.abc import Iterator
from contextlib import suppress
from datetime import date, timedelta
from typing import Any

from stream_logreg.events.fields import DEBEZIUM_DECIMAL, quote, read_decimal
from stream_logreg.events.records import BadEventError, Reason

DECIMALS = ("org.apache.kafka.connect.data.Decimal", DEBEZIUM_DECIMAL)
DATES = ("org.apache.kafka.connect.data.Date", "io.debezium.time.Date")


def by_connect_schema(schema: Any, value: Any) -> Any:
    """With its decimals as numbers, and its dates in ISO 8601. It changes the value in place."""
    match schema, value:
        case {"name": name}, str() | dict() if name in DECIMALS:
            return _decimal(schema, value)
        case {"name": name}, int() if name in DATES:
            with suppress(OverflowError):  # of "infinity", which stays a number
                return (date(1970, 1, 1) + timedelta(value)).isoformat()
        case {"fields": list(fields)}, dict():
            for field in fields:
                if type(field) is dict and (name := str(field.get("field"))) in value:
                    value[name] = by_connect_schema(field, value[name])
        case {"items": items}, list():
            return [by_connect_schema(items, each) for each in value]
        case {"values": values}, dict():
            return {key: by_connect_schema(values, each) for key, each in value.items()}
    return value


def paths_with_hidden_nulls(schema: Any, prefix: str = "") -> Iterator[str]:
    """Of the columns that may be NULL and have a default. As the converter is shipped, it writes
    the default in place of NULL."""
    match schema:
        case {"fields": list(fields)}:
            for field in fields:
                if type(field) is dict:
                    path = f"{prefix}{field.get('field')}"
                    if field.get("optional") and field.get("default") is not None:
                        yield path
                    yield from paths_with_hidden_nulls(field, f"{path}.")


def _decimal(schema: dict[str, Any], value: Any) -> float:
    """Its digits are a whole number in Base64. Its scale is in the schema, or beside them."""
    with suppress(ValueError, TypeError, KeyError, ArithmeticError):
        parts = value if type(value) is dict else schema["parameters"] | {"value": value}
        scale = int(str(parts["scale"]))
        number = read_decimal(base64.b64decode(parts["value"], validate=True), scale)
        return float(number) if scale else int(number)
    subject, fault = f"{quote(schema.get('field'))} is ", ", not the decimal that its schema says"
    raise BadEventError.quoting(Reason.BAD_FEATURE, subject, value, fault)
