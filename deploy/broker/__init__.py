"""Real Apache Kafka on loopback, from its own jars. Imports only the standard library."""

from deploy.broker.cluster import LocalKafka
from deploy.broker.jars import DEFAULT_VERSION, OLDEST_VERSION, BrokerError, missing_tools

__all__ = ["DEFAULT_VERSION", "OLDEST_VERSION", "BrokerError", "LocalKafka", "missing_tools"]
