"""What stops `serve` at its start does so with one clear line."""

import json
import shutil
import socket

import pytest

from poemflow.consumers.pipeline import Pipeline
from poemflow.schemas.connection import Connection
from poemflow.schemas.errors import PoemflowError
from poemflow.schemas.serving import ServeSettings
from poemflow.transport.kafka import admin
from scripts.servers import free_port
from tests import puppet


def last_words(running):
    assert running.process.wait(120) == 1
    assert "Traceback" not in running.log
    return running.log.splitlines()[-1]


def newer(folder):
    manifest = json.loads((folder / "manifest.json").read_text())
    (folder / "manifest.json").write_text(json.dumps(manifest | {"format_version": 99}))


@pytest.mark.parametrize(
    ("harm", "named"),
    [
        (lambda folder: (folder / "base.npz").write_bytes(b"x"), "base.npz has changed"),
        (lambda folder: (folder / "model.onnx").unlink(), "model.onnx is missing"),
        (newer, "upgrade poemflow"),
    ],
    ids=["damaged", "partial", "newer"],
)
def test_a_bad_bundle(serve, bundle_path, connection, tmp_path, harm, named):
    harm(shutil.copytree(bundle_path, tmp_path / "bundle"))
    assert named in last_words(serve(tmp_path / "bundle", connection))


def test_a_port_in_use(serve, bundle_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        address = f"127.0.0.1:{taken.getsockname()[1]}"
        assert address in last_words(serve(bundle_path, Connection(), "--listen", address))


def test_a_model_that_has_changed(serve, puppet_bundle, connection, broker, tmp_path):
    (tmp_path / "changed").touch()
    running = serve(puppet_bundle, connection, "--model", puppet.MODEL, "--role", "abele")
    assert "not the one that this bundle was fitted to" in last_words(running)


def test_a_broker_out_of_reach(bundle_path, monkeypatch):
    monkeypatch.setattr(admin, "CONNECT_SECONDS", 1)
    nowhere = Connection(kafka=f"127.0.0.1:{free_port()}", redis=f"redis://127.0.0.1:{free_port()}")
    with pytest.raises(PoemflowError, match=r"cannot reach Kafka at 127.*Connection refused"):
        Pipeline(bundle_path, nowhere, ServeSettings())


@pytest.mark.parametrize(("given", "named"), [("kafka", "--redis"), ("redis", "need --kafka")])
def test_kafka_without_redis_and_the_reverse(bundle_path, connection, given, named):
    with pytest.raises(PoemflowError, match=named):
        Pipeline(bundle_path, Connection(**{given: getattr(connection, given)}), ServeSettings())
