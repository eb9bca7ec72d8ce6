import io
import shutil
import sys
from importlib.metadata import version
from pathlib import Path
from types import SimpleNamespace

import pytest

from poemflow.cli import main
from poemflow.cli.options import write_whole


def exit_of(command, monkeypatch):
    monkeypatch.setattr(sys, "argv", ["poemflow", *command.split()])
    with pytest.raises(SystemExit) as leaving:
        main()
    return leaving.value.code


@pytest.mark.parametrize(
    ("command", "said"),
    [
        ("serve b --abele-workers 0", "--abele-workers: should be greater than 0"),
        ("serve b --role explian", "--role: should be 'explain', 'abele' or 'monitor'"),
        ("show absent.jsonl --report a.html", "absent.jsonl: No such file or directory"),
        ("explain absent scans", "the bundle absent does not exist; `fit` makes one"),
    ],
)
def test_a_mistake_is_named_as_it_was_typed(command, said, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    assert exit_of(command, monkeypatch) == f"poemflow: {said}"


def test_a_setting_without_a_flag_is_named_by_its_variable(monkeypatch):
    monkeypatch.setenv("POEMFLOW_KAFKA_CA", "absent.pem")
    assert exit_of("tail", monkeypatch).startswith("poemflow: POEMFLOW_KAFKA_CA: ")


def test_the_version_is_printed(monkeypatch, capsys):
    assert exit_of("--version", monkeypatch) == 0
    assert capsys.readouterr().out == f"poemflow {version('poemflow')}\n"


def test_a_write_that_stops_short_is_finished(monkeypatch):
    received = io.BytesIO()
    pipe = SimpleNamespace(write=lambda data: received.write(data[:3]))
    with monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", SimpleNamespace(buffer=pipe))
        write_whole(b"a whole line\n")
    assert received.getvalue() == b"a whole line\n"


@pytest.mark.parametrize(("flag", "printed"), [("--json", "épi".encode()), ("", rb"\xe9pi")])
def test_an_ascii_locale_gets_json_in_utf_8_and_text_with_escapes(
    flag, printed, monkeypatch, tmp_path
):
    fitted = Path(__file__).parents[1] / "releases/0.2.0/features/bundle"
    monkeypatch.chdir(shutil.copytree(fitted, tmp_path / "bundle"))
    stdout = io.TextIOWrapper(received := io.BytesIO(), "ascii", write_through=True)
    with monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", stdout)
        assert exit_of(f"concepts . --name 0=épi {flag}", patch) == 0
    assert printed in received.getvalue()
