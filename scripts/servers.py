"""Real Kafka, Redis and PostgreSQL on loopback, without Docker. Needs only the standard library."""

import fcntl
import hashlib
import os
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

JAR_LIST = Path(__file__).with_name("kafka-jars.xml")
CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "poemflow"
# One collector thread and the quick compiler alone leave the cores to the workers.
JAVA = ["java", "-Xmx512m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-Dlog4j2.level=WARN"]
CLUSTER_ID = "poemflow-local-stack-A"
ONE_NODE = {
    "offsets.topic.replication.factor": "1",
    "offsets.topic.num.partitions": "2",
    "transaction.state.log.replication.factor": "1",
    "transaction.state.log.min.isr": "1",
    "transaction.state.log.num.partitions": "2",
    "group.initial.rebalance.delay.ms": "0",
    "group.min.session.timeout.ms": "2000",  # for tests that wait one out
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
    user: str | None = None  # to run as, if not this one
    kill_signal: int = signal.SIGKILL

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
        start_together([self])

    def launch(self) -> subprocess.Popen:
        if listening(self.port):
            raise ServerError(f"port {self.port} is taken by another program")
        with (self.folder / "log").open("ab") as log:
            process = subprocess.Popen(
                self.command,
                stdout=log,
                stderr=log,
                cwd=self.folder,
                start_new_session=True,
                user=self.user,
            )
        (self.folder / "pid").write_text(str(process.pid))
        return process

    def await_port(self, process: subprocess.Popen) -> None:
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
        self.signal(self.kill_signal)
        while self.pid or listening(self.port):
            time.sleep(0.05)


def start_together(servers: Sequence[Server]) -> None:
    """Start those that do not run. A node of a cluster listens only once it has a quorum."""
    for server, process in [(server, server.launch()) for server in servers if not server.pid]:
        server.await_port(process)


def _require(program: str, package: str) -> None:
    if not shutil.which(program):
        raise ServerError(f"{program} is not installed; Debian's package is {package}")


def _run(command: list[str], **options: Any) -> None:
    done = subprocess.run(command, capture_output=True, text=True, **options)
    if done.returncode:
        raise ServerError(f"{command[0]} failed:\n{done.stdout[-2000:]}{done.stderr[-2000:]}")


def kafka_jars() -> Path:
    """Fetched once, from wherever Maven is set up to look."""
    folder = CACHE / f"kafka-{hashlib.sha256(JAR_LIST.read_bytes()).hexdigest()[:12]}"
    CACHE.mkdir(parents=True, exist_ok=True)
    with (CACHE / "kafka.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # pytest's workers may ask at once
        if not folder.exists():
            _require("mvn", "maven")
            print("Fetching Kafka's jars with Maven...", flush=True)
            partial = tempfile.mkdtemp(dir=CACHE)
            goal = "org.apache.maven.plugins:maven-dependency-plugin:3.11.0:copy-dependencies"
            _run(["mvn", "-B", "-q", "-f", str(JAR_LIST), goal, f"-DoutputDirectory={partial}"])
            Path(partial).rename(folder)
    return folder


def compile_plugin(source: Path, folder: Path) -> Path:
    """Compile a Java class for a broker's `plugins`. Debian's runtime holds the compiler too."""
    _require("java", "default-jre-headless")
    compiler = [*JAVA, "-m", "jdk.compiler/com.sun.tools.javac.Main", "-proc:none"]
    clients = next(kafka_jars().glob("kafka-clients-*.jar"))
    _run([*compiler, "-cp", str(clients), "-d", str(folder), str(source)])
    return folder


def kafka_server(
    folder: Path,
    port: int,
    settings: dict[str, str] | None = None,
    scram: tuple[str, ...] = (),
    plugins: Path | None = None,
) -> Server:
    """One KRaft node. `scram` holds credentials in the form of Kafka's --add-scram."""
    return _kafka_nodes({folder: port}, ONE_NODE | (settings or {}), scram, plugins)[0]


def kafka_cluster(folder: Path, count: int, settings: dict[str, str] | None = None) -> list[Server]:
    """KRaft nodes whose own topics outlive one of three. Others get Kafka's one replica."""
    replicas, in_sync = str(min(count, 3)), "2" if count > 2 else "1"
    replicated = {
        "offsets.topic.replication.factor": replicas,
        "transaction.state.log.replication.factor": replicas,
        "transaction.state.log.min.isr": in_sync,
    }
    ports = {folder / f"node-{number}": free_port() for number in range(1, count + 1)}
    return _kafka_nodes(ports, ONE_NODE | replicated | (settings or {}), (), None)


def _kafka_nodes(
    ports: dict[Path, int], settings: dict[str, str], scram: tuple[str, ...], plugins: Path | None
) -> list[Server]:
    _require("java", "default-jre-headless")
    java = [*JAVA, "-cp", f"{kafka_jars()}/*" + (f":{plugins}" if plugins else "")]
    controllers = {number: f"127.0.0.1:{free_port()}" for number in range(1, len(ports) + 1)}
    servers = []
    for number, (folder, port) in enumerate(ports.items(), start=1):
        file, data = folder / "server.properties", folder / "data"
        servers.append(Server(folder, port, [*java, "kafka.Kafka", str(file)]))
        if data.exists():
            continue
        properties = {
            "process.roles": "broker,controller",
            "node.id": str(number),
            "controller.quorum.voters": ",".join(f"{n}@{at}" for n, at in controllers.items()),
            "controller.listener.names": "CONTROLLER",
            "listeners": f"PLAINTEXT://127.0.0.1:{port}",
            "log.dirs": str(data),
            "log.cleaner.dedupe.buffer.size": str(8 << 20),
            # A restarted node must wait out its own last session before it may register.
            "broker.session.timeout.ms": "4000",
            "broker.heartbeat.interval.ms": "1000",
            **settings,
        }
        properties["listeners"] += f",CONTROLLER://{controllers[number]}"
        folder.mkdir(parents=True, exist_ok=True)
        file.write_text("".join(f"{name}={value}\n" for name, value in properties.items()))
        if number == 1:
            formatting = ["format", f"--cluster-id={CLUSTER_ID}", f"--config={file}"]
            formatting += [f"--add-scram={credentials}" for credentials in scram]
            _run([*java, "kafka.tools.StorageTool", *formatting])
        else:  # the same but for its number, which saves starting Java again
            shutil.copytree(servers[0].folder / "data", data)
            identity = f"version=1\ncluster.id={CLUSTER_ID}\nnode.id={number}\n"
            (data / "meta.properties").write_text(identity)
    return servers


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


def postgres_server(folder: Path, port: int, fsync: bool = False) -> Server:
    """Anyone may log in as `poemflow`. Under root, `folder` must be within reach of `nobody`."""
    debians = sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)
    places = os.pathsep.join([os.environ["PATH"], *map(str, debians)])
    if not (program := shutil.which("postgres", path=places)):
        raise ServerError("postgres is not installed; Debian's package is postgresql")
    user = "nobody" if os.geteuid() == 0 else None  # it refuses to run as root
    folder.mkdir(parents=True, exist_ok=True)
    if not (data := folder / "data").exists():
        if user:
            shutil.chown(folder, user)
        initdb = [str(Path(program).with_name("initdb")), "-D", str(data), "-U", "poemflow"]
        _run([*initdb, "-A", "trust", "-E", "UTF8", "--no-locale", "-N"], user=user, cwd=folder)
    command = [program, "-D", str(data), "-h", "127.0.0.1", "-p", str(port), "-k", ""]
    command += ["-c", f"fsync={fsync}"]  # without it, data outlives the server but not the machine
    # SIGQUIT is a crash too, but one that takes the server's other processes with it.
    return Server(folder, port, command, user, signal.SIGQUIT)
