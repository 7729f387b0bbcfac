"""Messages from Confluent's Protobuf serializer, as JSON."""

import base64
import math

import pytest
from confluent_kafka.schema_registry.confluent import meta_pb2
from confluent_kafka.schema_registry.confluent.type.decimal_pb2 import Decimal
from confluent_kafka.schema_registry.confluent.type.variant_pb2 import Variant
from google.protobuf import descriptor_pb2, message_factory, text_format
from google.protobuf.duration_pb2 import Duration
from google.protobuf.struct_pb2 import Struct
from google.protobuf.timestamp_pb2 import Timestamp
from google.protobuf.wrappers_pb2 import BoolValue
from google.type.latlng_pb2 import LatLng

from stream_logreg.errors import FatalError
from tests.registry.messages import field, file_of, message_class
from tests.registry.test_registry import decoded
from tests.support import records

USER = message_class("User", age="int32")
NESTED = f"""
    enum_type {{
        name: "Colour" value {{ name: "RED" number: 0 }} value {{ name: "TAN" number: 1 }}
    }}
    nested_type {{
        name: "CountsEntry" options {{ map_entry: true }}
        {field(1, "key", "int32")} {field(2, "value", "double")}
    }}
    {field(99, "maybe", "double", "proto3_optional: true oneof_index: 0")}
    oneof_decl {{ name: "_maybe" }}
"""
# The type, a value, its JSON, and the JSON of a field that was never set.
CASES = {
    "label": ("bool", True, True, False),
    "big": ("int64", 2**60, 2**60, 0),
    "ratio": ("double", math.nan, None, 0),
    "page_name": ("string", "home", "home", ""),
    "raw": ("bytes", b"\xff", "/w==", ""),
    "colour": ("Colour", 1, "TAN", "RED"),
    "unnamed": ("Colour", 7, "7", "RED"),
    "vector": (["float"], [1, math.nan], [1, None], []),
    "counts": (["CountsEntry"], {3: 0.5}, {"3": 0.5}, {}),
    "user": (USER, USER(), {"age": 0}, ...),
    "time": (Timestamp, Timestamp(seconds=1577836800), "2020-01-01T00:00:00Z", ...),
    "wait": (Duration, Duration(seconds=1, nanos=500_000_000), 1.5, ...),
    "boxed": (BoolValue, BoolValue(), False, ...),
    "free": (Struct, {"a": [1, None], "b": {"c": "d"}}, {"a": [1, None], "b": {"c": "d"}}, ...),
    "place": (LatLng, LatLng(latitude=1), {"latitude": 1, "longitude": 0}, ...),
    "price": (Decimal, Decimal(value=b"\xfb\x1e", precision=4, scale=2), -12.5, ...),
}


def as_json(registry, *messages, **options):
    return decoded(registry, registry.records(type(messages[0]), messages, "PROTOBUF", **options))


def test_each_type_has_a_json_form_and_an_unset_scalar_its_default(registry):
    types, values, expected, unset = ({k: case[n] for k, case in CASES.items()} for n in range(4))
    event = message_class("Event", NESTED, [meta_pb2], **types)
    assert as_json(registry, event(maybe=0, **values), event()) == [
        expected | {"maybe": 0},
        {name: value for name, value in unset.items() if value is not ...},
    ]


def test_an_unset_proto2_field_is_absent(registry):
    event = message_class("Event", syntax="proto2", label="bool", x="double")
    assert as_json(registry, event(x=0)) == [{"x": 0}]


def test_a_variant_is_left_out_and_costs_its_event_nothing(registry):
    event = message_class("Event", x="double", free=Variant)
    assert as_json(registry, event(x=1, free=Variant(value=b"\4"))) == [{"x": 1, "free": {}}]


def registered(registry, subject, text, *references):
    file = text_format.Parse(text, descriptor_pb2.FileDescriptorProto())
    entry = {
        "schema": base64.b64encode(file.SerializeToString()).decode(),
        "schemaType": "PROTOBUF",
    }
    entry["references"] = [{"name": each, "subject": each, "version": 1} for each in references]
    return b"\0" + registry.register(subject, entry)["id"].to_bytes(4) + b"\0"


def test_a_file_that_only_passes_another_on_has_that_ones_messages(registry):
    registered(
        registry, "a.proto", f'package: "p" message_type {{ name: "A" {field(1, "a", "int32")} }}'
    )
    registered(registry, "b.proto", 'dependency: "a.proto" public_dependency: 0', "a.proto")
    frame = registered(registry, "c", 'dependency: "b.proto" public_dependency: 0', "b.proto")
    assert decoded(registry, records([frame + b"\x08\7"])) == [{"a": 7}]


def test_proto2_may_have_two_names_that_are_one_in_json(registry):
    inner = f'nested_type {{ name: "I" {field(1, "a_b", "int32")} {field(2, "aB", "int32")} }}'
    fields = field(1, "user_id", "int32") + field(2, "userId", "int32")
    frame = registered(registry, "e", f'message_type {{ name: "E" {fields} {inner} }}')
    assert decoded(registry, records([frame + b"\x08\1\x10\2"])) == [{"user_id": 1, "userId": 2}]


@pytest.mark.parametrize("in_header", [False, True])
def test_the_indexes_choose_among_a_files_messages(registry, in_header):
    file = file_of(f"""
        message_type {{ name: "A" {field(1, "a", "int32")} }}
        message_type {{
            name: "B" {field(1, "b", "int32")}
            nested_type {{ name: "C" }} nested_type {{ name: "D" {field(1, "d", "int32")} }}
        }}
    """)
    a, b = (file.message_types_by_name[name] for name in "AB")
    for name, kind in {"a": a, "b": b, "d": b.nested_types_by_name["D"]}.items():
        message = message_factory.GetMessageClass(kind)()
        assert as_json(registry, message, in_header=in_header) == [{name: 0}]


WIDE = message_class("Wide", **{f"f{number}": "int32" for number in range(100)})
EVENT = message_class("Event", x="double", inner="Event", wide=[WIDE], text="string")


def nested(depth):
    message = inner = EVENT()
    for _ in range(depth):
        inner = inner.inner
    inner.x = 1
    return b"\0" + message.SerializeToString()


@pytest.mark.parametrize(
    ("payload", "reason", "cause"),
    [
        (b"", "malformed", "ends too soon"),
        (b"\0\x09\0", "malformed", "not Protobuf"),
        (b"\0\x22\1\xff", "malformed", "not Protobuf"),
        (b"\2\4", "malformed", "no message 2"),
        (b"\2\1", "malformed", "negative"),
        (b"\xfe\xff\xff\xff\x0f" + bytes(9), "malformed", "no message 0"),
        (nested(150), "malformed", "not Protobuf"),
        (b"\0" + b"\x1a\0" * 10_000, "too_large", "fields"),
        (b"\0" + EVENT(inner=EVENT(x=math.inf)).SerializeToString(), "bad_feature", "'inner.x'"),
    ],
    ids=range(9),
)
def test_a_bad_message_is_rejected_with_its_cause(registry, payload, reason, cause):
    [good] = registry.records(EVENT, [EVENT(x=1)], "PROTOBUF")
    error, event = decoded(registry, records([good.value[:5] + payload, good.value]))
    assert (error.reason, event["x"]) == (reason, 1)
    assert cause in str(error)


def test_a_registry_that_gives_only_text_blames_no_event(registry):
    registry.serializes = False
    with pytest.raises(FatalError, match="format=serialized"):
        as_json(registry, USER())
