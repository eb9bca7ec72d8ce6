"""What monitoring costs: in a worker, in the monitor, and over HTTP.

    python -m benchmarks.monitoring [mnist] [fashion]

It also plays a drift episode through the whole pipeline, with the base learning as it goes.
"""

import argparse
import time
from collections.abc import Callable

import httpx
import numpy as np
from rich import print
from rich.table import Table

from benchmarks import data
from benchmarks.bundles import fitted
from poemflow import Explainer
from poemflow.consumers.monitor.handler import open_monitor
from poemflow.consumers.monitor.observe import observe
from poemflow.consumers.pipeline import Pipeline
from poemflow.engine.drift.novelty import Novelty
from poemflow.engine.drift.signals import measure_signals
from poemflow.explainer.jobs import Job, Miss
from poemflow.images.png import png_bytes
from poemflow.schemas.connection import Connection
from poemflow.schemas.monitoring import DriftSettings, WorkerReport
from poemflow.schemas.serving import ServeSettings
from poemflow.transport.broker import Record
from poemflow.transport.memory import MemoryBroker
from poemflow.web.server import serving

WORKER = WorkerReport(name="explain-0", role="explain", base_entries=0, learned_entries=0)
PAGES = ("/", "/v1/status", "/metrics")


def timed(work: Callable, *arguments, clock=time.process_time) -> tuple[float, object]:
    began = clock()
    result = work(*arguments)
    return clock() - began, result


def worker_share(explainer: Explainer, files: list[bytes], batch: int) -> tuple[float, float]:
    """Return the CPU seconds an image of signals, novelty and the observation, and of the rest."""
    novelty = Novelty.of(explainer.bundle.reference_signals())

    def explain(some):
        jobs = [Job("an-id", explainer.read(file), "camera") for file in some]
        outcome = explainer.process(jobs, "defer")
        for result in outcome.results:
            isinstance(result, Miss) or result.model_dump_json()
        return jobs, outcome

    def measure(images, signals):
        rest = images.scores, signals.labels, signals.fitted_hits
        novelty.percentiles(measure_signals(*explainer.method.encoder.measure(images), *rest))

    monitoring = other = 0.0
    for start in range(0, len(files), batch):
        whole, (jobs, outcome) = timed(explain, files[start : start + batch])
        observing, _ = timed(observe, "bundle", "explain", jobs, outcome, [], WORKER)
        images = explainer.method.encoder.encode(np.stack([job.picture.pixels for job in jobs]))
        measuring, _ = timed(measure, images, outcome.signals)
        monitoring, other = monitoring + observing + measuring, other + whole - measuring
    return monitoring / len(files), other / len(files)


def monitor_limit(explainer: Explainer, files: list[bytes], batch: int, sources: int) -> float:
    """Return images for each CPU second, with a commit for every 4,000 or so."""
    records, bare = [], frozenset()
    for start in range(0, len(files), batch):
        some = enumerate(files[start : start + batch], start)
        jobs = [
            Job(f"id-{n}", explainer.read(f), f"cam-{n % sources}", parts=bare) for n, f in some
        ]
        outcome = explainer.process(jobs, "defer")
        value = observe(explainer.bundle.id, "explain", jobs, outcome, [], WORKER)
        records.append(Record("observations", value))
    monitor = open_monitor(explainer.bundle, MemoryBroker(), DriftSettings())
    monitor.resume()
    seconds = sum(timed(monitor.handle, records)[0] for _ in range(10))
    return 10 * len(files) / seconds


def costs(name: str) -> Table:
    explainer = Explainer.load(fitted(name))
    files = [png_bytes(image) for image in data.load(name).test[:4096]]
    worker_share(explainer, files[-256:], 128)
    table = Table("What", "Figure", title=f"{name}: the cost of monitoring")
    for batch, count in ((128, 2048), (16, 1024), (1, 256)):
        monitoring, other = worker_share(explainer, files[:count], batch)
        figure = f"{monitoring * 1e6:.0f} µs an image: {monitoring / other:.1%} more CPU"
        table.add_row(f"In a worker, batches of {batch}", figure)
    for batch, sources in ((128, 1), (128, 64), (16, 64)):
        figure = f"{monitor_limit(explainer, files, batch, sources):,.0f} images a CPU second"
        table.add_row(f"The monitor, batches of {batch} from {sources} sources", figure)
    return table


def episode(pipeline: Pipeline, http: httpx.Client, images: np.ndarray) -> Table:
    table = Table("After", "Recent hit rate", "Learned", "Alarm on", "Started", title="An episode")
    odd, sent = np.rot90(images[:1000], axes=(1, 2)), 0
    stages = {
        "1,000 clean": images[:1000],
        "1,000 rotated": odd,
        "the same, twice more": [*odd, *odd],
    }
    for title, stage in (stages | {"2,000 clean": images[1000:3000]}).items():
        sent += pipeline.client.publish(stage, source="camera")
        while (status := http.get("/v1/status").json())["explained"] < sent:
            time.sleep(0.2)
        figures = status["learned_entries"], status["drift"]["active"], status["drift"]["alarms"]
        table.add_row(title, f"{status['recent_hit_rate']:.1%}", *map(str, figures))
    return table


def endpoints(http: httpx.Client, images: np.ndarray) -> Table:
    table = Table("Request", "Median, ms", "CPU with the client's, ms", title="HTTP, embedded")
    calls = {f"GET {path}": lambda _, path=path: http.get(path) for path in PAGES}
    calls["POST /v1/images"] = lambda n: http.post("/v1/images", content=png_bytes(images[n]))
    for title, call in calls.items():
        began = time.process_time()
        runs = [timed(call, number, clock=time.perf_counter) for number in range(50)]
        cpu = (time.process_time() - began) / len(runs)
        assert all(response.is_success for _, response in runs)
        table.add_row(title, f"{np.median([s for s, _ in runs]) * 1e3:.1f}", f"{cpu * 1e3:.1f}")
    return table


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=["mnist", "fashion"])
    for name in parser.parse_args().names:
        print(costs(name))
        pipeline = Pipeline(fitted(name), Connection(kafka=None, redis=None), ServeSettings())
        with serving(pipeline, "127.0.0.1:0") as url, pipeline, httpx.Client(base_url=url) as http:
            print(episode(pipeline, http, data.load(name).test))
            print(endpoints(http, data.load(name).test))


if __name__ == "__main__":
    main()
