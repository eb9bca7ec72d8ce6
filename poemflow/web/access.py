"""Decides who may ask, before any route sees the request."""

import base64
import hmac
from collections.abc import Mapping
from contextlib import suppress
from ipaddress import ip_address
from urllib.parse import urlsplit

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import JSONResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

OPEN_PATHS = ("/healthz", "/readyz")
SECURITY_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}
CHALLENGE = {"WWW-Authenticate": 'Basic realm="poemflow", charset="UTF-8"'}


def refusal(
    status: int, code: str, reason: str, headers: Mapping[str, str] | None = None
) -> Response:
    return JSONResponse({"error": code, "reason": reason}, status, headers)


class AccessControl:
    """ASGI middleware that checks the token, the host and the origin of a request.

    With no token the server is on loopback, where the danger is a web page in the user's own
    browser: one that posts across sites, or whose name it has pointed at 127.0.0.1.
    """

    def __init__(self, app: ASGIApp, token: str | None) -> None:
        self._app = app
        self._token = token

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_protected(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(SECURITY_HEADERS)
            await send(message)

        await (self._refusal(scope) or self._app)(scope, receive, send_protected)

    def _refusal(self, scope: Scope) -> Response | None:
        headers = Headers(scope=scope)
        if scope["path"] in OPEN_PATHS:
            return None
        if self._token and not hmac.compare_digest(_offered(headers), self._token.encode()):
            reason = "give the token, as a bearer token or a password"
            return refusal(401, "unauthorized", reason, CHALLENGE)
        if not self._token and not _names_loopback(headers.get("host", "")):
            return refusal(403, "forbidden", "without a token, the host must be localhost")
        if scope["method"] != "GET" and _crosses_sites(headers):
            return refusal(403, "forbidden", "another site may not change anything here")
        return None


def _offered(headers: Headers) -> bytes:
    """Return the bearer token or, as a browser can ask for no other, any user's password."""
    scheme, _, value = headers.get("authorization", "").partition(" ")
    if scheme.lower() == "basic":
        with suppress(ValueError):
            return base64.b64decode(value).partition(b":")[2]
    return value.encode("latin-1") if scheme.lower() == "bearer" else b""


def _names_loopback(host: str) -> bool:
    try:
        name = urlsplit(f"//{host}").hostname or ""
        return name == "localhost" or ip_address(name).is_loopback
    except ValueError:
        return False


def _crosses_sites(headers: Headers) -> bool:
    if site := headers.get("sec-fetch-site"):  # true even where a proxy rewrites the host
        return site != "same-origin"
    return "origin" in headers and headers["origin"].partition("://")[2] != headers.get("host")
