"""Values of a JSON Schema. They are JSON already, and are not validated."""

from contextlib import suppress
from typing import Any

import msgspec
from jiter import from_json

from stream_logreg.events.connect import DATES, DECIMALS, by_connect_schema
from stream_logreg.events.event import MAX_DEPTH
from stream_logreg.events.records import BadEventError, Reason

_MAX_HOPS = 4  # through references and unions, to the schema of one value


class JsonSchemaReader:
    """Confluent's converter writes Connect's decimals in Base64 and its dates as days, and gives
    their types as titles."""

    def __init__(self, text: str) -> None:
        self._root = None
        if any(name in text for name in (*DECIMALS, *DATES)):
            with suppress(ValueError):
                self._root = from_json(text.encode())

    def to_json(self, payload: bytes) -> bytes:
        if not payload:
            raise BadEventError(Reason.MALFORMED, "the value holds nothing but its schema id")
        try:
            value = from_json(payload, allow_inf_nan=False) if self._root else None
        except ValueError:
            value = None  # the parser will say why
        if value is None:
            return payload
        return msgspec.json.encode(self._converted(self._root, value, "", MAX_DEPTH))

    def _converted(self, schema: Any, value: Any, field: str, depth: int) -> Any:
        schema = self._resolved(schema) if depth else {}
        if schema.get("title") in (*DECIMALS, *DATES):
            typed = {"name": schema["title"], "parameters": schema.get("connect.parameters")}
            return by_connect_schema(typed | {"field": field}, value)
        if type(value) is dict and type(members := schema.get("properties")) is dict:
            return {k: self._converted(members.get(k), v, k, depth - 1) for k, v in value.items()}
        if type(value) is list and "items" in schema:
            return [self._converted(schema["items"], each, field, depth - 1) for each in value]
        return value

    def _resolved(self, schema: Any) -> dict[str, Any]:
        """An optional value is one of null and its own schema."""
        for _ in range(_MAX_HOPS):
            match schema:
                case {"oneOf": [{"type": "null"}, own] | [own, {"type": "null"}]}:
                    schema = own
                case {"$ref": str(pointer)} if pointer.startswith("#/"):
                    schema = self._root
                    for key in pointer.split("/")[1:]:
                        schema = schema.get(key) if type(schema) is dict else None
        return schema if type(schema) is dict else {}
