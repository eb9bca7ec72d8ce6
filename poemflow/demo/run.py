"""The demo, from start to finish."""

import os
import shlex
import time
from contextlib import suppress
from pathlib import Path

from poemflow.consumers.pipeline import Pipeline
from poemflow.demo.scenarios import Scenario
from poemflow.demo.traffic import burst, play_drift
from poemflow.outputs import atomic_write
from poemflow.progress import Progress
from poemflow.report.page import write_report
from poemflow.schemas.explanation import Explanation

REPORTED = 48


def run_demo(
    scenario: Scenario,
    pipeline: Pipeline,
    url: str,
    count: int | None,
    jsonl: Path | None,
    report: Path,
    progress: Progress,
) -> None:
    """Explain a burst of images and report on them; without a `count`, stream on until Ctrl-C."""
    total, hits, first = count or scenario.count, 0, list[Explanation]()
    noun, explanations = scenario.noun, burst(pipeline, scenario.images, total, scenario.rate)
    started = time.monotonic()
    with atomic_write(jsonl or os.devnull) as draft, draft.open("w", encoding="utf-8") as lines:
        for explanation in progress.track(explanations, f"Explaining {noun}", total):
            hits += explanation.match.hit
            if len(first) < REPORTED:
                first.append(explanation)
            if jsonl:
                print(explanation.model_dump_json(), file=lines)
    seconds = time.monotonic() - started
    write_report(first, report, "poemflow demo", pipeline.bundle)
    print(
        f"Explained {total:,} unseen {noun} in {seconds:.1f} s ({total / seconds:,.0f} a "
        f"second), at a hit rate of {hits / total:.1%}.\n"
        f"The first {len(first)} are in {report.resolve().as_uri()}",
        flush=True,
    )
    if count is None:
        with suppress(KeyboardInterrupt):
            print(f"The dashboard is at {url}. The {noun} stream until Ctrl-C.", flush=True)
            if scenario.hint:
                folder = shlex.quote(str(pipeline.bundle.folder))
                print(scenario.hint.format(url=url, bundle=folder), flush=True)
            play_drift(pipeline, scenario.images, total, scenario.rate, scenario.episode, progress)
