"""The join on a real broker. Its logic has tests of its own."""

import random

import pytest

from tests.harness import Site, cli
from tests.join.test_join import START
from tests.support import stream, write_events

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


def test_waiting_events_survive_kill_9(kafka, topic, records_and_report):
    site, (records, report) = Site(kafka, topic), records_and_report
    for part in (records[:1500], records[1500:3000]):
        with site.start(*JOIN) as service:
            service.await_role("learner")
            site.produce(part)
            service.await_step(1)
            assert service.metric("join_pending") > 50
    site.produce(records[3000:])
    live = site.learn_all(*JOIN)
    assert live["fingerprint"] == report["models"][0]["fingerprint"]
    assert live["pending"] == report["join"]["pending"]


def test_labels_on_a_topic_of_their_own_give_the_same_counts(kafka, topic, records_and_report):
    site, (records, report) = Site(kafka, topic, partitions=3), records_and_report
    site.create(labels := f"{topic}-labels", 2)
    site.produce([record for record in records if "features" in record])
    site.produce([record for record in records if "label" in record], labels)
    apart = [*JOIN, "--labels-topic", labels]
    assert site.cli("replay", "--json", *apart).json["join"] == report["join"]
    assert report["join"]["unmatched"] > 100
    # A live model does not run on to the last label's time: the last 101 windows stay open.
    assert site.learn_all(*apart)["step"] == 2899
