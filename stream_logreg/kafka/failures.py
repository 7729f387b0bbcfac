"""Which failures are final, and how to say so. Both clients' errors come here in one form.

A known refusal is fatal, and so is an exception that is neither Kafka's nor the network's.
Everything else is worth another try from a new connection.
"""

import re
from collections.abc import Iterable

from stream_logreg.errors import FatalError, StreamLogregError, UnavailableError
from stream_logreg.kafka.protocol import RefusedConfigError

# Error codes of the Kafka protocol, which both clients pass on.
UNKNOWN_TOPIC = 3
MESSAGE_TOO_LARGE = 10
TOPIC_DENIED = 29
TOPIC_EXISTS = 36
TOO_FEW_BROKERS = 38
LOGIN_FAILED = 58

LOGIN_REFUSALS = {
    33: "the broker does not offer this --sasl mechanism",
    34: "the broker does not expect --sasl on this port",
    LOGIN_FAILED: "the broker refused the user name or password, or the token",
}
CONFIG_REFUSALS = {
    40: "the broker refused the topic's settings",
    44: "the broker's policy forbids it",
}
REFUSALS = {
    **LOGIN_REFUSALS,
    **CONFIG_REFUSALS,
    MESSAGE_TOO_LARGE: "a message is too large for the topic; raise its max.message.bytes",
    17: "that is not a valid name for a topic",
    18: "a batch is too large for the topic; raise its segment.bytes",
    TOPIC_DENIED: "permission denied on the topic",
    30: "permission denied on the group",
    31: "permission denied on the cluster",
    37: "the broker refused the number of partitions",
    TOO_FEW_BROKERS: "the broker refused the number of replicas",
    50: "the broker does not allow so long a transaction.timeout.ms",
    53: "permission denied on the transactional id",
    87: "the topic refused a message, as a compacted one does if it has no key",
}

# Only OpenSSL's own words tell a refusal from a connection that broke during the handshake.
TLS_REFUSALS = {
    r"certificate verify failed": (
        "the broker's certificate is not trusted, or does not name its host; see --tls-ca"
    ),
    r"alert (bad certificate|certificate|unknown ca)": (
        "the broker wants a client certificate that it trusts; see --tls-cert"
    ),
    r"alert (handshake failure|protocol version)": (
        "the broker refused the TLS handshake; it may want --tls-cert"
    ),
}


class ClientError(Exception):
    """A client's error, before it is judged. A transient one may pass if the call is repeated."""

    def __init__(self, text: str, code: int | None = None, *, transient: bool = False) -> None:
        super().__init__(text)
        self.code = code
        self.transient = transient

    def refuses_connection(self) -> bool:
        return self.code in LOGIN_REFUSALS or self._tls_refusal() is not None

    def explain(self, doing: str) -> StreamLogregError:
        if refusal := REFUSALS.get(self.code or 0) or self._tls_refusal():
            kind = RefusedConfigError if self.code in CONFIG_REFUSALS else FatalError
            return kind(f"cannot {doing}: {refusal} ({self})")
        return UnavailableError(f"cannot {doing}: {self}")

    def _tls_refusal(self) -> str | None:
        found = (why for words, why in TLS_REFUSALS.items() if re.search(words, str(self)))
        return next(found, None)


class ClientBugError(ClientError):
    """An exception that says nothing about Kafka or the network, and so would only recur."""

    def explain(self, doing: str) -> StreamLogregError:
        return FatalError(f"cannot {doing}: the client failed with {self}; try the other --client")


def from_python(error: BaseException) -> ClientError:
    """For an exception that is of none of a client's own classes."""
    return (ClientError if isinstance(error, OSError) else ClientBugError)(repr(error))


def name_topics(topics: Iterable[str]) -> str:
    """
    >>> name_topics(["a", "a"]), name_topics(["b", "a"])
    ('topic a', 'topics a, b')
    """
    names = sorted(set(topics))
    return f"topic{'s' * (len(names) != 1)} {', '.join(names)}"
