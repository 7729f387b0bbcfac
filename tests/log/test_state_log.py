"""The state log's own logic, on the in-memory log, where damage can be planted."""

import msgspec
import pytest

from stream_logreg.config.model import ModelSettings
from stream_logreg.errors import FatalError
from stream_logreg.kafka import stream as topics
from stream_logreg.kafka.protocol import Partition, UndecodableError
from stream_logreg.log.entries import Kind, SnapshotRef, decode_entry
from stream_logreg.log.retention import History
from stream_logreg.service.monitor import STUCK_AFTER_S, Monitor
from tests.log.support import STATE, QuickClock, learn
from tests.simulation.memory import MemoryReader, MemoryTransactor
from tests.support import fingerprint_of, model_of, stream
from tests.support import settings as settings_of

LIMIT = 10**5


def test_the_logs_size_levels_off(kafka, monkeypatch):
    monkeypatch.setattr(topics, "MAX_BATCH_RECORDS", 2)
    log, sizes, events, given = None, [], stream(2400), settings_of(no_derive=True)
    for first in range(0, len(events), 200):
        model = learn(kafka, events[first : first + 200], given, history=History(size_bytes=LIMIT))
        log = kafka.log(STATE)
        sizes.append(sum(len(each.value) for each in log.visible(log.start, None)))
    assert sum(len(each.value) for each in log.visible(0, None)) > 5 * LIMIT
    assert max(sizes) < 1.3 * LIMIT
    assert fingerprint_of(model) == model_of(events, no_derive=True)


def test_history_keeps_what_is_young_enough_and_always_two_snapshots():
    def keep(history):
        snapshots = []
        for number in range(1000):
            snapshots = history.retained(
                [*snapshots, SnapshotRef(number, number, 0, number * 1000, number * 100, 10)]
            )
        return [snapshot.offset for snapshot in snapshots]

    assert keep(History(age_ms=1)) == keep(History(size_bytes=1)) == [998, 999]
    by_age = keep(History(age_ms=500_000))
    assert 480 <= by_age[0] <= 499
    assert len(by_age) < 40
    assert 899 <= keep(History(size_bytes=10_000))[0] <= 905


@pytest.mark.parametrize(
    ("lost", "fault"), [(Kind.LEARN, "commit 2 is missing"), (Kind.REPLACE, "has been deleted")]
)
def test_a_missing_commit_halts(kafka, lost, fault):
    for part in (stream(5), stream(5)):
        learn(kafka, part, killed=True)
    slots = kafka.log(STATE).slots
    for offset, (record, transaction) in enumerate(slots):
        if record and getattr(decode_entry(record), "kind", None) is lost:
            slots[offset] = None, transaction
            break
    with pytest.raises(FatalError, match=fault):
        learn(kafka, [])


def test_a_foreign_record_is_passed_over_but_a_later_releases_halts(kafka):
    events = stream(10)
    learn(kafka, events[:5])
    kafka.append(STATE.topic, [(0, None, value, None) for value in (b"hello", b'{"a": 1}', None)])
    assert fingerprint_of(learn(kafka, events[5:])) == model_of(events)
    kafka.append(STATE.topic, [(0, None, msgspec.msgpack.encode({"type": "commit/2"}), None)])
    with pytest.raises(FatalError, match="newer stream-logreg"):
        learn(kafka, [])


def test_an_offset_that_the_client_cannot_decode_is_named_with_the_way_past(kafka, monkeypatch):
    poll, events = MemoryReader.poll, Partition("events", 0)

    def failing(self, timeout_s):
        if events in self.positions:
            raise UndecodableError(events, 3, "a bad header")
        return poll(self, timeout_s)

    monkeypatch.setattr(MemoryReader, "poll", failing)
    with pytest.raises(FatalError, match=r"skip .* --past events:0:3"):
        learn(kafka, stream(5))


def test_a_model_that_overflows_is_not_committed(kafka):
    wild = settings_of(model="adaline", learning_rate=1e6, scale=False)
    learn(kafka, stream(2), wild)
    with pytest.raises(FatalError, match="learning-rate"):
        learn(kafka, stream(500), wild)
    assert len(kafka.committed("events.predictions")) == 2


def test_nothing_more_is_read_while_the_output_is_backed_up(kafka, monkeypatch):
    commit, poll, counts = MemoryTransactor.commit, MemoryReader.poll, {"read": 0, "ahead": 0}

    def counting(self, timeout_s):
        found = poll(self, timeout_s)
        counts["read"] += len(found.get(Partition("events", 0), []))
        return found

    def slow(self, group, offsets):
        kafka.clock.sleep(5)
        done = len(kafka.committed("events.predictions"))
        counts["ahead"] = max(counts["ahead"], counts["read"] - done)
        commit(self, group, offsets)

    monkeypatch.setattr(MemoryReader, "poll", counting)
    monkeypatch.setattr(MemoryTransactor, "commit", slow)
    learn(kafka, [])  # a new model would read its first records twice
    learn(kafka, [{"x": 1}] * 20_000)
    assert counts["read"] == 20_000
    assert counts["ahead"] <= topics.MAX_BATCH_RECORDS + 1000


def test_a_loop_that_stops_turning_is_not_alive():
    clock = QuickClock()
    monitor = Monitor("events", ModelSettings(), 0.5, clock)
    clock.sleep(STUCK_AFTER_S)
    assert not monitor.is_alive()
    monitor.turned()
    assert monitor.is_alive()
