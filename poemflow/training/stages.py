"""The stages of `fit`, in order. Each adds its files to the draft."""

import time
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from threadpoolctl import threadpool_limits

from poemflow.bundle import Bundle, Draft
from poemflow.engine.abele import Abele
from poemflow.engine.arrays import Ints
from poemflow.engine.base import Base
from poemflow.engine.reference import LabelledCodes
from poemflow.engine.saliency import Saliency
from poemflow.engine.sampling import classes_in_turn
from poemflow.engine.signals import Signals, measure_signals
from poemflow.engine.space import LatentSpace
from poemflow.evaluation.evaluate import evaluate
from poemflow.explainer.explainer import Explainer
from poemflow.explainer.loading import load_abele
from poemflow.models.session import available_cores, open_network
from poemflow.schemas.evaluation import Evaluation
from poemflow.schemas.flows import FlowOptions, FlowsSpec
from poemflow.schemas.manifest import LatentSpec, Manifest, SaliencySpec
from poemflow.schemas.settings import ExplainSettings, FitSettings
from poemflow.training import calibration
from poemflow.training.autoencoder import choose_dims, train_autoencoder
from poemflow.training.clock import Clock
from poemflow.training.closing import duration
from poemflow.training.cover import build_base
from poemflow.training.flows import train_flows
from poemflow.training.intake import Intake
from poemflow.training.material import Material, Sample, chunks
from poemflow.training.networks import halved
from poemflow.training.plan import Plan, make_plan
from poemflow.training.progress import Progress
from poemflow.training.refinement import choose_refinement, design
from poemflow.training.saliency import observe, train_map_network

GALLERY_BYTES = 100 << 20
GALLERY_IMAGES = 10_000


def run_stages(
    intake: Intake,
    draft: Draft,
    settings: FitSettings,
    flow_options: FlowOptions,
    deadline: float,
    progress: Progress,
) -> None:
    random = np.random.default_rng(settings.seed)
    material = Material.of(intake, random)
    small = material.training.small
    budget = deadline - time.monotonic()
    plan = make_plan(len(small), small[0].size, intake.seconds_per_call, budget, settings)
    progress.say(
        f"The model takes {intake.seconds_per_call * 1000:.3g} ms an image. Fitting should take up "
        f"to {duration(sum(plan.seconds.values()))} more, of a budget of "
        f"{duration(settings.time_budget)}."
    )
    clock = Clock(deadline, plan.seconds, progress)
    stages = _Stages(material, draft, settings, plan, clock, progress, random)
    for name, content in intake.model.files.items():
        draft.add_file(name, content)

    torch.set_num_threads(min(torch.get_num_threads(), available_cores()))
    with torch.random.fork_rng(), threadpool_limits(1, user_api="blas"):
        torch.manual_seed(settings.seed)
        manifest = Manifest(
            classes=intake.classes,
            model=intake.model.spec,
            fill=tuple(material.fill.tolist()),
            latent=stages.latent_space(),
            abele=plan.abele,
            real_exemplars=settings.real_exemplars,
        )
        abele = load_abele(draft.seal(manifest), intake.model.classifier, 1, settings.device)
        stages.base(abele)
        if settings.real_exemplars:
            stages.gallery(abele)
        saliency = stages.saliency(abele) if settings.saliency else None
        manifest = manifest.model_copy(
            update={"saliency": saliency, "flows": stages.flows(flow_options)}
        )
        evaluation = stages.evaluation(draft.seal(manifest))
    draft.seal(manifest.model_copy(update={"evaluation": evaluation}))
    if clock.cut_short:
        progress.say(f"The time budget cut short: {', '.join(clock.cut_short)}.")


def _encoded(space: LatentSpace, sample: Sample) -> LabelledCodes:
    pieces = chunks(len(sample.rows), 16 * sample.small[0].size)
    return LabelledCodes(np.vstack([space.encode(sample.small[p]) for p in pieces]), sample.labels)


