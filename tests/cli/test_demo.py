import json
import subprocess
import sys

import numpy as np


def demo(bundle, *options):
    return [sys.executable, "-m", "poemflow", "demo", "--bundle", bundle, *options]


def test_the_demo_streams_digits_and_writes_a_page(bundle_path, tmp_path):
    command = demo(bundle_path, "--count", "300", "--jsonl", "out.jsonl")
    done = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    lines = [json.loads(line) for line in (tmp_path / "out.jsonl").read_text().splitlines()]
    assert sorted(line["id"] for line in lines) == sorted(f"digit-{n}" for n in range(300))
    assert f"hit rate of {np.mean([line['match']['hit'] for line in lines]):.1%}" in done.stdout
    assert "The model reads" in (tmp_path / "poemflow-demo.html").read_text()


def test_without_a_count_it_streams_until_it_is_told_to_stop(bundle_path, tmp_path):
    command = demo(bundle_path, "--listen", "127.0.0.1:0")
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, cwd=tmp_path) as process:
        try:
            assert "Streaming upright digits.\n" in process.stderr
        finally:
            process.terminate()
        assert (process.stderr.read(), process.wait()) == ("", 0)
