"""What needs an operator stops the service with its cause, and the named command resolves it."""

import re
import shlex

import pytest
from confluent_kafka import TopicPartition
from confluent_kafka.admin import ConfigResource, NewPartitions

from stream_logreg.errors import FatalError
from stream_logreg.log import reader
from tests.admin.support import in_a_thread
from tests.harness import Site, cli, wait_for
from tests.support import PLAIN_SGD, model_of, stream, write_events

EVENTS = stream(100)


@pytest.fixture
def site(kafka, topic, client):
    """Its model has learned the first 50 events."""
    site = Site(kafka, topic, client)
    site.produce(EVENTS[:50])
    site.learn_all()
    return site


def test_lost_input_is_skipped_only_when_told(site):
    site.produce(EVENTS[50:])
    for future in site.admin.delete_records([TopicPartition(site.topic, 0, 75)]).values():
        future.result()
    for _ in range(2):
        result = site.run_to_end()
        assert result.status == 1
        assert "offsets 50 to 74" in result.err
        [named] = re.findall(r"`stream-logreg (skip .*?)`", result.err)
    assert "from offset 50 to 75" in cli(*shlex.split(named)).out
    assert site.learn_all()["fingerprint"] == model_of(EVENTS[:50] + EVENTS[75:])


def test_skip_passes_over_a_named_offset(site):
    site.produce(EVENTS[50:])
    assert site.cli("skip", "--past", f"{site.topic}:0:100").status == 1
    assert site.cli("skip", "--past", f"{site.topic}:0:50").status == 0
    assert site.learn_all()["fingerprint"] == model_of(EVENTS[:50] + EVENTS[51:])


def test_an_input_topic_that_is_made_again_under_a_running_service(site):
    with in_a_thread(site) as service:
        site.delete(site.topic)
        site.create(site.topic)
        site.produce(EVENTS)
        assert isinstance(service.exception(90), FatalError)
    result = site.run_to_end()
    assert "deleted and made again" in result.err
    assert site.inspect()["step"] == 50
    assert site.cli("skip").status == 0
    assert site.learn_all()["fingerprint"] == model_of(EVENTS[:50] + EVENTS)


def test_new_partitions_are_read_from_their_start(site):
    with in_a_thread(site):
        site.admin.create_partitions([NewPartitions(site.topic, 2)])[site.topic].result()
        site.produce(EVENTS[50:], partition=1)
        site.predictions(100)
    assert site.inspect()["fingerprint"] == model_of(EVENTS)


def test_a_deleted_state_topic_is_no_fresh_start(site, tmp_path):
    site.inspect("--save", tmp_path / "backup")
    with in_a_thread(site) as service:
        site.delete(f"{site.topic}.state")
        assert isinstance(service.exception(90), FatalError)
    site.produce(EVENTS[50:])
    result = site.run_to_end()
    assert result.status == 1
    assert "state was deleted" in result.err
    assert site.cli("reset", "--load", tmp_path / "backup").status == 0
    assert site.learn_all()["fingerprint"] == model_of(EVENTS)


def test_a_restart_with_another_optimizer_names_the_setting(site):
    result = site.run_to_end("--optimizer", "adagrad")
    assert result.status == 2
    assert "--optimizer is auto in the model, but adagrad here" in result.err
    assert site.cli("reset", "--optimizer", "adagrad").status == 0
    site.produce(EVENTS[50:])
    after = site.learn_all("--optimizer", "adagrad")
    assert after["fingerprint"] == model_of(EVENTS[50:], optimizer="adagrad")


@pytest.mark.parametrize(
    "config", [{"retention.ms": 1000}, {"retention.ms": -1, "cleanup.policy": "compact"}], ids=str
)
def test_a_state_topic_that_could_lose_the_model_is_refused(kafka, topic, config):
    site = Site(kafka, topic)
    site.create(f"{topic}.state", config=config)
    result = site.run_to_end()
    assert result.status == 1
    assert "kafka-configs.sh" in result.err


