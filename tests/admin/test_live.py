"""Ranges, audit and rollback, on a real broker."""

import re
import time

import msgspec
import numpy as np
import pytest
import zstandard
from confluent_kafka import TopicPartition

from stream_logreg.arrays import StoredArray
from stream_logreg.kafka.places import show_moment
from stream_logreg.log.entries import Chunk, Commit, Entry, encode_entry
from stream_logreg.store.format import _Events, _seal
from tests.admin.support import in_a_thread
from tests.harness import Site, cli
from tests.join.test_join import event, label
from tests.service.test_crashes import LONG, await_progress, flowing, kill_repeatedly
from tests.support import log_loss, model_of, stream

HOUR_MS = 3600 * 1000


def test_ranges_by_offset_time_and_age(kafka, topic, client, tmp_path):
    site, events, now_ms = Site(kafka, topic, client), stream(90), int(time.time() * 1000)
    for first, hours_ago in [(0, 50), (30, 30), (60, 0)]:
        site.produce(events[first : first + 30], timestamp=now_ms - hours_ago * HOUR_MS)
    groups = site.admin.list_consumer_groups().result().valid

    for bounds, expected in [
        (["--from", 10, "--to", "0:20"], events[10:20]),
        (["--from", "2d", "--to", "1d"], events[30:60]),
        (["--from", show_moment(now_ms - HOUR_MS), "--to", 10**6], events[60:]),
    ]:
        [model] = site.cli("replay", "--json", *bounds).json["models"]
        assert model["fingerprint"] == model_of(expected)
    assert "is after --to" in site.cli("replay", "--from", 20, "--to", 10).err
    assert site.cli("replay", "--from", "yesterday").status == 2
    assert len(site.admin.list_consumer_groups().result().valid) == len(groups)

    site.cli("replay", "--from", 30, "--to", 45, "--save", tmp_path / "model")
    overlap = site.cli("replay", "--json", "--from", 25, "--load", tmp_path / "model").json
    assert overlap["models"][0]["seen_before"] == 15


def copy_with_a_change(site, name, change):
    """Copies the state log, with the events of its third step passed through `change`."""
    entries = [
        msgspec.msgpack.decode(message.value(), type=Entry)
        for message in site.consume(f"{site.topic}.state")
    ]
    at = [at for at, e in enumerate(entries) if isinstance(e, Commit) and e.records > 5][2]
    count = entries[at].chunks
    sealed = b"".join(chunk.data for chunk in entries[at - count : at])
    logged = msgspec.msgpack.decode(zstandard.decompress(sealed[42:]), type=_Events)
    logged.features = list(map(change, logged.features))
    logged.columns = {n: StoredArray.of(change(each.view())) for n, each in logged.columns.items()}
    parts = np.array_split(np.frombuffer(_seal(msgspec.msgpack.encode(logged)), np.uint8), count)
    entries[at - count : at] = [Chunk(index, part.data) for index, part in enumerate(parts)]
    site.create(f"{name}.state")
    site.produce(map(encode_entry, entries), f"{name}.state")
    return entries[at].number


@pytest.mark.parametrize("kills", [1, pytest.param(5, marks=LONG)])
def test_a_model_from_six_partitions_and_kills_passes_the_audit(kafka, topic, kills):
    site = Site(kafka, topic, partitions=6)
    with flowing(site) as events:
        kill_repeatedly(site, kills, history="1h")
        with site.start() as service:
            for _ in range(4):
                await_progress(service)
    live = site.learn_all()
    result = site.cli("replay", "--audit", "--json").json
    assert result["passed"]
    assert (result["records"], result["fingerprint"]) == (len(events), live["fingerprint"])

    def shorten(events):
        return events[:-1]

    def reorder(events):
        return events[::-1]

    site.delete(topic)
    for change in (shorten, reorder):
        name = f"{topic}-{change.__name__}"
        number = copy_with_a_change(site, name, change)
        result = cli("replay", "--audit", *site.connection, "--name", name)
        assert result.status == 1
        assert f"fails at commit {number}:" in result.err
        assert site.inspect("--name", name)["fingerprint"] == live["fingerprint"]


