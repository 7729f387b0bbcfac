"""Finding the schema that a record names, and decoding the record with it.

A schema is named by a zero byte and a 32-bit id, or by a byte of one and a GUID. That stands in the
header `__value_schema_id`, or else in front of the value. JSON starts with neither byte, so plain
events can share the topic.
"""

import functools
from collections import deque
from collections.abc import Callable
from time import sleep
from uuid import UUID

from stream_logreg.config.sources import RegistrySettings
from stream_logreg.events.event import MAX_EVENT_BYTES
from stream_logreg.events.records import BadEventError, Reason, Record
from stream_logreg.registry.avro import AvroReader
from stream_logreg.registry.client import Client, Reference, Schema, UnknownSchemaError

MAX_SCHEMAS = 1000
# A replica of the registry may not yet know a schema that was registered a moment ago.
PAUSES_S = (0.5, 1.0, 2.0)
_MAX_REFERENCES = 100
_HEADER = "__value_schema_id"
_FRAME_BYTES = {b"\0": 5, b"\1": 17}

ToJson = Callable[[bytes], bytes]


class Decoder:
    def __init__(self, settings: RegistrySettings) -> None:
        self._client = Client(settings)
        self._reader = functools.lru_cache(MAX_SCHEMAS)(self._fetch_reader)
        self._waited_for: deque[bytes] = deque(maxlen=MAX_SCHEMAS)

    def decode(self, records: list[Record]) -> None:
        """Raises `UnavailableError` or `FatalError` rather than blame a record for the registry."""
        doubted = self._attempt(records)
        # A batch's unknown ids share the pauses, so stray bytes do not cost seconds apiece.
        for pause_s in PAUSES_S:
            if doubted:
                sleep(pause_s)
                doubted = self._attempt([record for each in doubted.values() for record in each])
        self._waited_for.extend(doubted)

    def _attempt(self, records: list[Record]) -> dict[bytes, list[Record]]:
        """Returns the records whose schema is unknown and has not been waited for, by frame."""
        doubted: dict[bytes, list[Record]] = {}
        # Kept for this attempt only: an id that is unknown now may be registered in a moment.
        refused: dict[bytes, BadEventError] = {}
        for record in records:
            if record.value is None:
                continue
            frame, payload = _split(record, record.value)
            if frame is None:
                continue
            try:
                record.decoded = self._to_json(frame, payload, refused)
            except BadEventError as error:
                # A new one has no traceback, which would keep this whole batch alive.
                record.decoded = BadEventError(error.reason, str(error))
                if isinstance(error, UnknownSchemaError) and frame not in self._waited_for:
                    doubted.setdefault(frame, []).append(record)
        return doubted

    def _to_json(self, frame: bytes, payload: bytes, refused: dict[bytes, BadEventError]) -> bytes:
        if len(payload) > MAX_EVENT_BYTES:
            raise BadEventError(Reason.TOO_LARGE, f"the event is over {MAX_EVENT_BYTES} bytes")
        if known := refused.get(frame):
            raise type(known)(known.reason, str(known))
        try:
            to_json = self._reader(frame)
        except BadEventError as error:
            refused[frame] = type(error)(error.reason, str(error))
            raise
        return to_json(payload)

    def _fetch_reader(self, frame: bytes) -> ToJson:
        schema_id = _schema_id(frame)
        schema, name = self._client.schema(schema_id), f"the schema {schema_id}"
        if schema.schema_type == "JSON":
            return _json_payload
        if schema.schema_type in (None, "AVRO"):
            return AvroReader(name, self._texts(schema, set())).to_json
        fault = f"{name} is {schema.schema_type}; only Avro and JSON Schema are read"
        return functools.partial(_refuse, fault)

    def _texts(self, schema: Schema, seen: set[Reference]) -> list[str]:
        texts = []
        for reference in schema.references or ():
            if reference not in seen:
                seen.add(reference)
                if len(seen) > _MAX_REFERENCES:
                    fault = f"the schema has over {_MAX_REFERENCES} references"
                    raise BadEventError(Reason.MALFORMED, fault)
                texts += self._texts(self._client.referenced(reference), seen)
        return [*texts, schema.schema]


def _split(record: Record, value: bytes) -> tuple[bytes | None, bytes]:
    for key, frame in reversed(record.headers or ()):
        if key == _HEADER and frame is not None:
            return frame, value
    size = _FRAME_BYTES.get(value[:1])
    return (value[:size], value[size:]) if size else (None, value)


def _schema_id(frame: bytes) -> int | UUID:
    size = _FRAME_BYTES.get(frame[:1])
    # In a header, Protobuf adds more after the id.
    if size and len(frame) >= size:
        if frame[0] == 1:
            return UUID(bytes=frame[1:size])
        # A registry answers a negative id as a proxy would, and that would pass for an outage.
        if (number := int.from_bytes(frame[1:size], signed=True)) >= 0:
            return number
    raise BadEventError(Reason.MALFORMED, f"the bytes {frame[:17].hex(' ')} are no schema id")


def _json_payload(payload: bytes) -> bytes:
    return payload or _refuse("the value holds nothing but its schema id", payload)


def _refuse(fault: str, _payload: bytes) -> bytes:
    raise BadEventError(Reason.MALFORMED, fault)
