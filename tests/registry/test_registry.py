"""Framed values into JSON, and whose fault it is when that fails."""

import base64
import io
import json
import math
import shutil
import ssl
import time
import uuid
from contextlib import suppress
from datetime import UTC, date, datetime
from decimal import Decimal

import fastavro
import pytest
from confluent_kafka.schema_registry import SchemaReference

from deploy.broker.certificates import Certificates
from stream_logreg.config.sources import RegistrySettings
from stream_logreg.errors import FatalError, SettingError, UnavailableError
from stream_logreg.events.records import BadEventError, Records
from stream_logreg.registry import registry_decoder
from tests.registry.stub import Registry, record_of
from tests.support import records

SIMPLE = record_of(x="double")
HUGE = b"\xfe" + b"\xff" * 7 + b"\x7f"  # 2**62 - 1, as Avro writes a length
DECIMAL = {"type": "bytes", "logicalType": "decimal", "precision": 9, "scale": 2}


def decoder(registry, **more):
    named = {f"schema_registry_{name}": value for name, value in more.items()}
    return registry_decoder(RegistrySettings(schema_registry=registry.url, **named))


def decoded(registry, batch, **more):
    batch = decoder(registry, **more)(Records.of(list(batch)))
    return [json.loads(r.decoded) if type(r.decoded) is bytes else r.decoded for r in batch]


@pytest.mark.parametrize("in_header", [False, True])
def test_each_avro_type_has_a_json_form(registry, in_header):
    cases = {
        "blank": (["null", "double"], None, None),
        "user": (["null", record_of("User", age="int")], {"age": 41}, {"age": 41}),
        "colour": ({"type": "enum", "name": "Colour", "symbols": ["red"]}, "red", "red"),
        "tags": ({"type": "array", "items": "string"}, ["null"], ["null"]),
        "counts": ({"type": "map", "values": "long"}, {"k": 2}, {"k": 2}),
        "raw": ("bytes", b"\xff", "/w=="),
        "price": (DECIMAL, Decimal("-12.50"), -12.5),
        "day": ({"type": "int", "logicalType": "date"}, date(2020, 1, 2), "2020-01-02"),
        "time": (
            {"type": "long", "logicalType": "timestamp-micros"},
            datetime(2020, 1, 1, tzinfo=UTC),
            "2020-01-01T00:00:00Z",
        ),
    }
    types, event, expected = ({name: case[n] for name, case in cases.items()} for n in range(3))
    batch = registry.records(record_of(**types), [event], in_header=in_header)
    assert bool(batch[0].headers) == in_header
    assert decoded(registry, batch) == [expected]


@pytest.mark.parametrize(
    ("under", "logical", "value"),
    [
        ("string", "uuid", "ABCDEF01-0000-0000-0000-000000000000"),
        ("string", "uuid", ""),
        ("long", "timestamp-millis", 2**63 - 1),
        ("int", "date", 3_000_000),
    ],
)
def test_a_uuid_and_a_time_past_the_calendar_stay_as_sent(registry, under, logical, value):
    payload = io.BytesIO()
    fastavro.schemaless_writer(payload, under, value)
    frame = registry.frame(record_of(x={"type": under, "logicalType": logical}))
    assert decoded(registry, records([frame + payload.getvalue()])) == [{"x": value}]


def test_debeziums_decimal_of_variable_scale_is_a_number(registry):
    name = "io.debezium.data.VariableScaleDecimal"
    kind = record_of(name, scale="int", value="bytes") | {"connect.name": name}
    event = {"a": {"scale": 2, "value": b"\xfb\x1e"}, "b": {"scale": 0, "value": b"\7"}}
    batch = registry.records(record_of(a=kind, b=["null", name]), [event])
    assert decoded(registry, batch) == [{"a": -12.5, "b": 7}]


def test_references_are_followed(registry):
    registry.register("geo/place", {"schema": json.dumps(record_of("a.Place", city="string"))})
    place = {"name": "a.Place", "subject": "geo/place", "version": 1}
    user = json.dumps(record_of("a.User", home="a.Place"))
    registry.register("user", {"schema": user, "references": [place]})
    references = [SchemaReference("a.User", "user", 1), SchemaReference(**place)]
    event = {"user": {"home": {"city": "Oslo"}}, "at": {"city": "Rome"}}
    schema = record_of(user="a.User", at="a.Place")
    assert decoded(registry, registry.records(schema, [event], references=references)) == [event]


