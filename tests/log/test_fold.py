"""The log holds events, and state is their fold: what is logged, and the guards on that."""

import json
from unittest.mock import Mock, patch

import pytest
import zstandard

from stream_logreg.admin.audit import audit
from stream_logreg.kafka import stream as reading
from stream_logreg.log import replica, retention, writer
from stream_logreg.log.entries import Chunk, Kind, decode_entry
from stream_logreg.log.follower import Follower, read_live
from stream_logreg.log.retention import History, Tail
from stream_logreg.model.model import Model
from stream_logreg.pipeline import Pipeline
from stream_logreg.service.lifecycle import Service
from stream_logreg.store import format
from stream_logreg.store.format import state_digest
from tests.join.test_join import event, label
from tests.log.support import STATE, commits, learn, state_log
from tests.support import fingerprint_of, model_of, settings, stream

EVENTS = stream(90)


def logged(kafka):
    """Every payload, decompressed."""
    entries = map(decode_entry, kafka.committed(STATE.topic))
    return b"".join(zstandard.decompress(e.data[42:]) for e in entries if isinstance(e, Chunk))


def follow(kafka, on_difference=lambda: None):
    log = state_log(kafka)._replace(on_difference=on_difference)
    return Follower.at_end(log, log.head())


def test_only_what_was_learned_is_logged(kafka):
    events = [
        {"id": "an-id", "x": 1.5, "city": "learned", "email": "ignored", "label": 1},
        {"x": 1.5, "city": "scored"},
        {"city": "weightless", "label": 1, "weight": 0},
        {"city": "rejected", "label": 7},
    ]
    learn(kafka, events, settings(ignore="email", weight="weight"), killed=True)
    assert b"learned" in logged(kafka)
    for text in (b"an-id", b"ignored", b"scored", b"weightless", b"rejected"):
        assert text not in logged(kafka)


def test_a_join_logs_the_features_of_only_the_events_that_wait_or_teach(kafka):
    events = [
        event(2**70, 0, features={"city": "waits"}),
        event(None, 2, features={"city": "nameless"}),
        event(2**70, 3, features={"city": "duplicate"}),
        label(2**70, 4) | {"source": "beside"},
    ]
    learner = learn(kafka, events, settings(label_window="1h"), killed=True)
    assert learner.model.step == 1
    assert state_digest(follow(kafka).replica.pipeline) == state_digest(learner)
    assert b"waits" in logged(kafka)
    for text in (b"duplicate", b"nameless", b"beside"):
        assert text not in logged(kafka)


@pytest.mark.parametrize("batch", [50, 5000])
def test_an_event_takes_less_room_in_the_log_than_its_json(kafka, monkeypatch, batch):
    monkeypatch.setattr(reading, "MAX_BATCH_RECORDS", batch)
    monkeypatch.setattr(retention, "MIN_BYTES_BETWEEN_SNAPSHOTS", 0)
    events = [
        each | {"features": each["features"] | {"user": each["id"], "page": f"p{at % 500}"}}
        for at, each in enumerate(stream(20_000))
    ]
    learn(kafka, events, killed=True)
    written = sum(len(record.value) for record in kafka.committed(STATE.topic))
    assert written < sum(len(json.dumps(each, separators=",:")) for each in events)


def test_a_snapshot_is_due_by_bytes_by_work_or_by_age():
    due, state_bytes = History().snapshot_is_due, 10**8
    assert not due(Tail(10**8, 6.0, 3_600_000), state_bytes)
    assert due(Tail(10**8 + 1, 0.0, 0), state_bytes)
    assert due(Tail(0, 8.0, 0), state_bytes)
    assert due(Tail(0, 0.0, 4 * 3_600_000), state_bytes)
    assert not due(Tail(10**6, 0.0, 0), state_bytes=1000)
    assert not due(Tail(0, 8.0, 0), state_bytes=10**10)


def test_work_adds_up_across_learners_that_are_killed(kafka):
    step = Pipeline.step

    def slow(self, *arguments):
        kafka.clock.sleep(retention.MAX_WORK_S * 0.4)
        return step(self, *arguments)

    with patch.object(Pipeline, "step", slow):
        for first in (0, 30, 60):
            learn(kafka, EVENTS[first : first + 30], killed=True)
    kinds = [commit.kind for commit in commits(kafka) if commit.kind is not Kind.HEARTBEAT]
    assert kinds == [Kind.REPLACE, *[Kind.LEARN] * 3, Kind.SNAPSHOT]


