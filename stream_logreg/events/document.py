"""A record's bytes as a JSON object, out of its envelope. What is no such object is named."""

import base64
import re
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from jiter import from_json

from stream_logreg.events.event import MAX_DEPTH, MAX_EVENT_BYTES, MAX_KEY_BYTES
from stream_logreg.events.fields import DEBEZIUM_DECIMAL, as_object, quote, read_decimal
from stream_logreg.events.records import BadEventError, Reason, Record

_DECIMALS = ("org.apache.kafka.connect.data.Decimal", DEBEZIUM_DECIMAL)
_CONVERT = "convert it to CSV, Parquet or JSON Lines"
# How the files and records of other formats begin.
_OTHER_FORMATS = {
    rb"(?s)PK\x03\x04.*(xl/|\[Content_Types]|opendocument)|\xd0\xcf\x11\xe0": "an Excel workbook",
    rb"PK\x03\x04": "a ZIP archive",
    rb"Obj\x01": "an Avro container file",
    rb"(?i)(\s|%.*\n)*+@relation\s": "ARFF",
    rb"(#.*\n)*+[-+]?[\d.]++(,\d+)*+( +qid:\d+)?( +\d+:[-+\d.eE]++)++ *(#|\r?\n|\Z)": "libsvm",
    rb"[-+]?[\d.]++( +[\d.]++){0,2} ?('?[^\s|,;]*)\|[^\s|]* +[^\s|]": "Vowpal Wabbit text",
}


def read_document(record: Record, paths: Iterable[str] = ()) -> dict[str, Any]:
    """Kafka Connect's `schema` and `payload` wrapping is taken off, unless `paths` go through it.

    >>> read_document(Record("", 0, 0, None, None, b'{"schema": null, "payload": {"x": NaN}}'))
    {'x': nan}
    """
    text = record.decoded or record.value
    if text is None:
        raise BadEventError(Reason.DELETED, "a tombstone teaches nothing")
    if isinstance(text, BadEventError):
        # Raised itself, it would hold this frame and so its own record, which is never collected.
        raise text.copy()
    if len(text) > MAX_EVENT_BYTES:
        raise BadEventError(Reason.TOO_LARGE, f"the event is over {MAX_EVENT_BYTES} bytes")
    if record.key is not None and len(record.key) > MAX_KEY_BYTES:
        raise BadEventError(Reason.TOO_LARGE, f"the key is over {MAX_KEY_BYTES} bytes")
    try:
        document = as_object(from_json(text, cache_mode="keys"))
    except ValueError as error:
        if "recursion limit" in str(error):
            raise too_deep() from None
        raise BadEventError(Reason.MALFORMED, _why_no_json(text, record, error)) from None
    if type(document) is dict and len(document) == 2 and document.keys() == {"schema", "payload"}:
        document = _unwrap(document, paths)
    if type(document) is not dict:
        fault = "an event is a JSON object, not "
        is_twice = text.lstrip().startswith((b'"[', b'"\\"'))
        raise BadEventError.quoting(
            Reason.MALFORMED, fault, document, "; it is encoded twice" * is_twice
        )
    return document


def other_format(start: bytes) -> str | None:
    """What to say of bytes that are in a format which is not read."""
    names = (name for form, name in _OTHER_FORMATS.items() if re.match(form, start))
    return next((f"it is {name}; {_CONVERT}" for name in names), None)


def too_deep() -> BadEventError:
    return BadEventError(Reason.TOO_DEEP, f"the event is nested more than {MAX_DEPTH} deep")


def _unwrap(wrapped: dict[str, Any], paths: Iterable[str]) -> Any:
    if wrapped["payload"] is None:
        raise BadEventError(Reason.DELETED, "a tombstone teaches nothing")
    payload = _with_decimals(wrapped["schema"], as_object(wrapped["payload"]))
    is_named = any(f"{path}.".startswith("payload.") for path in paths)
    return {"payload": payload} if is_named else payload


def _with_decimals(schema: Any, value: Any) -> Any:
    match schema, value:
        case {"name": name}, str() | dict() if name in _DECIMALS:
            return _decimal(schema, value)
        case {"fields": list(fields)}, dict():
            for field in fields:
                if type(field) is dict and (name := str(field.get("field"))) in value:
                    value[name] = _with_decimals(field, value[name])
        case {"items": items}, list():
            return [_with_decimals(items, each) for each in value]
        case {"values": values}, dict():
            return {key: _with_decimals(values, each) for key, each in value.items()}
    return value


def _decimal(schema: dict[str, Any], value: Any) -> float:
    """Its digits are a whole number in Base64. Its scale is in the schema, or beside them."""
    with suppress(ValueError, TypeError, KeyError, ArithmeticError):
        parts = value if type(value) is dict else schema["parameters"] | {"value": value}
        scale = int(str(parts["scale"]))
        number = read_decimal(base64.b64decode(parts["value"], validate=True), scale)
        return float(number) if scale else int(number)
    subject, fault = f"{quote(schema.get('field'))} is ", ", not the decimal that its schema says"
    raise BadEventError.quoting(Reason.BAD_FEATURE, subject, value, fault)


def _why_no_json(text: bytes, record: Record, error: ValueError) -> str:
    has_schema = text[:1] in (b"\0", b"\1") or "__value_schema_id" in dict(record.headers or ())
    if record.topic and has_schema:
        return "it looks like Avro, Protobuf or JSON Schema, which need --schema-registry URL"
    if named := other_format(text):
        return named
    fault = f"it is not JSON: {str(error).replace('line 1 ', '')}"
    if b"\0" in text or "invalid unicode" in fault:
        return f"{fault}; it is not UTF-8 text" + ", so give --encoding" * (not record.topic)
    if record.topic:
        return fault
    if text.strip() in (b"[", b"{") or b"}\r{" in text:
        return f"{fault}; each line holds one whole event, as `jq -c` writes them"
    is_table = not text.lstrip().startswith(b"{")
    return fault + "; to read a table, name the file .csv or give --separator" * is_table
