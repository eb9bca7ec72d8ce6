"""Wall time through every interface, at a usual size and at ten times that. Prints Markdown.

python -m benchmarks.interfaces [forest cifar10 photos remote solar]
"""

import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import urllib3
from PIL import Image
from sklearn.linear_model import LogisticRegression

import poemflow
from benchmarks import bundles, data, models
from benchmarks.rig import Serve, Servers, environment, private_servers
from tests.models import mlserver

FIT_IMAGES = 1000
POSTS = 10


@dataclass(frozen=True)
class Case:
    bundle: Path
    images: list[Image.Image]  # ten times the usual number
    suffix: str = ".png"
    model: str | None = None


def seconds(work: Callable[[], object]) -> float:
    started = time.monotonic()
    work()
    return time.monotonic() - started


def command(*arguments: object, env: dict[str, str] | None = None) -> float:
    line = [sys.executable, "-m", "poemflow", *map(str, arguments)]
    quiet = subprocess.DEVNULL
    return seconds(partial(subprocess.run, line, check=True, stdout=quiet, stderr=quiet, env=env))


def pictures(pixels: np.ndarray) -> list[Image.Image]:
    return [Image.fromarray(image.squeeze()) for image in pixels]


def timed_fit(name: str, model: object, folder: Path, *options: object) -> Path:
    """On 1,000 digits, then on 10,000."""
    times = []
    for count in FIT_IMAGES, 10 * FIT_IMAGES:
        np.save(folder / "reference.npy", data.load("mnist").train[:count])
        inputs = "--model", model, "--images", folder / "reference.npy", "--pixels", "0-1"
        times.append(command("fit", *inputs, *options, "--out", folder / "bundle"))
    print(f"| {name} | `fit` | {FIT_IMAGES:,} | {times[0]:.0f} | {times[1]:.0f} |", flush=True)
    return folder / "bundle"


@contextmanager
def open_case(name: str, folder: Path) -> Iterator[Case]:
    digits = data.load("mnist")
    if name == "forest":
        yield Case(timed_fit(name, models.forest("mnist"), folder), pictures(digits.test[-5000:]))
    elif name == "remote":
        flat = digits.train[:3000].reshape(3000, -1) / 255
        mlserver.write_model(
            folder, "m", LogisticRegression().fit(flat, digits.train_labels[:3000])
        )
        with mlserver.serving(folder) as server:
            url = f"{server}/v2/models/m"
            shape = "--size", 28, "--channels", 1, "--layout", "flat"
            options = *shape, "--output-name", "predict_proba", "--time-budget", 120
            bundle = timed_fit(name, url, folder, *options)
            yield Case(bundle, pictures(digits.test[-500:]), model=url)
    elif name == "photos":
        photo = Image.open(data.DATA / "data" / "formats" / "exif" / "Landscape_1.jpg")
        crops = [photo.resize((4240, 2830), box=(n, 0, 1500 + n, 1000)) for n in range(0, 300, 6)]
        yield Case(bundles.fitted("cifar10"), crops, ".jpg")
    else:
        test = bundles.model_and_data(name)[1].test
        yield Case(bundles.fitted(name), pictures(test[-(10 if name == "solar" else 1000) :]))


def time_case(name: str, case: Case, folder: Path, servers: Servers) -> None:
    model = ["--model", case.model] if case.model else []
    connection = servers.connection(name)
    env, times = environment(connection), {}
    with Serve(case.bundle, connection, folder / "log", *model).started() as serve:
        for count in len(case.images) // 10, len(case.images):
            (files := folder / str(count)).mkdir()
            for number, image in enumerate(case.images[:count]):
                image.save(files / f"{number}{case.suffix}", quality=90)
            explainer = poemflow.Explainer.load(case.bundle, case.model)
            total = count if count < len(case.images) else count + count // 10
            sent = command("publish", files, env=env)
            tail = partial(command, "tail", "--from-beginning", "--count", total, env=env)
            for interface, spent in {
                "`publish`": sent,
                "`publish`, `serve` and `tail`": sent + tail(),
                "`tail`": tail(),
                "`Explainer.explain`": seconds(partial(explainer.explain, files)),
                "`explain`": command("explain", case.bundle, files, *model),
                "`evaluate`": command(
                    "evaluate", case.bundle, "--images", files, *model, *evaluation_cap(name, count)
                ),
            }.items():
                times.setdefault(interface, []).append(spent)
        for interface, (usual, tenfold) in times.items():
            print(f"| {name} | {interface} | {count // 10:,} | {usual:.2f} | {tenfold:.2f} |")
        bodies = [path.read_bytes() for path in sorted(files.iterdir())[:POSTS]]
        post = partial(urllib3.request, "POST", f"{serve.url}/v1/images", timeout=60)
        waits = np.cumsum([seconds(partial(post, body=body)) for body in [bodies[0], *bodies]][1:])
        print(f"| {name} | `POST /v1/images`, in turn | 1 | {waits[0]:.3f} | {waits[-1]:.3f} |")
        page = seconds(partial(urllib3.request, "GET", f"{serve.url}/dashboard/feed"))
        print(f"| {name} | the dashboard's feed | | | {page:.3f} |", flush=True)


def evaluation_cap(name: str, count: int) -> list[object]:
    """The full form asks the model hundreds of times an image, which a slow one cannot afford."""
    return ["--max-calls", 200 * count] if name in ("solar", "remote") else []


def main() -> None:
    print(f"`poemflow --help`: {command('--help'):.2f} s\n")
    print("| Case | Interface | Images | Seconds | For ten times as many |\n|---|---|--:|--:|--:|")
    with private_servers() as servers:
        for name in sys.argv[1:] or ["forest", "cifar10", "photos", "remote", "solar"]:
            (folder := servers.folder / name).mkdir()
            with open_case(name, folder) as case:
                time_case(name, case, folder, servers)


if __name__ == "__main__":
    main()
