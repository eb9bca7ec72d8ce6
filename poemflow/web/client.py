"""Asks a running `serve` for the command line."""

import json
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, suppress
from typing import Any
from urllib.parse import quote, urlencode

import urllib3
from pydantic import TypeAdapter
from pydantic_core import to_json
from urllib3.exceptions import ConnectTimeoutError, HTTPError, ReadTimeoutError, SSLError

from poemflow.report.terminal import printable
from poemflow.schemas.errors import NotFound, PoemflowError
from poemflow.schemas.status import Status
from poemflow.schemas.store import Decision, Erasure, Page, Query, Receipt, Verdict

TIMEOUT = 40  # seconds; longer than the server waits for its monitor


class Server:
    """Keeps its connection between requests."""

    def __init__(self, url: str, token: str | None) -> None:
        self._url = url
        self._address = (url if "://" in url else f"http://{url}").rstrip("/")
        # The header would not be written as UTF-8.
        as_sent = token and token.strip().encode().decode("latin-1")
        self._headers = {"Authorization": f"Bearer {as_sent}"} if as_sent else {}
        self._pool = urllib3.PoolManager(retries=False)

    def request(
        self, method: str, path: str, body: bytes | None = None, is_bounded: bool = True
    ) -> bytes:
        url = self._url
        timeout = urllib3.Timeout(connect=TIMEOUT, read=TIMEOUT if is_bounded else None)
        try:
            response = self._pool.request(
                method, self._address + path, body=body, headers=self._headers, timeout=timeout
            )
        except ReadTimeoutError:
            raise PoemflowError(
                f"{url} has not answered in {TIMEOUT} s; its log may say why"
            ) from None
        except (ConnectTimeoutError, SSLError) as error:
            cause = error.__cause__ or error
            raise PoemflowError(
                f"cannot reach {url} ({cause}); is `poemflow serve` running?"
            ) from None
        except ValueError, HTTPError:
            raise self._stranger() from None
        if response.status == 200:
            return response.data
        if response.status == 401:
            code, reason = "", "the token is missing or wrong; set POEMFLOW_TOKEN"
        else:
            code, reason = _failure(response.data) or ("", response.reason or "")
        if code == "not_found":
            raise NotFound(reason)
        raise PoemflowError(f"{url} answered {response.status}: {reason}")

    def ask[Answer](self, answer: type[Answer], method: str, path: str, **how: Any) -> Answer:
        try:
            return TypeAdapter(answer).validate_json(self.request(method, path, **how))
        except ValueError:
            raise self._stranger() from None

    def close(self) -> None:
        self._pool.clear()

    def _stranger(self) -> PoemflowError:
        return PoemflowError(f"{self._url} is not the address of a poemflow server")


def ask[Answer](
    url: str, path: str, token: str | None, answer: type[Answer], method: str = "GET"
) -> Answer:
    with closing(Server(url, token)) as server:
        return server.ask(answer, method, path)


def _failure(body: bytes) -> tuple[str, str] | None:
    try:
        failure = json.loads(body)
        return failure["error"], printable(failure["reason"])
    except ValueError, KeyError, TypeError:  # a proxy's
        return None


class RemoteStore(Server):
    """The store of a `serve`, with the methods that the commands need of one."""

    @property
    def durable(self) -> bool:
        store = self.ask(Status, "GET", "/v1/status").store
        return store is not None and store.durable

    def page(self, query: Query, cursor: str | None, limit: int) -> Page:
        parameters = [*query.parameters(), ("cursor", cursor or ""), ("limit", limit)]
        return self.ask(Page, "GET", f"/v1/explanations?{urlencode(parameters, errors='replace')}")

    def with_published(self, found: Iterable[Decision]) -> Iterator[tuple[Decision, bytes]]:
        for each in found:
            with suppress(NotFound):
                yield each, self.request("GET", f"/v1/explanations/{quote(each.key, safe='')}")

    def record(self, given: Sequence[Verdict]) -> Receipt:
        return self.ask(Receipt, "POST", "/v1/feedback", body=to_json(given))

    def erase(self, id: str | None = None, source: str | None = None) -> Erasure:
        named = urlencode(
            {n: v for n, v in {"id": id, "source": source}.items() if v}, errors="replace"
        )
        return self.ask(Erasure, "DELETE", f"/v1/explanations?{named}", is_bounded=False)

    def classes(self) -> list[str]:
        return self.ask(list[str], "GET", "/v1/classes")
