"""No operator's step has a click learned as a negative, and each says what it leaves out."""

import json
import logging
from dataclasses import replace

import pytest

from stream_logreg.admin.audit import audit
from stream_logreg.admin.change import change
from stream_logreg.admin.interventions import reset, rollback, skip
from stream_logreg.changes import with_settings
from stream_logreg.kafka.protocol import Partition
from stream_logreg.log.follower import read_live
from stream_logreg.store.format import Snapshot
from tests.admin.support import request
from tests.join.support import (
    CLICKS,
    START,
    Learning,
    between,
    clicked_in,
    is_label,
    views_and_clicks,
)
from tests.log.support import ADDRESS, memory_kafka, service, state_log
from tests.support import encoded, settings

STREAM = views_and_clicks(3500)
GIVEN = settings(**CLICKS, labels_topic="labels")
DAY = 86_400


class Live:
    def __init__(self, partitions=1):
        self.kafka, self.partitions = memory_kafka(), partitions
        self.kafka.connect().create("labels", partitions, 1, {})
        self.log = state_log(self.kafka)

    def send(self, stream):
        for each in stream:
            place = ("labels", each["id"] % self.partitions) if is_label(each) else ("events", 0)
            self.kafka.append(place[0], [(place[1], None, encoded(each), None)])

    def learn(self, stream=(), first=None):
        self.send(stream)
        run = service(self.kafka, GIVEN, replace(ADDRESS, outcomes_topic="outcomes"))
        if first:
            run._job = replace(run._job, first_model=lambda: first)
        run.run()

    def learned(self, stream=STREAM):
        """The events, each of which must have been learned as what it was."""
        assert audit(self.log, 0, lambda _: None).fault is None
        outcomes = [json.loads(record.value) for record in self.kafka.committed("outcomes")]
        clicked = clicked_in(stream)
        assert [each for each in outcomes if each["label"] != (each["id"] in clicked)] == []
        return {each["id"] for each in outcomes}


@pytest.mark.parametrize("rewind", [False, True])
def test_undoing_a_change_later(rewind, caplog):
    live = Live()
    live.learn(between(STREAM, 0, 1500))
    past = read_live(live.log).snapshot
    change(live.log, request(l2=0.001))
    live.learn(between(STREAM, 1500, 1700))
    notes = rollback(live.log, past, rewind).inheritance.notes
    live.learn(between(STREAM, 1700))
    assert live.learned() >= set(range(0 if rewind else 1700, 2800))
    assert ("will not be learned" in " ".join(notes)) == (not rewind)
    assert caplog.text.count("could pass for negatives") == (not rewind)


def test_undoing_a_change_at_once_loses_nothing():
    live = Live()
    live.learn(between(STREAM, 0, 1500))
    past = read_live(live.log).snapshot
    change(live.log, request(l2=0.001))
    rollback(live.log, past, rewind=False)
    live.learn(between(STREAM, 1500))
    assert live.learned() >= set(range(2800))


@pytest.mark.parametrize("topic", ["labels", "events"])
def test_skipping_labels_leaves_a_gap_and_skipping_events_none(topic):
    live, partition = Live(), Partition(topic, 0)
    live.learn(between(STREAM, 0, 1500))
    live.send(between(STREAM, 1500, 1800))
    end = live.log.cluster.end_offsets([partition])[partition]
    notes = skip(live.log, {partition: end - 1}).notes
    live.learn(between(STREAM, 1800))
    assert live.learned() >= {*range(1500 if topic == "events" else 0), *range(1850, 2800)}
    assert bool(notes) == (topic == "labels")


@pytest.mark.parametrize("by_reset", [False, True])
@pytest.mark.parametrize("begins", [1500, 1600])
def test_going_live_from_a_file(by_reset, begins, caplog):
    caplog.set_level(logging.INFO)
    history = Learning().read(between(STREAM, 0, 1500)).finish().pipeline
    model = Snapshot(with_settings(history, request(labels_topic="labels").settings).pipeline)
    live = Live()
    live.send(between(STREAM, begins))
    notes = reset(live.log, "events", model).inheritance.notes if by_reset else ()
    live.learn(first=model)
    assert live.learned() >= set(range(900 if begins == 1500 else begins, 2800))
    assert "601 waiting events" in " ".join([*notes, caplog.text])
    assert ("could pass for negatives" in caplog.text) == (begins == 1600)


def test_a_labels_partition_whose_history_is_days_shorter_is_waited_for():
    stream = views_and_clicks(2500, rate=0.5, seconds=200)
    live = Live(partitions=2)
    kept = [e for e in stream if not (is_label(e) and e["id"] % 2 and e["time"] < START + 3 * DAY)]
    live.learn(kept)
    assert live.learned(stream) >= set(range(1320, 2400))
