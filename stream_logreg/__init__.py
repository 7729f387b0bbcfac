"""Online logistic regression on Apache Kafka."""