def test_several_types_of_event_share_a_topic_as_a_union_of_references(registry):
    types = [record_of("a.Click", page="string"), record_of("a.Buy", price="double")]
    for each in types:
        registry.register(each["name"], {"schema": json.dumps(each)})
    references = [SchemaReference(each["name"], each["name"], 1) for each in types]
    events = [{"price": 2.5}, {"page": "home"}]
    batch = registry.records(["a.Click", "a.Buy"], events, references=references)
    assert decoded(registry, batch) == events


def test_an_id_and_its_references_are_found_in_the_topics_context(registry):
    frame = registry.frame(record_of(outside="int"))
    for context in ("", ":.eu:"):
        place = record_of("Place", **{"city" if context else "wrong": "int"})
        registry.register(f"{context}place", {"schema": json.dumps(place)})
    inside = {
        "schema": json.dumps(record_of(at="Place")),
        "subject": ":.eu:linked-value",
        "references": [{"name": "Place", "subject": "place", "version": 1}],
    }
    registry.contexts = {"linked-value": {"/schemas/ids/1": inside}, "named-otherwise-value": {}}
    batch = [records([frame + b"\2"], topic)[0] for topic in ("linked", "named-otherwise")]
    assert decoded(registry, batch) == [{"at": {"city": 1}}, {"outside": 1}]


def test_the_references_of_a_guid_are_found_in_its_context(registry):
    for context, name in (("", "age"), (":.eu:", "visits"), (":.us:", "clicks")):
        registry.register(
            f"{context}user", {"schema": json.dumps(record_of("User", **{name: "int"}))}
        )
    guid, references = uuid.uuid4(), [{"name": "User", "subject": "user", "version": 1}]
    schema = {"schema": json.dumps(record_of(user="User")), "references": references}
    registry.schemas[f"/schemas/guids/{guid}"] = schema

    def read(*contexts):
        places = [{"context": each, "id": 50} for each in contexts]
        registry.schemas[f"/schemas/guids/{guid}/ids"] = places
        return list(decoded(registry, records([b"\1" + guid.bytes + b"\2"]))[0]["user"])

    assert [read("."), read(".eu"), read()] == [["age"], ["visits"], ["age"]]
    with pytest.raises(FatalError, match="several contexts"):
        read(".eu", ".us")
    subject = ":.us:events-value"
    registry.contexts = {subject: {"/schemas/ids/50": schema | {"subject": subject}}}
    assert read(".", ".eu", ".us") == ["clicks"]


def test_connects_decimals_and_dates_are_read_by_a_json_schema_or_an_avro_one(registry):
    fee = {"title": "org.apache.kafka.connect.data.Decimal", "connect.parameters": {"scale": "2"}}
    row = {"fee": {"oneOf": [{"type": "null"}, fee]}, "fees": {"items": fee}}
    row |= {"born": {"type": "integer", "title": "io.debezium.time.Date"}}
    schema = {"properties": {"after": {"$ref": "#/definitions/Row"}}}
    frame = registry.frame(schema | {"definitions": {"Row": {"properties": row}}}, "JSON")
    values = [
        {"fee": "BNI=", "fees": ["+x4="], "born": 7441, "x": "BNI="},
        {"fee": 1.5},
        {"fee": "?"},
    ]
    batch = [frame + json.dumps({"after": each}).encode() for each in values]
    avro = registry.frame(record_of(born={"type": "int", "connect.name": "io.debezium.time.Date"}))
    first, plain, bad, born = decoded(registry, records([*batch, avro + b"\2"]))
    assert first["after"] == {"fee": 12.34, "fees": [-12.5], "born": "1990-05-17", "x": "BNI="}
    assert (plain, born) == ({"after": {"fee": 1.5}}, {"born": "1970-01-02"})
    assert "'fee' is '?', not the decimal" in str(bad)


