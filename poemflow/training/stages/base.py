"""The fitted entries, and what is stored beside them."""

import numpy as np

from poemflow.engine.abele import Abele
from poemflow.engine.base import Base
from poemflow.engine.entry import Entry
from poemflow.engine.reference import LabelledCodes
from poemflow.engine.sampling import classes_in_turn
from poemflow.engine.signals import Signals, measure_signals
from poemflow.training.cover import build_base
from poemflow.training.material import chunks
from poemflow.training.stages.fitting import Fitting

GALLERY_BYTES = 100 << 20
GALLERY_IMAGES = 10_000


def fit_base(fitting: Fitting, abele: Abele) -> list[Entry]:
    material, intake = fitting.material, fitting.material.intake
    # Images that the encoder never saw go first: their codes err as new images' will.
    rows = np.concatenate([material.calibration.rows, material.training.rows])
    images = LabelledCodes(
        np.vstack([abele.calibration.codes, abele.reference.codes]),
        np.concatenate([abele.calibration.labels, abele.reference.labels]),
    )
    pace = fitting.clock.pace("base", "Building the base", fitting.plan.entries)
    entries = build_base(abele, intake.pixels, rows, images, pace)
    fitting.draft.add_entries(entries)
    return entries


def measure_drift_reference(fitting: Fitting, abele: Abele, entries: list[Entry]) -> None:
    material, intake = fitting.material, fitting.material.intake
    base = Base(entries, abele.reference.codes.shape[1], len(intake.classes), max_learned=0)
    held, signals = material.held_out, []
    for chunk in chunks(len(held.rows), 16 * held.small[0].size):
        pixels, labels = held.small[chunk], held.labels[chunk]
        codes, scores = abele.space.encode(pixels), intake.scores[held.rows[chunk]]
        hits = base.match(codes, labels).fitted
        decodings = abele.space.decoder(codes)
        signals.append(measure_signals(pixels, codes, decodings, scores, labels, hits))
    fitting.draft.add_arrays("signals", vars(Signals.join(signals)))


def keep_real_exemplars(fitting: Fitting, abele: Abele) -> None:
    places = classes_in_turn(abele.reference.labels)[:GALLERY_IMAGES]
    rows, pixels = fitting.material.full_size(fitting.material.training.rows[places], GALLERY_BYTES)
    places = places[: len(rows)]
    codes, labels = abele.reference.codes[places], abele.reference.labels[places]
    fitting.draft.add_arrays("gallery", {"pixels": pixels, "codes": codes, "labels": labels})
