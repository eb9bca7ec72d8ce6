"""Binds the port, and serves the endpoints and the dashboard on a thread."""

import socket
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from ipaddress import ip_address
from urllib.parse import urlsplit

import uvicorn
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.staticfiles import StaticFiles
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from poemflow.consumers.archiver import Archiver
from poemflow.consumers.pipeline import Pipeline
from poemflow.schemas.errors import BadInput, BadOptions, NotFound, PoemflowError
from poemflow.schemas.store import StoreSettings
from poemflow.web.access import AccessControl, refusal
from poemflow.web.api import api
from poemflow.web.dashboard import STATIC, dashboard
from poemflow.web.review import StoreGate, review
from poemflow.web.status import StatusReader
from poemflow.web.uploads import BodyReader, LingeringClose
from poemflow.web.views import Views

_FAILURES = (PoemflowError, TimeoutError, ClientDisconnect, HTTPException, RequestValidationError)


@contextmanager
def serving(
    pipeline: Pipeline, listen: str, token: str | None = None, storing: StoreSettings | None = None
) -> Iterator[str]:
    """Fill the store, and yield the server's URL. `listen` is HOST:PORT; port 0 takes any."""
    token = token and token.strip()  # a secret from a file ends in a newline, which no header can
    with (
        _bind(listen, token) as listener,
        closing(Archiver(pipeline.broker, pipeline.bundle, storing or StoreSettings())) as archiver,
        closing(StatusReader(pipeline.broker, archiver)) as pool,
    ):
        # Or each worker's `serve` would read the whole pool's output, for a page that nobody opens.
        if archiver.store.durable or "monitor" in pipeline.roles:
            archiver.start()
        bodies, ask, views = BodyReader(), StoreGate(archiver), Views(pipeline.bundle)
        app = FastAPI(openapi_url=None)  # its documentation pages would load outside assets
        app.include_router(api(pipeline, pool, bodies))
        app.include_router(review(ask, bodies, views.illustrator.references))
        app.include_router(dashboard(pool, ask, views))
        app.mount("/static", StaticFiles(directory=STATIC))
        for kind in _FAILURES:
            app.add_exception_handler(kind, _explain_failure)
        config = uvicorn.Config(
            LingeringClose(AccessControl(app, token)),
            lifespan="off",
            ws="none",
            log_config=None,
            log_level="warning",
            access_log=False,
            timeout_graceful_shutdown=2,
        )
        server = uvicorn.Server(config)
        host, port = listener.getsockname()[:2]
        thread = threading.Thread(target=server.run, args=([listener],), name="web", daemon=True)
        thread.start()
        try:
            yield f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
        finally:
            server.should_exit = True
            thread.join(5)


def _bind(listen: str, token: str | None) -> socket.socket:
    try:
        parts = urlsplit(f"//{listen}")
        if parts.hostname is None or parts.port is None:
            raise ValueError("give HOST:PORT")
        found = socket.getaddrinfo(parts.hostname, parts.port, type=socket.SOCK_STREAM)
        family, *_, address = min(found, key=lambda candidate: candidate[0])  # IPv4 if it has one
        if not token and not ip_address(address[0]).is_loopback:
            raise ValueError("beyond loopback it needs a token; set POEMFLOW_TOKEN")
        listener = socket.create_server(address, family=family)
    except OSError as error:
        reason = f"{error.strerror}; give --listen another address"
        raise PoemflowError(f"cannot listen on {listen}: {reason}") from None
    except ValueError as error:
        raise PoemflowError(f"cannot listen on {listen}: {error}") from None
    # asyncio sets this only on sockets of its own making; without it, an answer waits 40 ms.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _explain_failure(_: Request, error: Exception) -> Response:
    if isinstance(error, BadInput):
        return refusal(413 if error.code.endswith("too_large") else 422, error.code, error.reason)
    if isinstance(error, BadOptions):
        return refusal(422, "bad_request", str(error))
    if isinstance(error, NotFound):
        return refusal(404, "not_found", str(error))
    if isinstance(error, RequestValidationError):
        problem = error.errors()[0]
        return refusal(422, "bad_request", f"{problem['loc'][-1]}: {problem['msg']}")
    if isinstance(error, HTTPException):  # an unknown path, a wrong method, or a stalled body
        return refusal(error.status_code, "bad_request", error.detail, error.headers)
    if isinstance(error, TimeoutError) and not isinstance(error, PoemflowError):
        return refusal(504, "timeout", str(error))
    return refusal(503, "unavailable", str(error))
