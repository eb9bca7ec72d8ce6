"""The explanation in two sentences, from what the model confirmed and nothing else."""

import numpy as np

from poemflow.engine.arrays import Floats, Pixels

SMALL = 0.5  # of the image's own contrast
MOSTLY = 0.55  # of the change's energy, within one third of the image
_CORNERS = (
    ("at the top left", "at the top", "at the top right", "at the top"),
    ("on the left", "in the middle", "on the right", ""),
    ("at the bottom left", "at the bottom", "at the bottom right", "at the bottom"),
    ("on the left", "", "on the right", ""),
)


def reading(label: str, confidence: float) -> str:
    percent = "over 99%" if confidence >= 0.995 else f"{confidence:.0%}"
    return f"The model reads {label} ({percent})."


def changes(pixels: Pixels, edits: Pixels, labels: list[str]) -> list[str]:
    """A sentence for each image, on the edit that makes the model give it another label."""
    originals = pixels.astype(np.float32)
    change = edits - originals
    energy = np.einsum("...c,...c", change, change)
    rows, columns = _main_third(energy.sum(axis=2)), _main_third(energy.sum(axis=1))
    contrast = originals.reshape(len(pixels), -1).var(axis=1) * pixels[0].size
    small = energy.sum(axis=(1, 2)) <= SMALL**2 * contrast
    return [
        f"A {'small ' * is_small}change{place and f', mostly {place},'} makes it read {label}."
        for is_small, row, column, label in zip(small.tolist(), rows, columns, labels, strict=True)
        for place in [_CORNERS[row][column]]
    ]


def _main_third(profiles: Floats) -> list[int]:
    """For each profile, the third that holds most of it, or 3 if none does."""
    length = profiles.shape[1]
    third_of = ((np.arange(length) + 0.5) * 3 // length)[:, None] == np.arange(3)
    sums = profiles @ third_of.astype(np.float32)
    return np.where(sums.max(axis=1) > MOSTLY * sums.sum(axis=1), sums.argmax(axis=1), 3).tolist()
