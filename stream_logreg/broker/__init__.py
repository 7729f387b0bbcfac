"""A small Kafka client protocol and its two adapters. Nothing here knows of models."""
