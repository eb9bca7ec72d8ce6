"""The records that answer an image: an explanation, a forwarded miss or a rejection."""

from collections.abc import Iterator
from dataclasses import replace

from poemflow.consumers.arrivals import Arrival
from poemflow.consumers.shedding import serialise
from poemflow.schemas import headers
from poemflow.schemas.errors import BadInput
from poemflow.schemas.explanation import Explanation
from poemflow.schemas.headers import Forwarding
from poemflow.schemas.records import MAX_NAME_LENGTH
from poemflow.transport.broker import RECORD_OVERHEAD, Broker, Headers, Record

MAX_REPLY_KEY = 64
MAX_REASON_LENGTH = 500
FORWARDING_BYTES = 6 * MAX_NAME_LENGTH + 512  # at most, with every letter of the id escaped


def explained(broker: Broker, arrival: Arrival, explanation: Explanation) -> list[Record]:
    """Raises BadInput if it cannot be made to fit."""
    key = arrival.record.key
    value = serialise(explanation, broker.capacity("explanations") - _size(key))
    outputs = [Record("explanations", value, key)]
    if caller := _caller(arrival):
        reply = serialise(explanation, broker.capacity("replies") - _size(caller))
        outputs.append(Record("replies", reply, caller))
    return outputs


def can_forward(broker: Broker, record: Record) -> bool:
    return record.size + FORWARDING_BYTES <= broker.capacity("abele")


def forwarded(arrival: Arrival, id: str, reason: str, answered: bool) -> Record:
    forwarding = Forwarding(
        id=id,
        origin=arrival.origin,
        published_at=arrival.published_at,
        reason=reason,
        answered=answered,
    )
    record = arrival.record
    added = (headers.MISS, forwarding.model_dump_json().encode())
    return Record("abele", record.value, record.key, [*record.headers, added])


def rejected(broker: Broker, arrival: Arrival, error: BadInput) -> list[Record]:
    ours: Headers = [
        (headers.VERSION, b"1"),
        (headers.ID, arrival.id().encode()),
        (headers.ORIGIN, arrival.origin.model_dump_json().encode()),
        (headers.ERROR, error.code.encode()),
        (headers.REASON, error.reason[:MAX_REASON_LENGTH].encode(errors="replace")),
    ]
    for rejection in _ever_smaller(arrival.record, ours):
        if rejection.size <= broker.capacity("rejected"):
            break
    if caller := _caller(arrival):
        return [rejection, Record("replies", None, caller, ours)]
    return [rejection]


def _ever_smaller(record: Record, ours: Headers) -> Iterator[Record]:
    theirs = headers.without_own(record.headers)
    if replayed := record.header(headers.REPLAYED):
        theirs.append((headers.REPLAYED, replayed))
    whole = Record("rejected", record.value, record.key, [*theirs, *ours])
    yield whole
    yield replace(whole, value=None, headers=[*theirs, *ours, (headers.DROPPED, b"value")])
    yield Record("rejected", None, None, [*ours, (headers.DROPPED, b"value,key,headers")])


def _caller(arrival: Arrival) -> bytes | None:
    caller = arrival.record.header(headers.REPLY)
    return caller if caller and len(caller) <= MAX_REPLY_KEY else None


def _size(key: bytes | None) -> int:
    return RECORD_OVERHEAD + len(key or b"")
