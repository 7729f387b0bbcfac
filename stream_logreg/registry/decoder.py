"""Finding the schema that a record names, and decoding the record with it.

A schema is named by a zero byte and a 32-bit id, or by a byte of one and a GUID. That stands in the
header `__value_schema_id`, or else in front of the value. JSON starts with neither byte, so plain
events can share the topic.
"""

import functools
from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import replace
from itertools import chain
from time import sleep
from uuid import UUID

from stream_logreg.config.sources import RegistrySettings
from stream_logreg.events.event import MAX_EVENT_BYTES
from stream_logreg.events.records import BadEventError, Headers, Reason, Records
from stream_logreg.registry.avro import AvroReader
from stream_logreg.registry.client import Client, Schema, UnknownSchemaError
from stream_logreg.registry.json_schema import JsonSchemaReader
from stream_logreg.registry.protobuf import ProtobufReader

MAX_SCHEMAS = 1000
# A replica of the registry may not yet know a schema that was registered a moment ago.
PAUSES_S = (0.5, 1.0, 2.0)
_MAX_REFERENCES = 100
_HEADER = "__value_schema_id"
_FRAME_BYTES = {b"\0": 5, b"\1": 17}

ToJson = Callable[[bytes], bytes]
# A topic and a frame. One id may name two schemas, if two topics have contexts of their own.
SchemaKey = tuple[str, bytes]


class Decoder:
    def __init__(self, settings: RegistrySettings) -> None:
        self._client = Client(settings)
        self._reader = functools.lru_cache(MAX_SCHEMAS)(self._fetch_reader)
        self._waited_for: deque[SchemaKey] = deque(maxlen=MAX_SCHEMAS)

    def decode(self, records: Records) -> Records:
        """Raises `UnavailableError` or `FatalError` rather than blame a record for the registry."""
        records = replace(records, decoded=records.decoded.copy())
        doubted = self._attempt(records, range(len(records)))
        # A batch's unknown ids share the pauses, so stray bytes do not cost seconds apiece.
        for pause_s in PAUSES_S:
            if doubted:
                sleep(pause_s)
                doubted = self._attempt(records, chain.from_iterable(doubted.values()))
        self._waited_for.extend(doubted)
        return records

    def _attempt(self, records: Records, rows: Iterable[int]) -> dict[SchemaKey, list[int]]:
        """Returns the rows whose schema is unknown and has not been waited for."""
        doubted: dict[SchemaKey, list[int]] = {}
        # Kept for this attempt only: an id that is unknown now may be registered in a moment.
        refused: dict[SchemaKey, BadEventError] = {}
        for row in rows:
            if (value := records.values[row]) is None:
                continue
            frame, payload = _split(records.headers[row], value)
            if frame is None:
                continue
            key = records.topics[row], frame
            try:
                records.decoded[row] = self._to_json(key, payload, refused)
            except BadEventError as error:
                records.decoded[row] = error.copy()
                if isinstance(error, UnknownSchemaError) and key not in self._waited_for:
                    doubted.setdefault(key, []).append(row)
        return doubted

    def _to_json(
        self, key: SchemaKey, payload: bytes, refused: dict[SchemaKey, BadEventError]
    ) -> bytes:
        if len(payload) > MAX_EVENT_BYTES:
            raise BadEventError(Reason.TOO_LARGE, f"the event is over {MAX_EVENT_BYTES} bytes")
        if known := refused.get(key):
            raise known.copy()
        try:
            to_json = self._reader(*key)
        except BadEventError as error:
            refused[key] = error.copy()
            raise
        return to_json(payload)

    def _fetch_reader(self, topic: str, frame: bytes) -> ToJson:
        schema_id = _schema_id(frame)
        schema, name = self._client.schema(schema_id, topic), f"the schema {schema_id}"
        if schema.schema_type == "JSON":
            return JsonSchemaReader(schema.schema).to_json
        if schema.schema_type in (None, "AVRO"):
            return AvroReader(name, [text for _, text in self._files(schema, name, set())]).to_json
        if schema.schema_type == "PROTOBUF":
            return ProtobufReader(name, self._files(schema, name, set())).to_json
        fault = f"{name} is {schema.schema_type}; only Avro, Protobuf and JSON Schema are read"
        return functools.partial(_refuse, fault)

    def _files(self, schema: Schema, name: str, seen: set[object]) -> list[tuple[str, str]]:
        """The name and text of all that it refers to, each before its users, and then its own."""
        files = []
        for reference in schema.references or ():
            if (reference.subject, reference.version) not in seen:
                seen.add((reference.subject, reference.version))
                if len(seen) > _MAX_REFERENCES:
                    fault = f"the schema has over {_MAX_REFERENCES} references"
                    raise BadEventError(Reason.MALFORMED, fault)
                files += self._files(self._client.referenced(reference), reference.name, seen)
        return [*files, (name, schema.schema)]


def _split(headers: Headers | None, value: bytes) -> tuple[bytes | None, bytes]:
    for key, frame in reversed(headers or ()):
        if key == _HEADER and frame is not None:
            # What follows the id is Protobuf's indexes, which otherwise lead the payload.
            end = _FRAME_BYTES.get(frame[:1], len(frame))
            return frame[:end], frame[end:] + value
    size = _FRAME_BYTES.get(value[:1])
    return (value[:size], value[size:]) if size else (None, value)


def _schema_id(frame: bytes) -> int | UUID:
    size = _FRAME_BYTES.get(frame[:1])
    if len(frame) == size:
        if frame[0] == 1:
            return UUID(bytes=frame[1:])
        # A registry answers a negative id as a proxy would, and that would pass for an outage.
        if (number := int.from_bytes(frame[1:], signed=True)) >= 0:
            return number
    fault = f"the bytes {frame[:17].hex(' ')} are no schema id"
    raise BadEventError(Reason.MALFORMED, fault, "its first bytes are no schema id")


def _refuse(fault: str, _payload: bytes) -> bytes:
    raise BadEventError(Reason.MALFORMED, fault)
