"""Wall time through every interface, at a usual size and at ten times that. Prints Markdown.

python -m benchmarks.interfaces [flowers hub forest cifar10 photos remote]
"""

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import urllib3
from sklearn.linear_model import LogisticRegression

import poemflow
from benchmarks import bundles, data, models, photo_sets
from benchmarks.rig import Serve, Servers, environment, private_servers
from benchmarks.timing import command, seconds
from poemflow.images.png import png_bytes
from tests.models import mlserver

PHOTO_SIZE = 4240, 2830
CASES = "flowers", "hub", "forest", "cifar10", "photos", "remote"
HUB_MODEL = "timm:resnet18.a1_in1k"  # with 1,000 classes
SCALED = "--pixels", "0-1"
SHORT_BUDGET = "--time-budget", 120  # a slow model uses all the time that it is given
POSTS = 10


@dataclass(frozen=True)
class Case:
    bundle: Path
    images: list[bytes]  # ten times the usual number
    suffix: str = ".png"
    model: str | None = None


def pngs(pixels: np.ndarray) -> list[bytes]:
    return [png_bytes(image, small=True) for image in pixels]


def timed_fit(name: str, model: object, images: Sequence, folder: Path, *options: object) -> Path:
    """On a tenth of the images, which are files or an array, and then on all."""
    times = []
    for count in len(images) // 10, len(images):
        sources = images[:count]
        if isinstance(sources, np.ndarray):
            np.save(folder / "reference.npy", sources)
            sources = [folder / "reference.npy"]
        inputs = "--model", model, *options, "--out", folder / "bundle"
        times.append(command("fit", *inputs, "--images", *sources))
    print(f"| {name} | `fit` | {count // 10:,} | {times[0]:.0f} | {times[1]:.0f} |", flush=True)
    return folder / "bundle"


def large_photos(scenes: np.ndarray, folder: Path) -> list[Path]:
    """Small scenes at 12 megapixels, with a real photo's fine detail to decode."""
    photo = cv2.imread(str(data.DATA / "data" / "formats" / "exif" / "Landscape_1.jpg"))
    photo = cv2.resize(photo, PHOTO_SIZE)
    detail = cv2.addWeighted(photo, 1, cv2.blur(photo, (31, 31)), -1, 128)
    paths = [folder / f"{number}.jpg" for number in range(len(scenes))]
    for scene, path in zip(scenes, paths, strict=True):
        large = cv2.addWeighted(cv2.resize(scene[..., ::-1], PHOTO_SIZE), 1, detail, 1, -128)
        cv2.imwrite(str(path), large, [cv2.IMWRITE_JPEG_QUALITY, 90])
    return paths


@contextmanager
def open_case(name: str, folder: Path) -> Iterator[Case]:
    digits = data.load("mnist")
    if name in ("flowers", "hub"):
        model = [HUB_MODEL] if name == "hub" else [photo_sets.model_path(name), *SCALED]
        reference = photo_sets.files("flowers", "train")[:2000]
        bundle = timed_fit(name, model[0], reference, folder, *model[1:])
        yield Case(
            bundle, [path.read_bytes() for path in photo_sets.files("flowers")[:200]], ".jpg"
        )
    elif name == "forest":
        bundle = timed_fit(name, models.forest("mnist"), digits.train[:10_000], folder, *SCALED)
        yield Case(bundle, pngs(digits.test[-5000:]))
    elif name == "remote":
        flat = digits.train[:3000].reshape(3000, -1) / 255
        mlserver.write_model(
            folder, "m", LogisticRegression().fit(flat, digits.train_labels[:3000])
        )
        with mlserver.serving(folder) as server:
            url = f"{server}/v2/models/m"
            shape = "--size", 28, "--channels", 1, "--layout", "flat"
            options = *SCALED, *shape, "--output-name", "predict_proba", *SHORT_BUDGET
            bundle = timed_fit(name, url, digits.train[:10_000], folder, *options)
            yield Case(bundle, pngs(digits.test[-500:]), model=url)
    elif name == "photos":
        model, scenes = bundles.model_and_data("cifar10")
        paths = large_photos(scenes.test[:1050], folder)
        bundle = timed_fit(name, model, paths[50:], folder, *SCALED)
        yield Case(bundle, [path.read_bytes() for path in paths[:50]], ".jpg")
    else:
        model, scenes = bundles.model_and_data(name)
        bundle = timed_fit(name, model, scenes.train[:10_000], folder, *SCALED)
        yield Case(bundle, pngs(scenes.test[-1000:]))


def time_case(name: str, case: Case, folder: Path, servers: Servers) -> None:
    model = ["--model", case.model] if case.model else []
    connection = servers.connection(name)
    env, times = environment(connection), {}
    with Serve(case.bundle, connection, folder / "log", *model).started() as serve:
        for count in len(case.images) // 10, len(case.images):
            (files := folder / str(count)).mkdir()
            for number, image in enumerate(case.images[:count]):
                (files / f"{number}{case.suffix}").write_bytes(image)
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
                "`explain --report`": command(
                    "explain", case.bundle, files, *model, "--report", folder / "report.html"
                ),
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


def evaluation_cap(name: str, count: int) -> list[object]:
    """The full form asks the model hundreds of times an image, which a slow one cannot afford."""
    calls = {"remote": 200, "flowers": 10, "hub": 10}
    return ["--max-calls", calls[name] * count] if name in calls else []


def main() -> None:
    print(f"`poemflow --help`: {command('--help'):.2f} s\n")
    print("| Case | Interface | Images | Seconds | For ten times as many |\n|---|---|--:|--:|--:|")
    with private_servers() as servers:
        for name in sys.argv[1:] or CASES:
            (folder := servers.folder / name).mkdir()
            with open_case(name, folder) as case:
                time_case(name, case, folder, servers)


if __name__ == "__main__":
    main()
