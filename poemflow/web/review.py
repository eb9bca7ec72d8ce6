"""The endpoints of the store: search, verdicts and erasure."""

import base64
from collections.abc import Callable, Iterable
from typing import Annotated, Any

from anyio import CapacityLimiter, move_on_after, to_thread
from fastapi import APIRouter, Request, Response
from fastapi import Query as Parameter
from pydantic import BaseModel, TypeAdapter, ValidationError
from pydantic_core import from_json

from poemflow.artefacts.references import ReferenceImages
from poemflow.consumers.archiver import Archiver
from poemflow.schemas.errors import BadInput, NotFound, StoreUnavailable
from poemflow.schemas.store import MAX_PAGE, Query, Verdict
from poemflow.schemas.strictness import describe
from poemflow.store.store import Store
from poemflow.web.access import refusal
from poemflow.web.uploads import BodyReader

QUESTIONS_AT_ONCE = 8
ANSWER_SECONDS = 25
REFUSAL_STATUS = {"not_found": 404, "ambiguous_id": 409, "unknown_label": 422}
_VERDICTS = TypeAdapter(list[Verdict])


class StoreGate:
    """Asks the store on threads of its own, so that a database that hangs holds up nothing else."""

    def __init__(self, archiver: Archiver) -> None:
        self.archiver = archiver
        self._threads = CapacityLimiter(QUESTIONS_AT_ONCE)

    async def __call__[Answer](
        self, ask: Callable[[Store], Answer], is_bounded: bool = True
    ) -> Answer:
        self.archiver.start()
        store = self.archiver.store
        with move_on_after(ANSWER_SECONDS if is_bounded else None):
            return await to_thread.run_sync(
                ask, store, abandon_on_cancel=True, limiter=self._threads
            )
        raise StoreUnavailable(f"{store.database.name} has not answered in {ANSWER_SECONDS} s")


def query_of(parameters: Iterable[tuple[str, str]], *others: str) -> Query:
    """Parse a URL's filters, leaving out `others` and the empty ones that a form sends."""
    filters: dict[str, Any] = {}
    for name, value in parameters:
        if value and name == "metadata":
            filters.setdefault(name, []).append(value)
        elif value and name not in others:
            filters[name] = value
    return Query.parse(**filters)


def review(ask: StoreGate, bodies: BodyReader, references: ReferenceImages) -> APIRouter:
    router = APIRouter(prefix="/v1")

    async def change[Answer](work: Callable[[Store], Answer], is_bounded: bool = True) -> Answer:
        def counted(store: Store) -> Answer:
            answer = work(store)
            ask.archiver.recount()
            return answer

        return await ask(counted, is_bounded)

    @router.get("/explanations")
    async def explanations(
        request: Request, cursor: str = "", limit: Annotated[int, Parameter(ge=1, le=MAX_PAGE)] = 50
    ) -> Response:
        query = query_of(request.query_params.multi_items(), "cursor", "limit")
        return _json(await ask(lambda store: store.page(query, cursor or None, limit)))

    @router.delete("/explanations")
    async def erase(request: Request, id: str = "", source: str = "") -> Response:
        # Another filter must not seem to narrow it.
        if bool(id) == bool(source) or len(request.query_params.multi_items()) > 1:
            raise BadInput("bad_request", "give an id or a source to erase, and nothing else")
        return _json(await change(lambda store: store.erase(id, source), is_bounded=False))

    @router.get("/explanations/{key}")
    async def explanation(key: str) -> Response:
        return Response(
            await ask(lambda store: store.published(key)), media_type="application/json"
        )

    @router.get("/explanations/{key}/image")
    async def image(key: str) -> Response:
        png = await ask(lambda store: from_json(store.published(key))["input"].get("image"))
        if not png:
            raise NotFound("this explanation was published without its image")
        return Response(base64.b64decode(png), media_type="image/png")

    @router.post("/feedback")
    async def feedback(request: Request) -> Response:
        async with bodies.read(request) as body:
            is_list = body.lstrip().startswith(b"[")
            try:
                given = (
                    _VERDICTS.validate_json(body)
                    if is_list
                    else [Verdict.model_validate_json(body)]
                )
            except ValidationError as error:
                raise BadInput("bad_request", describe(error)) from None
        receipt = await change(lambda store: store.record(given))
        if receipt.refused and not is_list:
            (why,) = receipt.refused
            return refusal(REFUSAL_STATUS[why.error], why.error, why.reason)
        return _json(receipt)

    @router.get("/classes")
    async def classes() -> list[str]:
        return await ask(Store.classes)

    @router.get("/references/{id}")
    def reference(id: str) -> Response:
        if (file := references.files.get(id)) is None:
            raise NotFound(f"the bundle that is served here holds no reference image {id!r}")
        return Response(file.content, media_type=file.media_type)

    return router


def _json(answer: BaseModel) -> Response:
    return Response(answer.model_dump_json(), media_type="application/json")
