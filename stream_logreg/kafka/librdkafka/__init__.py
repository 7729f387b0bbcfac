"""The adapter for confluent-kafka, which wraps librdkafka and is an extra."""
