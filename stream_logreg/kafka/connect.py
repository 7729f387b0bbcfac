"""The way in. A client library is imported only when it is chosen."""

from importlib.util import find_spec

from stream_logreg.config.connection import ConnectionSettings
from stream_logreg.errors import FatalError, SettingError
from stream_logreg.extras import install_command
from stream_logreg.kafka.protocol import Cluster
from stream_logreg.kafka.tokens import kept_tokens


def connect(settings: ConnectionSettings) -> Cluster:
    """Returning promises that a broker has answered, and has accepted the credentials."""
    if not settings.brokers:
        raise SettingError("--brokers is needed, as in --brokers 127.0.0.1:9092")
    if settings in kept_tokens:
        try:
            return _connect(settings)
        except FatalError:
            # That token may have expired or been revoked. Only a new one's refusal is final.
            kept_tokens.pop(settings, None)
    return _connect(settings)


def _connect(settings: ConnectionSettings) -> Cluster:
    if settings.client == "kafka-python":
        from stream_logreg.kafka.kafka_python.cluster import KafkaPythonCluster

        return KafkaPythonCluster(settings)
    if not find_spec("confluent_kafka"):
        raise SettingError(f"--client librdkafka needs an extra: `{install_command('librdkafka')}`")
    from stream_logreg.kafka.librdkafka.cluster import LibrdkafkaCluster

    return LibrdkafkaCluster(settings)
