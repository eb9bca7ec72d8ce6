import threading
import time
from types import SimpleNamespace

import pytest

from poemflow.consumers.runner import BatchSizer, Runner, WorkerHealth
from poemflow.schemas.serving import ROLES
from poemflow.transport.broker import PollResult, Record


def settled_count(seconds_for, stall_timeout=300):
    sizer = BatchSizer(ROLES["explain"], stall_timeout)
    for _ in range(20):
        sizer.observe(sizer.count, seconds_for(sizer.count))
    return sizer.count


def test_a_fast_model_gets_the_largest_batches():
    assert settled_count(lambda count: count / 10_000) == 256


def test_a_slower_model_gets_what_fits_the_time():
    assert settled_count(lambda count: count / 64) == 12


def test_a_long_round_trip_is_shared_by_many_images():
    assert settled_count(lambda count: 0.5 + count / 1000) == 256


@pytest.mark.parametrize("round_trip", [0.19, 0.5, 3])
def test_batches_recover_when_the_round_trip_grows(round_trip):
    sizer, images, seconds = BatchSizer(ROLES["explain"], 300), 0, 0
    sizer.observe(1, 0.003)
    for _ in range(400):
        taken = round_trip + sizer.count / 1000
        images, seconds = images + sizer.count, seconds + taken
        sizer.observe(sizer.count, taken)
    assert images / seconds > 0.8 * 256 / (round_trip + 0.256)


def test_a_batch_stays_well_within_the_stall_timeout():
    assert settled_count(lambda count: count * 5.0, stall_timeout=20) == 1


def test_one_slow_batch_shrinks_the_next_and_a_quiet_spell_does_not():
    sizer = BatchSizer(ROLES["explain"], 300)
    sizer.count = 200
    sizer.observe(1, 0.003)
    assert sizer.count == 200
    sizer.observe(200, 8.0)
    assert sizer.count == 5


def test_a_slow_link_gets_small_batches_too():
    stop, counts = threading.Event(), []

    def commit(outputs):
        counts.append(len(outputs))
        time.sleep(0.05 * len(outputs))
        if len(counts) == 4:
            stop.set()

    consumer = SimpleNamespace(
        poll=lambda count, timeout: PollResult([Record("images", b"")] * count, more=True),
        commit=commit,
        leave=lambda: None,
        close=lambda: None,
    )
    sizer, handler = BatchSizer(ROLES["explain"], 300), SimpleNamespace(handle=list)
    Runner(None, lambda: consumer, handler, sizer, WorkerHealth()).run(stop, lambda: None)
    assert 1 < max(counts) <= 4  # 0.2 s of sending; by the model's time alone, 64