def test_formats_share_a_topic_and_each_schema_is_fetched_once(registry):
    batch = [
        *registry.records({"type": "object", "title": "E"}, [{"x": 1}] * 2, "JSON"),
        *registry.records({"type": "object", "title": "E"}, [{"x": 2}], "JSON", in_header=True),
        *registry.records(SIMPLE, [{"x": 3}] * 2),
        *records([{"x": 4}, None]),
    ]
    values = [record.value for record in batch]
    assert decoded(registry, batch) == [{"x": x} for x in (1, 1, 2, 3, 3)] + [None, None]
    assert [record.value for record in batch] == values
    assert len(registry.asked) == 3


def test_known_schemas_outlast_an_outage_up_to_the_cap(registry, monkeypatch):
    monkeypatch.setattr("stream_logreg.registry.decoder.MAX_SCHEMAS", 2)
    batch, decode = records([registry.frame("null") for _ in range(3)]), decoder(registry)
    decode(batch)
    registry.fault = 503, b""
    decode(batch[1:])
    with pytest.raises(UnavailableError):
        decode(batch[:1])


def test_nan_is_absent_at_any_depth(registry):
    inner = record_of("Inner", v={"type": "array", "items": "float"})
    schema = record_of(x="double", m={"type": "map", "values": inner})
    batch = registry.records(schema, [{"x": math.nan, "m": {"k": {"v": [1, math.nan]}}}])
    assert decoded(registry, batch) == [{"x": None, "m": {"k": {"v": [1, None]}}}]


@pytest.mark.parametrize("number", [math.inf, -math.inf])
def test_infinity_is_rejected(registry, number):
    schema = record_of(v={"type": "array", "items": "double"})
    [error] = decoded(registry, registry.records(schema, [{"v": [math.nan, number]}]))
    assert (error.reason, "'v.1'" in str(error)) == ("bad_feature", True)


