"""A small Kafka client protocol, its two adapters, and topics merged into one stream."""
