"""The adapter for kafka-python, the default client."""
