"""Turns a published explanation into the rows that hold it, and those back into a decision."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import cache, lru_cache
from hashlib import blake2b
from typing import Annotated, Any, NamedTuple, cast

import lz4.block
import msgspec
import numpy as np

from poemflow.explainer.doubt import doubt
from poemflow.schemas.explanation import Explanation
from poemflow.schemas.store import Decision, as_text
from poemflow.store.tables import NO_CONCEPT

EPOCH, MICROSECOND = datetime.fromtimestamp(0, UTC), timedelta(microseconds=1)
TIME_DIGITS = 14
KEY_PATTERN = r"[0-9a-f]{14}-[0-9a-f]{12}"
MAX_NAME = 256  # PostgreSQL's indexes take 2,700 bytes a row
CODE_DIMS = 128

Share = Annotated[float, msgspec.Meta(ge=0, le=1)]


class _Origin(msgspec.Struct, frozen=True):
    topic: str
    partition: int
    offset: int


class _Input(msgspec.Struct):
    sha256: str
    origin: _Origin | None = None


class _Scored(msgspec.Struct):
    label: str
    confidence: Share


class _Match(msgspec.Struct):
    hit: bool


class _Concept(msgspec.Struct):
    id: Annotated[int, msgspec.Meta(ge=0, lt=2**31)]


class _Opinion(msgspec.Struct):
    agrees: bool
    ranking: list[_Scored]


class Indexed(msgspec.Struct):
    """The fields of an `Explanation` that the store indexes, or that its doubt depends on.

    Skipping the others takes a tenth of the time that a whole explanation does.
    """

    id: str
    bundle: str
    explained_at: Annotated[datetime, msgspec.Meta(tz=True)]
    input: _Input
    prediction: _Scored
    match: _Match
    latent: list[float]
    source: str | None = None
    metadata: dict[str, Any] = {}
    concepts: list[_Concept] = []
    properties: _Opinion | None = None
    novelty_percentile: Share | None = None


_decode = msgspec.json.Decoder(Indexed).decode


class DecisionRow(NamedTuple):
    key: str
    id: str
    source: str
    label: str
    bundle: str
    concept: int
    confidence: float
    doubt: float
    miss: bool
    disagreement: bool
    novelty: float | None
    code: bytes
    true_label: str | None = None
    chosen: str | None = None


class BodyRow(NamedTuple):
    key: str
    image: str
    tags: bytes
    details: bytes | None
    body: bytes


@dataclass(frozen=True, slots=True)
class StoredRows:
    decision: DecisionRow
    body: BodyRow


def rows_of(value: bytes) -> StoredRows | None:
    """Return the rows that hold an explanation's JSON, or None if it is no explanation."""
    try:
        read = _decode(value)
    except msgspec.DecodeError, UnicodeDecodeError, RecursionError:
        return None
    key, opinion = _key(read), read.properties
    names = {"id": read.id, "source": read.source or "", "label": read.prediction.label}
    id, source, label = map(indexable, names.values())
    decision = DecisionRow(
        key,
        id,
        source,
        label,
        indexable(read.bundle),
        read.concepts[0].id if read.concepts else NO_CONCEPT,
        read.prediction.confidence,
        doubt(cast(Explanation, read)),
        not read.match.hit,
        opinion is not None and not opinion.agrees,
        read.novelty_percentile,
        _code(read.latent),
    )
    details: dict[str, Any] = {} if [id, source, label] == [*names.values()] else {**names}
    tags = {concept_tag(read.bundle, each.id) for each in read.concepts}
    if read.metadata:
        details["metadata"] = read.metadata
        tags.update(metadata_tag(*item) for item in flattened(read.metadata))
    body = BodyRow(
        key,
        indexable(read.input.sha256[:16]),
        np.array(list(tags), "<i8").tobytes() if tags else b"",
        msgspec.json.encode(details) if details else None,
        lz4.block.compress(value),
    )
    return StoredRows(decision, body)


def published(body: bytes) -> bytes:
    return lz4.block.decompress(body)


def tags_in(packed: bytes) -> list[int]:
    return np.frombuffer(packed, "<i8").tolist() if packed else []


def decision_of(row: Any) -> Decision:
    """Take a row of `decisions`, with the `details` of its body."""
    fields = {"metadata": {}, **row._mapping, **msgspec.json.decode(row.details or b"{}")}
    fields |= {"source": fields["source"] or None, "novelty_percentile": row.novelty}
    return Decision.model_validate(fields | {"explained_at": time_of(row.key)})


def key_of(value: bytes) -> str:
    return _key(_decode(value))


def _key(read: Indexed) -> str:
    """Keys sort by time, and within a worker's batch by the place of the image's record."""
    origin = read.input.origin
    place = origin and (origin.topic, origin.partition, origin.offset)
    digest = blake2b(repr((read.id, read.source, read.bundle, place)).encode(), digest_size=4)
    rank = origin.offset & 0xFFFF if origin else 0
    return f"{first_key_at(read.explained_at)}-{rank:04x}{digest.hexdigest()}"


@lru_cache(64)  # a batch has one time
def first_key_at(moment: datetime) -> str:
    """Return what sorts after every key from before this time, and before all the others."""
    microseconds = (moment - EPOCH) // MICROSECOND
    return f"{min(max(microseconds, 0), 16**TIME_DIGITS - 1):0{TIME_DIGITS}x}"


def time_of(key: str) -> datetime:
    return EPOCH + int(key[:TIME_DIGITS], 16) * MICROSECOND


def indexable(name: str) -> str:
    """Return the name, or a stand-in for one that is too long or that SQL cannot hold."""
    if len(name) <= MAX_NAME and (name.isprintable() or name == storable(name)):
        return name
    return f"{storable(name[: MAX_NAME - 17])}…{tag_of(name) % 2**64:016x}"


def storable(text: str) -> str:
    return text.encode(errors="replace").decode().replace("\0", "\ufffd")


def tag_of(*words: object) -> int:
    return int.from_bytes(blake2b(ascii(words).encode(), digest_size=8).digest(), signed=True)


@lru_cache(4096)
def concept_tag(bundle: str, concept: int) -> int:
    return tag_of("concept", bundle, concept)


@lru_cache(4096)  # many images share a value
def metadata_tag(name: str, value: str) -> int:
    return tag_of("metadata", name, value)


def flattened(value: Any, name: str | None = None) -> Iterator[tuple[str, str]]:
    """Yield each plain value as text, under its dotted name. A list gives each of its items."""
    if isinstance(value, dict):
        for inner, child in value.items():
            yield from flattened(child, inner if name is None else f"{name}.{inner}")
    elif isinstance(value, list):
        for child in value:
            yield from flattened(child, name)
    else:
        yield name or "", as_text(value)


def _code(latent: list[float]) -> bytes:
    """Pack a code as float16. A long one is folded with random signs, which about keeps angles."""
    code = np.array(latent)
    if len(code) > CODE_DIMS:
        places, signs = _folding(len(code))
        code = np.bincount(places, code * signs, CODE_DIMS)
    return code.astype("<f2").tobytes()


@cache
def _folding(dims: int) -> tuple[np.ndarray, np.ndarray]:
    # From a hash, because stored codes must outlive any change to NumPy's generators.
    hashes = np.array([tag_of("fold", dim) for dim in range(dims)])
    return hashes % CODE_DIMS, np.where(hashes < 0, -1.0, 1.0)
