"""A model that lives in Kafka: its topics, its state log, and who may write to it."""
