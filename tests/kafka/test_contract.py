"""Topics, offsets and reading, as the protocol promises: both clients, and the simulation's log."""

import time

import pytest

from stream_logreg.errors import UnavailableError
from stream_logreg.kafka.protocol import DEFAULT_REPLICAS, Partition
from tests.kafka.support import eventually, make, plain, read_all, read_until, values, write

# From BuiltInPartitioner.partitionForKey in Kafka's Java client, for seven partitions.
JAVA_PARTITIONS = {
    b"": 2,
    b"a": 5,
    b"ab": 0,
    b"abc": 4,
    b"abcd": 5,
    b"user-1041": 4,
    "Zürich".encode(): 2,
    b"a-rather-longer-key-than-the-others": 6,
}


def test_a_topic_is_created_once(cluster, topic):
    assert cluster.describe([topic]) == {}
    cluster.create(topic, 3, 1, {"retention.ms": "-1"})
    first = cluster.describe([topic, f"{topic}.missing"])
    cluster.create(topic, 5, 1, {"retention.ms": "5"})

    assert cluster.describe([topic]) == first
    assert first[topic].partitions == 3
    assert cluster.config(topic)["retention.ms"] == "-1"
    assert cluster.config(topic)["cleanup.policy"] == "delete"
    assert cluster.broker_count() == 1


def test_replicas_can_be_asked_about_and_settings_changed(cluster, topic):
    assert [cluster.can_place(topic, each) for each in (DEFAULT_REPLICAS, 1, 2)] == [1, 1, 0]
    assert cluster.describe([topic]) == {}
    cluster.create(topic, 1, 1, {"retention.ms": "-1"})
    assert cluster.describe([topic])[topic].replicas == 1
    cluster.set_config(topic, {"retention.bytes": "7"})
    eventually(lambda: cluster.config(topic)["retention.bytes"] == "7")
    assert cluster.config(topic)["retention.ms"] == "-1"


def test_asking_about_nothing_gives_nothing(cluster):
    assert cluster.describe([]) == cluster.end_offsets([]) == cluster.group_offsets("g", []) == {}


def test_records_come_back_as_written(cluster, topic):
    partitions = make(cluster, topic)
    messages = [
        (0, b"key", b"value", [("a", b"1"), ("a", b"\xff"), ("größe", b"")]),
        (0, b"", b"", None),
        (0, b"tombstone", None, None),
        (0, None, None, None),
    ]
    before_ms = time.time() * 1000 - 1
    write(cluster, topic, iter(messages))

    records = read_all(cluster, partitions)
    assert [(r.partition, r.key, r.value, r.headers) for r in records] == messages
    assert [(r.topic, r.offset) for r in records] == [(topic, offset) for offset in range(4)]
    assert all(before_ms <= r.time_ms <= time.time() * 1000 + 1 for r in records)


def test_a_header_may_have_no_value(cluster, topic):
    partitions = make(cluster, topic)
    write(cluster, topic, [(0, None, b"v", (("flag", None),))])
    [(name, value)] = read_all(cluster, partitions)[0].headers
    assert (name, value or None) == ("flag", None)


def test_keys_pick_the_partitions_that_java_picks(cluster, topic):
    partitions = make(cluster, topic, 7)
    write(cluster, topic, [(None, key, b"v", None) for key in JAVA_PARTITIONS])
    assert {r.key: r.partition for r in read_all(cluster, partitions)} == JAVA_PARTITIONS


def test_a_backlog_is_read_in_order_and_in_pieces(cluster, topic):
    [partition] = make(cluster, topic)
    write(cluster, topic, plain(*(b"%d" % n for n in range(12_000))))
    reader = cluster.reader({partition: 1000})
    assert reader.position(partition) == 1000

    offsets = []
    while reader.position(partition) < 12_000:
        run = reader.poll(5)[partition]
        offsets += [record.offset for record in run]
        assert len(run) <= 5000
        assert reader.position(partition) == offsets[-1] + 1
    assert offsets == list(range(1000, 12_000))


def test_a_poll_waits_only_while_there_is_nothing(cluster, topic):
    [partition] = make(cluster, topic)
    reader = cluster.reader({partition: 0})
    started = time.monotonic()
    assert reader.poll(0.2) == {}
    assert time.monotonic() - started >= 0.19

    write(cluster, topic, plain(b"late"))
    started = time.monotonic()
    assert values(reader.poll(20)[partition]) == [b"late"]
    assert time.monotonic() - started < 5


def test_a_paused_partition_stands_still(cluster, topic):
    first, second = make(cluster, topic, 2)
    write(cluster, topic, plain(b"a", b"b") + plain(b"c", partition=1))
    reader = cluster.reader({first: 0, second: 0})

    reader.pause([first])
    assert values(read_until(reader, {second: 1})) == [b"c"]
    assert reader.poll(0.1) == {}
    assert reader.position(first) == 0

    reader.pause([second])
    assert values(read_until(reader, {first: 2})) == [b"a", b"b"]


def test_offsets_are_found_by_time(cluster, topic):
    [partition] = partitions = make(cluster, topic)
    write(cluster, topic, plain(b"early", b"early"))
    time.sleep(0.01)
    write(cluster, topic, plain(b"late"))
    late_ms = read_all(cluster, partitions)[-1].time_ms

    found = [cluster.offsets_at(partitions, ms)[partition] for ms in (-1, late_ms, late_ms + 1)]
    assert found == [0, 2, 3]


def test_trimming_moves_the_start(cluster, topic):
    [partition] = partitions = make(cluster, topic)
    write(cluster, topic, plain(b"a", b"b", b"c"))
    cluster.trim(partition, 2)
    cluster.trim(partition, 1)
    assert cluster.start_offsets(partitions) == {partition: 2}
    assert values(read_all(cluster, partitions)) == [b"c"]


@pytest.mark.parametrize("offset", [1, 9], ids=["deleted", "beyond the end"])
def test_an_offset_out_of_range_is_never_reset(cluster, topic, offset):
    [partition] = make(cluster, topic)
    write(cluster, topic, plain(b"a", b"b", b"c"))
    cluster.trim(partition, 2)
    reader = cluster.reader({partition: offset})
    with pytest.raises(UnavailableError, match=topic):
        reader.poll(10)
    assert reader.position(partition) == offset


def test_a_missing_topic_is_named(cluster, topic):
    with pytest.raises(UnavailableError, match=f"{topic}.* does not exist"):
        cluster.end_offsets([Partition(topic, 0)])
    assert cluster.describe([topic]) == {}
