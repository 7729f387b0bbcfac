"""A quota on a real broker slows the service, and is never taken for an outage."""

import random
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from types import SimpleNamespace

import pytest
from kafka import KafkaAdminClient
from kafka.protocol.admin import AlterClientQuotasRequest

from stream_logreg.kafka import fetch_quota, stream
from stream_logreg.kafka import pace as pacing
from stream_logreg.kafka.topic_range import TopicRange
from stream_logreg.log import reader
from stream_logreg.log.address import Address
from stream_logreg.log.entries import Kind
from stream_logreg.log.follower import Follower
from stream_logreg.log.reader import StateLog
from stream_logreg.log.writer import LogWriter
from tests.conftest import CLIENTS
from tests.harness import Process, Site, wait_for
from tests.kafka.support import await_end, connect_to, make, plain, values, write
from tests.support import fingerprint_of, learn, model_of, settings, write_events

QUOTA_BYTES = 256 << 10
CONSUMER_QUOTA = "consumer_byte_rate", 20_000
WINDOW_BYTES = 220_000  # the most that a broker lends at that rate


def limit(broker, client_id, quota="producer_byte_rate", rate=QUOTA_BYTES):
    entry = [("client-id", client_id)], [(quota, float(rate), False)]
    request = AlterClientQuotasRequest(entries=[entry], validate_only=False)
    with closing(KafkaAdminClient(bootstrap_servers=broker.bootstrap)) as admin:

        async def send():
            return await admin._manager.send(request)

        assert admin._manager.run(send).entries[0].error_code == 0


def clicks(count, size):
    """Every category is new and will not compress, so snapshots are large too."""
    rng = random.Random(0)
    return [
        {"id": n, "label": n % 2} | {f"c{field}": rng.randbytes(size).hex() for field in range(8)}
        for n in range(count)
    ]


@pytest.mark.parametrize(
    ("count", "size", "carrying"),
    [
        (7000, 24, []),
        pytest.param(30_000, 24, [], marks=pytest.mark.exhaustive),
        pytest.param(12_000, 200, ["--carry", "c0", "--carry", "c1"], marks=pytest.mark.exhaustive),
    ],
)
def test_the_service_slows_down_and_says_so(kafka, topic, count, size, carrying):
    """Both clients at once, since each mostly waits."""
    events, services = clicks(count, size), []
    with ExitStack() as stack:
        for client in CLIENTS:
            site = Site(kafka, f"{topic}.{client}", client)
            limit(kafka, site.topic)
            site.produce(events)
            flags = ["--until-end", "--client-property", f"client.id={site.topic}", *carrying]
            services.append((site, stack.enter_context(site.start(*flags))))
        expected = model_of(events)
        for site, service in services:
            wait_for(lambda popen=service.popen: popen.poll() is not None, "its end", 300)
            assert service.wait() == 0
            assert "slowing down" in service.log
            assert "recovering" not in service.log
            assert site.inspect()["fingerprint"] == expected
            assert len(site.predictions(count)) == count


def test_delays_shrink_transactions_and_quiet_restores_them(monkeypatch):
    clock = SimpleNamespace(monotonic=lambda: 100.0)
    monkeypatch.setattr(pacing, "time", clock)
    pace, shares = pacing.Pace(), []
    for delay_s in (0, 0.5, 0.5, 4, 1000):
        pace.note_delay(delay_s)
        shares.append(pace.share)
    for quiet_s in (30, 1e9):
        clock.monotonic = lambda quiet_s=quiet_s: 100.0 + quiet_s
        shares.append(pace.share)
    assert shares == [1, 1 / 8, 1 / 8, 1 / 32, 1 / 128, 1 / 64, 1]


def read_a_backlog(cluster, topic):
    partitions = make(cluster, topic, 2)
    sent = [random.Random(number).randbytes(100) for number in range(2400)]
    write(cluster, topic, plain(*sent[:2300]) + plain(*sent[2300:], partition=1))
    await_end(cluster, partitions[1], 100)
    batches = TopicRange(cluster, topic, settings, (None, None), None).batches()
    assert sorted(value for batch in batches for value in values(batch)) == sorted(sent)


