"""Print each explanation's summary with plain kafka-python: python examples/subscriber.py"""

import json
import os
from contextlib import closing, suppress

from kafka import KafkaConsumer

hosts = os.environ.get("POEMFLOW_KAFKA", "127.0.0.1:9092")
prefix = os.environ.get("POEMFLOW_PREFIX", "poemflow")

consumer = KafkaConsumer(
    f"{prefix}.explanations",
    bootstrap_servers=hosts,
    group_id=f"{prefix}-example",  # the next run goes on where this one stops
    auto_offset_reset="earliest",
    isolation_level="read_committed",  # by default, a crashed worker's aborted output shows too
)
with closing(consumer), suppress(KeyboardInterrupt):
    for record in consumer:
        explanation = json.loads(record.value)
        print(f"{explanation['id']}: {explanation['summary']}", flush=True)
