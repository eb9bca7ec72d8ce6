"""Where records and entries travel: Kafka, Redis, or queues in one process."""
