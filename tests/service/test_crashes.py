"""Exactly once on a real broker, with real signals."""

import random
import signal
import threading
import time
from contextlib import contextmanager

import pytest

from tests.conftest import CLIENTS, VERSIONS
from tests.harness import Site, wait_for
from tests.support import fingerprint_of, learn, stream

LONG = pytest.mark.exhaustive


@contextmanager
def flowing(site):
    """Keeps events coming, every twentieth a bad one, and gives the list of all that were sent."""
    sent, done = [], threading.Event()

    def produce():
        producer = site.producer()
        while not done.wait(0.03):
            events = [*stream(19, seed=len(sent), first=len(sent)), b"bad"]
            site.produce(events, producer=producer)
            sent.extend(events)

    thread = threading.Thread(target=produce)
    thread.start()
    try:
        yield sent
    finally:
        done.set()
        thread.join()


def await_progress(service):
    learned = service.metric("learned_total")
    wait_for(lambda: service.metric("learned_total") > learned, "more to be learned")


def assert_unbroken(site, events):
    pipeline, expected, rejections = learn(events)
    assert site.learn_all()["fingerprint"] == fingerprint_of(pipeline)
    fields = ["id", "probability", "step", "offset"]
    assert [[each[field] for field in fields] for each in site.predictions(len(expected))] == [
        [getattr(each, field) for field in fields] for each in expected
    ]
    assert [
        int(dict(each.headers())["source_offset"]) for each in site.dead_letters(len(rejections))
    ] == [each.record.offset for each in rejections]


def kill_repeatedly(site, kills, history="1MB"):
    rng = random.Random(kills)
    for kill in range(kills):
        with site.start("--history", history) as service:
            # Most kills land among commits, and the rest anywhere in the recovery before them.
            if not kill:
                service.await_step(1)
            service.await_log("learning from" if rng.random() < 0.8 else "metrics are at")
            time.sleep(rng.uniform(0, 1))


@pytest.mark.parametrize("kills", [2, pytest.param(25, marks=LONG)])
@pytest.mark.parametrize("version", VERSIONS)
@pytest.mark.parametrize("client", CLIENTS)
def test_kill_9(kafka_of, version, topic, client, kills):
    site = Site(kafka_of(version), topic, client)
    with flowing(site) as events:
        kill_repeatedly(site, kills)
    assert site.inspect()["step"] > 0
    assert_unbroken(site, events)


def test_a_frozen_twin_wakes_to_find_itself_a_standby(kafka, topic, client):
    site = Site(kafka, topic, client)
    patient = ["--takeover-after", "3s"]
    with flowing(site) as events, site.start(*patient) as first:
        await_progress(first)
        with site.start(*patient) as second:
            second.await_role("standby")
            first.popen.send_signal(signal.SIGSTOP)
            await_progress(second)
            first.popen.send_signal(signal.SIGCONT)
            first.await_role("standby")
            assert "SystemError" not in first.log
            assert "|FATAL|" not in first.log
            await_progress(second)
    assert_unbroken(site, events)


def test_a_clean_stop_hands_over_at_once(kafka, topic, client):
    site = Site(kafka, topic, client)
    never = ["--takeover-after", "1h"]
    with flowing(site) as events, site.start(*never) as first:
        await_progress(first)
        with site.start(*never) as second:
            second.await_role("standby")
            assert second.get("/readyz")[0] == 200
            assert second.metric("learned_total") == 0
            assert first.stop() == 0
            await_progress(second)
            assert second.stop() == 0
    assert_unbroken(site, events)


@pytest.mark.parametrize("client", ["kafka-python", pytest.param("librdkafka", marks=LONG)])
def test_a_broker_restart_with_a_twin_and_a_sigterm_during_recovery(private_kafka, topic, client):
    kafka = private_kafka()
    site, events = Site(kafka, topic, client), [*stream(2000), b"bad", *stream(2000, 1, 2000)]
    site.produce(events[:2500])
    with site.start() as first, site.start() as second:
        first.await_step(2499)
        second.await_step(2499)
        kafka.kill()
        first.await_role("restoring")
        second.await_role("restoring")
        assert (first.get("/livez")[0], first.get("/readyz")[0]) == (200, 503)
        assert second.stop() == 0
        kafka.start()
        with site.start() as third:
            site.produce(events[2500:])
            first.await_step(4000)
            third.await_step(4000)
    assert_unbroken(site, events)


@LONG
def test_a_broker_restart_among_commits(private_kafka, topic, client):
    kafka = private_kafka()
    site = Site(kafka, topic, client)
    with flowing(site) as events, site.start() as service:
        for end in (kafka.stop, kafka.kill):
            await_progress(service)
            end()
            kafka.start()
        await_progress(service)
    assert_unbroken(site, events)


@LONG
def test_the_loss_of_each_broker_of_three(private_kafka, topic, client):
    kafka = private_kafka(nodes=3)
    site = Site(kafka, topic, client, replicas=3)
    with flowing(site) as events, site.start() as service:
        await_progress(service)
        [state] = site.admin.list_topics(timeout=30).topics[f"{topic}.state"].partitions.values()
        assert len(state.replicas) == 3
        for node in kafka.nodes:
            kafka.kill(node)
            service.await_step(len(events))
            kafka.start(node)
            await_in_sync(site)
    assert_unbroken(site, events)


def await_in_sync(site):
    def in_sync():
        topics = site.admin.list_topics(timeout=30).topics.values()
        return all(len(p.isrs) == len(p.replicas) for t in topics for p in t.partitions.values())

    wait_for(in_sync, "every replica to be in sync")


@LONG
def test_leaders_move_during_a_backlog_and_no_partition_goes_silent(private_kafka, topic, client):
    kafka = private_kafka(nodes=3)
    site = Site(kafka, topic, client, partitions=6, replicas=3)
    for first in range(0, 300_000, 50_000):
        site.produce(stream(50_000, first, first))
    with site.start() as service:
        await_progress(service)
        kafka.kill(0)
        assert service.metric("step") < 300_000
        service.await_step(300_000)
    ids = [each["id"] for each in site.predictions(300_000)]
    assert len(ids) == len(set(ids)) == 300_000


def test_state_written_by_one_client_resumes_with_the_other(kafka, topic):
    site, events = Site(kafka, topic), [b"bad", *stream(90)]
    for part, client in enumerate(["kafka-python", "librdkafka", "kafka-python"]):
        site.produce(events[part * 31 : part * 31 + 31])
        site.learn_all("--client", client)
    assert_unbroken(site, events)