def test_a_poisoned_model_is_rolled_back_while_it_runs(kafka, topic, client):
    site, clean, probes = Site(kafka, topic, client), stream(2000), stream(200, seed=2)

    def loss_on_probes(published):
        site.produce([probe | {"label": None} for probe in probes])
        answers = site.predictions(published + 200)[published:]
        return log_loss(a | {"label": p["label"]} for a, p in zip(answers, probes, strict=True))

    with in_a_thread(site):
        site.produce(clean)
        healthy = loss_on_probes(2000)
        before_poison = show_moment(int(time.time() * 1000))
        site.produce(stream(1000, seed=1, flipped=True))
        poisoned = loss_on_probes(3200)
        assert poisoned > 3 * healthy

        undo = re.search(r"--to (commit:\d+)", site.cli("rollback", "--to", before_poison).out)[1]
        assert loss_on_probes(3400) == healthy
        assert site.cli("rollback", "--to", undo).status == 0
        assert loss_on_probes(3600) == poisoned
        assert site.cli("rollback", "--to", 2000).status == 0
        site.produce(more := stream(10, seed=3))
        site.predictions(3810)
    assert site.inspect()["fingerprint"] == model_of(clean + more)
    assert site.inspect("--at", 3000)["step"] == 3000
    assert site.cli("replay", "--audit", "--json").json["records"] == 3810
    assert "holds no such state" in site.cli("rollback", "--to", "30d").err
    assert "holds no such state" in site.cli("rollback", "--to", 10**6).err


def test_rewind_learns_the_input_again(kafka, topic):
    site, events = Site(kafka, topic), stream(60)
    for part in (events[:30], events[30:]):
        site.produce(part)
        site.learn_all()
    assert site.cli("rollback", "--to", 30, "--rewind").status == 0
    assert site.learn_all()["fingerprint"] == model_of(events)
    assert len(site.predictions(90)) == 90

    for future in site.admin.delete_records([TopicPartition(topic, 0, 45)]).values():
        future.result()
    assert "not in the topic" in site.cli("rollback", "--to", 30, "--rewind").err
    assert site.cli("rollback", "--to", "2999-01-01").status == 2
    assert site.cli("replay", "--audit", "--json").json["records"] == 90
    assert "nothing to audit" in site.cli("replay", "--audit", "--from", "1ms").err


def test_a_file_is_promoted_and_waiting_events_keep_waiting(kafka, topic, tmp_path):
    site, window = Site(kafka, topic), ["--label-window", "1h", "--ignore", "time"]
    site.produce([event("a", 0), label("a", 1), event("b", 2)])
    site.learn_all(*window, "--save", tmp_path / "model")
    site.produce([label("b", 3), event("c", 4), event("d", 5)])
    site.learn_all(*window)
    assert site.cli("rollback", tmp_path / "model").status == 0
    assert (site.inspect()["step"], site.inspect()["pending"]) == (1, 2)
    site.produce([label("c", 6)])
    assert {each["feature"] for each in site.learn_all(*window)["weights"]} == {"name=a", "name=c"}

    site.cli("replay", *window, "--l2", 0.1, "--save", tmp_path / "other")
    assert "--l2 is 0.0 in the model" in site.cli("rollback", tmp_path / "other").err


@pytest.mark.parametrize(
    "command", [["inspect"], ["rollback", "--to", "1h"], ["replay", "--audit"]]
)
def test_a_name_with_no_model_is_said_to_be_so(kafka, topic, command):
    result = cli(*command, "--brokers", kafka.bootstrap, "--name", topic)
    assert result.status == 1
    assert "no live model" in result.err
