"""Commits and fencing, as the protocol promises: both clients, and the simulation's log."""

import pytest

from stream_logreg.errors import UnavailableError
from tests.kafka.support import (
    await_end,
    eventually,
    make,
    plain,
    read_all,
    read_until,
    values,
    write,
)


def test_a_commit_covers_every_topic_and_the_offsets(cluster, topic):
    source, unread = make(cluster, topic, 2)
    outputs = make(cluster, f"{topic}.a") + make(cluster, f"{topic}.b")
    transactor = cluster.fence(topic)
    for step in range(1, 4):
        for output in outputs:
            transactor.send(output.topic, plain(b"%d" % step))
        transactor.commit(topic, {source: step})

    for output in outputs:
        await_end(cluster, output, 6)
        assert values(read_all(cluster, [output])) == [b"1", b"2", b"3"]
    eventually(lambda: cluster.group_offsets(topic, [source, unread]) == {source: 3})


def test_a_commit_may_lack_messages_or_offsets(cluster, topic):
    [partition] = make(cluster, topic)
    transactor = cluster.fence(topic)
    transactor.commit(topic, {})
    transactor.send(topic, [])
    transactor.commit(topic, {partition: 7})
    transactor.send(topic, plain(b"v"))
    transactor.commit(topic, {})

    await_end(cluster, partition, 2)
    assert values(read_all(cluster, [partition])) == [b"v"]
    eventually(lambda: cluster.group_offsets(topic, [partition]) == {partition: 7})


def test_an_open_transaction_holds_readers_back(cluster, topic):
    [partition] = make(cluster, topic)
    write(cluster, topic, plain(b"before"))
    transactor = cluster.fence(topic)
    transactor.send(topic, plain(b"open"))
    transactor.flush()
    write(cluster, topic, plain(b"after"))
    reader = cluster.reader({partition: 0})

    assert cluster.end_offsets([partition]) == {partition: 1}
    assert cluster.written_offsets([partition]) == {partition: 3}
    assert values(read_until(reader, {partition: 1})) == [b"before"]
    assert (reader.poll(0.1), reader.position(partition)) == ({}, 1)

    transactor.commit(topic, {})
    assert values(read_until(reader, {partition: 4})) == [b"open", b"after"]
    assert reader.position(partition) == 4  # past the marker


@pytest.mark.parametrize("start", [0, 3, 4])
def test_a_reader_passes_an_aborted_transaction_at_the_end(cluster, topic, start):
    [partition] = make(cluster, topic)
    transactor = cluster.fence(topic)
    transactor.send(topic, plain(b"kept"))
    transactor.commit(topic, {})
    transactor.send(topic, plain(b"lost", b"lost"))
    transactor.flush()
    transactor.close()
    cluster.fence(topic)

    reader = cluster.reader({partition: start})
    assert values(read_until(reader, {partition: 5})) == [b"kept"][start:]
    assert reader.position(partition) == 5


@pytest.mark.parametrize("fenced", ["idle", "after sending", "between sends"])
@pytest.mark.parametrize("with_offsets", [False, True])
def test_a_stale_holder_can_never_commit(cluster, topic, fenced, with_offsets):
    [partition] = make(cluster, topic)
    offsets = {partition: 9} if with_offsets else {}
    stale = cluster.fence(topic)
    if fenced != "idle":
        stale.send(topic, plain(b"stale"))
        stale.flush()
    holder = cluster.fence(topic)

    def finish(*more):
        if more:
            stale.send(topic, plain(*more))
        stale.commit(topic, offsets)

    with pytest.raises(UnavailableError):
        finish() if fenced == "after sending" else finish(b"stale")
    with pytest.raises(UnavailableError):
        finish(b"again")

    # Nor have its attempts taken the id back.
    holder.send(topic, plain(b"held"))
    holder.commit(topic, {})
    await_end(cluster, partition, 2 if fenced == "idle" else 4)
    assert values(read_all(cluster, [partition])) == [b"held"]
    assert cluster.group_offsets(topic, [partition]) == {}


def test_a_writer_that_is_fenced_with_messages_in_flight_is_told_so(cluster, topic):
    """librdkafka's binding can lose that error among the messages' own, by their timing."""
    outputs = [each for name in "abc" for each in make(cluster, f"{topic}.{name}")]
    successor = cluster.fence(topic)
    for count in range(1, 40, 5):
        for output in outputs:
            successor.send(output.topic, plain(b"kept"))
        successor.commit(topic, {})
        fenced, successor = successor, cluster.fence(topic)

        def write_on(fenced=fenced, count=count):
            for output in outputs:
                fenced.send(output.topic, plain(*[b"lost"] * count))
            fenced.commit(topic, {})

        with pytest.raises(UnavailableError, match=r"(?i)fenced|epoch"):
            write_on()
        fenced.close()
