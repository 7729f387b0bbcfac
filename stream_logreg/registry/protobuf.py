"""One Protobuf schema's messages as JSON, decoded by Google's library.

Protobuf's own JSON form would not do: it leaves out zeros and `false`, and quotes 64-bit numbers.
"""

import base64
import importlib
import io
import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Any

import fastavro
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory, text_format

from stream_logreg.events.fields import as_text, read_decimal
from stream_logreg.events.records import BadEventError, Reason
from stream_logreg.registry.values import as_json, undecodable

# A message of two bytes may stand for any number of fields at their defaults.
MAX_FIELDS = 250_000

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_WRAPPER = re.compile(r"google\.protobuf\.(Double|Float|U?Int(32|64)|Bool|String|Bytes)Value")
_GOOGLES_FILE = re.compile(r"(google/(?:protobuf|type)/\w+)\.proto")
_VARIANT_FILE = 'syntax: "proto3" package: "confluent.type" message_type { name: "Variant" }'
_DECIMAL_FILE = """
    syntax: "proto3" package: "confluent.type"
    message_type {
        name: "Decimal"
        field { name: "value" number: 1 type: TYPE_BYTES label: LABEL_OPTIONAL }
        field { name: "scale" number: 3 type: TYPE_INT32 label: LABEL_OPTIONAL }
    }
"""
_CONFLUENTS_FILES = {
    "confluent/type/decimal.proto": _DECIMAL_FILE,
    "confluent/types/decimal.proto": 'syntax: "proto3" dependency: "confluent/type/decimal.proto"',
    "confluent/type/variant.proto": _VARIANT_FILE,  # whose bytes are left out
}


class ProtobufReader:
    def __init__(self, name: str, files: list[tuple[str, str]]) -> None:
        """`files` are its imports, each before its users, and then its own: each a path, and a
        FileDescriptorProto in Base64."""
        self._name = name
        self._pool = descriptor_pool.DescriptorPool()
        self._paths: set[str] = set()
        try:
            holders: dict[str, Any] = {}  # for each path, the file that has its messages
            for path, text in files:
                file = descriptor_pb2.FileDescriptorProto.FromString(base64.b64decode(text))
                # One that only passes another on has that one's, as the registry sees it.
                passed_on = [file.dependency[at] for at in file.public_dependency[:1]]
                is_empty = passed_on and not file.message_type
                self._file = holders[path] = holders.get(passed_on[0], file) if is_empty else file
                self._add(path, file)
        # The library has no one class for a fault in what it is given.
        except Exception as error:
            raise BadEventError(Reason.MALFORMED, f"{name} cannot be used: {error}") from None

    def to_json(self, payload: bytes) -> bytes:
        """`payload` starts with the indexes that say which of the schema's messages it is."""
        stream = io.BytesIO(payload)
        try:
            kind = message_factory.GetMessageClass(self._message_type(stream))
            return as_json(_Converter().message(kind.FromString(stream.read())))
        except Exception as error:
            raise undecodable(f"Protobuf of {self._name}", error) from None

    def _message_type(self, stream: io.BytesIO) -> Any:
        names, choices = [self._file.package], self._file.message_type
        count = _read_index(stream)
        for _ in range(count or 1):  # none at all is short for the first message
            if (index := _read_index(stream) if count else 0) >= len(choices):
                raise ValueError(f"the schema has no message {index}")
            names.append(choices[index].name)
            choices = choices[index].nested_type
        return self._pool.FindMessageTypeByName(".".join(filter(None, names)))

    def _add(self, path: str, file: Any) -> None:
        for imported in file.dependency:
            if imported not in self._paths and (built_in := _built_in(imported)):
                self._add(imported, built_in)
        # What is still missing, such as confluent/meta.proto, can only have supplied options.
        file.name, file.dependency[:] = path, [p for p in file.dependency if p in self._paths]
        file.public_dependency[:] = range(len(file.dependency))
        file.ClearField("weak_dependency")
        _part_json_names(file.message_type)
        if path not in self._paths:
            self._pool.Add(file)
            self._paths.add(path)


def _part_json_names(messages: Any) -> None:
    """The library refuses `user_id` beside `userId`, which proto2 allows. We use no JSON names."""
    for message in messages:
        for field in message.field:
            field.json_name = field.name
        _part_json_names(message.nested_type)


def _built_in(path: str) -> Any:
    """A file that the registry knows by itself, and so gives no reference to. Else None."""
    file = descriptor_pb2.FileDescriptorProto()
    if path in _CONFLUENTS_FILES:
        return text_format.Parse(_CONFLUENTS_FILES[path], file)
    if found := _GOOGLES_FILE.fullmatch(path):
        with suppress(ImportError):
            module = importlib.import_module(f"{found[1].replace('/', '.')}_pb2")
            return file.FromString(module.DESCRIPTOR.serialized_pb)
    return None


def _read_index(stream: io.BytesIO) -> int:
    index: Any = fastavro.schemaless_reader(stream, "long")  # the same zigzag varint
    if index < 0:
        raise ValueError("a message's index is negative")
    return int(index)


class _Converter:
    """Turns one message into plain values."""

    def __init__(self) -> None:
        self._fields_left = MAX_FIELDS

    def message(self, message: Any) -> Any:
        kind = message.DESCRIPTOR
        self._fields_left -= len(kind.fields)
        if self._fields_left < 0:
            raise BadEventError(Reason.TOO_LARGE, f"the event has over {MAX_FIELDS} fields")
        # A field that cannot tell "unset" from its default, as in proto3, has that default.
        fields = {
            field.name: self._field(field, getattr(message, field.name))
            for field in kind.fields
            if not field.has_presence or message.HasField(field.name)
        }
        return _well_known(kind.full_name, fields)

    def _field(self, field: Any, value: Any) -> Any:
        if not field.is_repeated:
            return self._item(field, value)
        if field.message_type and field.message_type.GetOptions().map_entry:
            of_values = field.message_type.fields_by_name["value"]
            return {as_text(key): self._item(of_values, value[key]) for key in sorted(value)}
        return [self._item(field, item) for item in value]

    def _item(self, field: Any, value: Any) -> Any:
        if field.message_type:
            return self.message(value)
        if field.enum_type:
            # A number that the schema does not name is still a category.
            named = field.enum_type.values_by_number.get(value)
            return named.name if named else str(value)
        return value


def _well_known(type_name: str, fields: dict[str, Any]) -> Any:
    """The one value that such a message stands for. Any other message is its fields."""
    match type_name:
        case "google.protobuf.Timestamp":
            return _EPOCH + timedelta(0, fields["seconds"], fields["nanos"] // 1000)
        case "google.protobuf.Duration":
            return fields["seconds"] + fields["nanos"] / 1e9
        case "google.protobuf.Struct" | "google.protobuf.ListValue" | "google.protobuf.Value":
            return None if "null_value" in fields else next(iter(fields.values()), None)
        case "confluent.type.Decimal":
            return read_decimal(fields["value"], fields["scale"])
    return fields["value"] if _WRAPPER.fullmatch(type_name) else fields
