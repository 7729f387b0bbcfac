"""The ACLs in docs/deploying.md are enough, with nothing to spare, and logs give nothing away."""

import json
import re
from contextlib import closing

import pytest
from kafka.admin import (
    ACL,
    ACLOperation,
    ACLPermissionType,
    ACLResourcePatternType,
    KafkaAdminClient,
    ResourcePattern,
    ResourceType,
)

from deploy.broker import LocalKafka
from tests.harness import Process, Site, cli, wait_for
from tests.operations.support import ROOT
from tests.support import stream

_ROW = r"^\| `(run|serve)` \| (\w+) \| `(\S+)` \| (\w+) \| ([\w, ]+) \|"
GRANTS = [
    (user, (resource, name, pattern, operation))
    for user, resource, name, pattern, operations in re.findall(
        _ROW, (ROOT / "docs/deploying.md").read_text(), re.M
    )
    for operation in operations.split(", ")
]
RUN, SERVE = ([grant for user, grant in GRANTS if user == each] for each in ("run", "serve"))

# Their names fill enough of the state log for a snapshot, after which it is trimmed.
WORDY = [
    {"features": {"tags": [f"{number}/{tag}".ljust(150, "-") for tag in range(20)]}, "label": 1}
    for number in range(100)
]


@pytest.fixture(scope="module")
def guarded(kafka_tools, tmp_path_factory):
    options = {"listeners": ["sasl_plaintext"], "acls": True}
    with LocalKafka(tmp_path_factory.mktemp("kafka"), **options) as broker:
        yield broker


@pytest.fixture(autouse=True)
def password(monkeypatch):
    monkeypatch.setenv("STREAM_LOGREG_SASL_PASSWORD", LocalKafka.PASSWORD)


def login(broker, client):
    secured = ["--sasl", "plain", "--sasl-username", broker.USER, "--sasl-without-tls"]
    return ["--brokers", broker.address("sasl_plaintext"), "--client", client, *secured]


def allow(broker, grants, **names):
    def constant(word):
        return re.sub(r"\B(?=[A-Z])", "_", word).upper()

    acls = [
        ACL(
            f"User:{broker.USER}",
            "*",
            ACLOperation[constant(operation)],
            ACLPermissionType.ALLOW,
            ResourcePattern(
                ResourceType[constant(resource)],
                re.sub("[A-Z]+", lambda word: names[word[0]], name),
                ACLResourcePatternType[constant(pattern)],
            ),
        )
        for resource, name, pattern, operation in grants
    ]
    with closing(KafkaAdminClient(bootstrap_servers=broker.bootstrap)) as admin:
        assert not admin.create_acls(acls)["failed"]
        wait_for(lambda: all(admin.describe_acls(acl)[0] for acl in acls), "the ACLs")


def learn(site, connection, name, *flags):
    """Two runs, which between them predict, reject, restore and trim. The last or failed result."""
    run = ["run", *connection, "--topic", site.topic, "--name", name, "--history", "1KB", *flags]
    for copy in "ab":
        renamed = json.loads(json.dumps(WORDY).replace("/", copy * 2))
        site.produce([*stream(10), b"not JSON", *renamed * (1 + (copy == "b"))], partition=0)
        result = cli(*run, "--until-end", "--listen", "127.0.0.1:0")
        if result.status:
            break
    return result


@pytest.mark.parametrize(
    ("client", "shard"),
    [
        ("kafka-python", None),
        pytest.param("librdkafka", None, marks=pytest.mark.exhaustive),
        ("librdkafka", "0/2"),
    ],
)
def test_the_rows_of_run_are_enough_for_it_and_for_an_operator(guarded, client, topic, shard):
    site, connection = Site(guarded, topic, partitions=2), login(guarded, client)
    name = f"m-{topic}"
    model = f"{name}.0" if shard else name
    allow(guarded, RUN, EVENTS=topic, NAME=name, MODEL=model)

    result = learn(site, connection, name, *["--shard", shard] * bool(shard))
    assert result.status == 0, result.err
    assert len(site.await_messages(f"{name}.predictions", 320)) == 320
    assert len(site.await_messages(f"{name}.dead-letters", 2)) == 2
    assert site.consume(f"{model}.state")[0].offset() > 0

    for command in (["replay", "--audit"], ["rollback", "--to", "320"], ["skip"], ["reset"]):
        result = cli(*command, *connection, "--name", model)
        assert result.status == 0, result.err


@pytest.mark.parametrize("withheld", RUN, ids=" ".join)
def test_run_needs_each_of_its_operations(guarded, topic, withheld):
    name = f"m-{topic}"
    grants = [grant for grant in RUN if grant != withheld]
    allow(guarded, grants, EVENTS=topic, NAME=name, MODEL=name)
    result = learn(Site(guarded, topic), login(guarded, "librdkafka"), name)
    assert result.status == 1
    assert "permission denied" in result.err


def test_a_weak_state_topic_that_it_may_not_mend_opens_with_the_cure(guarded, client, topic):
    site, unclean = Site(guarded, topic), "unclean.leader.election.enable"
    site.create(f"{topic}.state", config={"retention.ms": -1, unclean: "true"})
    allow(guarded, RUN, EVENTS=topic, NAME=topic, MODEL=topic)
    result = learn(site, login(guarded, client), topic)
    assert result.status == 0, result.err
    assert f"--add-config {unclean}=false" in result.err


def test_the_row_of_serve_reads_a_model_and_cannot_change_it(guarded, client, topic):
    site, live = Site(guarded, topic), [*login(guarded, client), "--name", topic]
    site.produce(stream(10))
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("STREAM_LOGREG_SASL_PASSWORD")
        site.learn_all()
    assert "permission denied" in cli("export", *live).err

    allow(guarded, SERVE, MODEL=topic)
    assert cli("inspect", "--json", *live).json["step"] == 10
    assert cli("export", *live).status == 0
    assert "permission denied" in cli("reset", *live).err
    with Process("serve", *live) as server:
        server.await_step(10)
        assert server.get("/predict", b'{"x": 1}')[0] == 200


def test_a_real_runs_logs_hold_no_secret_and_nothing_from_an_event(guarded, client, topic):
    site, private = Site(guarded, topic), "private"
    allow(guarded, RUN, EVENTS=topic, NAME=topic, MODEL=topic)
    good = {"id": "private-id", "features": {"private-x": 1, "y": "private-value"}, "label": 1}
    quoted_number = good | {"features": {"private-x": "31337.25"}}
    bad = [
        b"{private",
        good | {"label": private},
        good | {"weight": private},
        good | {"features": {"private-list": [1, 1e30]}},
    ]
    site.produce([good, quoted_number, *bad])

    flags = [*login(guarded, client), "--topic", topic, "--log-format", "json"]
    with Process("run", *flags) as learner:
        learner.await_step(2)
        # The dead letters show that messages about these records do quote them.
        assert private in str([letter.headers() for letter in site.dead_letters(len(bad))])
        assert learner.stop() == 0
        log = learner.log
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("STREAM_LOGREG_SASL_PASSWORD", "a-private-mistake")
        refused = cli("run", *flags, "--listen", "127.0.0.1:0")
    assert refused.status == 1

    lines = [json.loads(line) for line in (log + refused.err).splitlines()]
    assert {line["level"] for line in lines} == {"info", "warning", "error"}
    assert "rejected as bad_label" in log
    for secret in (private, "31337.25", LocalKafka.PASSWORD):
        assert secret not in log + refused.err
