"""Brokers that are older or stricter than the one that most tests use."""

from contextlib import closing
from unittest.mock import Mock
from uuid import UUID

import pytest

from deploy.broker import OLDEST_VERSION
from stream_logreg.errors import FatalError, UnavailableError
from stream_logreg.kafka import cluster as clusters
from stream_logreg.kafka.failures import ClientError
from stream_logreg.kafka.protocol import RefusedConfigError, Topic
from stream_logreg.log import topics
from stream_logreg.log.address import Address
from stream_logreg.store.provenance import NO_TOPIC_ID
from tests.harness import Site
from tests.kafka.support import connect_to
from tests.simulation.memory import MemoryCluster, MemoryKafka
from tests.support import model_of, stream

EVENTS = stream(100)


@pytest.mark.exhaustive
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


def test_a_topic_is_made_without_the_optional_setting_that_is_refused(
    real, topic, monkeypatch, caplog
):
    monkeypatch.setattr(topics, "_SEGMENT", {"segment.bytes": "1"})
    topics.ensure_state_topic(real, Address(topic))
    config = real.config(f"{topic}.state")
    assert (config["retention.ms"], config["segment.bytes"]) == ("-1", str(2**30))
    assert "refused segment.bytes=1 for" in caplog.text


def test_a_topic_is_never_made_without_a_required_setting(real, topic):
    with pytest.raises(RefusedConfigError, match=r"the topic needs retention\.ms=-2"):
        topics.ensure_topic(real, topic, 1, {"retention.ms": "-2"}, {"segment.ms": "60000"})
    assert real.describe([topic]) == {}


def test_a_policy_that_refuses_the_trial_run_judges_only_the_real_request(real, topic, monkeypatch):
    create = real._create

    def police(name, shape, config, dry):
        create(name, shape, config, dry)  # as in Kafka, too few brokers are reported first
        if "cleanup.policy" not in config:
            raise ClientError("cleanup.policy must be given", 44)

    monkeypatch.setattr(real, "_create", police)
    assert topics.ensure_state_topic(real, Address(topic)).replicas == 1


class Managed(MemoryCluster):
    """Three brokers, whose policy keeps some settings as they are."""

    def __init__(self, fixed):
        super().__init__(MemoryKafka())
        self.fixed = fixed

    def can_place(self, topic, replicas):
        return True

    def create(self, topic, partitions, replicas, config):
        self._police(config)
        super().create(topic, partitions, replicas, self.fixed | config)
        self.kafka.topics[topic] = self.kafka.topics[topic]._replace(replicas=replicas)

    def set_config(self, topic, config):
        self._police(config)
        super().set_config(topic, config)

    def _police(self, config):
        if config.keys() & self.fixed.keys():
            raise RefusedConfigError("the broker's policy forbids it")


def test_a_refused_setting_whose_default_is_safe_is_left_out():
    cluster = Managed({"min.insync.replicas": "2", "segment.bytes": "1000000"})
    topics.ensure_state_topic(cluster, Address("m"))
    assert cluster.config("m.state")["unclean.leader.election.enable"] == "false"


def test_a_retention_that_is_not_reported_is_not_trusted():
    cluster = MemoryKafka().connect()
    cluster.config = lambda _: {"cleanup.policy": "delete", "retention.ms": "-1"}
    with pytest.raises(FatalError, match=r"has retention\.bytes=\(not reported\)"):
        topics.ensure_state_topic(cluster, Address("m"))


@pytest.mark.parametrize("may_alter", [True, False])
@pytest.mark.parametrize(
    "fixed", [{"min.insync.replicas": "1"}, {"unclean.leader.election.enable": "true"}]
)
def test_no_model_is_started_where_a_policy_keeps_its_topic_unsafe(fixed, may_alter, caplog):
    cluster = Managed(fixed)
    if not may_alter:
        cluster.set_config = Mock(side_effect=FatalError("permission denied on the topic"))
    for _ in range(2):  # as a supervisor would start it again
        with pytest.raises(FatalError, match=f"could lose the model.*{min(fixed)}"):
            topics.ensure_state_topic(cluster, Address("m"))
    cluster.kafka.append("m.state", [(0, None, b"a model", None)])
    topics.ensure_state_topic(cluster, Address("m"))
    assert "could lose the model" in caplog.text


def test_a_topic_that_gains_an_id_is_the_same_topic(kafka, topic, monkeypatch):
    assert clusters.spell_topic_id(UUID(int=0)) == NO_TOPIC_ID
    site = Site(kafka, topic)
    site.produce(EVENTS[:50])
    with monkeypatch.context() as old_protocol:
        spell = "stream_logreg.kafka.kafka_python.cluster.spell_topic_id"
        old_protocol.setattr(spell, lambda _: NO_TOPIC_ID)
        site.learn_all()
    site.produce(EVENTS[50:])
    assert site.cli("skip").status == 0
    assert site.learn_all()["fingerprint"] == model_of(EVENTS)

    site.delete(topic)
    site.create(topic)
    assert "deleted and made again" in site.run_to_end().err


def test_a_running_model_starts_again_to_save_an_id_but_not_to_lose_one():
    cluster = MemoryKafka().connect()
    cluster.create("t", 1, 1, {})
    with_id, without = cluster.describe(["t"]), {"t": Topic(NO_TOPIC_ID, 1)}
    with pytest.raises(UnavailableError, match="gained an id"):
        topics.require_unchanged(cluster, without)
    cluster.kafka.topics |= without  # a broker that is not upgraded yet
    topics.require_unchanged(cluster, with_id)
    cluster.kafka.topics.clear()  # one that has only just started
    with pytest.raises(UnavailableError, match="does not list"):
        topics.require_unchanged(cluster, with_id)
