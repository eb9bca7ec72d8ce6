from typing import Annotated, Any

import typer

from poemflow.cli.flags import with_flags
from poemflow.cli.options import (
    BundleFolder,
    Device,
    Kafka,
    Listen,
    Model,
    Prefix,
    Redis,
    StoreUrl,
    Token,
)
from poemflow.schemas.monitoring import DriftSettings
from poemflow.schemas.serving import PoolSettings, ServeSettings
from poemflow.schemas.settings import ExplainSettings
from poemflow.schemas.store import StoreSettings
from poemflow.schemas.strictness import Options

Roles = Annotated[
    list[str] | None,
    typer.Option(
        "--role",
        envvar="POEMFLOW_ROLE",
        metavar="ROLE",
        help="Run only explain, abele or monitor. May be repeated.",
        rich_help_panel="Workers",
    ),
]


@with_flags(DriftSettings, "Drift", variables=True)
@with_flags(ExplainSettings, "Explanations", variables=True)
@with_flags(PoolSettings, "Workers", variables=True)
def serve(
    bundle: BundleFolder,
    kafka: Kafka = None,
    redis: Redis = None,
    prefix: Prefix = None,
    listen: Listen = "127.0.0.1:8080",
    token: Token = None,
    model: Model = None,
    device: Device = "cpu",
    roles: Roles = None,
    store: StoreUrl = None,
    store_retention: Annotated[
        str | None,
        typer.Option(
            envvar="POEMFLOW_STORE_RETENTION",
            metavar="AGE",
            help="Delete from the store what is older, such as 30d.",
            show_default="keep everything",
        ),
    ] = None,
    **flags: Any,
) -> None:
    """Explain a Kafka stream with a pool of workers. Without --kafka, serve HTTP in one process."""
    import logging
    import signal
    import time

    from poemflow.consumers.pipeline import Pipeline
    from poemflow.consumers.process import log_to_stderr
    from poemflow.schemas.connection import Connection
    from poemflow.web.server import serving

    def given(options: type[Options]) -> dict[str, Any]:
        return {name: flags[name] for name in options.model_fields}

    settings = ServeSettings.parse(
        roles=roles or None,
        model=model,
        device=device,
        explain=ExplainSettings.parse(**given(ExplainSettings)),
        drift=DriftSettings.parse(**given(DriftSettings)),
        **given(PoolSettings),
    )
    connection = Connection.parse(kafka=kafka, redis=redis, prefix=prefix)
    storing = StoreSettings.parse(store=store, store_retention=store_retention)
    log_to_stderr("serve")
    log = logging.getLogger("poemflow")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        pipeline = Pipeline(bundle, connection, settings)
        with serving(pipeline, listen, token, storing) as url, pipeline:
            workers = ", ".join(worker.role for worker in pipeline.workers())
            log.info("Serving bundle %s (workers: %s) at %s", pipeline.bundle.id, workers, url)
            while True:
                pipeline.check()
                time.sleep(0.5)
    except KeyboardInterrupt:
        log.info("Stopped")