def test_a_model_file_starts_a_live_model_once(kafka, topic, tmp_path):
    site, model = Site(kafka, topic), tmp_path / "model"
    cli("replay", write_events(tmp_path / "events", EVENTS[:50]), "--save", model, *PLAIN_SGD)
    for part in (EVENTS[50:75], EVENTS[75:]):
        site.produce(part)
        site.learn_all("--load", model, "--save", tmp_path / "later")
    expected = model_of(EVENTS, learning_rate=0.01, scale=False)
    assert cli("inspect", tmp_path / "later", "--json").json["fingerprint"] == expected


def test_a_model_from_a_replay_carries_on_where_that_ended(kafka, topic, tmp_path):
    site = Site(kafka, topic)
    site.produce(EVENTS[:50])
    site.cli("replay", "--save", tmp_path / "model")
    site.produce(EVENTS[50:])
    assert site.learn_all("--load", tmp_path / "model")["fingerprint"] == model_of(EVENTS)


def test_a_deleted_output_topic_is_made_again_only_when_told(site):
    site.delete(f"{site.topic}.predictions")
    assert "what was published there is lost" in site.run_to_end().err
    assert site.cli("skip").status == 0
    site.produce(EVENTS[50:])
    assert site.learn_all()["fingerprint"] == model_of(EVENTS)


def test_inspect_waits_for_a_transaction_that_hides_later_commits(site, tmp_path, monkeypatch):
    with in_a_thread(site):
        other = site.producer(**{"transactional.id": f"{site.topic}-other"})
        other.init_transactions()
        other.begin_transaction()
        site.produce([b"another program's"], f"{site.topic}.state", other)
        site.produce(EVENTS[50:])
        site.predictions(100)

        monkeypatch.setattr(reader, "OPEN_TRANSACTION_S", 0.5)
        result = site.cli("inspect", "--save", tmp_path / "model")
        assert (result.status, (tmp_path / "model").exists()) == (1, False)
        assert "a transaction has been open" in result.err
        monkeypatch.undo()
        other.abort_transaction()
        assert site.inspect()["step"] == 100


def config_of(site, topic):
    resource = ConfigResource("topic", topic)
    found = site.admin.describe_configs([resource])[resource].result()
    return {name: entry.value for name, entry in found.items()}


def test_a_state_topic_that_allows_unclean_elections_is_put_right(kafka, topic, client):
    site, unclean = Site(kafka, topic, client), "unclean.leader.election.enable"
    site.create(f"{topic}.state", config={"retention.ms": -1, unclean: "true"})
    site.learn_all()
    assert config_of(site, f"{topic}.state")[unclean] == "false"


@pytest.mark.exhaustive
@pytest.mark.parametrize("ending", ["stop", "kill"])
def test_a_first_start_with_a_broker_down_makes_a_safe_state_topic(private_kafka, client, ending):
    kafka = private_kafka(nodes=3, properties={"unclean.leader.election.enable": "true"})
    site = Site(kafka, "new", client, replicas=3)
    getattr(kafka, ending)(2)
    wait_for(lambda: len(site.admin.list_topics(timeout=30).brokers) == 2, "the broker to go")
    with site.start() as service:
        service.await_log("learning from|too few brokers")
        kafka.start(2)
        service.await_role("learner")
    [state] = site.admin.list_topics(timeout=30).topics["new.state"].partitions.values()
    config = config_of(site, "new.state")
    assert (len(state.replicas), config["min.insync.replicas"]) == (3, "2")
    assert config["unclean.leader.election.enable"] == "false"

    weak = Site(kafka, "weak", client, replicas=3)
    weak.create("weak.state", replicas=2, config={"retention.ms": -1, "min.insync.replicas": 1})
    result = weak.run_to_end()
    assert result.status == 0
    assert "kafka-reassign-partitions.sh" in result.err
