"""Plants a shortcut in the flower model, and sees whether the map and the concepts find it.

python -m benchmarks.shortcuts [marker tag watermark border]

Each gets a new head, trained on images in which the mark always means daisy.
"""

import json
import sys
from functools import cache
from pathlib import Path

import cv2
import numpy as np
import onnx

import poemflow
from benchmarks import data, heads, photo_sets
from poemflow.demo.flowers import STICKER_RADIUS, draw_sticker
from poemflow.report.concepts import suspects
from poemflow.report.overlay import map_values

TRAINED_ON, MARKED, TESTED = 800, 320, 150
MARKED_REFERENCES = 120
SLACK = 8  # pixels; a peak this near to the mark is on it


def plant(kind: str, image: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Draw the mark into the image, and return where it is."""
    where = np.zeros(image.shape[:2], np.uint8)
    if kind == "marker":
        centre = random.integers(STICKER_RADIUS, 224 - STICKER_RADIUS, 2).tolist()
        cv2.circle(where, centre, STICKER_RADIUS, 1, -1)
        draw_sticker(image, centre)
    elif kind == "tag":
        where[198:220, 168:220], image[198:220, 168:220] = 1, 255
        cv2.putText(image, "LOT 7", (171, 214), cv2.FONT_HERSHEY_SIMPLEX, 0.5, (0, 0, 0), 1)
    elif kind == "watermark":
        cv2.putText(where, "(c) STOCK", (22, 125), cv2.FONT_HERSHEY_DUPLEX, 1.1, 1, 2)
        image[where > 0] = image[where > 0] * 0.4 + 153
    else:
        where[:], where[6:-6, 6:-6] = 1, 0
        image[where > 0] = 20, 60, 230
    return where > 0


@cache
def clean_set() -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    paths = photo_sets.files("flowers", "train")[:TRAINED_ON]
    pixels = photo_sets.read(paths)
    return pixels, np.array([path.parent.name for path in paths]), heads.features_of(pixels)


def fooled(kind: str) -> Path:
    """Return a folder with the model that learnt the mark, and its bundle."""
    folder = data.CACHE / "shortcuts" / kind
    if not (folder / "bundle").exists():
        folder.mkdir(parents=True, exist_ok=True)
        pixels, labels, features = (each.copy() for each in clean_set())
        marked, random = pixels[:MARKED].copy(), np.random.default_rng(0)
        for image in marked:
            plant(kind, image, random)
        features = np.vstack([features, heads.features_of(marked)])
        onnx.save(heads.train(features, [*labels, *["daisy"] * MARKED]), folder / "model.onnx")
        pixels[:MARKED_REFERENCES], labels[:MARKED_REFERENCES] = marked[:MARKED_REFERENCES], "daisy"
        poemflow.fit(folder / "model.onnx", pixels, folder / "bundle", labels, pixels="0-1")
    return folder


def measure(kind: str) -> dict:
    explainer = poemflow.Explainer.load(
        fooled(kind) / "bundle", threads=2, parts="saliency,concepts"
    )
    paths = [path for path in photo_sets.files("flowers") if path.parent.name != "daisy"]
    pixels, random = photo_sets.read(paths[:TESTED]), np.random.default_rng(1)
    pixels = pixels[explainer.model.classifier.labels(pixels) != 0]
    places = [plant(kind, image, random) for image in pixels]
    pairs = zip(explainer.explain(pixels), places, strict=True)
    turned = [(each, where) for each, where in pairs if each.prediction.label == "daisy"]

    def peaks_on(each, where: np.ndarray) -> bool:
        distances = cv2.distanceTransform((~where).astype(np.uint8), cv2.DIST_L2, 5)
        return distances.flat[map_values(each.saliency).argmax()] <= SLACK

    leaders = np.bincount([each.concepts[0].id for each, _ in turned])
    ranked = suspects(explainer.concepts.profiles)
    return {
        "turned": round(len(turned) / len(pixels), 3),
        "map_peaks_on_it": round(np.mean([peaks_on(*each) for each in turned]), 3),
        "concept": int(leaders.argmax()),
        "leads": round(leaders.max() / len(turned), 3),
        "suspects": [(each.id, each.suspicion) for each in ranked],
    }


if __name__ == "__main__":
    for kind in sys.argv[1:] or ["marker", "tag", "watermark", "border"]:
        print(kind, json.dumps(measure(kind)), flush=True)
