"""Real Apache Kafka on loopback, from its own jars. Imports only the standard library."""

from deploy.broker.cluster import LocalKafka
from deploy.broker.jars import BrokerError, missing_tools

__all__ = ["BrokerError", "LocalKafka", "missing_tools"]
