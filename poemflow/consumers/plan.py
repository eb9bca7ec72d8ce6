"""What a supervisor and its worker process tell each other."""

from dataclasses import dataclass
from pathlib import Path

from poemflow.schemas.connection import Connection
from poemflow.schemas.serving import Role, ServeSettings
from poemflow.schemas.strictness import Options

# The first word of each line that a worker sends back. Any line shows that it is not stuck.
STARTING, READY, WAITING, FAILED = "starting", "ready", "waiting", "failed"
DRAIN_SECONDS = 20


class Plan(Options):
    """Sent down the worker's standard input, which unlike its arguments no one else can read."""

    name: str
    role: Role
    bundle: Path
    threads: int
    connection: Connection
    settings: ServeSettings


@dataclass(frozen=True)
class WorkerState:
    name: str
    role: Role
    pid: int | None
    ready: bool
    restarts: int
