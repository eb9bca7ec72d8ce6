"""What the stages of one evaluation share: the explainer, the images and a cap on model calls."""

import hashlib
import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import islice

import numpy as np

from poemflow.engine.arrays import Ints, Pixels
from poemflow.engine.classifier import NO_LABEL
from poemflow.explainer.explainer import Explainer
from poemflow.explainer.jobs import Job
from poemflow.images.picture import Picture
from poemflow.progress import Progress
from poemflow.schemas.errors import PoemflowError
from poemflow.schemas.explanation import Explanation, Part


@dataclass(frozen=True)
class EvaluationExtent:
    """How much an evaluation does."""

    explained: int | None  # images; None is all
    mapped: int
    curve_steps: int
    is_short: bool = False  # for a manifest: it builds no entries, and lists no errors
    is_thorough: bool = True  # asks the model again about examples, and tests every map and noise
    max_calls: float = math.inf  # beyond the one for each image, unless the caller gives a cap

    def calls(self, images: int) -> int:
        """Estimate the model's calls for one that is not thorough, on a network's own features."""
        explained = min(images, self.explained or images)
        return images + 4 * explained + min(images, self.mapped) * (1 + 4 * self.curve_steps)


@dataclass(frozen=True)
class EvaluationRun:
    explainer: Explainer
    pixels: Pixels
    truth: Ints  # each image's true label, or NO_LABEL
    extent: EvaluationExtent
    last_call: float  # the value of `explainer.calls` at which to stop
    progress: Progress | None

    @cached_property
    def finds_errors(self) -> bool:
        return not self.extent.is_short and bool((self.truth != NO_LABEL).any())

    def batches(self, rows: Ints, share: float, description: str) -> Iterator[Ints]:
        """Yield `rows` in batches, until their work has used `share` of the calls that are left.

        The first batch is one row, taken whatever it costs; its cost sizes the next.
        """
        start = self.explainer.calls
        allowed = share * (self.last_call - start)
        waiting = iter(self.progress.track(rows, description, len(rows)) if self.progress else rows)
        done, size = 0, 1
        while batch := list(islice(waiting, size)):
            yield np.array(batch)
            done += len(batch)
            spent = max(self.explainer.calls - start, 1)
            affordable = (allowed - spent) * done / spent
            size = int(np.clip(affordable, 0, min(self.explainer.batch_size, 4 * done)))

    def explain(self, pixels: Pixels, *parts: Part) -> list[Explanation]:
        """Explain images with these parts only."""
        _, height, width, _ = pixels.shape
        jobs = []
        for image in pixels:
            digest = hashlib.sha256(image.tobytes()).hexdigest()
            picture = Picture(image, digest, width, height, (0, 0, width, height))
            jobs.append(Job(digest, picture, parts=frozenset(parts)))
        explanations = []
        outcome = self.explainer.process(jobs, "partial" if self.extent.is_short else "build")
        for result in outcome.results:
            if not isinstance(result, Explanation):
                raise PoemflowError(f"an image could not be evaluated: {result}")
            explanations.append(result)
        return explanations
