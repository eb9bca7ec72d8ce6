"""Checks the model's accuracy, to catch wrong preprocessing or class names before training."""

import shlex
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from scipy.optimize import linear_sum_assignment

from poemflow.engine.arrays import Floats, Ints, Pixels
from poemflow.engine.classifier import NO_LABEL
from poemflow.models.model import build_model
from poemflow.models.scoring import Backend
from poemflow.schemas.errors import PoemflowError
from poemflow.schemas.model import ModelOptions, ModelSpec
from poemflow.training.inputs.preprocessing import pixel_scaling

_NEAR_CHANCE = 0.1  # Cohen's kappa
_POOR = 0.6  # below it, other preprocessing is tried
_CLEARLY_BETTER = 0.2
_CLASS_WEIGHT = 50  # images; a larger class counts for no more, so it cannot hide a rare one
_SCALINGS: dict[str, dict[str, object]] = {
    "--pixels 0-1": {"pixels": "0-1"},
    "--pixels 0-255": {"pixels": "0-255"},
    "--pixels imagenet": {"pixels": "imagenet"},
    "--mean 0.5 --std 0.5": {"mean": 0.5, "std": 0.5},
}


@dataclass(frozen=True)
class Validator:
    """Compares predictions with labels, and tries other preprocessing to explain a poor match."""

    spec: ModelSpec
    backend: Backend
    classes: list[str]
    sample: Pixels
    sample_labels: Ints | None

    def check_sample(self, predicted: Ints, warn: Callable[[str], None]) -> None:
        """Stop at what a sample already shows beyond doubt."""
        labels, predicted = _labelled(self.sample_labels, predicted)
        if len(np.unique(labels)) < 2:
            return
        self._check_order(labels, predicted)
        agreement, error = kappa(labels, predicted, len(self.classes))
        if agreement + error < _NEAR_CHANCE:
            self._check_variety(predicted)
            self._stop_near_chance(labels, predicted)
        if agreement < _POOR and (hint := self._better_preprocessing()):
            warn(f"The model gets {np.mean(predicted == labels):.0%} right; {hint}.")

    def check_all(self, predicted: Ints, labels: Ints | None) -> None:
        self._check_variety(predicted)
        labels, predicted = _labelled(labels, predicted)
        if len(np.unique(labels)) > 1:
            self._check_order(labels, predicted)
            if kappa(labels, predicted, len(self.classes))[0] < _NEAR_CHANCE:
                self._stop_near_chance(labels, predicted)

    def _check_variety(self, predicted: Ints) -> None:
        if len(np.unique(predicted)) == 1:
            cause = self._better_preprocessing() or (
                "check --pixels, --mean, --std and --threshold, and that the images differ in class"
            )
            raise PoemflowError(
                f"the model gives every image one label ({self.classes[predicted[0]]}), so there "
                f"is no decision to explain; {cause}"
            )

    def _check_order(self, labels: Ints, predicted: Ints) -> None:
        if (meant := better_order(labels, predicted, len(self.classes))) is not None:
            order = shlex.quote(",".join(self.classes[index] for index in meant))
            raise PoemflowError(
                f"the model's classes seem to be in another order: its accuracy is "
                f"{np.mean(predicted == labels):.0%} as they are, and "
                f"{np.mean(meant[predicted] == labels):.0%} with --classes {order} "
                "(if your labels are numbers, renumber them to match)"
            )

    def _stop_near_chance(self, labels: Ints, predicted: Ints) -> None:
        cause = self._better_preprocessing() or (
            "no other pixel range or channel order does better, so check that the labels belong "
            "to these images, in this order, and the images to this model"
        )
        raise PoemflowError(
            f"the model's accuracy is {np.mean(predicted == labels):.0%}, which is near chance; "
            f"{cause}. To fit all the same, give --labels none"
        )

    def _better_preprocessing(self) -> str | None:
        """Try the usual mistakes in reverse on the sample, and name the one that helps most."""
        labels, sample = _labelled(self.sample_labels, self.sample)
        if not len(labels):
            return None
        results = []
        for advice, spec, pixels in self._alternatives(sample):
            try:
                predicted = build_model(spec, self.backend).classifier.labels(pixels)
            except Exception:  # a model may refuse values outside its range
                continue
            agreement, _ = kappa(labels, predicted, len(self.classes))
            results.append((agreement, np.mean(predicted == labels), advice))
        if not results:
            return None
        agreement, accuracy, advice = max(results, key=lambda result: result[0])
        if agreement < max(results[0][0], _NEAR_CHANCE) + _CLEARLY_BETTER:
            return None
        return f"it gets {accuracy:.0%} right {advice}"

    def _alternatives(self, pixels: Pixels) -> Iterator[tuple[str, ModelSpec, Pixels]]:
        spec = self.spec
        height, width, channels = spec.geometry.shape

        def changed(**changes: object) -> ModelSpec:
            return spec.model_copy(update={"input": spec.input.model_copy(update=changes)})

        yield "as it is", spec, pixels
        for flags, values in _SCALINGS.items():
            if "float" in spec.input.dtype and (channels == 3 or "imagenet" not in flags):
                options = ModelOptions.parse(channel_order=spec.input.channel_order, **values)
                scaling = pixel_scaling(options, spec.input.dtype, channels, spec.kind)
                yield f"with {flags}", changed(**scaling), pixels
        if channels == 3:
            other = "bgr" if spec.input.channel_order == "rgb" else "rgb"
            yield f"with --channel-order {other}", spec, pixels[..., ::-1]
        if channels == 3 and len(spec.input.shape) == 1:
            first = not spec.input.channels_first
            yield (
                f"with --layout {'nchw' if first else 'nhwc'}",
                changed(channels_first=first),
                pixels,
            )
        yield "if the images are inverted, light for dark", spec, 255 - pixels
        if height == width:
            yield "if the images are transposed, rows for columns", spec, pixels.swapaxes(1, 2)