def test_after_a_clean_stop_nothing_is_left_to_learn_again(kafka):
    learner = learn(kafka, EVENTS)
    with patch.object(Model, "learn", side_effect=AssertionError):
        assert state_digest(read_live(state_log(kafka)).pipeline) == state_digest(learner)


def plant_difference(pipeline, name):
    row = 1 + list(map(str, pipeline.model.vocabulary.names())).index(name)
    pipeline.model.table[row, pipeline.model.columns.index("0/bold/weight")] += 1e-12


@pytest.mark.parametrize(("name", "at_once"), [("x", True), ("colour=rare", False)])
def test_a_difference_in_a_follower_is_noticed_and_healed(kafka, caplog, name, at_once):
    learn(kafka, [{"colour": "rare", "label": 1}, *EVENTS[:30]], killed=True)
    follower = follow(kafka, counted := Mock())
    plant_difference(follower.replica.pipeline, name)
    learn(kafka, EVENTS[30:60], killed=True)
    follower.catch_up()
    assert follower.replica.differs == at_once

    learner = learn(kafka, EVENTS[60:])
    follower.catch_up()
    assert caplog.text.count("differs from the learner's at commit") == counted.call_count == 1
    assert not follower.replica.differs
    assert state_digest(follower.replica.pipeline) == state_digest(learner)


def test_a_standby_that_differs_by_a_mishap_takes_over_with_the_learners_model(kafka):
    learn(kafka, EVENTS[:30], killed=True)
    stand_by = Service._stand_by

    def with_a_mishap(self, follower, topic):
        plant_difference(follower.replica.pipeline, "x")
        with patch.object(Service, "_stand_by", stand_by):
            learn(kafka, EVENTS[30:60], killed=True)
        return stand_by(self, follower, topic)

    with patch.object(Service, "_stand_by", with_a_mishap):
        assert fingerprint_of(learn(kafka, [])) == model_of(EVENTS[:60])


def test_after_a_crash_and_an_upgrade_the_tail_is_learned_under_the_new_rule(kafka, caplog):
    learn(kafka, EVENTS[:30])
    learn(kafka, EVENTS[30:60], killed=True)
    tail, follower, process = commits(kafka)[-1].number, follow(kafka), Model.learn

    def by_another_rule(self, *arguments):
        self.plan = self.plan._replace(l2=0.001)
        return process(self, *arguments)

    with (
        patch.object(Model, "learn", by_another_rule),
        patch.object(replica, "RULE_VERSION", replica.RULE_VERSION + 1),
        patch.object(writer, "RULE_VERSION", writer.RULE_VERSION + 1),
    ):
        upgraded = learn(kafka, [], killed=True)
    assert upgraded.model.step == 60
    assert fingerprint_of(upgraded) != model_of(EVENTS[:60])
    assert commits(kafka)[tail].kind is Kind.SNAPSHOT
    follower.catch_up()
    assert state_digest(follower.replica.pipeline) == state_digest(upgraded)

    result = audit(state_log(kafka), 0, lambda _: None)
    assert (result.fault, result.replacements) == (None, [tail + 1])
    assert "differs" not in caplog.text


def test_the_audit_fails_a_snapshot_that_is_not_the_state_that_it_claims(kafka):
    encode = format.encode_with_digest

    def altered(snapshot):
        copy = Pipeline.restore(snapshot.pipeline.save())
        plant_difference(copy, "x")
        return encode(snapshot._replace(pipeline=copy))[0], state_digest(snapshot.pipeline)

    learn(kafka, EVENTS[:30])
    with patch.object(format, "encode_with_digest", altered):
        learn(kafka, EVENTS[30:])
    assert "a restore gives another model" in audit(state_log(kafka), 0, lambda _: None).fault


def test_a_digest_does_not_depend_on_settings():
    assert state_digest(Pipeline(settings())) == state_digest(
        Pipeline(settings(ignore="email", weight="weight"))
    )


def test_the_audit_needs_no_input_topic(kafka):
    for first in (0, 30, 60):
        learn(kafka, EVENTS[first : first + 30], killed=first == 30)
    kafka.delete("events")
    result = audit(state_log(kafka), 0, lambda _: None)
    assert (result.fault, result.records, result.from_step, result.to_step) == (None, 90, 0, 90)
    assert result.fingerprint == result.live_fingerprint == model_of(EVENTS)
