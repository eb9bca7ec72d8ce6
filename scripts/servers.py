"""Real Kafka and Redis servers on loopback, without Docker. Needs only the standard library."""

import hashlib
import os
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

JAR_LIST = Path(__file__).with_name("kafka-jars.xml")
CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "poemflow"
# One collector thread and the quick compiler alone leave the cores to the workers.
JAVA = ["java", "-Xmx512m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-Dlog4j2.level=WARN"]
ONE_NODE = {
    "offsets.topic.replication.factor": "1",
    "offsets.topic.num.partitions": "2",
    "transaction.state.log.replication.factor": "1",
    "transaction.state.log.min.isr": "1",
    "transaction.state.log.num.partitions": "2",
    "group.initial.rebalance.delay.ms": "0",
    "auto.create.topics.enable": "false",
}


class ServerError(Exception):
    """A server could not be installed or started."""


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@dataclass(frozen=True)
class Server:
    """Outlives the process that starts it. Its data, log and process id lie in `folder`."""

    folder: Path
    port: int
    command: list[str]

    @property
    def pid(self) -> int | None:
        """None unless that process still runs from this folder: process ids get reused."""
        with suppress(FileNotFoundError):
            pid = (self.folder / "pid").read_text()
            shown = subprocess.run(["ps", "-ww", "-o", "args=", "-p", pid], capture_output=True)
            if str(self.folder).encode() in shown.stdout:
                return int(pid)
        return None

    def start(self) -> None:
        if self.pid:
            return
        if listening(self.port):
            raise ServerError(f"port {self.port} is taken by another program")
        with (self.folder / "log").open("ab") as log:
            process = subprocess.Popen(
                self.command, stdout=log, stderr=log, cwd=self.folder, start_new_session=True
            )
        (self.folder / "pid").write_text(str(process.pid))
        deadline = time.monotonic() + 180
        while not listening(self.port):
            if process.poll() is not None or time.monotonic() > deadline:
                process.kill()
                raise ServerError(f"{self.command[0]} did not start; see {self.folder / 'log'}")
            time.sleep(0.05)

    def signal(self, number: int) -> None:
        if pid := self.pid:
            os.kill(pid, number)

    def kill(self) -> None:
        self.signal(signal.SIGKILL)
        while self.pid or listening(self.port):
            time.sleep(0.05)


def _require(program: str, package: str) -> None:
    if not shutil.which(program):
        raise ServerError(f"{program} is not installed; Debian's package is {package}")


def _run(command: list[str]) -> None:
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        raise ServerError(f"{command[0]} failed:\n{done.stdout[-2000:]}{done.stderr[-2000:]}")


def kafka_jars() -> Path:
    """Fetched once, from wherever Maven is set up to look."""
    folder = CACHE / f"kafka-{hashlib.sha256(JAR_LIST.read_bytes()).hexdigest()[:12]}"
    if not folder.exists():
        _require("mvn", "maven")
        print("Fetching Kafka's jars with Maven...", flush=True)
        CACHE.mkdir(parents=True, exist_ok=True)
        partial = tempfile.mkdtemp(dir=CACHE)
        goal = "org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies"
        _run(["mvn", "-B", "-q", "-f", str(JAR_LIST), goal, f"-DoutputDirectory={partial}"])
        Path(partial).rename(folder)
    return folder


def kafka_server(
    folder: Path, port: int, settings: dict[str, str] | None = None, scram: tuple[str, ...] = ()
) -> Server:
    """One KRaft node. `scram` holds credentials in the form of Kafka's --add-scram."""
    _require("java", "openjdk-17-jre-headless")
    java = [*JAVA, "-cp", f"{kafka_jars()}/*"]
    file = folder / "server.properties"
    if not (folder / "data").exists():
        controller = f"127.0.0.1:{free_port()}"
        properties = {
            "process.roles": "broker,controller",
            "node.id": "1",
            "controller.quorum.voters": f"1@{controller}",
            "controller.listener.names": "CONTROLLER",
            "listeners": f"PLAINTEXT://127.0.0.1:{port}",
            "log.dirs": str(folder / "data"),
            "log.cleaner.dedupe.buffer.size": str(8 << 20),
            # A restarted node must wait out its own last session before it may register.
            "broker.session.timeout.ms": "4000",
            "broker.heartbeat.interval.ms": "1000",
            **ONE_NODE,
            **(settings or {}),
        }
        properties["listeners"] += f",CONTROLLER://{controller}"
        folder.mkdir(parents=True, exist_ok=True)
        file.write_text("".join(f"{name}={value}\n" for name, value in properties.items()))
        formatting = ["format", "--cluster-id=poemflow-local-stack-A", f"--config={file}"]
        _run([*java, "kafka.tools.StorageTool", *formatting, *(f"--add-scram={s}" for s in scram)])
    return Server(folder, port, [*java, "kafka.Kafka", str(file)])


def redis_server(folder: Path, port: int, settings: dict[str, str] | None = None) -> Server:
    _require("redis-server", "redis-server")
    lines = {
        "bind": "127.0.0.1",
        "port": str(port),
        "appendonly": "yes",
        "save": '""',
        "set-proc-title": "no",
        **(settings or {}),
    }
    folder.mkdir(parents=True, exist_ok=True)
    file = folder / "redis.conf"
    file.write_text("".join(f"{name} {value}\n" for name, value in lines.items()))
    return Server(folder, port, ["redis-server", str(file)])