def restore_a_model(cluster, topic, pipeline, unlimited):
    """Its writer has no quota, and so no reason to think of the reader's."""
    log = StateLog(cluster, Address(topic))
    make(cluster, log.address.state.topic)
    writer = LogWriter(Follower(log._replace(cluster=unlimited), None), "learner/1")
    writer.commit_snapshot(Kind.REPLACE, pipeline, {})
    assert WINDOW_BYTES < writer.log_bytes < 1.5 * WINDOW_BYTES
    log.await_open_transactions()
    assert fingerprint_of(Follower.at_end(log, None).replica.pipeline) == fingerprint_of(pipeline)


def test_more_than_a_broker_lends_at_once_is_read_with_no_stall(kafka, topic, monkeypatch, caplog):
    """All at once, since each waits for the quota's window to pass. That outlasts `STALL_S`."""
    for module in (stream, reader):
        monkeypatch.setattr(module, "STALL_S", 7)
    pipeline = learn(clicks(800, 32), no_derive=True)[0]
    with ThreadPoolExecutor(4) as pool, ExitStack() as stack:
        jobs = []
        for client in CLIENTS:
            unlimited = stack.enter_context(closing(connect_to(kafka.bootstrap, client)))
            for work, *more in ((read_a_backlog,), (restore_a_model, pipeline, unlimited)):
                limit(kafka, name := f"{topic}.{len(jobs)}", *CONSUMER_QUOTA)
                cluster = connect_to(
                    kafka.bootstrap, client, client_property=(f"client.id={name}",)
                )
                jobs.append(pool.submit(work, stack.enter_context(closing(cluster)), name, *more))
        for job in jobs:
            job.result(90)
    assert caplog.text.count("holding back reads") >= len(jobs)


def test_fetches_are_small_from_a_long_delay_until_all_is_calm(monkeypatch, caplog):
    clock = SimpleNamespace(monotonic=lambda: now_s)
    monkeypatch.setattr(fetch_quota, "time", clock)
    quota, seen, small = fetch_quota.FetchQuota("read topic t"), [], fetch_quota.SMALL_BYTES
    for now_s, delay_s in ((0, 0), (1, 1), (5, 10), (15, 0), (20, 0), (70, 1), (200, 0), (201, 1)):  # noqa: B007
        quota.note_delay(delay_s)
        seen.append((quota.is_throttled, quota.fetch_bytes))
        quota.note_progress()
    assert [is_throttled for is_throttled, _ in seen] == [0, 1, 1, 1, 0, 1, 0, 1]
    assert [size for _, size in seen] == [None, None, small, small, small, small, None, None]
    assert "never serves" not in caplog.text
    for now_s in range(300, 400, 5):  # noqa: B007
        quota.note_delay(5)
    assert "cannot read topic t" in caplog.text


@pytest.mark.exhaustive
def test_a_learner_its_standby_and_serve_share_a_consumer_quota(kafka, topic, client, tmp_path):
    site, events = Site(kafka, topic, client), clicks(2500, 8)
    limit(kafka, topic, *CONSUMER_QUOTA)
    assert site.cli("feed", write_events(tmp_path / "events", events)).status == 0
    flags = [*site.flags, "--client-property", f"client.id={topic}"]
    with ExitStack() as stack:
        learner = stack.enter_context(Process("run", *flags))
        learner.await_step(1)
        followers = [stack.enter_context(Process(each, *flags)) for each in ("run", "serve")]
        for each in (learner, *followers):
            wait_for(lambda each=each: each.metric("step") == len(events), "the last step", 600)
        for each in (learner, *followers):
            assert "recovering" not in each.log
            assert "taking over" not in each.log
        learner.kill()
        followers[0].await_role("learner")
    assert site.inspect()["fingerprint"] == model_of(events)
    assert len(site.predictions(len(events))) == len(events)


def test_a_call_ends_although_a_request_quota_delays_each_of_its_requests(kafka, topic):
    """Both clients at once. The quota is so small that any request exceeds it."""
    limit(kafka, topic, "request_percentage", 1e-6)

    def end_offsets(client):
        cluster = connect_to(kafka.bootstrap, client, client_property=(f"client.id={topic}",))
        with closing(cluster):
            return cluster.end_offsets(partitions)

    with closing(connect_to(kafka.bootstrap, CLIENTS[0])) as free, ThreadPoolExecutor(2) as pool:
        partitions = make(free, topic)
        assert list(pool.map(end_offsets, CLIENTS)) == [{partitions[0]: 0}] * 2
