"""poemflow beside its peers: CPU time and saliency score, from one run on one model session.

python -m benchmarks.speed [mnist fashion cifar10] [--plot FILE.svg]
"""

import argparse
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import torch
from threadpoolctl import threadpool_limits

from benchmarks import bundles
from benchmarks.peers import PEERS
from benchmarks.plot import plot_quality_against_time
from benchmarks.timing import ROUNDS, race
from poemflow import Explainer
from poemflow.bundle import Bundle
from poemflow.engine.base.matching import Base
from poemflow.evaluation.curves import saliency_scores
from poemflow.images.png import decode_png, png_bytes
from poemflow.schemas.explanation import ALL_PARTS

TUNED_ON = 2000  # the first test images; timings use the others
BATCH = 256


def through(explainer: Explainer, files: Sequence[bytes], batch: int = BATCH) -> None:
    """From image bytes to JSON bytes."""
    for start in range(0, len(files), batch):
        for explanation in explainer.explain(files[start : start + batch]):
            explanation.model_dump_json().encode()


def peer_maps(make: Callable, explainer: Explainer, kept: list, batch: int, images) -> None:
    for start in range(0, len(images), batch):
        some = images[start : start + batch]
        kept.extend(make(some, explainer.model.classifier.labels(some)))


def against_peers(
    name: str, names: Sequence[str], scored: int, timed: int
) -> dict[str, tuple[float, float]]:
    """Prints the comparison, and returns each method's seconds and saliency score."""
    test = bundles.model_and_data(name)[1].test
    explainer = Explainer.load(bundles.fitted(name))
    warm_up = test[: min(TUNED_ON, timed // 2)]
    explainer.frozen().explain(warm_up)
    images = test[min(TUNED_ON, len(test) // 2) :][:timed]
    classifier, frozen = explainer.model.classifier, explainer.frozen()
    encoded = explainer.method.encoder.encode(images)
    is_hit = frozen.base.match(encoded.codes, encoded.labels).fitted
    files = [png_bytes(image) for image in images]
    hits = [file for file, hit in zip(files, is_hit, strict=True) if hit]
    few = max(ROUNDS, len(hits) // 10)
    spine = ALL_PARTS - {"saliency", "properties"}
    # Each runs on images of its own, so that none finds its exemplars drawn by another.
    contenders = {
        "bare model": (classifier.scores, images),
        "hit": (partial(through, frozen), hits),
        "whole stream": (partial(through, Explainer.load(explainer.bundle)), files),
        "hit, one at a time": (partial(through, frozen, batch=1), hits[-few:]),
        "hit, no saliency or properties": (
            partial(through, Explainer.load(explainer.bundle, parts=spine)),
            hits,
        ),
        "miss": (partial(through, explainer.frozen(0), batch=8), files[-few:]),
    }
    maps: dict[str, list] = {peer: [] for peer in names}
    for peer in names:
        make = PEERS[peer](classifier.scores, images.shape[1:], explainer.fill)
        peer_maps(make, explainer, [], 1, test[:1])
        contenders[peer] = partial(peer_maps, make, explainer, maps[peer], 1), images[:scored]
        if peer == "occlusion":
            work = partial(peer_maps, make, explainer, [], 40)
            contenders["occlusion, 40 images a call"] = work, images[: 40 * ROUNDS]
    seconds = race(contenders)

    calls = explainer.calls
    ours = frozen.explain(images[is_hit][-scored:])
    calls = (explainer.calls - calls) / len(ours)
    maps["hit"] = [
        decode_png(e.saliency.image)[..., 0] - 128.0 for e in frozen.explain(images[:scored])
    ]
    scores = {
        method: saliency_scores(classifier, images[:scored], np.array(own), explainer.fill).mean()
        for method, own in maps.items()
    }
    print(f"\n{name}: {is_hit.mean():.1%} hits, {calls:.1f} model calls a hit")
    print(f"{'':<32}{'CPU ms':>9}{'bare calls':>12}{'hits':>8}{'of SHAP':>9}{'saliency':>10}")
    for method, time in seconds.items():
        print(
            f"{method:<32}{time * 1000:>9.3f}{time / seconds['bare model']:>12.1f}"
            f"{time / seconds['hit']:>8.2f}{'1/' + format(seconds['SHAP'] / time, '.1f'):>9}"
            + (f"{scores[method]:>10.3f}" if method in scores else "")
        )
    by_stage(explainer.bundle, hits, warm_up)
    return {"poemflow" if m == "hit" else m: (seconds[m], scores[m]) for m in scores}


def by_stage(bundle: Bundle, files: Sequence[bytes], warm_up: np.ndarray) -> None:
    """A part's cost is what it adds to a bare prediction, its PNGs and its JSON included."""

    def with_only(parts: set[str]) -> Callable[[Sequence[bytes]], None]:
        explainer = Explainer.load(bundle, parts=parts)
        explainer.explain(warm_up)
        return partial(through, explainer)

    reader = Explainer.load(bundle)
    stages = {
        "exemplars and their difference": {"exemplars", "exemplar_difference"},
        **{part: {part} for part in ("rule", "counterexemplars", "saliency", "properties")},
    }
    seconds = race(
        {
            "decode": (lambda some: [reader.read(file) for file in some], files),
            "prediction": (with_only(set()), files),
            **{s: (with_only(parts), files) for s, parts in stages.items()},
        }
    )
    costs = {
        "decode": seconds["decode"],
        "model, encoder, match, novelty": seconds["prediction"] - seconds["decode"],
        **{stage: seconds[stage] - seconds["prediction"] for stage in stages},
    }
    print("by stage, in µs: " + "; ".join(f"{s} {time * 1e6:.0f}" for s, time in costs.items()))


def match_scaling(name: str) -> None:
    """Both bases are jittered copies of the fitted entries."""
    explainer = Explainer.load(bundles.fitted(name))
    images = bundles.model_and_data(name)[1].test[TUNED_ON:]
    encoded = explainer.method.encoder.encode(images)
    codes, labels = encoded.codes, encoded.labels
    random, entries = np.random.default_rng(0), explainer.bundle.entries()

    def matching(size: int) -> Callable[[Sequence], None]:
        copies = []
        for index in range(size):
            entry = entries[index % len(entries)]
            shift = random.normal(0, 0.05 * (index >= len(entries)), codes.shape[1]).astype("f")
            rule = replace(entry.rule, low=entry.rule.low + shift, high=entry.rule.high + shift)
            copies.append(replace(entry, code=entry.code + shift, rule=rule, pool=entry.pool[:0]))
        base = Base(copies, codes.shape[1], len(explainer.bundle.manifest.classes), 0)

        def work(rows: Sequence) -> None:
            for some in np.array_split(rows, len(rows) // BATCH):
                base.match(codes[some], labels[some])

        return work

    rows = np.arange(len(codes))
    small, large = race({str(n): (matching(n), rows) for n in (2000, 100_000)}).values()
    print(
        f"match: {small * 1e6:.1f} µs with 2,000 entries, {large * 1e6:.1f} µs with 100,000: "
        f"{large / small:.2f}×"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=["mnist", "fashion"])
    parser.add_argument("--scored", type=int, default=200, help="images that each peer explains")
    parser.add_argument("--timed", type=int, default=5000, help="images that poemflow explains")
    parser.add_argument("--peers", nargs="+", default=list(PEERS), help="SHAP and any others")
    parser.add_argument("--plot", type=Path)
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    results = {}
    with threadpool_limits(1):
        for name in arguments.names:
            results[name] = against_peers(name, arguments.peers, arguments.scored, arguments.timed)
            if name in ("mnist", "fashion"):
                match_scaling(name)
    if arguments.plot:
        plot_quality_against_time(results, arguments.plot)


if __name__ == "__main__":
    main()
