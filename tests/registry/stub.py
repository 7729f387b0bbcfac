"""As much of Schema Registry as Confluent's serializers and our reader ask for, on loopback."""

import json
import threading
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote, urlsplit

from confluent_kafka.schema_registry import (
    Schema,
    SchemaRegistryClient,
    header_schema_id_serializer,
)
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.schema_registry.json_schema import JSONSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufSerializer
from confluent_kafka.serialization import MessageField, SerializationContext

from stream_logreg.events.records import Record, Records


class Registry(ThreadingHTTPServer):
    def __init__(self, tls=None):
        super().__init__(("127.0.0.1", 0), Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}"
        self.schemas = {}  # by path
        self.asked = []
        self.fault = None  # (status, body) to answer with, or a function of the handler
        self.authorization = None
        self.has_guids = True
        self.serializes = True  # Protobuf, on request
        self.contexts = {}  # the subject that leads to each, and its schemas by path
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def register(self, subject, entry):
        number = 1 + sum(path.startswith("/schemas/ids/") for path in self.schemas)
        entry = entry | {"id": number, "guid": str(uuid.uuid4()), "subject": subject, "version": 1}
        if entry.get("schemaType") == "AVRO":
            del entry["schemaType"]
        self.schemas[f"/schemas/ids/{number}"] = entry
        self.schemas[f"/schemas/guids/{entry['guid']}"] = entry
        self.schemas[f"/subjects/{subject}/versions/1"] = entry
        return entry

    def frame(self, schema, kind="AVRO"):
        """The prefix for a value that a test writes by hand."""
        entry = self.register("by-hand", {"schema": json.dumps(schema), "schemaType": kind})
        return b"\0" + entry["id"].to_bytes(4)

    def records(self, schema, events, kind="AVRO", in_header=False, references=()):
        config = {"subject.name.strategy.type": "TOPIC"}
        if in_header:
            config["schema.id.serializer"] = header_schema_id_serializer
        with SchemaRegistryClient({"url": self.url}) as client:
            if kind == "PROTOBUF":  # the schema is a class of messages
                serialize = ProtobufSerializer(schema, client, config)
            else:
                schema = Schema(json.dumps(schema), kind, list(references))
                make = {"AVRO": AvroSerializer, "JSON": JSONSerializer}[kind]
                serialize = make(schema_registry_client=client, schema_str=schema, conf=config)
            records = []
            for offset, event in enumerate(events):
                context = SerializationContext("events", MessageField.VALUE, [])
                value = serialize(event, context)
                records.append(Record("events", 0, offset, None, None, value, context.headers))
        self.asked.clear()
        return Records.of(records)


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        entry = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        subject = unquote(urlsplit(self.path).path.split("/")[2])
        self.answer(200, self.server.register(subject, entry))

    def do_GET(self):
        registry, path = self.server, unquote(urlsplit(self.path).path)
        registry.asked.append(path)
        query = dict(parse_qsl(urlsplit(self.path).query))
        entry = registry.contexts.get(query.get("subject"), registry.schemas).get(path)
        if fault := registry.fault:
            fault(self) if callable(fault) else self.answer(*fault)
        elif registry.authorization != self.headers["Authorization"]:
            self.answer(401, {"error_code": 401})
        elif path == "/schemas/types":
            self.answer(200, ["AVRO", "JSON"])
        elif "/guids/" in path and not registry.has_guids:
            self.answer(404, {"error_code": 404})
        elif path.endswith("/ids"):
            self.answer(200, entry or [])
        elif entry:
            serialized = registry.serializes and query.get("format") == "serialized"
            as_text = entry.get("schemaType") == "PROTOBUF" and not serialized
            self.answer(200, entry | {"schema": 'syntax = "proto3";'} if as_text else entry)
        else:
            self.answer(404, {"error_code": 40403 if path.startswith("/schemas") else 40401})

    def answer(self, status, body):
        content = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(content)))
        if status == 302:
            self.send_header("Location", "/elsewhere")
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *_):
        pass


def record_of(name="Event", **fields):
    fields = [{"name": field, "type": kind} for field, kind in fields.items()]
    return {"type": "record", "name": name, "fields": fields}
