"""The quality of default explanations of photos: the outside audit's figures, and the concepts'.

python -m benchmarks.photo_quality [flowers flowers-vit tiles solar] [--no-audit]
"""

import argparse
import json
from collections import Counter
from pathlib import Path

import numpy as np

import poemflow
from benchmarks import photo_sets
from poemflow.engine.features.evidence import against_rivals

SWAPPED, RANDOM_REGIONS = 200, 2  # images whose leading concept is swapped out, and the controls


def concept_figures(explainer: poemflow.Explainer, explanations: list, pixels: np.ndarray) -> dict:
    """The evidence that the listed concepts carry, and whether the first one's box matters."""
    random, carried, falls = np.random.default_rng(0), [], []
    labels = np.array([each.prediction.index for each in explanations])
    for row, each in enumerate(explanations[:SWAPPED]):
        batch = explainer.method.encoder.encode(pixels[[row]])
        evidence = batch.kept.evidence[0] @ against_rivals(batch.scores, batch.labels)[0]
        is_listed = np.isin(batch.kept.assignment.concepts[0], [c.id for c in each.concepts])
        carried.append(evidence.clip(min=0)[is_listed].sum() / evidence.clip(min=0).sum())

        left, top, right, bottom = each.concepts[0].box
        donor = pixels[random.choice(np.flatnonzero(labels != labels[row]))]
        size = np.array([bottom - top, right - left])
        elsewhere = random.integers(donor.shape[:2] - size + 1, size=(RANDOM_REGIONS, 2))
        shown = pixels[[row] * (1 + RANDOM_REGIONS)]
        for image, corner in zip(shown, [(top, left), *elsewhere], strict=True):
            region = tuple(map(slice, corner, corner + size, strict=True))
            image[region] = donor[region]
        scores = np.vstack([batch.scores, explainer.model.classifier.scores(shown)]).astype(float)
        rest = np.delete(scores, labels[row], axis=1).sum(axis=1)
        before, at_concept, *at_random = np.log(scores[:, labels[row]] / rest)
        falls.append([before - at_concept, before - np.mean(at_random)])
    return {
        "evidence_carried": np.median(carried),
        "mean_fall_against_random": np.divide(*np.mean(falls, axis=0)),
        "median_fall_against_random": np.divide(*np.median(falls, axis=0)),
    }


def opinion_figures(explanations: list) -> dict:
    wrong = np.array([Path(e.id).parent.name != e.prediction.label for e in explanations])
    flagged = np.array([bool(e.properties and not e.properties.agrees) for e in explanations])
    return {"errors_flagged": flagged[wrong].mean(), "right_flagged": flagged[~wrong].mean()}


def defect_purity(explanations: list) -> dict:
    """The share of tiles whose kind of defect is the commonest under their leading concept."""
    found = [e for e in explanations if Path(e.id).parent.name == e.prediction.label == "defective"]
    kinds = [Path(each.id).name.partition("-")[0] for each in found]
    leaders = np.array([each.concepts[0].id for each in found])

    def purity(clusters: np.ndarray) -> float:
        groups = (Counter(np.array(kinds)[clusters == each]) for each in set(clusters))
        return sum(max(group.values()) for group in groups) / len(kinds)

    random = np.random.default_rng(0)
    by_chance = np.mean([purity(random.permutation(leaders)) for _ in range(200)])
    return {"purity": purity(leaders), "purity_at_random": by_chance}


def measure(name: str, with_audit: bool) -> dict:
    bundle, paths = photo_sets.fitted(name), photo_sets.files(name)
    explainer = poemflow.Explainer.load(bundle, threads=2)
    by_id = {each.id: each for each in explainer.explain(photo_sets.folder(name, "test"))}
    explanations = [by_id[str(path)] for path in paths]
    lines = [each.model_dump_json() for each in by_id.values()]
    figures = {
        "calls_an_image": explainer.calls / len(paths),
        "median_kb": np.median([len(line.encode()) for line in lines]) / 1000,
        **concept_figures(explainer, explanations, photo_sets.read(paths)),
        **opinion_figures(explanations),
        **(defect_purity(explanations) if name == "tiles" else {}),
    }
    if with_audit:
        audit = photo_sets.tool("audit_photos")
        masks = photo_sets.folder(name, "masks") if name == "tiles" else None
        model = audit.load_model(photo_sets.model_path(name))
        figures |= audit.audit(model, bundle, list(map(json.loads, lines)), masks)
    return {key: round(float(value), 4) for key, value in figures.items()}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=photo_sets.NAMES)
    parser.add_argument("--audit", action=argparse.BooleanOptionalAction, default=True)
    arguments = parser.parse_args()
    for name in arguments.names:
        print(name, json.dumps(measure(name, arguments.audit)), flush=True)
