"""Brokers that are older or stricter than the one that most tests use."""

from contextlib import closing

import pytest

from deploy.broker import OLDEST_VERSION
from stream_logreg.errors import FatalError, UnavailableError
from tests.harness import Site
from tests.kafka.support import connect_to
from tests.support import model_of, stream

EVENTS = stream(100)


def test_the_service_runs_on_the_oldest_release(private_kafka, topic):
    broker = private_kafka(version=OLDEST_VERSION)
    for clients in (["kafka-python", "librdkafka"], ["librdkafka", "kafka-python"]):
        site = Site(broker, f"{topic}.{clients[0]}")
        for client, events in zip(clients, (EVENTS[:50], EVENTS[50:]), strict=True):
            site.produce(events)
            model = site.learn_all("--client", client)
        assert model["fingerprint"] == model_of(EVENTS)
        assert len(site.predictions(100)) == 100


@pytest.mark.parametrize(
    ("raised", "reported"),
    [(KeyError("endpoint_type"), FatalError), (ConnectionResetError(), UnavailableError)],
)
def test_an_exception_that_is_not_kafkas_is_an_outage_only_if_it_is_the_networks(
    kafka, client, monkeypatch, raised, reported
):
    def fail():
        raise raised

    with closing(connect_to(kafka.bootstrap, client)) as cluster:
        monkeypatch.setattr(cluster, "_broker_count", fail)
        with pytest.raises(reported, match=type(raised).__name__):
            cluster.broker_count()
