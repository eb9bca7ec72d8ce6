"""Real `poemflow serve` processes on loopback, watched from outside as a user would."""

import json
import math
import os
import re
import secrets
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil
import psycopg
from confluent_kafka import KafkaError
from pydantic import SecretStr

from poemflow.schemas import headers
from poemflow.schemas.connection import Connection
from poemflow.schemas.errors import PoemflowError
from poemflow.schemas.serving import ROLES, Topic
from poemflow.schemas.status import Status
from poemflow.transport.broker import Broker, read_history
from poemflow.transport.kafka.admin import awaited, failed_with
from poemflow.transport.kafka.broker import KafkaBroker
from poemflow.web.client import ask
from scripts.servers import (
    Server,
    free_port,
    kafka_cluster,
    postgres_server,
    redis_server,
    start_together,
)

ROOT = Path(__file__).resolve().parents[1]
_ID = re.compile(rb'"id":"([^"]*)"')


def wait_until(condition: Callable[[], object], timeout: float = 120):
    """Return the first true value of `condition()`."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"still false after {timeout} s")
        time.sleep(0.05)
    return value


def environment(connection: Connection) -> dict[str, str]:
    def text(value: object) -> str:
        if isinstance(value, dict):
            return json.dumps(value, default=text)
        return value.get_secret_value() if isinstance(value, SecretStr) else str(value)

    given = {name: value for name, value in connection if value is not None}
    return os.environ | {f"POEMFLOW_{name.upper()}": text(value) for name, value in given.items()}


class Serve:
    """One `poemflow serve`, appending to `log`. Leaving the block stops it.

    `program` is the `poemflow` command of another installation.
    """

    def __init__(
        self,
        bundle: Path,
        connection: Connection,
        log: Path,
        *options: object,
        program: Path | None = None,
    ) -> None:
        self.url = f"http://127.0.0.1:{free_port()}"
        self._log = log
        start = [program] if program else [sys.executable, "-m", "poemflow"]
        command = [*start, "serve", bundle, "--listen", self.url[7:]]
        with log.open("ab") as file:
            self._logged_before = file.tell()
            self.process = psutil.Popen(
                list(map(str, [*command, *options])),
                env=environment(connection),
                cwd=program.parent if program else ROOT,  # its workers import from here first
                stdout=file,
                stderr=subprocess.STDOUT,
            )

    @property
    def log(self) -> str:
        return self._log.read_bytes()[self._logged_before :].decode()

    def started(self) -> Serve:
        wait_until(lambda: self.url in self.log or self.process.poll() is not None)
        assert self.process.poll() is None, f"exit status {self.process.returncode}: {self.log}"
        return self

    def workers(self, role: str = "") -> list[psutil.Process]:
        found = []
        with suppress(psutil.Error):
            for child in self.process.children():
                with suppress(psutil.Error, IndexError):
                    if "poemflow.consumers.process" in (arguments := child.cmdline()):
                        found += [child] * arguments[-1].startswith(role)
        return found

    def status(self) -> Status | None:
        with suppress(PoemflowError):
            return ask(self.url, "/v1/status", None, Status)
        return None

    def stop(self) -> int:
        if self.process.poll() is None:
            self.process.terminate()
        return self.process.wait(60)

    def __enter__(self) -> Serve:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()


def is_running(process: psutil.Process) -> bool:
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def id_of(explanation: bytes) -> str:
    """Without parsing the pictures. Enough for ids that need no escaping."""
    return _ID.search(explanation)[1].decode()


def answers(broker: Broker) -> tuple[Counter[str], Counter[str]]:
    """How often each id has been explained, and how often rejected."""
    explained, rejected = Counter(), Counter()
    for record in read_history(broker.follow("explanations", "rejected", start="beginning")):
        if record.topic == "rejected":
            rejected[record.header(headers.ID).decode()] += 1
        else:
            explained[id_of(record.value)] += 1
    return explained, rejected


def backlog(broker: Broker, *topics: str) -> float:
    """Infinite while the broker cannot be asked, or a topic is missing."""
    with suppress(PoemflowError):
        counts = broker.backlog()
        return sum(counts.get(topic, math.inf) for topic in topics)
    return math.inf


def is_drained(broker: Broker) -> bool:
    """Asked twice: a commit's offsets may show before the misses that it forwarded."""
    if backlog(broker, "images", "abele"):
        return False
    time.sleep(0.2)
    return not backlog(broker, "images", "abele")


