"""A container's command and environment, run as a local process."""

import os
import subprocess
import sys
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import httpx

from scripts.servers import free_port
from tests.waiting import eventually

TOKEN = "a-token"


@dataclass(frozen=True)
class Container:
    process: subprocess.Popen
    address: str  # stands for the container's own port 8080

    def get(self, path, token=None):
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        return httpx.get(f"http://{self.address}{path}", headers=headers)

    def await_ok(self, path):
        def answers():
            assert self.process.poll() is None
            with suppress(httpx.TransportError):
                return self.get(path).is_success

        eventually(answers)

    def status(self):
        return self.get("/v1/status", TOKEN).json()


@contextmanager
def running(command, environment, stand_ins, prefix, home):
    """A word that names a server, a volume or the token is swapped for its local stand-in."""
    address = f"127.0.0.1:{free_port()}"
    stand_ins = stand_ins | {"0.0.0.0:8080": address}
    variables = {
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.defpath}",
        "HOME": str(home),
        "POEMFLOW_LISTEN": address,
        "POEMFLOW_PREFIX": prefix,
        **{name: stand_ins.get(value, value) for name, value in environment.items()},
    }
    words = [stand_ins.get(word, word) for word in command]
    with subprocess.Popen(words, env=variables, cwd=home) as process:
        try:
            yield Container(process, address)
        finally:
            process.terminate()
