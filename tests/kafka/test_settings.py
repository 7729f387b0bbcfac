"""Settings that are wrong are refused before any broker is asked, and secrets stay unprinted."""

import sys

import pytest
from rich.pretty import pretty_repr

from stream_logreg.config.connection import ConnectionSettings
from stream_logreg.errors import SettingError
from stream_logreg.kafka.connect import connect
from tests.kafka.support import connect_to

LOGIN = {"sasl": "plain", "sasl_username": "u", "sasl_password": "hunter2"}
OAUTH = LOGIN | {"sasl": "oauthbearer", "sasl_token_url": "https://127.0.0.1/token"}


@pytest.mark.parametrize(
    ("given", "protocol"),
    [
        ({}, "PLAINTEXT"),
        ({"tls": True}, "SSL"),
        ({"tls_ca": "ca.pem"}, "SSL"),
        ({"tls_cert": "me.pem"}, "SSL"),
        (LOGIN, "SASL_SSL"),
        (LOGIN | {"sasl_without_tls": True}, "SASL_PLAINTEXT"),
    ],
)
def test_the_protocol_follows_from_the_settings(given, protocol):
    assert ConnectionSettings(**given).security_protocol == protocol


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"brokers": "kafka://u:hunter2@host"}, "HOST:PORT"),
        ({"brokers": "host:99999"}, "HOST:PORT"),
        ({"brokers": "a,,b"}, "HOST:PORT"),
        ({"sasl_password": "hunter2"}, "needs --sasl"),
        (LOGIN | {"sasl_username": None}, "--sasl-username"),
        (LOGIN | {"sasl_password": None}, "STREAM_LOGREG_SASL_PASSWORD"),
        (LOGIN | {"sasl_password_file": "f"}, "not both"),
        (LOGIN | {"sasl_without_tls": True, "tls": True}, "contradicts"),
        (OAUTH | {"sasl": "plain"}, "needs --sasl oauthbearer"),
        (OAUTH | {"sasl_token_url": None}, "--sasl-token-file or else"),
        (OAUTH | {"sasl_token_file": "f"}, "--sasl-token-file or else"),
        (OAUTH | {"sasl_password": None}, "STREAM_LOGREG_SASL_PASSWORD"),
        (OAUTH | {"sasl_token_url": "http://127.0.0.1/token"}, "https"),
        (OAUTH | {"sasl_token_url": "https://u:hunter2@127.0.0.1/token"}, "no login in it"),
        (OAUTH | {"sasl_extension": ("hunter2",)}, "KEY=VALUE"),
        (LOGIN | {"sasl_scope": "kafka"}, "need --sasl-token-url"),
        (LOGIN | {"sasl_audience": "kafka"}, "need --sasl-token-url"),
        ({"tls_key": "key.pem"}, "--tls-cert"),
        ({"client_property": ("hunter2",)}, "KEY=VALUE"),
    ],
)
def test_contradictions_are_refused(given, message):
    with pytest.raises(SettingError, match=message) as caught:
        ConnectionSettings(**given)
    assert "hunter2" not in str(caught.value)


def test_secrets_are_not_shown():
    settings = ConnectionSettings(
        **LOGIN, tls_cert="me.pem", tls_key_password="hunter2", client_property=("k=hunter2",)
    )
    for shown in (repr(settings), str(settings), pretty_repr(settings)):
        assert "me.pem" in shown
        assert "hunter2" not in shown


def test_brokers_are_needed():
    with pytest.raises(SettingError, match="--brokers"):
        connect(ConnectionSettings())


def test_the_missing_extra_is_named(kafka, monkeypatch):
    monkeypatch.setitem(sys.modules, "confluent_kafka", None)
    with pytest.raises(SettingError, match="pip install 'confluent-kafka>="):
        connect_to(kafka.bootstrap, "librdkafka")


def test_a_bad_file_is_named(kafka, client, tmp_path):
    (tmp_path / "empty").touch()
    (tmp_path / "junk").write_text("junk")
    no_password = LOGIN | {"sasl_password": None}
    for given, message in [
        ({"tls_ca": str(tmp_path / "missing")}, "--tls-ca .*missing: No such file"),
        ({"tls_ca": str(tmp_path / "junk")}, "--tls-ca .*junk"),
        ({"tls_cert": str(tmp_path / "junk")}, "--tls-cert .*junk"),
        (no_password | {"sasl_password_file": str(tmp_path / "missing")}, "file: No such file"),
        (no_password | {"sasl_password_file": str(tmp_path / "empty")}, "file is empty"),
    ]:
        with pytest.raises(SettingError, match=message):
            connect_to(kafka.bootstrap, client, **given)


@pytest.mark.parametrize(
    "name",
    [
        "acks",
        "topic.request.required.acks",
        "isolation_level",
        "enable.idempotence",
        "auto.offset.reset",
        "transactional.id",
        "security.protocol",
        "enable.ssl.certificate.verification",
        "sasl_plain_password",
        "value_serializer",
    ],
)
def test_a_property_that_the_guarantees_rest_on_is_refused(kafka, client, name):
    with pytest.raises(SettingError, match=f"{name} cannot be set") as caught:
        connect_to(kafka.bootstrap, client, client_property=(f"{name}=hunter2",))
    assert "hunter2" not in str(caught.value)


@pytest.mark.parametrize(
    ("pair", "message"),
    [("lingr.ms=hunter2", "lingr.ms"), ("fetch.max.bytes=many", "fetch.max.bytes")],
)
def test_an_unknown_property_or_a_wrong_value_is_named(kafka, client, pair, message):
    with pytest.raises(SettingError, match=message) as caught:
        connect_to(kafka.bootstrap, client, client_property=(pair,))
    assert "hunter2" not in str(caught.value)
