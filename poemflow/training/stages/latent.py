"""The autoencoder, the reference codes and the thresholds of plausibility."""

import numpy as np

from poemflow.engine.reference import LabelledCodes
from poemflow.engine.space import LatentSpace
from poemflow.models.session import open_network
from poemflow.schemas.manifest import LatentSpec
from poemflow.training import calibration
from poemflow.training.autoencoder import choose_dims, train_autoencoder
from poemflow.training.material import Sample, chunks
from poemflow.training.stages.fitting import Fitting


def fit_latent_space(fitting: Fitting) -> LatentSpec:
    intake, training = fitting.material.intake, fitting.material.training
    plan, settings = fitting.plan, fitting.settings
    dims = settings.latent_dims or choose_dims(training.small, len(intake.classes))
    pace = fitting.clock.pace("autoencoder", "Learning the latent space", plan.steps)
    scores = intake.scores[training.rows]
    files = train_autoencoder(
        training.small, scores, training.labels, dims, plan.batch, pace, settings.device
    )
    for name, onnx in files.items():
        fitting.draft.add_network(name, onnx)

    networks = {name: open_network(onnx) for name, onnx in files.items()}
    size = fitting.material.working_size
    space = LatentSpace(networks["encoder"], networks["decoder"], size, size)
    reference, unseen = _encoded(space, training), _encoded(space, fitting.material.calibration)
    landmarks = calibration.choose_landmarks(reference, len(intake.classes))
    fitting.draft.add_arrays(
        "reference",
        {
            "codes": reference.codes,
            "labels": reference.labels,
            "calibration_codes": unseen.codes,
            "calibration_labels": unseen.labels,
            "landmarks": landmarks.codes,
        },
    )
    return LatentSpec(
        dims=dims,
        working_size=size,
        least_log_odds=calibration.least_log_odds(
            networks["discriminator"], unseen.codes, settings.alpha
        ),
        radius=calibration.radius(landmarks, unseen.codes),
    )


def _encoded(space: LatentSpace, sample: Sample) -> LabelledCodes:
    pieces = chunks(len(sample.rows), 16 * sample.small[0].size)
    return LabelledCodes(np.vstack([space.encode(sample.small[p]) for p in pieces]), sample.labels)
