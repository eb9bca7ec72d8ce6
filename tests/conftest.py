import fcntl
import hashlib
import os
import signal
from importlib.util import find_spec
from pathlib import Path

import grimp
import pytest

import poemflow
from poemflow.demo.digits import Digits, load_digits
from tests.photos import CLASSES, fruit, save_model

pytest_plugins = ["tests.stack"]

# torch's threads spin, and would fight with the servers that the tests run.
os.environ.setdefault("OMP_NUM_THREADS", "1")

# The hub's HTTP client overflows on a time-out of more than 24 days.
os.environ["HF_HUB_ETAG_TIMEOUT"] = "300"

# A developer's own settings must not send the tests' images to their cluster.
for name in [name for name in os.environ if name.startswith("POEMFLOW_")]:
    del os.environ[name]

# A shell starts a background job with Ctrl-C ignored, which the tests' children would inherit.
signal.signal(signal.SIGINT, signal.default_int_handler)

ROOT = Path(__file__).parents[1]


def pytest_addoption(parser):
    parser.addoption("--bundle", type=Path, help="a digit bundle to use instead of fitting one")


def pytest_collection_modifyitems(items):
    """The longest files start first, or one of them would run on alone at the end."""
    items.sort(key=lambda item: item.path.parent.name not in ("serve", "training"))


def fitting_code_digest():
    """Of every module that `fit` and the digit classifier import, the libraries' pins, and this."""
    graph = grimp.build_graph("poemflow", cache_dir=None)
    roots = {"poemflow.training.fit", "poemflow.demo.classifier"}
    modules = sorted(roots.union(*map(graph.find_upstream_modules, roots)))
    files = [*(find_spec(name).origin for name in modules), ROOT / "constraints.txt", __file__]
    return hashlib.sha256(b"".join(Path(file).read_bytes() for file in files)).hexdigest()[:12]


def fit_digits(model, folder):
    from poemflow.demo.classifier import train_classifier

    known, _ = load_digits()
    known = Digits(known.pixels[:4000], known.labels[:4000])
    model.write_bytes(train_classifier(known, (step / 150 for step in range(150))))
    options = {"pixels": "0-1", "properties": "strokes", "saliency_calls": 0, "base_size": 300}
    poemflow.fit(model, known.pixels, folder, known.labels, progress=False, **options)


@pytest.fixture(scope="session")
def bundle_path(request, tmp_path_factory):
    """A small digit bundle, fitted again whenever the code that fits it changes."""
    if given := request.config.getoption("--bundle"):
        return given.resolve()
    folder = ROOT / ".cache" / "tests" / fitting_code_digest()
    folder.parent.mkdir(parents=True, exist_ok=True)
    with (folder.parent / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # one of pytest's workers fits it, and the others wait
        if not folder.exists():
            fit_digits(tmp_path_factory.mktemp("model") / "digits.onnx", folder)
    return folder


@pytest.fixture(scope="session")
def explainer(bundle_path):
    return poemflow.Explainer.load(bundle_path)


@pytest.fixture(scope="session")
def digits():
    """Unseen by the model and by `fit`."""
    return load_digits()[1].pixels


@pytest.fixture(scope="session")
def photo_bundle(tmp_path_factory):
    """A features bundle for a small network on drawn fruit. Tests that name concepts copy it."""
    folder, known = tmp_path_factory.mktemp("fruit"), fruit(600)
    model = save_model(folder / "fruit.onnx", known)
    options = {"classes": CLASSES, "pixels": "0-1", "progress": False}
    return poemflow.fit(model, known.pixels, folder / "bundle", known.labels, **options).folder


@pytest.fixture(scope="session")
def photos():
    """Unseen by that network and by `fit`."""
    return fruit(150, seed=1).pixels
