from operator import attrgetter
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from stream_logreg.clock import Clock
from stream_logreg.config.model import ModelSettings
from stream_logreg.events.records import Record, Records
from stream_logreg.kafka import pace
from stream_logreg.kafka import stream as topics
from stream_logreg.kafka.merge import LONGEST_RUN, Backlog, merge
from stream_logreg.kafka.protocol import Partition
from tests.simulation.memory import MemoryKafka


def merged(partitions, fetch_size, limit):
    """Fetches `fetch_size(n)` records at a time from partition n."""
    unread = [
        [Record("t", number, offset, time, None, b"") for offset, time in enumerate(times)]
        for number, times in enumerate(partitions)
    ]
    backlogs, order = [Backlog() for _ in partitions], []
    while any(unread) or any(backlog.count for backlog in backlogs):
        for number, (backlog, rest) in enumerate(zip(backlogs, unread, strict=True)):
            size = fetch_size(number)
            backlog.extend(Records.of(rest[:size]), attrgetter("times_ms"))
            del rest[:size]
            backlog.note_end(not rest)
        order += merge(backlogs, limit)
    return order


times = st.lists(st.lists(st.integers(0, 20), max_size=12), min_size=1, max_size=4)


@given(times, st.integers(1, 5))
def test_the_order_does_not_depend_on_fetching(partitions, limit):
    whole = merged(partitions, lambda _: 100, 100)
    assert merged(partitions, lambda number: 1 + 2 * number, limit) == whole
    for number, times in enumerate(partitions):
        assert [each.time_ms for each in whole if each.partition == number] == times


@given(times)
def test_partitions_in_time_order_merge_in_time_order(partitions):
    order = [each.time_ms for each in merged([*map(sorted, partitions)], lambda n: 1 + n, 3)]
    assert order == sorted(order)


def test_one_timestamp_far_ahead_holds_nothing_up():
    order = merged([[1, 10**12, 3, 5], [2, 4, 6]], lambda _: 1, 100)
    assert [each.time_ms for each in order] == [1, 2, 10**12, 3, 4, 5, 6]


@pytest.mark.parametrize("run", [2, 3, LONGEST_RUN])
@pytest.mark.parametrize("fetched", [1, 7, 1000])
def test_nor_does_a_run_of_them(run, fetched):
    odd, even = list(range(1, 600, 2)), list(range(0, 600, 2))
    order = merged([odd[:50] + [10**12] * run + odd[50:], even], lambda _: fetched, 30)
    times = [each.time_ms for each in order if each.time_ms < 10**12]
    assert max(abs(time - place) for place, time in enumerate(times)) <= 3


def test_stray_times_in_the_past_pull_no_partition_ahead():
    odd = [0 if time % 50 == 9 else time for time in range(1, 2000, 2)]
    order = merged([odd, list(range(0, 2000, 2))], lambda _: 1000, 30)
    assert max(abs(each.time_ms - place) for place, each in enumerate(order) if each.time_ms) <= 3


def test_a_partition_that_is_far_ahead_is_not_read_into_memory(monkeypatch):
    monkeypatch.setattr(topics, "MAX_BACKLOG_BYTES", 20_000)
    kafka = MemoryKafka(poll_size=lambda: 10)
    cluster = kafka.connect()
    cluster.create("t", 2, 1, {})
    for number in (1, 0):
        kafka.append("t", [(number, None, b"x" * 1000, None)] * 300)
    starts = {Partition("t", 0): 0, Partition("t", 1): 0}
    stream = topics.TopicStream(
        cluster, Clock(), ModelSettings(), starts, cluster.end_offsets(starts)
    )
    count = 0
    while not stream.finished:
        count += len(stream.read(0.01))
        assert max(backlog.count for backlog in stream._backlogs.values()) <= 20
    assert count == 600


@pytest.mark.parametrize(
    ("size", "counts"),
    [(1, [25, 25, 25, 38, 57, 85, 128, 192, 200, 200]), (800, [13, 13, 13, 20, 30, 45, 67, 100])],
)
def test_batches_start_small_and_shrink_again_at_a_quota_or_after_a_lull(monkeypatch, size, counts):
    monkeypatch.setattr(topics, "MAX_BATCH_RECORDS", 200)
    monkeypatch.setattr(topics, "MAX_BATCH_BYTES", 100_000)
    clock = SimpleNamespace(monotonic_s=lambda: 0.0)
    monkeypatch.setattr(pace, "time", SimpleNamespace(monotonic=lambda: clock.monotonic_s()))
    kafka = MemoryKafka(poll_size=lambda: 300)
    cluster = kafka.connect()
    cluster.create("t", 1, 1, {})
    kafka.append("t", [(0, None, b"x" * size, None)] * 3000)
    stream = topics.TopicStream(cluster, clock, ModelSettings(), {Partition("t", 0): 0})

    def read(times):
        return [len(stream.read(0.01)) for _ in range(times)]

    assert read(len(counts)) == counts
    cluster.pace.note_delay(0.1)
    assert read(2) == counts[:2]
    clock.monotonic_s = lambda: 1000.0
    assert read(4) == counts[:4]
