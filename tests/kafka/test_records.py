"""What other producers and the log cleaner leave in a topic, read by both clients."""

import os
from contextlib import closing

import pytest
from kafka import KafkaAdminClient, KafkaProducer

from stream_logreg.errors import FatalError, UnavailableError
from stream_logreg.kafka.protocol import MAX_MESSAGE_BYTES
from tests.conftest import CLIENTS
from tests.kafka.support import (
    await_end,
    connect_to,
    eventually,
    make,
    plain,
    read_all,
    read_until,
    values,
    write,
)

CODECS = {"none": 0, "gzip": 1, "snappy": 2, "lz4": 3, "zstd": 4}
COMPACT_AT_ONCE = {
    "cleanup_policy": "compact",
    "min_cleanable_dirty_ratio": 0,
    "delete_retention_ms": 0,
    "segment_ms": 1,
}


@pytest.fixture
def upstream(kafka):
    with closing(KafkaProducer(bootstrap_servers=kafka.bootstrap, linger_ms=1000)) as producer:
        yield producer


def stored(kafka, topic):
    """The first partition as it is on the broker's disk."""
    segments = sorted((kafka.directory / "node-0.data" / f"{topic}-0").glob("*.log"))
    return b"".join(segment.read_bytes() for segment in segments)


@pytest.mark.parametrize("codec", [*CODECS, None])
def test_each_client_reads_what_each_writes_in_every_codec(kafka, real, client, topic, codec):
    partitions = make(real, topic)
    chosen = (f"compression.type={codec}",) if codec else ()
    with closing(connect_to(kafka.bootstrap, client, client_property=chosen)) as cluster:
        write(cluster, topic, plain(b"text " * 1000))

    assert stored(kafka, topic)[22] & 7 == CODECS[codec or "lz4"]
    for reading in CLIENTS:
        with closing(connect_to(kafka.bootstrap, reading)) as cluster:
            assert values(read_all(cluster, partitions)) == [b"text " * 1000]


def test_a_record_may_have_no_time(real, upstream, topic):
    partitions = make(real, topic)
    upstream.send(topic, b"v", timestamp_ms=-1)
    upstream.flush()
    assert [record.time_ms for record in read_all(real, partitions)] == [None]


def test_a_header_key_that_is_not_utf8(real, client, upstream, topic):
    class Latin1(str):
        def encode(self, *_):
            return super().encode("latin-1")

    other, partition = make(real, topic, 2)
    upstream.send(topic, b"other", partition=0)
    for value in (b"a", b"b", b"c"):
        upstream.send(topic, value, partition=1, headers=[(Latin1("é"), b"")] * (value == b"b"))
    upstream.flush()
    write(real, topic, plain(b"d", partition=1))

    records = read_until(real.reader({other: 0, partition: 0}), {partition: 4})
    assert [r.value for r in records if r.partition] == [b"a", b"b", b"c", b"d"]
    headers = [header for each in records for header in each.headers or ()]
    assert headers == ([] if client == "librdkafka" else [("\ufffd", b"")])


def test_a_compacted_transactional_topic(kafka, real, topic):
    [partition] = make(real, topic, **COMPACT_AT_ONCE)
    transactor = real.fence(topic)
    transactor.send(topic, [(0, b"k", b"old", None)] * 3)
    transactor.flush()
    # The cleaner keeps the last marker of a producer that is still alive, but empties it.
    real.fence(topic)
    write(real, topic, [(0, b"k", b"new", None)])

    def marker_is_emptied():
        write(real, topic, [(0, b"filler", b"filler", None)])  # rolls the segment
        try:
            first = stored(kafka, topic)[:61]
        except FileNotFoundError:
            return False
        return len(first) == 61 and first[22] & 0x20 and first[57:] == bytes(4)

    eventually(marker_is_emptied)
    records = read_all(real, [partition])
    assert [record.value for record in records if record.key == b"k"] == [b"new"]
    assert records[0].offset == 4


