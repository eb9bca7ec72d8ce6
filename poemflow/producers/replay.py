"""Sends rejected records in again, each once.

Which ones were sent is kept in the state topic, under `replayed/` keys that commit with them.
"""

import hashlib
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass
from typing import Literal
from uuid import uuid4

from poemflow.producers.subscription import rejection_of
from poemflow.progress import Progress
from poemflow.schemas import headers
from poemflow.schemas.status import Replayed, parse_state
from poemflow.transport.broker import Record, Start, read_history, read_state
from poemflow.transport.kafka.broker import KafkaBroker

CHUNK_RECORDS = 500
CHUNK_BYTES = 1 << 20
TRANSACTION_SECONDS = 32  # the largest record, at 3 Mbit/s

Place = tuple[int, int]  # a partition and an offset
ReplayOutcome = Literal["sent", "sent_before", "rejected_again", "too_large"]


@dataclass(frozen=True)
class Selection:
    """Which rejections to send. An empty `codes` or `ids` stands for all."""

    start: Start
    codes: Collection[str]
    ids: Collection[str]
    again: bool  # also the rejections of records that a replay had sent

    def includes(self, record: Record) -> bool:
        rejection = rejection_of(record)
        wanted_code = not self.codes or rejection.error in self.codes
        return wanted_code and (not self.ids or rejection.id in self.ids)


def replay_rejections(
    broker: KafkaBroker, selection: Selection, progress: Progress
) -> Counter[ReplayOutcome]:
    """Send each under its own id. A second replay that starts meanwhile ends this one."""
    topic = broker.topics.require(["rejected"])["rejected"]
    outcomes: Counter[ReplayOutcome] = Counter()
    producer = broker.transactional_producer("replay", ("images", "state"), TRANSACTION_SECONDS)
    with closing(producer):  # opened first, which settles what an earlier replay left open
        firsts = broker.topics.offsets(topic.partitions, "beginning")
        done, obsolete = _read_ledger(broker, topic.id, {p: at for (_, p), at in firsts.items()})
        if obsolete:
            producer.commit([Record("state", None, key) for key in obsolete])
        history = read_history(broker.follow("rejected", start=selection.start))
        rejections = filter(selection.includes, progress.track(history, "Replaying"))
        due = _due(rejections, done, selection.again, broker.capacity("images"), outcomes)
        for chunk in _chunks(due):
            ledger = Replayed(topic_id=topic.id, places=list(chunk)).model_dump_json().encode()
            key = f"replayed/{uuid4().hex}".encode()
            producer.commit([*filter(None, chunk.values()), Record("state", ledger, key)])
    return outcomes


def _read_ledger(
    broker: KafkaBroker, topic_id: str, firsts: dict[int, int]
) -> tuple[set[Place], list[bytes]]:
    """Return the places that have been sent, and the keys whose rejections are all gone."""
    state = read_state(broker)
    latest = {r.key: r.value for r in state if r.key and r.key.startswith(b"replayed/")}
    done, obsolete = set[Place](), []
    for key, sent in ((key, parse_state(Replayed, v)) for key, v in latest.items() if v):
        if sent.topic_id == topic_id and any(at >= firsts.get(p, 0) for p, at in sent.places):
            done.update(sent.places)
        else:
            obsolete.append(key)
    return done, obsolete


def _due(
    rejections: Iterable[Record],
    done: set[Place],
    again: bool,
    capacity: int,
    outcomes: Counter[ReplayOutcome],
) -> Iterator[tuple[Place, Record | None]]:
    """Yield each rejection's place with the record to send, or None if another stands for it."""
    sent = set()
    for rejection in rejections:
        at = rejection.origin
        assert at is not None
        place, id = (at.partition, at.offset), rejection.header(headers.ID)
        identity = (id, hashlib.sha256(rejection.value or b"").digest())
        replayed = rejection.header(headers.REPLAYED)
        theirs = [pair for pair in headers.without_own(rejection.headers) if pair[0] != "id"]
        ours = [("id", id), (headers.REPLAYED, b"1")]
        record = Record("images", rejection.value, rejection.key, theirs + ours)
        if place in done:
            outcomes["sent_before"] += 1
        elif replayed and identity in sent:  # 0.1.0 kept no ledger, so both rejections are due
            yield place, None
        elif replayed and not again:
            outcomes["rejected_again"] += 1
        elif rejection.header(headers.DROPPED) or record.size > capacity:
            outcomes["too_large"] += 1
        else:
            outcomes["sent"] += 1
            sent.add(identity)
            yield place, record


def _chunks(due: Iterable[tuple[Place, Record | None]]) -> Iterator[dict[Place, Record | None]]:
    chunk, size = {}, 0
    for place, record in due:
        chunk[place] = record
        size += record.size if record else 0
        if len(chunk) == CHUNK_RECORDS or size >= CHUNK_BYTES:
            yield chunk
            chunk, size = {}, 0
    if chunk:
        yield chunk
