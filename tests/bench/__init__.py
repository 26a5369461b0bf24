"""The benchmark: parkwatch beside its peers, on Apache Kafka."""
