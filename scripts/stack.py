"""`python -m scripts.stack up|down`: Kafka on 127.0.0.1:9092 and Redis on 127.0.0.1:6379."""

import argparse
import shutil
import sys
from pathlib import Path

from scripts.servers import Server, ServerError, kafka_server, redis_server

FOLDER = Path(__file__).resolve().parents[1] / ".stack"
KAFKA_PORT, REDIS_PORT = 9092, 6379


def up() -> None:
    redis_server(FOLDER / "redis", REDIS_PORT).start()
    kafka_server(FOLDER / "kafka", KAFKA_PORT).start()
    print(f"--kafka 127.0.0.1:{KAFKA_PORT} --redis redis://127.0.0.1:{REDIS_PORT}")


def down() -> None:
    """Stop both, and delete their data."""
    for name, port in [("kafka", KAFKA_PORT), ("redis", REDIS_PORT)]:
        server = Server(FOLDER / name, port, command=[])
        if server.pid:
            server.kill()
    shutil.rmtree(FOLDER, ignore_errors=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("action", choices=["up", "down"])
    try:
        {"up": up, "down": down}[parser.parse_args().action]()
    except ServerError as error:
        sys.exit(f"stack: {error}")