def test_a_reader_passes_an_end_that_compaction_has_removed(real, topic):
    [partition] = make(real, topic, **COMPACT_AT_ONCE)
    write(real, topic, [(0, b"kept", b"kept", None), (0, b"k", b"old", None)])
    ends = real.end_offsets([partition])

    def old_is_gone():
        write(real, topic, [(0, b"k", b"new", None)])
        return b"old" not in values(read_until(real.reader({partition: 0}), ends))

    eventually(old_is_gone)
    reader = real.reader({partition: 1})
    assert set(values(read_until(reader, ends))) <= {b"new"}
    assert reader.position(partition) >= ends[partition]


@pytest.mark.parametrize(("size", "limit"), [(MAX_MESSAGE_BYTES, None), (20 << 20, 21 << 20)])
def test_the_largest_record_that_a_topic_takes(real, topic, size, limit):
    partitions = make(real, topic, **({"max_message_bytes": limit} if limit else {}))
    sent = [b"before", os.urandom(size), b"after"]
    write(real, topic, plain(*sent))
    assert values(read_all(real, partitions)) == sent


def test_messages_that_each_fit_a_topic_are_written_however_many_they_are(real, topic):
    partitions = make(real, topic, max_message_bytes=128 << 10)
    sent = [
        (0, os.urandom(size), os.urandom(size), [("trace", os.urandom(size))])
        for size in [1] * 10_000 + [300] * 500 + [40_000] * 3
    ]
    transactor = real.fence(topic)
    for part in (sent[:-2], sent[-2:-1], sent[-1:]):
        transactor.send(topic, part)
    transactor.commit(topic, {})
    await_end(real, partitions[0], len(sent) + 1)
    assert [(0, each.key, each.value, each.headers) for each in read_all(real, partitions)] == sent


def test_a_message_too_large_fails_the_commit_and_names_its_topic(real, topic):
    partitions = make(real, topic)
    make(real, f"{topic}.small", max_message_bytes=1000)
    transactor = real.fence(topic)

    def commit():
        transactor.send(topic, plain(b"fits"))
        transactor.send(f"{topic}.small", plain(os.urandom(2000)))
        transactor.commit(topic, {})

    with pytest.raises(FatalError, match=rf"too large.*\({topic}\.small"):
        commit()
    with pytest.raises(UnavailableError, match="an earlier call failed"):
        transactor.commit(topic, {})
    real.fence(topic)
    assert read_all(real, partitions) == []


def test_large_records_come_a_few_mb_at_a_time_and_survive_pauses(real, topic):
    first, second = make(real, topic, 2)
    count, size = 400, 100_000
    for partition in (first, second):
        write(real, topic, plain(*[bytes(size)] * count, partition=partition.number))
    reader = real.reader({first: 0, second: 0})

    # Each waits, far past its share of memory, while the other is read.
    offsets = {first: [], second: []}
    for wanted, other, end in [(first, second, 200), (second, first, 400), (first, second, 400)]:
        reader.pause([other])
        while reader.position(wanted) < end:
            [(partition, run)] = reader.poll(10).items()
            assert partition == wanted
            assert len(run) * size <= 4 << 20
            offsets[wanted] += [record.offset for record in run]
    assert offsets == {first: list(range(count)), second: list(range(count))}


def test_a_topics_id_is_kafkas_own_and_changes_when_it_is_made_again(kafka, real, topic):
    make(real, topic)
    first = real.describe([topic])[topic].id
    on_disk = kafka.directory / "node-0.data" / f"{topic}-0" / "partition.metadata"
    write(real, topic, plain(b"v"))
    assert f"topic_id: {first}" in on_disk.read_text()

    with closing(KafkaAdminClient(bootstrap_servers=kafka.bootstrap)) as admin:
        admin.delete_topics([topic])
    eventually(lambda: real.describe([topic]) == {})
    make(real, topic)
    assert real.describe([topic])[topic].id != first
