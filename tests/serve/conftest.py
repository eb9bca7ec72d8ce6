from contextlib import ExitStack
from itertools import count

import pytest

from benchmarks.rig import Serve
from poemflow.producers.client import Client


@pytest.fixture
def partitions():
    return 2  # so that two workers both have work


@pytest.fixture
def client(broker):
    with Client.over(broker) as client:
        yield client


@pytest.fixture
def serve(tmp_path):
    """Starts `poemflow serve BUNDLE OPTIONS...`; whatever still runs is stopped afterwards."""
    numbers = count()
    with ExitStack() as running:

        def start(bundle, connection, *options):
            log = tmp_path / f"serve-{next(numbers)}.log"
            process = Serve(bundle, connection, log, *options)
            running.callback(lambda: print(process.log))  # shown if the test fails
            return running.enter_context(process)

        yield start
