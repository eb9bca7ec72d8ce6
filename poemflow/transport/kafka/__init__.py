"""The only code that knows the Kafka client library."""
