"""TLS, logins and ACLs on a real broker. Each refusal is fatal, prompt, and names its cause."""

import os
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from functools import partial

import pytest
from kafka import KafkaAdminClient
from kafka.admin import ACL, ACLOperation, ACLPermissionType, ResourcePattern, ResourceType

from deploy.broker import LocalKafka
from deploy.broker.certificates import Certificates
from stream_logreg.errors import FatalError, UnavailableError
from stream_logreg.kafka.failures import LOGIN_REFUSALS, ClientError
from tests.conftest import CLIENTS
from tests.kafka.issuer import Issuer, rotating
from tests.kafka.support import (
    await_end,
    connect_to,
    eventually,
    make,
    plain,
    read_all,
    read_until,
    values,
    write,
)

MECHANISMS = ["plain", "scram-sha-256", "scram-sha-512"]


@pytest.fixture(scope="module")
def secured(kafka_tools, tmp_path_factory):
    listeners = ["tls", "mtls", "sasl_tls", "sasl_plaintext"]
    with LocalKafka(tmp_path_factory.mktemp("kafka"), listeners=listeners, acls=True) as broker:
        yield broker


@pytest.fixture(scope="module")
def stranger(tmp_path_factory):
    """Certificates from an authority that the broker has never heard of."""
    certificates = Certificates(tmp_path_factory.mktemp("stranger"))
    certificates.make()
    return certificates


@pytest.fixture
def partition(secured, topic):
    with closing(connect_to(secured.bootstrap, "kafka-python")) as cluster:
        return make(cluster, topic)[0]


def trusting(broker):
    return {"tls_ca": str(broker.certificates.ca)}


def presenting(certificates):
    return {"tls_cert": str(certificates.client_cert), "tls_key": str(certificates.client_key)}


def login(mechanism="plain", **others):
    given = {"sasl_username": LocalKafka.USER, "sasl_password": LocalKafka.PASSWORD}
    return {"sasl": mechanism} | given | others


def allow(broker, name, user=LocalKafka.USER, **operations):
    acls = [
        ACL(
            f"User:{user}",
            "*",
            ACLOperation[operation],
            ACLPermissionType.ALLOW,
            ResourcePattern(ResourceType[kind.upper()], name),
        )
        for kind, listed in operations.items()
        for operation in listed.split()
    ]
    with closing(KafkaAdminClient(bootstrap_servers=broker.bootstrap)) as admin:
        assert not admin.create_acls(acls)["failed"]
        eventually(lambda: all(admin.describe_acls(acl)[0] for acl in acls))


def round_trip(cluster, partition):
    with closing(cluster):
        transactor = cluster.fence(partition.topic)
        transactor.send(partition.topic, plain(b"v"))
        transactor.commit(partition.topic, {partition: 1})
        await_end(cluster, partition, 2)
        return values(read_all(cluster, [partition]))


@contextmanager
def refused(match, error=FatalError):
    started = time.monotonic()
    with pytest.raises(error, match=match) as caught:
        yield caught
    assert time.monotonic() - started < 8


def test_tls(secured, client, partition):
    cluster = connect_to(secured.address("tls"), client, **trusting(secured))
    assert round_trip(cluster, partition) == [b"v"]


def test_mutual_tls_with_an_encrypted_key(secured, client, partition, tmp_path):
    key = tmp_path / "client.key"
    encrypt = ["openssl", "pkcs8", "-topk8", "-passout", "pass:sesame", "-out", key]
    subprocess.run([*encrypt, "-in", secured.certificates.client_key], check=True)
    (tmp_path / "password").write_text("sesame\n")
    settings = trusting(secured) | presenting(secured.certificates)
    settings |= {"tls_key": str(key), "tls_key_password_file": str(tmp_path / "password")}
    allow(secured, partition.topic, "CN=client", topic="ALL", group="ALL", transactional_id="ALL")
    assert round_trip(connect_to(secured.address("mtls"), client, **settings), partition) == [b"v"]


@pytest.mark.parametrize("mechanism", MECHANISMS)
def test_a_login_with_the_fewest_permissions(secured, client, partition, mechanism):
    allow(secured, partition.topic, topic="READ WRITE", group="READ", transactional_id="WRITE")
    settings = trusting(secured) | login(mechanism)
    cluster = connect_to(secured.address("sasl_tls"), client, **settings)
    assert round_trip(cluster, partition) == [b"v"]


