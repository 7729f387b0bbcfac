"""Brokers that stop, freeze or die. Calls that must wait out a deadline do so side by side."""

import gc
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from functools import partial
from pathlib import Path

import pytest

from deploy.broker import LocalKafka
from stream_logreg.errors import UnavailableError
from stream_logreg.kafka.handle import DEADLINE_S
from stream_logreg.kafka.protocol import Partition
from tests.conftest import CLIENTS
from tests.kafka.support import (
    await_end,
    connect_to,
    eventually,
    make,
    plain,
    read_all,
    read_until,
    threads_and_files,
    values,
    write,
)

SLACK_S = 4  # for a busy machine


@pytest.fixture(scope="module")
def fragile(kafka_tools, tmp_path_factory):
    with LocalKafka(tmp_path_factory.mktemp("kafka"), listeners=["tls"]) as broker:
        yield broker


@pytest.fixture
def no_leaks():
    """With the collector off, since it would hide a socket that nobody closed."""
    if not Path("/proc/self").exists():
        pytest.skip("counting threads and files needs /proc")
    gc.disable()
    before = threads_and_files()
    try:
        yield before
        await_release(before)
    finally:
        gc.enable()


def await_release(before):
    with suppress(AssertionError):
        eventually(lambda: threads_and_files() <= before, DEADLINE_S)
    assert threads_and_files() - before == set()


def blocking_calls(broker, client, topic):
    """Every kind of call that waits for a broker, each with a connection of its own to close."""
    partition = Partition(topic, 0)
    tls = {"tls_ca": str(broker.certificates.ca)}
    calls = {
        "connect": (lambda: connect_to(broker.bootstrap, client), lambda: None),
        "connect by TLS": (lambda: connect_to(broker.address("tls"), client, **tls), lambda: None),
    }
    asking = {
        "describe": lambda cluster: cluster.describe([topic]),
        "config": lambda cluster: cluster.config(topic),
        "create": lambda cluster: cluster.create(topic, 1, 1, {}),
        "end offsets": lambda cluster: cluster.end_offsets([partition]),
        "group offsets": lambda cluster: cluster.group_offsets(topic, [partition]),
        "trim": lambda cluster: cluster.trim(partition, 1),
        "fence": lambda cluster: cluster.fence(topic),
    }
    committing = {
        "commit messages": lambda t: (t.send(topic, plain(b"more")), t.commit(topic, {})),
        "commit offsets": lambda t: t.commit(topic, {partition: 1}),
        "commit": lambda t: t.commit(topic, {}),
    }
    for name, call in (asking | committing).items():
        subject = cluster = connect_to(broker.bootstrap, client)
        make(cluster, topic)
        if name in committing:
            subject = cluster.fence(f"{topic} {name}")
            subject.send(topic, plain(b"open"))
            subject.flush()
        calls[name] = (partial(call, subject), cluster.close)
    cluster.reader({partition: 0}).poll(0.01)  # a waiting fetch must not hold up closing
    return {f"{client}: {name}": call for name, call in calls.items()}


def outcome(call, close):
    started = time.monotonic()
    try:
        call()
    except UnavailableError:
        failed = time.monotonic()
        close()
        close()
        late = failed - started > DEADLINE_S + SLACK_S or time.monotonic() - failed > SLACK_S
        return "late" if late else "failed in time"
    close()
    return "returned"


@pytest.mark.parametrize("fault", ["freeze", pytest.param("kill", marks=pytest.mark.exhaustive)])
def test_every_call_has_a_deadline_and_leaves_nothing_behind(fragile, topic, fault, no_leaks):
    fragile.start()
    calls = {}
    for client in CLIENTS:
        calls |= blocking_calls(fragile, client, f"{topic}.{client}")
    getattr(fragile, fault)()
    try:
        with ThreadPoolExecutor(len(calls)) as pool:
            outcomes = dict(
                zip(calls, pool.map(lambda c: outcome(*c), calls.values()), strict=True)
            )
        assert outcomes == dict.fromkeys(calls, "failed in time")
        await_release(no_leaks)
    finally:
        if fault == "freeze":
            fragile.thaw()


def test_a_stopped_broker_is_named_at_once(client, no_leaks):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unused.getsockname()[1]}"
        started = time.monotonic()
        for _ in range(3):
            with pytest.raises(UnavailableError, match=f"(?i){address}.*connection refused"):
                connect_to(address, client)
        assert time.monotonic() - started < DEADLINE_S


