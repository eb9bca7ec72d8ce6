from pathlib import Path
from typing import Annotated, Any

import typer

from poemflow.cli.options import Kafka, Listen, Prefix, Redis, Token


def _option(name: str, help: str, panel: str, default: str | bool = False, **more: Any) -> Any:
    variable = f"POEMFLOW_{name.upper().replace('-', '_')}"
    return typer.Option(
        f"--{name}", envvar=variable, help=help, show_default=default, rich_help_panel=panel, **more
    )


def serve(
    bundle: Annotated[
        Path, typer.Argument(envvar="POEMFLOW_BUNDLE", help="The folder that `fit` wrote.")
    ],
    kafka: Kafka = None,
    redis: Redis = None,
    prefix: Prefix = None,
    listen: Listen = "127.0.0.1:8080",
    token: Token = None,
    model: Annotated[
        str | None, _option("model", "The bundle's remote or Python model.", "Options")
    ] = None,
    device: Annotated[str | None, _option("device", "cpu or cuda.", "Options", "cpu")] = None,
    role: Annotated[
        list[str] | None,
        _option("role", "Run only explain, abele or monitor. May be repeated.", "Workers", "all"),
    ] = None,
    workers: Annotated[
        int | None,
        _option("workers", "Processes that serve hits.", "Workers", "one a spare core, up to 8"),
    ] = None,
    abele_workers: Annotated[
        int | None,
        _option("abele-workers", "Processes that build entries for misses.", "Workers", "1"),
    ] = None,
    partitions: Annotated[
        int | None, _option("partitions", "Of each busy topic that is created.", "Workers", "12")
    ] = None,
    max_wait: Annotated[
        float | None,
        _option(
            "max-wait",
            "Seconds after which a miss is published without a rule. 0: at once.",
            "Workers",
            "no limit",
        ),
    ] = None,
    stall_timeout: Annotated[
        float | None,
        _option(
            "stall-timeout",
            "Seconds on one batch after which a worker is restarted.",
            "Workers",
            "300",
        ),
    ] = None,
    parts: Annotated[
        str | None,
        _option(
            "parts",
            "Some of rule, exemplars, counterexemplars, saliency, exemplar_difference and "
            "properties, with commas.",
            "Explanations",
            "all",
        ),
    ] = None,
    full_for: Annotated[
        str | None,
        _option(
            "full-for",
            "Explain these labels, with commas; only predict the rest.",
            "Explanations",
            metavar="LABELS",
        ),
    ] = None,
    exemplar_count: Annotated[
        int | None, _option("exemplar-count", "Exemplars in an explanation.", "Explanations", "5")
    ] = None,
    max_learned: Annotated[
        int | None,
        _option(
            "max-learned",
            "Learned entries to keep, in Redis and in each worker.",
            "Explanations",
            "10000",
        ),
    ] = None,
    false_alarms: Annotated[
        float | None,
        _option("false-alarms", "False drift alarms allowed in a million images.", "Drift", "1"),
    ] = None,
    min_change: Annotated[
        float | None,
        _option(
            "min-change",
            "The least change in a share of images that matters, as Cohen's h.",
            "Drift",
            "0.1",
        ),
    ] = None,
    max_sources: Annotated[
        int | None, _option("max-sources", "Sources that are watched one by one.", "Drift", "64")
    ] = None,
    stuck_after: Annotated[
        int | None,
        _option("stuck-after", "Like frames in a row that mean a stuck source.", "Drift", "200"),
    ] = None,
) -> None:
    """Explain a Kafka stream with a pool of workers. Without --kafka, serve HTTP in one process."""
    import logging
    import signal
    import time

    from poemflow.consumers.logs import log_to_stderr
    from poemflow.consumers.pipeline import Pipeline
    from poemflow.schemas.connection import Connection
    from poemflow.schemas.monitoring import DriftSettings
    from poemflow.schemas.serving import ServeSettings
    from poemflow.schemas.settings import ExplainSettings
    from poemflow.web.server import serving

    settings = ServeSettings.parse(
        roles=role or None,
        workers=workers,
        abele_workers=abele_workers,
        partitions=partitions,
        max_wait=max_wait,
        stall_timeout=stall_timeout,
        model=model,
        device=device,
        explain=ExplainSettings.parse(
            parts=parts, full_for=full_for, exemplar_count=exemplar_count, max_learned=max_learned
        ),
        drift=DriftSettings.parse(
            false_alarms=false_alarms,
            min_change=min_change,
            max_sources=max_sources,
            stuck_after=stuck_after,
        ),
    )
    log_to_stderr("serve")
    log = logging.getLogger("poemflow")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        pipeline = Pipeline(
            bundle, Connection.parse(kafka=kafka, redis=redis, prefix=prefix), settings
        )
        with serving(pipeline, listen, token) as url, pipeline:
            roles = ", ".join(worker.role for worker in pipeline.workers())
            log.info("Serving bundle %s (workers: %s) at %s", pipeline.bundle.id, roles, url)
            while True:
                pipeline.check()
                time.sleep(0.5)
    except KeyboardInterrupt:
        log.info("Stopped")
