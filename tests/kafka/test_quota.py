"""A producer quota on a real broker slows the service, and is never taken for an outage."""

import random
from contextlib import ExitStack, closing
from types import SimpleNamespace

import pytest
from kafka import KafkaAdminClient
from kafka.protocol.admin import AlterClientQuotasRequest

from stream_logreg.kafka import pace as pacing
from tests.conftest import CLIENTS
from tests.harness import Site, wait_for
from tests.support import model_of

QUOTA_BYTES = 256 << 10


def limit(broker, client_id):
    entry = [("client-id", client_id)], [("producer_byte_rate", float(QUOTA_BYTES), False)]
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
    assert shares == [1, 1 / 4, 1 / 4, 1 / 16, 1 / 64, 1 / 32, 1]