def test_one_good_address_is_enough(kafka, client):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        addresses = f"127.0.0.1:{unused.getsockname()[1]},{kafka.bootstrap}"
        for _ in range(4):
            with closing(connect_to(addresses, client)) as cluster:
                assert cluster.broker_count() == 1


def test_closing_the_cluster_closes_what_it_made(kafka, client, topic, no_leaks):
    cluster = connect_to(kafka.bootstrap, client)
    [partition] = make(cluster, topic)
    reader, writer, transactor = (
        cluster.reader({partition: 0}),
        cluster.writer(),
        cluster.fence(topic),
    )
    cluster.close()
    for call in (
        cluster.broker_count,
        cluster.writer,
        lambda: reader.poll(0),
        lambda: writer.send(topic, plain(b"v")),
        lambda: transactor.commit(topic, {}),
    ):
        with pytest.raises(UnavailableError, match="closed"):
            call()


def test_nothing_but_create_makes_a_topic(kafka, client, topic):
    hurried = ("max.block.ms=500",) if client == "kafka-python" else ()
    with closing(connect_to(kafka.bootstrap, client, client_property=hurried)) as cluster:
        with pytest.raises(UnavailableError, match=f"{topic} does not exist"):
            cluster.reader({Partition(topic, 0): 0})
        with pytest.raises(UnavailableError, match=topic):
            write(cluster, topic, plain(b"v"))
        assert cluster.describe([topic]) == {}


def test_an_abandoned_transaction_ends_and_cannot_be_continued(kafka, client, topic):
    short = ("transaction.timeout.ms=1000",)
    short += ("socket.timeout.ms=1000",) if client == "librdkafka" else ()
    with closing(connect_to(kafka.bootstrap, client, client_property=short)) as cluster:
        [partition] = make(cluster, topic)
        transactor = cluster.fence(topic)
        transactor.send(topic, plain(b"first half"))
        transactor.flush()
        await_end(cluster, partition, 2)

        def finish():
            transactor.send(topic, plain(b"second half"))
            transactor.commit(topic, {})

        for _ in range(2):  # the client may have taken a new epoch in between
            with pytest.raises(UnavailableError):
                finish()
        assert read_all(cluster, [partition]) == []


STUCK = """
import sys, threading, time
from tests.kafka.support import connect_to
threading.Thread(target=connect_to, args=sys.argv[1:], daemon=True).start()
time.sleep(1)
"""


def test_a_process_exits_while_a_call_is_stuck(client):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        command = [sys.executable, "-c", STUCK, f"127.0.0.1:{silent.getsockname()[1]}", client]
        root = Path(__file__).parents[2]
        done = subprocess.run(command, cwd=root, capture_output=True, timeout=DEADLINE_S - 1)
    assert (done.returncode, done.stderr) == (0, b"")


@pytest.mark.exhaustive
def test_a_reader_carries_on_after_a_restart(private_kafka, client, topic):
    broker = private_kafka()
    with closing(connect_to(broker.bootstrap, client)) as cluster:
        [partition] = make(cluster, topic)
        write(cluster, topic, plain(b"before"))
        reader = cluster.reader({partition: 0})
        assert values(read_until(reader, {partition: 1})) == [b"before"]
        broker.stop()
        assert reader.poll(1) == {}
        broker.start()
        write(cluster, topic, plain(b"after"))
        assert values(read_until(reader, {partition: 2})) == [b"after"]


@pytest.mark.exhaustive
def test_three_brokers_outlive_the_loss_of_each(private_kafka, client, topic):
    brokers = private_kafka(nodes=3)
    with closing(connect_to(brokers.bootstrap, client)) as cluster:
        partitions = make(cluster, topic, 3, min_insync_replicas=2)

    def commits(value):
        with suppress(UnavailableError), closing(connect_to(brokers.bootstrap, client)) as cluster:
            transactor = cluster.fence(topic)
            transactor.send(topic, [(p.number, None, value, None) for p in partitions])
            transactor.commit(topic, {partitions[0]: 1})
            return True
        return False

    def stored():
        with closing(connect_to(brokers.bootstrap, client)) as cluster:
            return {(record.partition, record.value) for record in read_all(cluster, partitions)}

    for node in brokers.nodes:
        brokers.kill(node)
        eventually(lambda node=node: commits(b"%d" % node), 60)
        brokers.start(node)
    eventually(lambda: stored() == {(p, b"%d" % node) for p in range(3) for node in range(3)})
