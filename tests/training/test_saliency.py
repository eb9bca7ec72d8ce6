"""The map follows the model, not the picture."""

import numpy as np
import pytest
import torch
from torch import nn

import poemflow
from poemflow.demo.digits import load_digits
from poemflow.engine.arrays import softmax
from poemflow.engine.classifier import Classifier
from poemflow.images.png import decode_png
from poemflow.models.session import open_network
from poemflow.training.autoencoder import latent
from poemflow.training.autoencoder.photo_maps import LogitAxes, PhotoMapNetwork
from poemflow.training.autoencoder.saliency import observe, train_map_network
from poemflow.training.descent import descend, seeded_torch

MARKER = np.indices((5, 5)).sum(axis=0) % 2 * 255


@pytest.fixture(autouse=True)
def brief_autoencoder(monkeypatch):
    """It is most of a fit's time, and no map depends on it."""
    monkeypatch.setattr(latent, "descend", lambda *given: descend(*given[:-1], [0.1] * 20))


def saliency_maps(model, reference, images, folder):
    options = {"pixels": "0-1", "size": 28, "channels": 1, "properties": "none", "base_size": 0}
    poemflow.fit(model, reference, folder, progress=False, **options)
    explanations = poemflow.Explainer.load(folder, parts="saliency").explain(images)
    return np.array([decode_png(e.saliency.image)[..., 0] - 128.0 for e in explanations])


def trained(network, pixels, labels, steps):
    planes, labels = torch.tensor(pixels).permute(0, 3, 1, 2) / 255, torch.tensor(labels)
    optimiser = torch.optim.Adam(network.parameters(), 1e-2)
    for rows in torch.randint(len(labels), (steps, 64)):
        optimiser.zero_grad()
        nn.functional.cross_entropy(network(planes[rows]), labels[rows]).backward()
        optimiser.step()
    return network.eval()


class TopHalf(nn.Module):
    def forward(self, planes):
        return planes[:, :, :14].flatten(1)


def test_a_model_that_sees_only_the_top_half_has_its_map_there(tmp_path, digits):
    torch.manual_seed(0)
    known, _ = load_digits()
    network = nn.Sequential(TopHalf(), nn.Linear(14 * 28, 64), nn.ReLU(), nn.Linear(64, 10))
    model = trained(network, known.pixels, known.labels, steps=400)
    mass = np.abs(saliency_maps(model, known.pixels, digits[:300], tmp_path / "bundle"))
    assert (mass[:, :14].sum(axis=(1, 2)) / mass.sum(axis=(1, 2))).mean() >= 0.9


def marked(pixels, random):
    """The images with a marker anywhere on each, and its top left corners."""
    pixels, corners = pixels.copy(), random.integers(24, size=(len(pixels), 2))
    for image, (top, left) in zip(pixels, corners, strict=True):
        image[top : top + 5, left : left + 5, 0] = MARKER
    return pixels, corners


def test_the_peak_is_on_a_marker_that_the_model_learned(tmp_path, digits):
    torch.manual_seed(0)
    random, plain = np.random.default_rng(0), load_digits()[0].pixels
    reference = np.concatenate([plain[:2000], marked(plain[2000:4000], random)[0]])
    network = nn.Sequential(
        nn.Conv2d(1, 4, 5), nn.ReLU(), nn.MaxPool2d(24), nn.Flatten(), nn.Linear(4, 2)
    )
    model = trained(network, reference, np.arange(4000) // 2000, steps=200)
    images, corners = marked(digits[:300], random)
    maps = saliency_maps(model, reference, images, tmp_path / "bundle")
    peaks = np.column_stack(np.unravel_index(maps.reshape(300, -1).argmax(axis=1), (28, 28)))
    assert ((peaks >= corners) & (peaks < corners + 5)).all(axis=1).mean() >= 0.95


def test_the_photo_network_finds_a_labels_patch_and_counts_a_rivals_against_it():
    random, fill = np.random.default_rng(0), np.full(3, 100, np.uint8)
    pixels = random.integers(80, 120, (600, 13, 18, 3), np.uint8)
    columns = random.permuted(np.tile([0, 6, 12], (600, 1)), axis=1)
    for image, (red, green, _) in zip(pixels, columns, strict=True):
        image[2:8, red : red + 6, 0] = image[6:10, green : green + 4, 1] = 255

    def scores(shown):  # of 40 classes, more than the network has axes
        logits = np.full((len(shown), 40), -5, np.float32)
        logits[:, :2] = (shown[..., :2] > 200).sum(axis=(1, 2)) / 10
        return softmax(logits)

    classifier = Classifier(scores, lambda rows: rows.argmax(axis=1))
    axes, labels = LogitAxes.of(classifier, scores(pixels), pixels[0], fill), np.zeros(600, int)
    seen = observe(axes.ask, pixels, [(np.arange(500), labels[:500])], (7, 9), 8, random)
    with seeded_torch(0):
        network, steps = PhotoMapNetwork(pixels.shape[1:], axes), np.arange(200) / 200
        learned = train_map_network(network, pixels, labels, seen, 32, steps, "cpu")
    thirds = open_network(learned)(pixels[500:], labels[500:]).reshape(100, 7, 3, 3).sum((1, 3))
    assert (thirds.argmax(axis=1) * 6 == columns[500:, 0]).all()
    assert (thirds.argmin(axis=1) * 6 == columns[500:, 1]).all()
