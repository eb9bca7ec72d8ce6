"""Drift on traffic as real lines send it, through real processes and Kafka."""

from pathlib import Path

import httpx
import numpy as np
import pytest

from benchmarks import changes
from benchmarks.drift_traffic import FRAMES, GAINS, cycle, runs, video
from poemflow.demo.digits import load_digits
from poemflow.images.png import png_bytes
from poemflow.transport.broker import Record
from tests.photos import COLOURS, fruit
from tests.waiting import eventually

OLD_BUNDLE = Path(__file__).parents[1] / "releases" / "0.1.0" / "bundle"
OPTIONS = ("--role", "explain", "--role", "monitor", "--workers", 1, "--parts", "")


@pytest.fixture
def partitions():
    return 12  # the default, which shuffles a burst the most


def drift_after(running, images):
    return eventually(lambda: (s := running.status()) and s.images >= images and s).drift


def take_baseline(running):
    assert httpx.post(f"{running.url}/v1/baseline", timeout=30).json()[0]["done"]


def test_lots_page_nobody_but_a_stuck_camera_and_a_real_change_do(
    serve, bundle_path, connection, broker, client, digits
):
    random, labels = np.random.default_rng(0), load_digits()[1].labels

    def lots(count):
        return digits[runs(25, 25)(random, np.arange(count), labels)[1]]

    running = serve(bundle_path, connection, *OPTIONS, "--max-sources", 4).started()
    once = [[("source", f"phone-{number}".encode())] for number in range(300)]
    broker.send([Record("images", png_bytes(digits[n]), None, h) for n, h in enumerate(once)])
    drift_after(running, 300)
    client.publish(lots(3000), source="line")
    drift = drift_after(running, 3300)
    assert (drift.alarms, drift.places.full) == (0, True)

    client.publish([digits[0]] * 250, source="covered")
    assert [(e.source, e.kind) for e in drift_after(running, 3550).current] == [
        ("covered", "stuck")
    ]

    def alarm_of_line(images):
        return next(e for e in drift_after(running, images).current if e.source == "line")

    client.publish(255 - lots(300), source="line")
    began = alarm_of_line(3850).message
    client.publish(lots(400), source="line")
    assert "Of its latest 200 images, up to" in alarm_of_line(4250).message
    assert alarm_of_line(4250).message != began


def sliding(digits):
    return [changes.slide(digits, frame - FRAMES // 2) for frame in range(FRAMES)], video, FRAMES


def day_and_night(digits):
    return [changes.dim(digits, gain) for gain in GAINS], cycle(1000, is_sudden=False), 1


@pytest.mark.parametrize("traffic", [sliding, day_and_night])
def test_after_a_baseline_only_a_real_change_pages(
    serve, bundle_path, connection, client, digits, traffic
):
    views, order, frames = traffic(digits)
    places = np.arange(6000 + 300 * frames)
    images = np.array(views)[order(np.random.default_rng(0), places, load_digits()[1].labels)]
    running = serve(bundle_path, connection, *OPTIONS).started()
    client.publish(images[:3000], source="line")
    drift_after(running, 3000)
    take_baseline(running)
    before = drift_after(running, 3000).alarms

    client.publish(images[3000:6000], source="line")
    drift = drift_after(running, 6000)
    assert (drift.alarms, drift.active) == (before, False)
    client.publish(changes.REQUIRED["blur of σ 1"](images[6000:]), source="line")
    assert [event.source for event in drift_after(running, len(images)).current] == ["line"]


def test_with_the_features_method_each_camera_is_named_for_its_own_change(
    serve, photo_bundle, connection, client
):
    known, strange = fruit(300, seed=3).pixels, fruit(300, seed=4, colours=[(20, 230, 240)]).pixels
    changed = {title: change(known) for title, change in changes.ON_PHOTOS.items()}
    changed["one colour"] = fruit(300, seed=3, colours=COLOURS[:1]).pixels
    changed["a new fruit"] = np.where(np.arange(300)[:, None, None, None] % 5, known, strange)
    running = serve(photo_bundle, connection, *OPTIONS).started()
    client.publish(fruit(300, seed=5).pixels, source="unchanged")
    assert drift_after(running, 300).alarms == 0

    for source, images in changed.items():
        client.publish(images, source=source)
    alarms = {event.source: event for event in drift_after(running, 1800).current if event.source}
    assert alarms.keys() == changed.keys()
    assert "grew" in {concept.change for concept in alarms["one colour"].concepts}
    assert "have parts that match no concept" in alarms["a new fruit"].message


def test_unchanged_traffic_raises_no_alarm_after_a_change_of_bundle(
    serve, bundle_path, connection, client, digits
):
    dim = changes.dim(digits, 0.5)
    first = serve(OLD_BUNDLE, connection, *OPTIONS).started()
    client.publish(dim[:600], source="cam")
    assert drift_after(first, 600).alarms == 1
    take_baseline(first)
    assert first.stop() == 0

    second = serve(bundle_path, connection, *OPTIONS).started()
    client.publish(dim[600:700], source="cam")
    assert drift_after(second, 700).sources[0].relearning
    client.publish(dim[700:2000], source="cam")
    drift = drift_after(second, 2000)
    assert (drift.alarms, drift.active, drift.sources[0].relearning) == (1, False, None)
    client.publish(255 - dim[2000:2200], source="cam")
    assert [event.source for event in drift_after(second, 2200).current] == ["cam"]