@pytest.mark.parametrize(
    ("schema", "kind", "payload", "cause"),
    [
        (SIMPLE, "AVRO", b"\0" * 3, "ends too soon"),
        (SIMPLE, "AVRO", b"\0" * 9, "left over"),
        (record_of(x="string"), "AVRO", b"\2\xff", "utf-8"),
        (record_of(x="string"), "AVRO", HUGE, "not Avro"),
        (record_of(x={"type": "array", "items": "int"}), "AVRO", HUGE + b"\0" * 99, "too soon"),
        (record_of(x={"type": "array", "items": "null"}), "AVRO", HUGE, "hold nothing"),
        (record_of(x={"type": "array", "items": record_of("E")}), "AVRO", HUGE, "hold nothing"),
        (record_of(next=["null", "Event"]), "AVRO", b"\2" * 400_000, "contains itself"),
        (record_of(x=DECIMAL), "AVRO", b"\x80\x80\x20" + b"\1" * 2**18, "decimal is over"),
        (record_of(x="Unheard"), "AVRO", b"", "cannot be used"),
        (SIMPLE, "AVRO", b"\0" * 2**20, "is over"),
        ("<schema/>", "XML", b"\0", "is XML"),
        ({}, "JSON", b"", "nothing but"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_value_is_rejected_with_its_cause(registry, schema, kind, payload, cause):
    batch = records([registry.frame(schema, kind) + payload, registry.frame(SIMPLE) + bytes(8)])
    error, good = decoded(registry, batch)
    assert isinstance(error, BadEventError)
    assert cause in str(error)
    assert good == {"x": 0}


def test_a_replica_that_lags_blames_no_event(registry, monkeypatch):
    pauses = []

    def pause(seconds):
        pauses.append(seconds)
        if len(pauses) == 2:
            registry.frame(SIMPLE)

    monkeypatch.setattr("stream_logreg.registry.decoder.sleep", pause)
    assert decoded(registry, records([b"\0\0\0\0\1" + bytes(8)] * 2)) == [{"x": 0}] * 2


def test_an_unknown_id_is_waited_for_once_and_rejected_until_registered(registry, monkeypatch):
    pauses = []
    monkeypatch.setattr("stream_logreg.registry.decoder.sleep", pauses.append)
    batch = records([b"\0" + number.to_bytes(4) + bytes(8) for number in (1, 1, 2)])
    decode = decoder(registry)
    for requests in (16, 20):  # each time with the topic's subject, and without
        batch = decode(batch)
        assert all("does not know the schema" in str(record.decoded) for record in batch)
        assert (sum(pauses), len(registry.asked)) == (3.5, requests)
    assert "/contexts/.NAME" in str(batch[0].decoded)
    registry.frame(SIMPLE)
    assert decode(batch)[0].decoded == b'{"x":0.0}'


def test_stray_bytes_cannot_pass_for_an_outage(registry):
    registry.has_guids = False
    errors = decoded(registry, records([b"\0\1", b"\0\xff\xff\xff\xff", b"\1" * 20]))
    causes = ["no schema id", "no schema id", "has no GUIDs"]
    assert all(cause in str(error) for cause, error in zip(causes, errors, strict=True))


def trickle(handler):
    with suppress(OSError):
        for _ in range(40):
            handler.wfile.write(b"H")
            time.sleep(0.05)


FAULTS = {
    "error": (500, {"error_code": 50001}),
    "throttled": (429, b""),
    "a proxy's 404": (404, b"<h1>Not Found</h1>"),
    "a gateway's 404": (404, {"error_code": 404}),
    "a login page": (200, b"<html>"),
    "redirect": (302, b""),
    "hangs up": lambda handler: None,
    "trickles": trickle,
}


@pytest.mark.parametrize("in_header", [False, True])
@pytest.mark.parametrize("fault", FAULTS.values(), ids=FAULTS)
def test_an_outage_blames_no_event(registry, monkeypatch, fault, in_header):
    batch, decode = registry.records(SIMPLE, [{"x": 1}], in_header=in_header), decoder(registry)
    registry.fault, started_s = fault, time.monotonic()
    with monkeypatch.context() as patch:
        patch.setattr("stream_logreg.registry.client.DEADLINE_S", 0.3)
        with pytest.raises(UnavailableError, match=registry.url):
            decode(batch)
    assert time.monotonic() - started_s < 1.9
    assert "/elsewhere" not in registry.asked
    registry.fault = None
    assert decode(batch)[0].decoded == b'{"x":1.0}'


def test_a_refused_connection_is_an_outage():
    with Registry() as registry:
        batch = records([registry.frame(SIMPLE)])
    with pytest.raises(UnavailableError, match="refused"):
        decoded(registry, batch)


def test_a_wrong_password_is_fatal_and_is_not_shown(registry, tmp_path):
    batch = registry.records(SIMPLE, [{"x": 1}])
    registry.authorization = "Basic " + base64.b64encode(b"ann:right").decode()
    with pytest.raises(FatalError, match="--schema-registry-username") as raised:
        decoded(registry, batch, username="ann", password="hunter2")
    given = RegistrySettings(schema_registry_username="ann", schema_registry_password="hunter2")
    assert "hunter2" not in f"{raised.value} {given!r}"
    (tmp_path / "password").write_text("right\n")
    login = {"username": "ann", "password_file": str(tmp_path / "password")}
    assert decoded(registry, batch, **login) == [{"x": 1}]


@pytest.mark.parametrize("url", ["127.0.0.1:8081", "file:///x", "http://ann:hunter2@127.0.0.1"])
def test_a_bad_url_is_refused_and_is_not_shown(url):
    with pytest.raises(SettingError) as raised:
        RegistrySettings(schema_registry=url)
    assert url not in str(raised.value)


@pytest.mark.skipif(not shutil.which("openssl"), reason="certificates need openssl")
def test_a_private_authority_is_trusted_only_when_named(tmp_path):
    certificates, context = Certificates(tmp_path), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    certificates.make()
    context.load_cert_chain(certificates.broker)
    with Registry(context) as registry:
        batch = records([registry.frame(SIMPLE) + bytes(8)])
        with pytest.raises(FatalError, match="--schema-registry-ca"):
            decoded(registry, batch)
        assert decoded(registry, batch, ca=str(certificates.ca)) == [{"x": 0}]