def _labelled(labels: Ints | None, values: np.ndarray) -> tuple[Ints, np.ndarray]:
    """Keep the rows that have a label."""
    labels = np.full(len(values), NO_LABEL) if labels is None else labels
    return labels[labels != NO_LABEL], values[labels != NO_LABEL]


def kappa(labels: Ints, predicted: Ints, class_count: int) -> tuple[float, float]:
    """Cohen's kappa (0 by chance, 1 if always right), and its standard error."""
    confusion = _confusion(labels, predicted, class_count)
    shares = confusion / confusion.sum()
    right, by_chance = np.trace(shares), shares.sum(axis=0) @ shares.sum(axis=1)
    room = max(1 - by_chance, 1e-6)
    error = np.sqrt(max(0, right * (1 - right)) / len(labels))
    return float((right - by_chance) / room), float(error / room)


def better_order(labels: Ints, predicted: Ints, class_count: int) -> Ints | None:
    """The class that each of the model's outputs seems to mean, if that is clearly another.

    Among many classes some order always fits better by chance, so an order that is found on half
    of the images must prove itself on the other half.
    """
    by_label = np.argsort(labels, kind="stable")
    first, second = (
        _confusion(labels[half], predicted[half], class_count)
        for half in (by_label[::2], by_label[1::2])
    )
    meant = _best_order(first)
    moved = np.flatnonzero(meant != np.arange(class_count))
    before, after = second[moved, moved].sum(), second[meant[moved], moved].sum()
    is_clear = after > 1.5 * before + 3 * np.sqrt(before + after)
    return _best_order(first + second) if is_clear and after >= second[moved].sum() / 2 else None


def _confusion(labels: Ints, predicted: Ints, class_count: int) -> Floats:
    """Return (true, predicted) counts, each row scaled down to _CLASS_WEIGHT at most."""
    confusion = np.zeros((class_count, class_count), np.float32)
    np.add.at(confusion, (labels, predicted), 1)
    sizes = confusion.sum(axis=1, keepdims=True)
    return confusion * _CLASS_WEIGHT / np.maximum(sizes, _CLASS_WEIGHT)


def _best_order(confusion: Floats) -> Ints:
    staying = 0.5 * np.eye(len(confusion), dtype=np.float32)  # settles ties
    return linear_sum_assignment((confusion + staying).T, maximize=True)[1]
