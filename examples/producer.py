"""Publish image files with plain kafka-python: python examples/producer.py FILE..."""

import os
import sys
from pathlib import Path

from kafka import KafkaProducer

hosts = os.environ.get("POEMFLOW_KAFKA", "127.0.0.1:9092")
prefix = os.environ.get("POEMFLOW_PREFIX", "poemflow")

# poemflow takes records of up to 8 MiB; kafka-python's own limit is 1 MiB.
producer = KafkaProducer(bootstrap_servers=hosts, max_request_size=9 << 20)
for name in sys.argv[1:]:
    headers = [("id", name.encode()), ("source", b"example")]
    sent = producer.send(f"{prefix}.images", Path(name).read_bytes(), headers=headers)
    sent.get(timeout=60)  # a failed send raises only here
producer.close()