@pytest.mark.parametrize("mechanism", MECHANISMS)
def test_a_wrong_password(secured, client, mechanism, capfd, caplog):
    caplog.set_level(0)
    settings = trusting(secured) | login(mechanism, sasl_password="hunter2")
    with refused("refused the user name or password") as caught:
        connect_to(secured.address("sasl_tls"), client, **settings)
    assert "hunter2" not in str(caught.value) + caplog.text
    assert capfd.readouterr() == ("", "")


def test_tokens_are_renewed_across_an_expiry(secured, topic, tmp_path):
    """Each client with each source of tokens, side by side, on connections that stay open."""
    life_s = 10

    def outlive_the_first_token(name, client, settings):
        with closing(connect_to(secured.address("sasl_tls"), client, **settings)) as cluster:
            until = time.monotonic() + life_s + 1
            [partition] = make(cluster, name)
            reader, transactor, rounds = cluster.reader({partition: 0}), cluster.fence(name), 0
            while time.monotonic() < until:
                time.sleep(0.3)
                transactor.send(name, plain(b"v"))
                transactor.commit(name, {partition: 1})
                rounds += 1
                assert values(read_until(reader, {partition: 2 * rounds})) == [b"v"]
            return cluster.broker_count()

    names = [f"{topic}.{number}" for number in range(4)]
    for name in names:
        allow(secured, name, topic="ALL", group="ALL", transactional_id="ALL")
    path = tmp_path / "token"
    with (
        Issuer(secured.certificates, life_s) as issuer,
        rotating(path, life_s),
        ThreadPoolExecutor(4) as pool,
    ):
        sources = [
            issuer.settings | {"sasl_scope": "kafka a"},
            {"sasl": "oauthbearer", "sasl_token_file": str(path), "sasl_extension": ("pool=p",)},
        ]
        cases = [(client, trusting(secured) | each) for client in CLIENTS for each in sources]
        assert list(pool.map(outlive_the_first_token, names, *zip(*cases, strict=True))) == [1] * 4
    assert issuer.forms[0] == {"grant_type": ["client_credentials"], "scope": ["kafka a"]}
    assert 4 <= len(issuer.forms) <= 12  # renewed, but not for each login


def test_an_expired_token_is_final_only_on_a_new_connection(
    secured, client, tmp_path, capfd, caplog
):
    caplog.set_level(0)
    path, token = tmp_path / "token", LocalKafka.token(-60)
    path.write_text(LocalKafka.token(600) + "\n")
    settings = trusting(secured) | {"sasl": "oauthbearer", "sasl_token_file": str(path)}
    with closing(connect_to(secured.address("sasl_tls"), client, **settings)) as cluster:
        path.write_text(token)
        with refused("no longer accepted", UnavailableError):
            cluster.fence("any")
    with refused("refused .* the token") as caught:
        connect_to(secured.address("sasl_tls"), client, **settings)
    assert token not in str(caught.value) + caplog.text
    assert capfd.readouterr() == ("", "")


def test_a_token_outlives_its_connection(secured, client):
    with Issuer(secured.certificates, life_s=3600) as issuer:
        settings = trusting(secured) | issuer.settings
        for _ in range(2):
            connect_to(secured.address("sasl_tls"), client, **settings).close()
            issuer.fault = 503, {}
    assert len(issuer.forms) == 1


def test_a_kept_token_that_the_broker_refuses_is_replaced(secured, client):
    with Issuer(secured.certificates, life_s=3600) as issuer:
        settings = trusting(secured) | issuer.settings
        reconnect = partial(connect_to, secured.address("sasl_tls"), client, **settings)
        issuer.fault = 200, {"access_token": LocalKafka.token(-60), "expires_in": 3600}
        with refused("refused .* the token"):
            reconnect()
        issuer.fault = 503, {}
        with refused("HTTP 503", UnavailableError):
            reconnect()
        issuer.fault = None
        reconnect().close()
    assert len(issuer.forms) == 3


@pytest.mark.parametrize("code", LOGIN_REFUSALS)
def test_no_refusal_of_a_login_is_final_once_it_has_been_accepted(secured, client, code):
    """A password may have been rotated. And a client that logs in twice within a second, as
    librdkafka does while its token runs out, is told that no login is expected."""
    settings = login(sasl_without_tls=True)
    with closing(connect_to(secured.address("sasl_plaintext"), client, **settings)) as cluster:
        cluster._admin.note(ClientError("refused", code))
        with refused("no longer accepted", UnavailableError):
            cluster.broker_count()


def test_a_password_goes_in_the_clear_only_on_request(secured, client):
    address = secured.address("sasl_plaintext")
    with refused("for SASL_SSL", UnavailableError):
        connect_to(address, client, **login())
    with closing(connect_to(address, client, **login(sasl_without_tls=True))) as cluster:
        assert cluster.broker_count() == 1


