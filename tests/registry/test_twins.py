"""Every format, through the commands, gives the model that its JSON twin gives."""

import duckdb
import pytest

from tests.harness import Site, cli, wait_for
from tests.registry.messages import message_class
from tests.registry.stub import record_of
from tests.support import model_of, stream

EVENTS = stream(300)
FEATURES = record_of("Features", x="double", y=["null", "double"], colour="string")
SCHEMA = record_of(id="string", features=FEATURES, label=["null", "int"])
FLAGS = ["--label", "clicked", "--ignore", "leak"]


@pytest.fixture
def csv_file(tmp_path):
    rows = [
        ";".join(map(str, [each["id"], *each["features"].values(), each["label"], each["label"]]))
        for each in EVENTS
    ]
    text = "\n".join(["Clicks", "ID;x;y;colour;Leak;Clicked", *rows]).replace(".", ",")
    (tmp_path / "t.csv").write_text(text)
    return tmp_path / "t.csv"


def fingerprint(result):
    assert result.json["rejected"] == 0
    return result.json["models"][0]["fingerprint"]


def test_tables_replay_as_their_twin_over_several_epochs(csv_file, tmp_path):
    parquet = tmp_path / "t.parquet"
    table = duckdb.read_csv(str(csv_file), skiprows=1, sep=";", decimal=",")
    table.write_parquet(str(parquet))
    for file in (csv_file, parquet):
        result = cli("replay", file, "--json", "--epochs", 2, *FLAGS)
        assert fingerprint(result) == model_of(EVENTS * 2)


def test_a_fed_table_teaches_the_service_the_same_model(kafka, topic, csv_file):
    site = Site(kafka, topic)
    assert site.cli("feed", csv_file, *FLAGS).status == 0
    assert site.consume(topic)[0].key() == b"e0"
    assert site.learn_all(*FLAGS)["fingerprint"] == model_of(EVENTS)


def produce(site, records):
    producer = site.producer()
    for record in records:
        producer.produce(site.topic, record.value, headers=record.headers)
    assert producer.flush(60) == 0


def test_avro_gives_the_model_of_its_twin(kafka, topic, client, registry):
    site, flags = Site(kafka, topic, client), ["--schema-registry", registry.url]
    produce(site, registry.records(SCHEMA, EVENTS[:100]))
    produce(site, registry.records(SCHEMA, EVENTS[100:200], in_header=True))
    site.produce(EVENTS[200:])
    assert fingerprint(site.cli("replay", "--json", *flags)) == model_of(EVENTS)

    corrupt = registry.frame(SCHEMA) + b"\xff"
    site.produce([corrupt])
    assert site.learn_all(*flags)["fingerprint"] == model_of(EVENTS)
    assert [letter.value() for letter in site.dead_letters(1)] == [corrupt]


def test_protobuf_gives_the_model_of_its_twin(kafka, topic, registry):
    """Every negative label is left out of the bytes, being `false`."""
    features = message_class("Features", x="double", y="double", colour="string")
    event = message_class("Event", id="string", features=features, label="bool")
    messages = [event(**each | {"label": bool(each["label"])}) for each in EVENTS]
    site = Site(kafka, topic)
    produce(site, registry.records(event, messages[:150], "PROTOBUF"))
    produce(site, registry.records(event, messages[150:], "PROTOBUF", in_header=True))
    assert site.learn_all("--schema-registry", registry.url)["fingerprint"] == model_of(EVENTS)


def test_an_outage_is_waited_out(kafka, topic, registry):
    site = Site(kafka, topic)
    before, during = (registry.records(SCHEMA, half) for half in (EVENTS[:150], EVENTS[150:]))
    produce(site, before)
    with site.start("--schema-registry", registry.url) as service:
        service.await_step(150)
        registry.fault = 503, b""
        produce(site, during)
        wait_for(lambda: len(registry.asked) >= 3, "a second attempt")
        assert "Schema Registry" in service.log
        registry.fault = None
        service.await_step(300)
        assert service.stop() == 0
    assert site.inspect()["fingerprint"] == model_of(EVENTS)
    assert len(site.predictions(300)) == 300
    assert site.consume(f"{topic}.dead-letters") == []