@dataclass(frozen=True)
class _Stages:
    material: Material
    draft: Draft
    settings: FitSettings
    plan: Plan
    clock: Clock
    progress: Progress
    random: np.random.Generator

    def latent_space(self) -> LatentSpec:
        intake, training = self.material.intake, self.material.training
        dims = self.settings.latent_dims or choose_dims(training.small, len(intake.classes))
        pace = self.clock.pace("autoencoder", "Learning the latent space", self.plan.steps)
        scores = intake.scores[training.rows]
        files = train_autoencoder(
            training.small, scores, training.labels, dims, pace, self.settings.device
        )
        for name, onnx in files.items():
            self.draft.add_network(name, onnx)

        networks = {name: open_network(onnx) for name, onnx in files.items()}
        size = self.material.working_size
        space = LatentSpace(networks["encoder"], networks["decoder"], size, size)
        reference, unseen = _encoded(space, training), _encoded(space, self.material.calibration)
        landmarks = calibration.choose_landmarks(reference, len(intake.classes))
        self.draft.add_arrays(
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
                networks["discriminator"], unseen.codes, self.settings.alpha
            ),
            radius=calibration.radius(landmarks, unseen.codes),
        )

    def base(self, abele: Abele) -> None:
        """Also measures drift's reference, which holds the hits on this base."""
        material, intake = self.material, self.material.intake
        # Images that the encoder never saw go first: their codes err as new images' will.
        rows = np.concatenate([material.calibration.rows, material.training.rows])
        images = LabelledCodes(
            np.vstack([abele.calibration.codes, abele.reference.codes]),
            np.concatenate([abele.calibration.labels, abele.reference.labels]),
        )
        pace = self.clock.pace("base", "Building the base", self.plan.entries)
        entries = build_base(abele, intake.pixels, rows, images, pace)
        self.draft.add_entries(entries)

        base = Base(entries, images.codes.shape[1], len(intake.classes), max_learned=0)
        held, signals = material.held_out, []
        for chunk in chunks(len(held.rows), 16 * held.small[0].size):
            pixels, labels = held.small[chunk], held.labels[chunk]
            codes, scores = abele.space.encode(pixels), intake.scores[held.rows[chunk]]
            hits = base.match(codes, labels).fitted
            decodings = abele.space.decoder(codes)
            signals.append(measure_signals(pixels, codes, decodings, scores, labels, hits))
        self.draft.add_arrays("signals", vars(Signals.join(signals)))

    def gallery(self, abele: Abele) -> None:
        places = classes_in_turn(abele.reference.labels)[:GALLERY_IMAGES]
        rows, pixels = self.material.full_size(self.material.training.rows[places], GALLERY_BYTES)
        places = places[: len(rows)]
        codes, labels = abele.reference.codes[places], abele.reference.labels[places]
        self.draft.add_arrays("gallery", {"pixels": pixels, "codes": codes, "labels": labels})

    def saliency(self, abele: Abele) -> SaliencySpec:
        material, plan, training = self.material, self.plan, self.material.training
        intake, fill = material.intake, material.fill
        grid = halved(training.small.shape[1:], 1)
        places = classes_in_turn(training.labels)[: plan.masked_images]

        def batches() -> Iterator[tuple[Ints, Ints]]:
            pieces = chunks(len(places), 2 * plan.mask_pairs * intake.pixels[0].size)
            pace = self.clock.pace("masks", "Asking about masked images", len(pieces))
            for _, piece in zip(pace, pieces, strict=False):
                yield training.rows[places[piece]], training.labels[places[piece]]

        seen = observe(
            abele.classifier, intake.pixels, batches(), grid, plan.mask_pairs, fill, self.random
        )
        pace = self.clock.pace("saliency", "Learning saliency", plan.steps)
        images, labels = training.small[places], training.labels[places]
        onnx = train_map_network(
            images, labels, len(intake.classes), fill, seen, pace, self.settings.device
        )
        self.draft.add_network("saliency", onnx)

        trial = classes_in_turn(material.calibration.labels)[: plan.trial_images]
        refinement = choose_refinement(
            Saliency(open_network(onnx), None, fill, abele.classifier, abele.space),
            np.asarray(intake.pixels[material.calibration.rows[trial]]),
            material.calibration.labels[trial],
            [design(grid, calls, self.random) for calls in plan.refinement_calls],
            self.progress,
        )
        if refinement is None:
            return SaliencySpec(calls=0)
        self.draft.add_arrays("refinement", vars(refinement))
        return SaliencySpec(calls=2 * len(refinement.masks))

    def flows(self, options: FlowOptions) -> FlowsSpec | None:
        material, intake = self.material, self.material.intake
        labels = intake.labels
        if labels is None:
            labels = intake.model.classifier.decide(intake.scores)
        places = np.sort(classes_in_turn(material.training.labels)[: self.plan.flow_images])
        rows, pixels = material.full_size(material.training.rows[places])
        held_rows, held_pixels = material.full_size(material.calibration.rows)
        fitted = train_flows(
            pixels,
            labels[rows],
            held_pixels,
            labels[held_rows],
            intake.scores[held_rows],
            len(intake.classes),
            "model" if intake.labels is None else "user",
            options,
            self.settings.seed,
            self.progress,
        )
        if fitted is None:
            return None
        for name, onnx in fitted.networks.items():
            self.draft.add_network(name, onnx)
        self.draft.add_arrays("flows", fitted.arrays)
        return fitted.spec

    def evaluation(self, bundle: Bundle) -> Evaluation:
        intake = self.material.intake
        rows, pixels = self.material.full_size(self.material.held_out.rows)
        return evaluate(
            Explainer(bundle, intake.model, ExplainSettings(), 1, self.settings.device),
            pixels,
            None if intake.labels is None else intake.labels[rows],
            short=True,
            max_calls=self.plan.evaluation_calls,
            progress=self.progress,
        )
