"""The settings as kafka-python spells them, for each of its three clients."""

import difflib
from typing import Any

from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer
from kafka.net.sasl.oauth import AbstractTokenProvider

from stream_logreg.config.connection import ConnectionSettings
from stream_logreg.errors import SettingError
from stream_logreg.kafka.credentials import secret, tls_context
from stream_logreg.kafka.handle import DEADLINE_S, REQUEST_TIMEOUT_MS, TRANSACTION_TIMEOUT_MS
from stream_logreg.kafka.properties import ClientProperties, Properties, client_properties
from stream_logreg.kafka.reading import FETCH_BYTES, FETCH_WAIT_MS
from stream_logreg.kafka.tokens import Tokens, tokens_for
from stream_logreg.kafka.writing import LARGEST_MESSAGE_BYTES, LINGER_MS, WRITER_BATCH_BYTES

DEADLINE_MS = int(DEADLINE_S * 1000)

COMMON = {
    "client_id": "stream-logreg",
    "bootstrap_timeout_ms": DEADLINE_MS,
    "request_timeout_ms": REQUEST_TIMEOUT_MS,
    "reconnect_backoff_max_ms": 1000,
}
CONSUMER = {
    "isolation_level": "read_committed",
    "auto_offset_reset": "none",
    "enable_auto_commit": False,
    "fetch_max_bytes": FETCH_BYTES,
    "fetch_max_wait_ms": FETCH_WAIT_MS,
    "retry_backoff_ms": 20,
    # Enough to drain a fetch in an old format. A partition with records left is not in the next
    # request, which then waits in vain on the idle ones.
    "max_poll_records": 20_000,
    "enable_incremental_fetch_sessions": False,
    "metrics_enabled": False,
}
PRODUCER = {
    "enable_idempotence": True,
    "acks": "all",
    "compression_type": "lz4",
    "linger_ms": LINGER_MS,
    "batch_size": 512 << 10,  # only one batch for each partition is in flight
    "max_request_size": LARGEST_MESSAGE_BYTES,
    "max_block_ms": DEADLINE_MS,
    "transaction_timeout_ms": TRANSACTION_TIMEOUT_MS,
    # Paid by each transaction that starts while the last one's markers are being written.
    "retry_backoff_ms": 5,
    "metrics_enabled": False,
}

KNOWN = KafkaAdminClient.DEFAULT_CONFIG | KafkaConsumer.DEFAULT_CONFIG
KNOWN |= KafkaProducer.DEFAULT_CONFIG


class _TokenProvider(AbstractTokenProvider):  # type: ignore[misc]
    def __init__(self, tokens: Tokens) -> None:
        self._tokens = tokens

    def token(self) -> str:
        return self._tokens.token()

    def extensions(self) -> dict[str, str]:
        return self._tokens.extensions


def configure(settings: ConnectionSettings) -> ClientProperties:
    common = COMMON | _connection(settings)
    given = dict(_parse(name, text) for name, text in client_properties(settings).items())

    def build(client: Any, ours: Properties) -> Properties:
        return common | ours | {k: v for k, v in given.items() if k in client.DEFAULT_CONFIG}

    return ClientProperties(
        admin=build(KafkaAdminClient, {}),
        consumer=build(KafkaConsumer, CONSUMER),
        transactor=build(KafkaProducer, PRODUCER),
        writer=build(KafkaProducer, PRODUCER | {"batch_size": WRITER_BATCH_BYTES}),
    )


def _connection(settings: ConnectionSettings) -> Properties:
    config: Properties = {
        "bootstrap_servers": settings.addresses(),
        "security_protocol": settings.security_protocol,
    }
    if settings.uses_tls:
        config["ssl_context"] = tls_context(settings)
    if settings.sasl != "none":
        config["sasl_mechanism"] = settings.sasl.upper()
    if settings.sasl == "oauthbearer":
        config["sasl_oauth_token_provider"] = _TokenProvider(tokens_for(settings))
    elif settings.sasl != "none":
        config["sasl_plain_username"] = settings.sasl_username
        config["sasl_plain_password"] = secret(settings, "sasl_password")
    return config


def _parse(name: str, text: str) -> tuple[str, object]:
    key = name.replace(".", "_")
    if key not in KNOWN:
        near = "".join(f"; did you mean {k}?" for k in difflib.get_close_matches(key, KNOWN, 1))
        raise SettingError(f"--client-property {key} is not known to kafka-python{near}")
    if key == "compression_type":
        if text not in ("none", "gzip", "snappy", "lz4", "zstd"):
            raise SettingError(f"--client-property {key} takes none, gzip, snappy, lz4 or zstd")
        return key, None if text == "none" else text
    if isinstance(KNOWN[key], bool):
        if text not in ("true", "false"):
            raise SettingError(f"--client-property {key} takes true or false")
        return key, text == "true"
    if key.endswith(("_ms", "_bytes", "_size", "_records", "_samples")):
        if not text.isdecimal():
            raise SettingError(f"--client-property {key} takes a whole number")
        return key, int(text)
    return key, text
