"""What the tests of the clients share."""

import time
from contextlib import suppress
from pathlib import Path

from stream_logreg.config.connection import ConnectionSettings
from stream_logreg.kafka.connect import connect
from stream_logreg.kafka.protocol import Partition

PATIENCE_S = 30


def connect_to(brokers, client, **settings):
    return connect(ConnectionSettings(brokers=brokers, client=client, **settings))


def make(cluster, topic, partitions=1, **config):
    """Create a topic, and return its partitions. Underscores in a setting's name mean dots."""
    dotted = {name.replace("_", "."): str(value) for name, value in config.items()}
    cluster.create(topic, partitions, cluster.broker_count(), dotted)
    return [Partition(topic, number) for number in range(partitions)]


def plain(*values, partition=0):
    return [(partition, None, value, None) for value in values]


def write(cluster, topic, messages):
    writer = cluster.writer()
    writer.send(topic, messages)
    writer.flush()
    writer.close()


def read_until(reader, ends):
    records = []
    deadline = time.monotonic() + PATIENCE_S
    while any(reader.position(partition) < end for partition, end in ends.items()):
        assert time.monotonic() < deadline, f"the reader did not reach {ends}"
        for run in reader.poll(0.05).values():
            records += run
    return records


def read_all(cluster, partitions):
    reader = cluster.reader(cluster.start_offsets(partitions))
    records = read_until(reader, cluster.end_offsets(partitions))
    reader.close()
    return records


def await_end(cluster, partition, offset):
    """Markers are written after the commit returns."""
    eventually(lambda: cluster.end_offsets([partition])[partition] >= offset)


def values(records):
    return [record.value for record in records]


def eventually(condition, patience_s=PATIENCE_S):
    deadline = time.monotonic() + patience_s
    while not condition():
        assert time.monotonic() < deadline, "the condition did not come true"
        time.sleep(0.02)


def threads_and_files():
    """Those of this process, native threads included. Linux only."""
    found = set()
    for task in list(Path("/proc/self/task").iterdir()):
        with suppress(OSError):
            found.add((task.name, (task / "comm").read_text()))
    for descriptor in list(Path("/proc/self/fd").iterdir()):
        with suppress(OSError):
            found.add((descriptor.name, str(descriptor.readlink())))
    return found
