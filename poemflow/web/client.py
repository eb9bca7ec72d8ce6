"""How the command line asks a running `serve`."""

import json
import urllib.request
from http.client import HTTPException
from typing import TypeVar
from urllib.error import HTTPError

from pydantic import TypeAdapter

from poemflow.schemas.errors import PoemflowError
from poemflow.web.terminal import printable

Answer = TypeVar("Answer")
TIMEOUT = 40  # seconds; longer than the server waits for its monitor


def ask(
    url: str, path: str, token: str | None, answer: type[Answer], method: str = "GET"
) -> Answer:
    address = (url if "://" in url else f"http://{url}").rstrip("/")
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        request = urllib.request.Request(address + path, method=method)
        if token:
            as_sent = token.strip().encode().decode("latin-1")  # urllib would not write UTF-8
            request.add_unredirected_header("Authorization", f"Bearer {as_sent}")
        with direct.open(request, timeout=TIMEOUT) as response:
            return TypeAdapter(answer).validate_json(response.read())
    except HTTPError as error:
        raise PoemflowError(f"{url} answered {error.code}: {_reason(error)}") from None
    except TimeoutError:  # urllib wraps the one of connecting, so the server is there
        raise PoemflowError(f"{url} has not answered in {TIMEOUT} s; its log may say why") from None
    except OSError as error:
        cause = getattr(error, "reason", error)
        raise PoemflowError(f"cannot reach {url} ({cause}); is `poemflow serve` running?") from None
    except (ValueError, HTTPException):
        raise PoemflowError(f"{url} is not the address of a poemflow server") from None


def _reason(error: HTTPError) -> str:
    if error.code == 401:
        return "the token is missing or wrong; set POEMFLOW_TOKEN"
    try:
        return printable(json.load(error)["reason"])
    except (ValueError, KeyError, TypeError):
        return error.reason
