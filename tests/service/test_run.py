"""The service on a real broker, when nothing goes wrong with either."""

import random
import socket
import time
from string import ascii_letters

import pytest

from stream_logreg.log import writer
from tests.conftest import CLIENTS
from tests.harness import Site, cli, wait_for
from tests.support import (
    PLAIN_SGD,
    log_loss,
    model_of,
    river_probabilities,
    stream,
    write_events,
)


@pytest.mark.parametrize("client", CLIENTS)
def test_from_feed_to_predictions_and_metrics(kafka, topic, client, tmp_path):
    site, events = Site(kafka, topic, client), stream(3000)
    bad = [b"{oops", {"id": "b", "x": 1, "label": 7}]
    assert site.cli("feed", write_events(tmp_path / "events", events + bad)).status == 0

    with site.start(*PLAIN_SGD) as service:
        wait_for(lambda: service.metric("events_total") == 3002, "every event")
        predictions = site.predictions(3000)
        assert [each["probability"] for each in predictions] == pytest.approx(
            river_probabilities(events), rel=0, abs=1e-9
        )
        mean = service.metric("log_loss_sum") / service.metric("log_loss_count")
        assert mean == pytest.approx(log_loss(predictions), rel=1e-9)
        assert service.metric("baseline_log_loss_sum") > service.metric("log_loss_sum")
        assert service.metric("rejected_total", reason="bad_label") == 1
        wait_for(lambda: service.metric("river_checked_events_total"), "river")
        assert service.metric("river_difference") < 1e-12
        wait_for(lambda: service.metric("lag_records") == 0, "no lag")
        assert service.stop() == 0
        assert "3,002 events" in service.log

    assert site.consume(f"{topic}.predictions")[5].key() == b"e5"
    malformed, bad_label = site.dead_letters(2)
    assert (malformed.value(), bad_label.key()) == (b"{oops", b"b")
    headers = dict(bad_label.headers())
    assert b"label 7" in headers.pop("message")
    assert headers == {
        "source_topic": topic.encode(),
        "source_partition": b"0",
        "source_offset": b"3001",
        "reason": b"bad_label",
    }


def test_topics_that_take_only_small_batches(kafka, topic, client, monkeypatch):
    monkeypatch.setattr(writer, "_CHUNK_SHARE", 1)  # as after a fast backlog
    site, rng = Site(kafka, topic, client), random.Random(0)
    small = {"max.message.bytes": 64 << 10}
    site.create(f"{topic}.state", config=small | {"retention.ms": -1})
    site.create(f"{topic}.predictions", config=small)
    events = [
        {"id": rng.randbytes(100).hex(), "label": n % 2} | {x: rng.random() for x in ascii_letters}
        for n in range(2000)
    ]
    site.produce(events)
    assert site.learn_all()["fingerprint"] == model_of(events)
    assert len(site.predictions(2000)) == 2000


def test_partitions_are_merged_by_time_live_and_in_replay(kafka, topic, client):
    site, events = Site(kafka, topic, client, partitions=3), stream(900)
    producer, now_ms = site.producer(**{"linger.ms": 0}), int(time.time() * 1000)
    for number in sorted(range(900), key=lambda number: -(number % 3)):
        site.produce(
            [events[number]], None, producer, partition=number % 3, timestamp=now_ms + number
        )
    assert site.cli("replay", "--json").json["models"][0]["fingerprint"] == model_of(events)
    assert not site.partitions(f"{topic}.state")
    assert site.learn_all()["fingerprint"] == model_of(events)


def test_start_latest_then_a_long_idle_time_then_events(kafka, topic, client):
    site, events = Site(kafka, topic, client), stream(20)
    site.produce(events[:10])
    with site.start("--start", "latest") as service:
        heartbeats = "commit_duration_seconds_count"
        wait_for(lambda: (service.metric(heartbeats, kind="heartbeat") or 0) >= 5, "heartbeats")
        assert service.metric("recent_log_loss") is None
        assert service.metric("log_loss_count") == service.metric("recoveries_total") == 0
        site.produce(events[10:])
        assert [each["id"] for each in site.predictions(10)] == [e["id"] for e in events[10:]]


def test_an_empty_topic_ends_at_once(kafka, topic):
    site = Site(kafka, topic)
    assert site.learn_all()["step"] == 0
    assert "no events" in site.cli("replay").err


@pytest.mark.parametrize("ending", ["commit", "abort"])
def test_aborted_records_are_not_learned_and_a_marker_ends_the_topic(kafka, topic, client, ending):
    site, events = Site(kafka, topic, client), stream(30)
    producer = site.producer(**{"transactional.id": f"{topic}-upstream"})
    producer.init_transactions()
    for part, outcome in [(events[:10], "abort"), (events[10:20], "commit"), (events[20:], ending)]:
        producer.begin_transaction()
        site.produce(part, producer=producer)
        getattr(producer, f"{outcome}_transaction")()
    kept = events[10:] if ending == "commit" else events[10:20]
    site.await_messages(topic, len(kept))
    assert site.cli("replay", "--json").json["models"][0]["fingerprint"] == model_of(kept)
    assert site.learn_all()["fingerprint"] == model_of(kept)


def test_a_topic_with_compaction_gaps_is_replayed_to_its_end(kafka, topic, client):
    site, events = Site(kafka, topic, client), stream(20)
    site.delete(topic)
    eager = {"cleanup.policy": "compact", "segment.ms": 100, "min.cleanable.dirty.ratio": 0}
    site.create(topic, config=eager)
    site.produce(events + events[10:])

    def compacted():
        site.produce([{"id": "filler", "features": {}}])
        return sum(each.key() != b"filler" for each in site.consume(topic)) == 20

    wait_for(compacted, "compaction")
    assert site.cli("replay", "--json").json["models"][0]["fingerprint"] == model_of(events)


def test_a_reject_of_nearly_a_mebibyte_does_not_stop_the_stream(kafka, topic, client):
    site = Site(kafka, topic, client)
    site.produce([b"?" * (2**20 - 200), *stream(1)])
    assert site.learn_all()["step"] == 1
    assert "truncated_from_bytes" in dict(site.dead_letters(1)[0].headers())


def test_feed_creates_a_topic_only_when_asked(kafka, topic, tmp_path):
    file = write_events(tmp_path / "events", stream(40))
    flags = ["--brokers", kafka.bootstrap, "--topic", topic]
    assert "--partitions" in cli("feed", file, *flags).err
    assert cli("feed", file, *flags, "--partitions", 3, "--rate", 400).status == 0
    messages = Site(kafka, f"{topic}-other").consume(topic)
    assert (len(messages), {each.partition() for each in messages}) == (40, {0, 1, 2})
    times_ms = [each.timestamp()[1] for each in messages]
    assert max(times_ms) - min(times_ms) >= 50


@pytest.mark.parametrize("command", [["run", "--listen", "127.0.0.1:0"], ["replay"]], ids=str)
def test_a_missing_topic_and_a_stopped_broker_are_named(kafka, topic, client, command):
    missing = cli(*command, "--client", client, "--brokers", kafka.bootstrap, "--topic", topic)
    assert missing.status == 1
    assert f"{topic!r} does not exist" in missing.err
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unheard.getsockname()[1]}"
        stopped = cli(*command, "--client", client, "--brokers", address, "--topic", topic)
    assert stopped.status == 1
    assert address in stopped.err
