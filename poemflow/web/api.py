"""The public endpoints."""

import time
import uuid
from datetime import UTC, datetime

from anyio import CapacityLimiter, to_thread
from fastapi import APIRouter, Request, Response
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4
from pydantic import AwareDatetime

from poemflow.consumers.pipeline import Pipeline
from poemflow.schemas.errors import SendTimeout
from poemflow.schemas.monitoring import BaselineOutcome, BaselineRequest
from poemflow.schemas.status import Status
from poemflow.store.rows import key_of
from poemflow.transport.broker import Record
from poemflow.transport.threads import in_background
from poemflow.web.metrics import render_metrics
from poemflow.web.status import StatusReader
from poemflow.web.uploads import BodyReader

IMAGES_AT_ONCE = 64
ANSWER_SECONDS = 30


def api(pipeline: Pipeline, pool: StatusReader, bodies: BodyReader) -> APIRouter:
    router = APIRouter()
    threads = CapacityLimiter(IMAGES_AT_ONCE)  # their own, or they would starve the health checks

    @router.get("/healthz")
    def healthz() -> Response:
        return _probe_response(pipeline.alive())

    @router.get("/readyz")
    def readyz() -> Response:
        return _probe_response(pipeline.ready())

    @router.get("/metrics")
    def metrics() -> Response:
        return Response(render_metrics(pool.status()), media_type=CONTENT_TYPE_PLAIN_0_0_4)

    @router.get("/v1/status")
    def status() -> Status:
        return pool.status()

    @router.post("/v1/images")
    async def images(request: Request) -> Response:
        given = request.query_params
        headers = [(n, given[n].encode()) for n in ("id", "source", "metadata") if n in given]
        async with bodies.read(request) as value:
            deadline = time.monotonic() + ANSWER_SECONDS  # the wait for a thread counts too
            explanation = await to_thread.run_sync(
                lambda: pipeline.ask(value, headers, deadline - time.monotonic()), limiter=threads
            )
        stored_at = {"Content-Location": f"explanations/{key_of(explanation)}"}
        return Response(explanation, headers=stored_at, media_type="application/json")

    @router.post("/v1/baseline")
    def baseline(
        source: str | None = None, since: AwareDatetime | None = None, reset: bool = False
    ) -> list[BaselineOutcome]:
        """Ask for a baseline, by way of the observations, which reach the active monitor."""
        name = uuid.uuid4().hex
        request = BaselineRequest(
            id=name, at=datetime.now(UTC), source=source, since=since, reset=reset
        )
        record = Record("observations", request.model_dump_json().encode())
        deadline = time.monotonic() + ANSWER_SECONDS
        try:
            in_background(lambda: pipeline.broker.send([record])).result(ANSWER_SECONDS)
        except TimeoutError:
            raise SendTimeout("Kafka has not taken the request, though it may yet") from None
        while (outcomes := pool.state().summary.baselines.get(name)) is None:
            if time.monotonic() > deadline:
                raise TimeoutError("no monitor has answered; the next one to run will act on this")
            time.sleep(0.05)
        return outcomes

    return router


def _probe_response(good: bool) -> Response:
    return PlainTextResponse("ok" if good else "not ok", 200 if good else 503)
