"""A real MLServer on loopback. Its pins clash with ours, so it gets an environment of its own."""

import json
import shutil
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import joblib
import sklearn
import urllib3

# The server unpickles our classifier, so it needs our scikit-learn.
PACKAGES = ["mlserver==1.7.1", "mlserver-sklearn==1.7.1", f"scikit-learn=={sklearn.__version__}"]
ENVIRONMENT = Path(__file__).parents[2] / ".cache" / "mlserver"


def _installed():
    stamp = ENVIRONMENT / "installed.json"
    wanted = json.dumps([sys.version, str(ENVIRONMENT), *PACKAGES])
    if not stamp.exists() or stamp.read_text() != wanted:
        uv = shutil.which("uv") or Path(sys.executable).with_name("uv")
        subprocess.run([uv, "venv", "--clear", "--python", sys.executable, ENVIRONMENT], check=True)
        subprocess.run([uv, "pip", "install", "--python", ENVIRONMENT, *PACKAGES], check=True)
        stamp.write_text(wanted)
    return ENVIRONMENT / "bin" / "mlserver"


def write_model(repository, name, classifier, **settings):
    folder = repository / name
    folder.mkdir(exist_ok=True)
    joblib.dump(classifier, folder / "model.joblib")
    settings |= {"name": name, "implementation": "mlserver_sklearn.SKLearnModel"}
    (folder / "model-settings.json").write_text(json.dumps(settings))


@contextmanager
def serving(repository):
    """Serve each model of the folder, and yield the server's URL once all are ready."""
    with ExitStack() as stack:
        sockets = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(2)]
        http_port, grpc_port = (each.getsockname()[1] for each in sockets)
    settings = {
        "host": "127.0.0.1",
        "http_port": http_port,
        "grpc_port": grpc_port,
        "metrics_endpoint": None,
        "parallel_workers": 0,
        "debug": False,  # or it logs each request
    }
    (repository / "settings.json").write_text(json.dumps(settings))
    url = f"http://127.0.0.1:{http_port}"
    names = [path.parent.name for path in repository.glob("*/model-settings.json")]
    with subprocess.Popen([_installed(), "start", repository], cwd=repository) as server:
        try:
            while not all(_is_ready(f"{url}/v2/models/{name}/ready") for name in names):
                assert server.poll() is None, "MLServer stopped as it started"
                time.sleep(0.1)
            yield url
        finally:
            server.kill()


def _is_ready(url):
    with suppress(urllib3.exceptions.HTTPError):
        return urllib3.request("GET", url, retries=False, timeout=5).status == 200
    return False
