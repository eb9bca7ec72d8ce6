"""Asks a running `serve` for the command line, and formats its answers as text."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing, suppress
from typing import Any, TypeVar
from urllib.parse import quote, urlencode

import urllib3
from pydantic import TypeAdapter
from pydantic_core import to_json
from urllib3.exceptions import ConnectTimeoutError, HTTPError, ReadTimeoutError, SSLError

from poemflow.schemas.errors import NotFound, PoemflowError
from poemflow.schemas.monitoring import BaselineOutcome
from poemflow.schemas.status import SourcePlaces, Status
from poemflow.schemas.store import Decision, Erasure, Page, Query, Receipt, StoreStatus, Verdict

Answer = TypeVar("Answer")
TIMEOUT = 40  # seconds; longer than the server waits for its monitor
NAMED = 10  # labels, reasons or codes on one line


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
        except (ValueError, HTTPError):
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

    def ask(self, answer: type[Answer], method: str, path: str, **how: Any) -> Answer:
        try:
            return TypeAdapter(answer).validate_json(self.request(method, path, **how))
        except ValueError:
            raise self._stranger() from None

    def close(self) -> None:
        self._pool.clear()

    def _stranger(self) -> PoemflowError:
        return PoemflowError(f"{self._url} is not the address of a poemflow server")


def ask(
    url: str, path: str, token: str | None, answer: type[Answer], method: str = "GET"
) -> Answer:
    with closing(Server(url, token)) as server:
        return server.ask(answer, method, path)


def _failure(body: bytes) -> tuple[str, str] | None:
    try:
        failure = json.loads(body)
        return failure["error"], printable(failure["reason"])
    except (ValueError, KeyError, TypeError):  # a proxy's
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


def printable(text: str) -> str:
    """Ids, sources and class names must not steer the terminal."""
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)


def status_text(status: Status) -> str:
    counts, drift = status.counters, status.drift
    hits = {"fitted": counts.fitted_hits, "learned": counts.learned_hits}
    backlog = (f"{name} {_count(count)}" for name, count in status.backlog.items())
    baselines = sum(source.baseline_images is not None for source in drift.sources)
    rows = [
        ("Images", f"{status.images:,}"),
        ("Hit rate", f"{_rate(status.hit_rate)}, recently {_rate(status.recent_hit_rate)}"),
        ("Hits", _split(hits)),
        ("Misses", _split(counts.misses_by_reason)),
        ("Explained", _split(counts.labels, "label ")),
        ("Rejected", _split(counts.rejected_by_code)),
        ("Disputed", f"{counts.disagreements:,} of {counts.second_opinions:,} second opinions"),
        ("Base", f"{status.base_entries:,} entries, {status.learned_entries:,} of them learned"),
        ("Backlog", ", ".join(backlog)),
        ("Workers", _split(Counter(worker.role for worker in status.workers))),
        ("Sources", f"{len(drift.sources)}, {baselines} with their own baseline"),
        *([("Sources", places_text(drift.places))] if drift.places and drift.places.full else []),
        *(_store_rows(status.store) if status.store else []),
        ("Drift", f"alarms on: {len(drift.current)}, ever started: {drift.alarms:,}"),
        *(("Alarm", event.message) for event in drift.current),
        *(("Trouble", trouble) for trouble in status.troubles),
    ]
    losses = {
        "records that retention removed unread": counts.expired,
        "corrupt entries in Redis": counts.corrupt_entries,
        "unreadable observations": counts.unreadable_observations,
        "records that the store could not read": status.store.unreadable if status.store else 0,
    }
    rows += [("Skipped", f"{count:,} {what}") for what, count in losses.items() if count]
    return "\n".join(f"{name:<11}{printable(text)}" for name, text in rows)


def places_text(places: SourcePlaces) -> str:
    return (
        f"All {places.limit:,} places for sources are taken, so quieter sources have no alarms of "
        "their own; raise --max-sources."
    )


def _store_rows(store: StoreStatus) -> Iterator[tuple[str, str]]:
    kind = "durable" if store.durable else "temporary"
    yield "Store", f"{kind}, explanations {_count(store.explanations)}, lag {_count(store.lag)}"
    if store.lost:
        yield "Gap", f"up to {store.lost:,} records left their topic before they were stored"
    for each in store.accuracy:
        share = _rate(each.correct / each.reviewed)
        yield "Accuracy", f"{share} of {each.reviewed:,} reviewed images, {each.caveat}"


def baseline_text(outcomes: list[BaselineOutcome]) -> str:
    return "\n".join(printable(f"{o.source or '(no source)'} {o.message}") for o in outcomes)


def _count(count: int | None) -> str:
    return "unknown" if count is None else f"{count:,}"


def _rate(share: float | None) -> str:
    return "unknown" if share is None else f"{share:.1%}"


def _split(counts: Mapping[str, int], prefix: str = "") -> str:
    parts = [f"{prefix}{name}: {count:,}" for name, count in Counter(counts).most_common(NAMED)]
    parts += ["..."] * (len(counts) > NAMED)
    return f"{sum(counts.values()):,}" + (f" ({', '.join(parts)})" if parts else "")
