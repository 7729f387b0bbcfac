"""The adapter for confluent-kafka, which wraps librdkafka: the fast client, and an extra."""
