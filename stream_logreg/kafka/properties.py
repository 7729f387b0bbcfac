"""`--client-property`: anything may be tuned, except what the guarantees rest on."""

import re
from typing import Any, NamedTuple

from stream_logreg.config.connection import ConnectionSettings
from stream_logreg.errors import SettingError

Properties = dict[str, Any]


class ClientProperties(NamedTuple):
    """In one client's own spelling."""

    admin: Properties
    consumer: Properties
    transactor: Properties
    writer: Properties


# Both clients' names and aliases, with dots for underscores.
REFUSED = {
    "exactly-once delivery depends on it": (
        r"(request\.required\.)?acks|enable\.idempotence|transactional\.id|isolation\.level"
        r"|(message\.send\.max\.)?retries|max\.in\.flight.*|queuing\.strategy"
        r"|auto\.offset\.reset|enable\.auto\..*|auto\.commit\..*|group\..*"
        r"|allow\.auto\.create\.topics|enable\.partition\.eof|delivery\.report\.only\.error"
        r"|partitioner|check\.crcs|enable\.incremental\.fetch\.sessions|api\.version|test\..*"
    ),
    "use --brokers": r"bootstrap\.servers|metadata\.broker\.list",
    "use the --tls and --sasl settings": (
        r"security\.protocol|sasl\.(mechanisms?|(plain\.)?(username|password))"
        r"|.*oauthbearer\..*"
        r"|ssl\.(context|check\.hostname|(ca|cert|key|crl)file|password|ciphers)"
        r"|ssl\.(ca|certificate|key|keystore)(\..*)?|ssl\.endpoint\.identification\.algorithm"
        r"|enable\.ssl\.certificate\.verification"
    ),
    "it takes an object, not text": (
        r".*\.(cb|callback|serializer|deserializer|provider)|on\.(delivery|commit)|logger|opaque"
        r"|default\.topic\..*|kafka\.client|selector|socket\.options|metric\.reporters"
    ),
}


def client_properties(settings: ConnectionSettings) -> dict[str, str]:
    """The properties by name, spelled with dots. Errors leave out values, which may be secret."""
    found = {}
    for pair in settings.client_property:
        given, _, value = pair.partition("=")
        name = given.replace("_", ".")
        for reason, names in REFUSED.items():
            # librdkafka also takes a topic's properties with this prefix.
            if re.fullmatch(rf"(topic\.)?({names})", name):
                raise SettingError(f"--client-property {given} cannot be set: {reason}")
        found[name] = value
    return found
