"""The settings as librdkafka spells them, for each of its three clients."""

import time

from stream_logreg.config.connection import ConnectionSettings
from stream_logreg.kafka.credentials import secret, tls_context
from stream_logreg.kafka.handle import REQUEST_TIMEOUT_MS, TRANSACTION_TIMEOUT_MS
from stream_logreg.kafka.properties import ClientProperties, Properties, client_properties
from stream_logreg.kafka.reading import FETCH_BYTES, FETCH_WAIT_MS
from stream_logreg.kafka.tokens import tokens_for
from stream_logreg.kafka.writing import LARGEST_MESSAGE_BYTES, LINGER_MS, WRITER_BATCH_BYTES

COMMON = {
    "client.id": "stream-logreg",
    "allow.auto.create.topics": False,
    "socket.connection.setup.timeout.ms": REQUEST_TIMEOUT_MS,
    "socket.nagle.disable": True,
    "reconnect.backoff.max.ms": 1000,
    "enable.metrics.push": False,
    "log_level": 0,  # what matters also arrives as an error
}
# Not for a producer, which would give up on a request that a quota holds back, and send it again.
PROMPT = {"socket.timeout.ms": REQUEST_TIMEOUT_MS}
CONSUMER = PROMPT | {
    "group.id": "stream-logreg-reader",  # required, but never joined and never committed to
    "isolation.level": "read_committed",
    "auto.offset.reset": "error",
    "enable.auto.commit": False,
    "enable.auto.offset.store": False,
    "enable.partition.eof": True,
    "check.crcs": True,
    "fetch.max.bytes": FETCH_BYTES,
    "fetch.wait.max.ms": FETCH_WAIT_MS,
    "queued.max.messages.kbytes": 8 << 10,
    "queued.min.messages": 30_000,
    "fetch.queue.backoff.ms": 10,  # by default, a full queue stops fetching for a whole second
    "fetch.error.backoff.ms": 100,
}
PRODUCER = {
    "enable.idempotence": True,
    "acks": "all",
    "partitioner": "murmur2_random",  # Java's
    "compression.type": "lz4",
    "linger.ms": LINGER_MS,
    "batch.size": 1_000_000,
    "message.max.bytes": LARGEST_MESSAGE_BYTES,
    "queue.buffering.max.messages": 0,
    "queue.buffering.max.kbytes": 2**31 - 1,
    "delivery.report.only.error": True,  # so that no Python runs for a message that arrives
    "request.timeout.ms": REQUEST_TIMEOUT_MS,
    "transaction.timeout.ms": TRANSACTION_TIMEOUT_MS,
    "topic.metadata.propagation.max.ms": 2000,
    # Paid by each transaction that starts while the last one's markers are being written.
    "retry.backoff.ms": 5,
    "retry.backoff.max.ms": 200,
}

# The life that the client is told a token has. It then keeps asking, and sees a rotation at once.
TOKEN_LEASE_S = 2.0

# The few names that hold an underscore.
UNDERSCORED = {"log.level": "log_level"}


def configure(settings: ConnectionSettings) -> ClientProperties:
    common = COMMON | _connection(settings)
    given = {UNDERSCORED.get(k, k): v for k, v in client_properties(settings).items()}
    # A fatal error is logged at any level. In a queue that nobody reads, it stays off stderr.
    common["log.queue"] = not given.keys() & {"debug", "log_level"}
    clients = PROMPT, CONSUMER, PRODUCER, PRODUCER | {"batch.size": WRITER_BATCH_BYTES}
    return ClientProperties(*(common | own | given for own in clients))


def _connection(settings: ConnectionSettings) -> Properties:
    config: Properties = {
        "bootstrap.servers": ",".join(settings.addresses()),
        "security.protocol": settings.security_protocol,
    }
    optional: dict[str, str | None] = {}
    if settings.uses_tls:
        tls_context(settings)  # so that a bad file is reported alike for both clients
        optional |= {
            "ssl.ca.location": settings.tls_ca,
            "ssl.certificate.location": settings.tls_cert,
            "ssl.key.location": settings.tls_key or settings.tls_cert,
            "ssl.key.password": secret(settings, "tls_key_password"),
            "ssl.endpoint.identification.algorithm": "https"
            if settings.tls_verify_host
            else "none",
        }
    if settings.sasl != "none":
        config["sasl.mechanism"] = settings.sasl.upper()
    if settings.sasl == "oauthbearer":
        tokens = tokens_for(settings)
        config["oauth_cb"] = lambda _: (
            tokens.token(),
            time.time() + TOKEN_LEASE_S,
            "stream-logreg",  # the principal, which only the client's own log uses
            tokens.extensions,
        )
    elif settings.sasl != "none":
        optional |= {
            "sasl.username": settings.sasl_username,
            "sasl.password": secret(settings, "sasl_password"),
        }
    return config | {name: value for name, value in optional.items() if value}
