"""An adversarial autoencoder (Makhzani and others, 2015) whose code also predicts the label.

Where there is room, each class gets a dimension of its own. Trees split along dimensions, so
their rules then follow the model's boundaries closely.
"""

import math
from collections.abc import Iterable

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from poemflow.artefacts.autoencoder import FittedSpace
from poemflow.engine.arrays import Floats, Ints, Pixels
from poemflow.engine.autoencoder.space import Landmarks, LatentSpace
from poemflow.engine.base.codes import LabelledCodes
from poemflow.models.session import open_network
from poemflow.schemas.manifest import LatentSpec
from poemflow.training.autoencoder.networks import DecoderNetwork, Discriminator, EncoderNetwork
from poemflow.training.descent import descend
from poemflow.training.export import each_to_onnx
from poemflow.training.splits import ReferenceSet, chunks

MOST_CLASS_DIMS = 32
# Beside the mean squared error of pixels in 0-1:
LABEL_WEIGHT = 0.01
PRIOR_WEIGHT = 0.001
CODE_NOISE = 0.1  # so that codes between real ones decode well too
LANDMARKS = 2048
TURNED_AWAY = 0.02  # the share of real images that each of the two tests would refuse


def choose_dims(pixels: Pixels, class_count: int) -> int:
    """The classes' dimensions, and half the principal components that hold 80% of the variance."""
    sample = pixels[:1000].reshape(-1, pixels[0].size).astype(np.float32)
    sample -= sample.mean(axis=0)
    variances = np.linalg.eigvalsh(sample @ sample.T)[::-1].cumsum()
    components = np.searchsorted(variances, 0.8 * variances[-1])
    return min(class_count, MOST_CLASS_DIMS) + int(np.clip(components // 2, 8, 16))


def train_autoencoder(
    pixels: Pixels,
    scores: Floats,
    labels: Ints,
    dims: int,
    batch: int,
    steps: Iterable[float],
    device: str,
) -> dict[str, bytes]:
    """Return the encoder, the decoder and the discriminator as ONNX."""
    shape, class_count = pixels.shape[1:], scores.shape[1]
    is_grey = all((image == image[..., :1]).all() for image in pixels)
    encoder, decoder = EncoderNetwork(shape, dims), DecoderNetwork(shape, dims, is_grey)
    discriminator, head = Discriminator(dims), nn.Linear(dims, class_count)
    if class_count <= MOST_CLASS_DIMS and class_count < dims:
        head.weight = nn.Parameter(3 * torch.eye(class_count, dims), requires_grad=False)
    networks = nn.ModuleList([encoder, decoder, discriminator, head])
    networks.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    images, decided = torch.from_numpy(pixels).to(device), torch.from_numpy(labels).to(device)
    # The label counts beside the scores, since a threshold can set it against them.
    targets = (torch.from_numpy(scores).to(device) + functional.one_hot(decided, class_count)) / 2

    def loss_of(rows: Tensor) -> Tensor:
        drawn = images[rows]
        codes = encoder(drawn).float()
        noisy = codes + CODE_NOISE * torch.randn_like(codes)
        return (
            functional.mse_loss(decoder(noisy).float(), drawn / 255)
            + LABEL_WEIGHT * functional.cross_entropy(head(noisy).float(), targets[rows])
            + _adversarial_loss(discriminator, codes)
        )

    descend(networks, loss_of, decided, batch, steps)
    return each_to_onnx(
        encoder=(encoder, images[:2].cpu()),
        decoder=(decoder, torch.zeros(2, dims)),
        discriminator=(discriminator, torch.zeros(2, dims)),
    )


def _adversarial_loss(discriminator: Discriminator, codes: Tensor) -> Tensor:
    """One pass trains both players: the encoder gets the discriminator's gradient, reversed."""
    opposed = codes.detach() * (1 + PRIOR_WEIGHT) - PRIOR_WEIGHT * codes
    prior, real = discriminator(torch.cat([torch.randn_like(codes), opposed])).float().chunk(2)
    return functional.softplus(-prior).mean() + functional.softplus(real).mean()


def fit_space(
    networks: dict[str, bytes], data: ReferenceSet, training: Pixels, alpha: float | None
) -> FittedSpace:
    """Encode the reference images, and learn what a plausible code is from the unseen ones."""
    encoder, decoder, discriminator = map(open_network, networks.values())
    space = LatentSpace(encoder, decoder, data.working_size, data.working_size)
    reference = LabelledCodes(encoded(space, training), data.training.labels)
    unseen = encoded(space, data.shrunk(data.calibration.rows))
    landmarks = _choose_landmarks(reference, len(data.inputs.classes))
    spec = LatentSpec(
        dims=unseen.shape[1],
        working_size=data.working_size,
        least_log_odds=float(np.quantile(discriminator(unseen), TURNED_AWAY))
        if alpha is None
        else math.log(alpha / (1 - alpha)),
        radius=float(np.quantile(landmarks.distances(unseen[:5000]), 1 - TURNED_AWAY)),
    )
    size = data.inputs.model.spec.geometry.shape[:2]
    calibration = LabelledCodes(unseen, data.calibration.labels)
    return FittedSpace(spec, size, networks, reference, calibration, landmarks)


def encoded(space: LatentSpace, pixels: Pixels) -> Floats:
    pieces = chunks(len(pixels), 16 * math.prod(pixels.shape[1:])) or [slice(0)]
    return np.vstack([space.encode(pixels[piece]) for piece in pieces])


def _choose_landmarks(reference: LabelledCodes, class_count: int) -> Landmarks:
    """The same number for each class. One that the model never gives borrows from the rest."""
    count = max(4, LANDMARKS // class_count)
    chosen = []
    for label in range(class_count):
        rows = np.flatnonzero(reference.labels == label)
        chosen.append(reference.codes[np.resize(rows if len(rows) else [0], count)])
    return Landmarks(np.stack(chosen))