@pytest.mark.parametrize("listener", ["tls", "sasl_plaintext"])
def test_a_listener_that_expects_more(secured, client, listener):
    with refused("for PLAINTEXT", UnavailableError):
        connect_to(secured.address(listener), client)


def test_a_login_where_none_is_expected(secured, client):
    with refused("does not expect --sasl"):
        connect_to(secured.bootstrap, client, **login(sasl_without_tls=True))


def test_an_untrusted_broker(secured, stranger, client):
    for settings in ({"tls": True}, {"tls_ca": str(stranger.ca)}):
        with refused("certificate is not trusted"):
            connect_to(secured.address("tls"), client, **settings)


def test_a_certificate_for_another_host(secured, client):
    address = secured.address("tls").replace("127.0.0.1", "localhost")
    with refused("does not name its host"):
        connect_to(address, client, **trusting(secured))
    with closing(connect_to(address, client, **trusting(secured), tls_verify_host=False)) as lax:
        assert lax.broker_count() == 1


def test_a_missing_or_untrusted_client_certificate(secured, stranger, client):
    for settings in ({}, presenting(stranger)):
        with refused("--tls-cert"):
            connect_to(secured.address("mtls"), client, **trusting(secured), **settings)


def test_a_topic_whose_limit_is_hidden_is_taken_to_have_that_of_another(secured, client, topic):
    state, sent = f"{topic}.state", [os.urandom(1000) for _ in range(1000)]
    allow(secured, state, topic="WRITE DESCRIBE_CONFIGS", transactional_id="WRITE")
    allow(secured, topic, topic="WRITE")
    address, settings = secured.address("sasl_plaintext"), login(sasl_without_tls=True)
    with (
        closing(connect_to(secured.bootstrap, client)) as admin,
        closing(connect_to(address, client, **settings)) as cluster,
    ):
        [_], [partition] = (make(admin, name, max_message_bytes=2**17) for name in (state, topic))
        transactor = cluster.fence(state)
        transactor.send(state, plain(b"v"))
        transactor.send(topic, plain(*sent))
        transactor.commit(state, {})
        await_end(admin, partition, len(sent) + 1)
        assert values(read_all(admin, [partition])) == sent


def commit(cluster, partition):
    transactor = cluster.fence(partition.topic)
    transactor.send(partition.topic, plain(b"v"))
    transactor.commit(partition.topic, {partition: 1})


SEE = {"topic": "DESCRIBE"}
DENIALS = {
    "describe": ({}, "topic", lambda c, p: c.describe([p.topic])),
    "list offsets": ({}, "topic", lambda c, p: c.end_offsets([p])),
    "create": ({}, "topic", lambda c, p: c.create(f"{p.topic}.new", 1, 1, {})),
    "read unseen": ({}, "topic", lambda c, p: c.reader({p: 0}).poll(5)),
    "write unseen": ({}, "topic", lambda c, p: write(c, p.topic, plain(b"v"))),
    "config": (SEE, "topic", lambda c, p: c.config(p.topic)),
    "trim": (SEE, "topic", lambda c, p: c.trim(p, 1)),
    "read": (SEE, "topic", lambda c, p: c.reader({p: 0}).poll(5)),
    "write": (SEE, "topic", lambda c, p: write(c, p.topic, plain(b"v"))),
    "group offsets": (SEE, "group", lambda c, p: c.group_offsets(p.topic, [p])),
    "fence": (SEE, "transactional id", commit),
    "fence seen": ({"transactional_id": "DESCRIBE"}, "transactional id", commit),
    "commit messages": (SEE | {"transactional_id": "WRITE"}, "topic", commit),
    "commit to group": ({"topic": "READ WRITE", "transactional_id": "WRITE"}, "group", commit),
    "commit offsets": (
        {"topic": "WRITE", "group": "READ", "transactional_id": "WRITE"},
        "topic",
        commit,
    ),
}


@pytest.mark.parametrize("denial", DENIALS)
def test_a_missing_permission_is_named(secured, client, partition, denial):
    allowed, kind, act = DENIALS[denial]
    if allowed:
        allow(secured, partition.topic, **allowed)
    if denial.startswith("write"):  # a user who may write to no topic at all is refused sooner
        allow(secured, f"{partition.topic}.other", topic="WRITE")
    settings = login(sasl_without_tls=True)
    with (
        closing(connect_to(secured.address("sasl_plaintext"), client, **settings)) as cluster,
        refused(f"{kind} {partition.topic}.*permission denied on the {kind}"),
    ):
        act(cluster, partition)
