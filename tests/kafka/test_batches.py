"""Whole record batches through kafka-python. Its own unmodified consumer, and librdkafka, are the
oracles of what was read and written."""

import random
import struct
from contextlib import ExitStack, closing
from types import SimpleNamespace

import confluent_kafka
import pytest
from kafka import KafkaConsumer, TopicPartition
from kafka.record import MemoryRecords, MemoryRecordsBuilder

from stream_logreg.errors import FatalError
from stream_logreg.events.records import Record
from stream_logreg.kafka.kafka_python import batches, fetches
from stream_logreg.kafka.protocol import Partition, UndecodableError
from tests.conftest import CLIENTS
from tests.kafka.support import connect_to, eventually, make, plain, read_all, read_until, values

PARTITION = Partition("t", 0)


@pytest.fixture
def ours(kafka):
    with closing(connect_to(kafka.bootstrap, "kafka-python")) as cluster:
        yield cluster


def message(rng):
    def data():
        return rng.choice([None, b"", b"word " * rng.choice([1, 13, 60, 4000]), rng.randbytes(9)])

    headers = [(rng.choice(["", "é", "h" * 40]), data() or b"x") for _ in range(rng.randrange(20))]
    return 0, data(), data(), rng.choice([None, None, headers or None])


def by_the_library(kafka, partition, start, end):
    with closing(
        KafkaConsumer(bootstrap_servers=kafka.bootstrap, isolation_level="read_committed")
    ) as consumer:
        consumer.assign([place := TopicPartition(*partition)])
        consumer.seek(place, start)
        found = []
        while consumer.position(place) < end:
            found += consumer.poll(50).get(place, [])
    return [
        Record(*partition, r.offset, r.timestamp, r.key, r.value, r.headers or None) for r in found
    ]


def assert_all_read_alike(kafka, partition, start, end):
    expected = by_the_library(kafka, partition, start, end)
    for client in CLIENTS:
        with closing(connect_to(kafka.bootstrap, client)) as cluster:
            assert read_until(cluster.reader({partition: start}), {partition: end}) == expected
    return expected


@pytest.mark.parametrize("time_type", ["CreateTime", "LogAppendTime"])
def test_interleaved_transactions_in_every_codec(kafka, ours, topic, time_type):
    [partition], rng = make(ours, topic, message_timestamp_type=time_type), random.Random(0)
    producers, open_counts, committed = [], {}, 0
    for codec in ("none", "gzip", "snappy", "lz4", "zstd"):
        config = {"transactional.id": topic + codec, "compression.type": codec, "linger.ms": 50}
        producers.append(confluent_kafka.Producer({"bootstrap.servers": kafka.bootstrap} | config))
        producers[-1].list_topics(topic, 10)
        producers[-1].init_transactions(10)
    for turn in range(45):
        producer = rng.choice(producers) if turn < 40 else producers[turn - 40]
        if id(producer) not in open_counts:
            producer.begin_transaction()
        count = rng.choice([1, 1, 30])
        for _, key, value, headers in (message(rng) for _ in range(count)):
            time_ms = rng.randrange(10**12, 11 * 10**11)
            producer.produce(topic, value, key, 0, headers=headers or [], timestamp=time_ms)
        producer.flush(10)
        open_counts[id(producer)] = open_counts.get(id(producer), 0) + count
        if turn >= 40 or rng.random() < 0.4:
            count, commits = open_counts.pop(id(producer)), rng.random() < 0.5
            (producer.commit_transaction if commits else producer.abort_transaction)(10)
            committed += count * commits
    eventually(lambda: ours.end_offsets([partition]) == ours.written_offsets([partition]))
    end = ours.end_offsets([partition])[partition]
    assert len(assert_all_read_alike(kafka, partition, 0, end)) == committed < end - 100
    assert assert_all_read_alike(kafka, partition, end // 2, end)


@pytest.mark.parametrize("limit", [10**6, 30_000], ids=["whole", "split by the library"])
def test_what_is_framed_here_is_what_was_sent(kafka, ours, topic, limit):
    [partition], rng = make(ours, topic, max_message_bytes=limit), random.Random(1)
    sent = [
        each if rng.random() < 0.5 else plain(rng.randbytes(500))[0]
        for each in (message(rng) for _ in range(400))
    ]
    transactor = ours.fence(topic)
    for part in (sent[:200], sent[200:203], sent[203:]):
        transactor.send(topic, part)
    transactor.commit(topic, {})
    found = assert_all_read_alike(kafka, partition, 0, len(sent) + 1)
    assert [(0, each.key, each.value, each.headers) for each in found] == sent


def test_one_record_too_large_among_many_fails_the_flush(ours, topic):
    make(ours, topic, max_message_bytes=2000)
    sent = plain(*[b"small"] * 50, random.Random(0).randbytes(3000), b"small")
    (writer := ours.writer()).send(topic, sent)
    with pytest.raises(FatalError, match="too large"):
        writer.flush()


def test_keys_choose_the_partitions_that_librdkafka_does(kafka, ours, topic):
    places = []
    for client in CLIENTS:
        partitions = make(ours, f"{topic}.{client}", 5)
        with ExitStack() as stack:
            writer = stack.enter_context(closing(connect_to(kafka.bootstrap, client))).writer()
            writer.send(partitions[0].topic, [(None, b"%d" % n, b"", None) for n in range(200)])
            writer.flush()
        places.append({each.key: each.partition for each in read_all(ours, partitions)})
    assert places[0] == places[1]


def batch_of(texts, offset, magic=2, codec=0):
    builder = MemoryRecordsBuilder(magic, codec, 2**30, offset if magic < 2 else 0)
    for text in texts:
        builder.append(5, None, text)
    builder.close()
    return struct.pack(">q", offset) + bytes(builder.buffer())[8:]


def test_old_formats_are_left_to_the_library_and_the_rest_follows(monkeypatch):
    monkeypatch.setattr(fetches, "FetchResponse", SimpleNamespace)
    old, new, found = batch_of([b"a", b"b"], 0, magic=1), batch_of([b"c", b"d"], 2), []
    for first, data in [(0, old + new), (3, new + old[:-1])]:
        fetched = SimpleNamespace(records=data, aborted_transactions=None)
        fetches.wrap(SimpleNamespace(responses=[SimpleNamespace(partitions=[fetched])]))
        polled = [record for batch in MemoryRecords(fetched.records) for record in batch]
        found += [(values(run), end) for run, end in fetches.unwrap(PARTITION, polled, first)]
    assert found == [([b"a", b"b"], 2), ([b"d"], 4)]


@pytest.mark.parametrize(
    ("damaged", "cause"),
    [
        (batch_of([b"c", b"d"], 2)[:-1] + b"\1", "checksum"),
        (batch_of([bytes(5000), b"d"], 2, codec=1), "unpacks to over"),
        (batch_of([bytes(5000), b"d"], 2, codec=4), "unpacks to over"),
    ],
    ids=["checksum", "gzip", "zstd"],
)
def test_a_batch_that_cannot_be_read_is_named_after_those_before_it(monkeypatch, damaged, cause):
    monkeypatch.setattr(batches, "MAX_BATCH_BYTES", 1000)
    runs = batches.read_runs(PARTITION, batch_of([b"a", b"b"], 0) + damaged, [], 0)
    assert values(next(runs).records) == [b"a", b"b"]
    with pytest.raises(UndecodableError, match=cause) as caught:
        next(runs)
    assert (caught.value.offset, caught.value.next_offset) == (2, 4)