def delete_topic(broker: KafkaBroker, topic: Topic) -> None:
    name = broker.topics.name(topic)

    def delete(admin) -> None:
        answer = admin.delete_topics([name])[name]
        if not failed_with(answer, KafkaError.UNKNOWN_TOPIC_OR_PART):  # as on a second try
            awaited(answer)

    broker.topics.admin.ask(f"delete {name}", delete)
    # Each answer comes from a broker at random, and they do not all hear of it at once.
    wait_until(lambda: not any(broker.topics.describe([topic]) for _ in range(30)))


def groups(broker: KafkaBroker) -> set[str]:
    """The prefix's groups. Kafka forgets an empty one along with its offsets."""
    found = broker.topics.admin.ask("list groups", lambda a: awaited(a.list_consumer_groups()))
    return {group.group_id for group in found.valid} & set(map(broker.topics.group, ROLES))


def delete_groups(broker: KafkaBroker) -> None:
    """Do at once what `offsets.retention.minutes` does, which cannot be under a minute."""

    def delete(admin) -> None:
        if left := groups(broker):
            for answer in admin.delete_consumer_groups([*left]).values():
                awaited(answer)

    broker.topics.admin.ask("delete the groups", delete)


@dataclass(frozen=True)
class Servers:
    folder: Path
    brokers: list[Server]
    redis: Server

    def connection(self, prefix: str = "poemflow") -> Connection:
        kafka = ",".join(f"127.0.0.1:{broker.port}" for broker in self.brokers)
        return Connection(kafka=kafka, redis=f"redis://127.0.0.1:{self.redis.port}", prefix=prefix)


@contextmanager
def private_servers(
    kafka_settings: dict[str, str] | None = None, brokers: int = 1
) -> Iterator[Servers]:
    with TemporaryDirectory(prefix="poemflow-") as name:
        folder = Path(name)
        cluster = kafka_cluster(folder / "kafka", brokers, kafka_settings)
        redis = redis_server(folder / "redis", free_port())
        try:
            start_together([*cluster, redis])
            yield Servers(folder, cluster, redis)
        finally:
            for server in [*cluster, redis]:
                server.kill()


@dataclass(frozen=True)
class Postgres:
    server: Server

    def database(self, name: str) -> str:
        """Return its URL, and create it if need be, with text that does not sort by its bytes."""
        url = f"postgresql://poemflow@127.0.0.1:{self.server.port}"

        def connect() -> psycopg.Connection | None:  # it listens before it lets anyone in
            with suppress(psycopg.OperationalError):
                return psycopg.connect(f"{url}/postgres", autocommit=True)
            return None

        with wait_until(connect) as connection, suppress(psycopg.errors.DuplicateDatabase):
            english = "TEMPLATE template0 LOCALE_PROVIDER icu ICU_LOCALE 'en-US'"
            connection.execute(f"CREATE DATABASE {name} {english}")
        return f"{url}/{name}"

    def new_database(self) -> str:
        return self.database(f"d{secrets.token_hex(6)}")

    def processes(self) -> list[psutil.Process]:
        first = psutil.Process(self.server.pid)
        return [first, *first.children()]

    @contextmanager
    def frozen(self) -> Iterator[None]:
        psutil.Process(self.server.pid).suspend()  # first, so that it starts no others
        processes = self.processes()
        try:
            for process in processes:
                process.suspend()
            yield
        finally:
            for process in processes:
                process.resume()


@contextmanager
def private_postgres(fsync: bool = False, kept_in: Path | None = None) -> Iterator[Postgres]:
    with TemporaryDirectory(prefix="poemflow-") as folder:
        server = postgres_server(kept_in or Path(folder), free_port(), fsync)
        try:
            server.start()
            yield Postgres(server)
        finally:
            server.kill()
