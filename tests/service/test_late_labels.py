"""The join on a real broker. Its logic has tests of its own."""

import json
import random
import re
from functools import partial
from itertools import islice
from pathlib import Path

import pytest

from benchmarks.workloads import late_clicks
from tests.harness import Site, cli, wait_for
from tests.join.test_join import START
from tests.support import log_loss, stream, write_events

JOIN = ["--label-window", "100s", "--missing-label", "negative"]


def clicks(count):
    """One event a second. Only positives get a label, and a sixth of those come too late."""
    rng, records = random.Random(0), []
    for at, event in enumerate(stream(count)):
        records.append({"id": event["id"], "time": START + at, "features": event["features"]})
        if event["label"]:
            records.append(
                {"id": event["id"], "time": START + at + rng.uniform(0, 120), "label": 1}
            )
    return sorted(records, key=lambda record: record["time"])


@pytest.fixture
def records_and_report(tmp_path):
    records = clicks(3000)
    return records, cli("replay", write_events(tmp_path / "late", records), "--json", *JOIN).json


def values_in(site, topic, count):
    return [json.loads(each.value()) for each in site.await_messages(topic, count)]


def test_waiting_events_and_outcomes_survive_kill_9(kafka, topic, records_and_report):
    site, (records, report) = Site(kafka, topic), records_and_report
    flags = [*JOIN, "--outcomes-topic", outcomes_topic := f"{topic}-outcomes"]
    for part in (records[:1500], records[1500:3000]):
        with site.start(*flags) as service:
            service.await_role("learner")
            site.produce(part)
            service.await_step(1)
            assert service.metric("join_pending") > 50
    with site.start(*flags) as service:
        service.await_role("learner")
        [model] = report["models"]
        site.produce(records[3000:])
        service.await_step(model["step"])
        counted = int(service.metric("learned_total"))
        loss = service.metric("log_loss_sum") / service.metric("log_loss_count")
        published = {each["id"]: each for each in site.predictions(3000)}
    live = site.learn_all(*flags)
    assert live["fingerprint"] == model["fingerprint"]
    assert live["pending"] == report["join"]["pending"]

    outcomes = values_in(site, outcomes_topic, model["step"])
    assert len(outcomes) == len({each["id"] for each in outcomes}) == model["step"]
    assert all(each["probability"] == published[each["id"]]["probability"] for each in outcomes)
    later = [each for each in outcomes if each["step"]]
    assert log_loss(later) == pytest.approx(model["log_loss"], rel=1e-12)
    assert log_loss(outcomes[-counted:]) == pytest.approx(loss, rel=1e-12)


def test_labels_on_a_topic_of_their_own_give_the_same_counts(kafka, topic, records_and_report):
    site, (records, report) = Site(kafka, topic, partitions=3), records_and_report
    site.create(labels := f"{topic}-labels", 2)
    site.produce([record for record in records if "features" in record])
    site.produce([record for record in records if "label" in record], labels)
    flags = [*JOIN, "--labels-topic", labels]
    assert site.cli("replay", "--json", *flags).json["join"] == report["join"]
    assert report["join"]["unmatched"] > 100
    # A live model does not run on to the last label's time, but stops at its slowest partition's.
    assert site.learn_all(*flags)["step"] == 2896


def apart(site, records):
    """Views and clicks on three partitions each, with their times. Gives the flags for that."""
    site.create(labels := f"{site.topic}-labels", 3)

    def send(chosen, producer=None):
        for topic, has in ((site.topic, "features"), (labels, "label")):
            for partition in range(3):
                own = [r for r in records if has in r and int(r["id"][1:]) % 3 == partition]
                site.produce(
                    filter(partial(chosen, has, partition), own),
                    topic,
                    producer,
                    partition=partition,
                )

    return send, [*JOIN, "--labels-topic", labels]


def assert_no_click_is_lost(service, records, closed):
    """Of the first `closed` views, which are all whose windows can close."""
    views = {r["id"]: r["time"] for r in records if "features" in r and r["time"] < START + closed}
    clicked = sum("label" in r and r["time"] <= views.get(r["id"], 0) + 100 for r in records)
    wait_for(lambda: service.metric("learned_total") >= len(views), "every window to close")
    assert service.metric("positive_labels_total") == clicked > 500


def with_an_end(records):
    """Unclicked views and late labels, in every partition, until every real window has closed."""
    for at in range(3000, 3600):
        view = {"id": f"e{at}", "time": START + at, "features": {}, "weight": 0}
        records += [view, {"id": f"x{at}", "time": START + at, "label": 1}]
    return records


@pytest.mark.parametrize(
    ("cause", "client"),
    [
        ("an open transaction", "kafka-python"),
        ("an open transaction", "librdkafka"),
        ("a slow producer", "librdkafka"),
        pytest.param("a slow producer", "kafka-python", marks=pytest.mark.exhaustive),
    ],
)
def test_a_labels_partition_that_is_held_back_loses_no_click(kafka, topic, client, cause):
    site, records = Site(kafka, topic, client, partitions=3), with_an_end(clicks(3000))
    send, flags = apart(site, records)

    def is_held(kind, partition, record):
        return (kind, partition) == ("label", 2) and record["time"] > START + 500

    send(lambda *record: not is_held(*record))
    if cause == "an open transaction":
        upstream = site.producer(**{"transactional.id": f"{topic}-upstream"})
        upstream.init_transactions()
        upstream.begin_transaction()
        send(is_held, upstream)
    with site.start(*flags) as service:
        wait_for(lambda: (service.metric("join_held_seconds") or 0) > 3000, "the hold to show")
        assert service.metric("learned_total") < 500
        upstream.commit_transaction() if cause == "an open transaction" else send(is_held)
        assert_no_click_is_lost(service, records, 3000)
        wait_for(lambda: service.metric("join_held_seconds") < 100, "the hold to end")


@pytest.mark.parametrize(
    "client", ["kafka-python", pytest.param("librdkafka", marks=pytest.mark.exhaustive)]
)
def test_a_run_of_wrong_times_in_a_backlog_loses_no_click(kafka, topic, client):
    site, records = Site(kafka, topic, client, partitions=3), with_an_end(clicks(3000))
    wrong = [{"id": f"w{3 * n}", "time": "2036-01-01", "features": {}} for n in range(20)]
    send, flags = apart(site, records[:300] + wrong + records[300:])
    send(lambda *_: True)
    with site.start(*flags) as service:
        assert_no_click_is_lost(service, records, 3000)


@pytest.mark.exhaustive
def test_990_000_windows_close_at_once_with_no_takeover_in_two_gibibytes(kafka, topic, client):
    site, count = Site(kafka, topic, client), 990_000
    views = (value for value in late_clicks(count) if b"features" in value)
    while block := list(islice(views, 50_000)):
        site.produce(block)
    flags = ["--label-window", "1h", "--missing-label", "negative", "--takeover-after", "10s"]
    with site.start(*flags) as first:
        first.await_role("learner")
        with site.start(*flags) as second:
            wait_for(lambda: second.metric("join_pending") == count, "the standby", 300)
            site.produce([{"time": START + 86_400 + 20 * n, "features": {}} for n in range(200)])
            second.await_step(count)
            assert "taking over" not in first.log + second.log
            assert first.metric("recoveries_total") == second.metric("state_differences_total") == 0
            for service in (first, second):
                status = Path(f"/proc/{service.popen.pid}/status").read_text()
                print(peak_kib := int(re.search(r"VmHWM:\s*(\d+)", status)[1]))
                assert peak_kib < 2 * 2**20
