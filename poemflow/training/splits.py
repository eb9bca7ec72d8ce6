"""Which reference images serve which purpose."""

from dataclasses import dataclass

import numpy as np

from poemflow.engine.arrays import Ints
from poemflow.engine.sampling import classes_in_turn, place_in_class

# Of every 20 images of a label, in turn: t trains, c calibrates, h is held out.
_TURNS = np.array(list("ttcthtttcttttcthtttt"))


@dataclass(frozen=True)
class Splits:
    """Rows of the reference images, shuffled. Each split has the labels in the same proportions."""

    training: Ints  # for the networks and the trees
    calibration: Ints  # for rules' precision and the thresholds of plausibility
    held_out: Ints  # for the evaluation and as drift's reference; nothing is built from these


def split(labels: Ints, most: int, random: np.random.Generator) -> Splits:
    """Of more than `most` images, training keeps the rare labels' and the others keep the mix."""
    rows = random.permutation(len(labels))
    turns = _TURNS[place_in_class(labels[rows]) % len(_TURNS)]
    training, calibration, held_out = (rows[turns == turn] for turn in "tch")
    kept = np.sort(classes_in_turn(labels[training])[: most * 3 // 4])
    return Splits(training[kept], calibration[: most * 3 // 20], held_out[: most // 10])
