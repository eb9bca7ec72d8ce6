"""Turns a record of the images or the abele topic into a job."""

import time
from dataclasses import dataclass
from datetime import UTC, datetime

from pydantic import ValidationError

from poemflow.explainer.explainer import Explainer
from poemflow.explainer.jobs import Job
from poemflow.schemas import headers
from poemflow.schemas.errors import BadInput
from poemflow.schemas.explanation import Origin
from poemflow.schemas.headers import Forwarding
from poemflow.schemas.records import read_record, stated_id
from poemflow.schemas.strictness import check_version
from poemflow.transport.broker import Record

LATEST_TIMESTAMP = datetime(9999, 1, 1, tzinfo=UTC).timestamp()


@dataclass(frozen=True, slots=True)
class ImageInput:
    """A record, and where and when its image first came in."""

    record: Record
    origin: Origin
    published_at: float
    forwarding: Forwarding | None

    @classmethod
    def of(cls, record: Record) -> ImageInput:
        if record.topic == "abele" and (forwarding := _forwarding_of(record)):
            return cls(record, forwarding.origin, forwarding.published_at, forwarding)
        assert record.origin is not None
        plausible = record.timestamp is not None and 0 <= record.timestamp < LATEST_TIMESTAMP
        return cls(record, record.origin, (plausible and record.timestamp) or time.time(), None)

    @property
    def answered(self) -> bool:
        return self.forwarding is not None and self.forwarding.answered

    @property
    def default_id(self) -> str:
        if self.forwarding:
            return self.forwarding.id
        return self.origin.default_id()

    def id(self) -> str:
        """Return the image's id, even if its record cannot be read."""
        return stated_id(self.record.value, dict(self.record.headers)) or self.default_id

    def job(self, explainer: Explainer) -> Job:
        """Decode the record. Raises BadInput."""
        if self.forwarding:
            check_version(self.forwarding.version, headers.KNOWN_VERSION, "the forwarded miss")
        fields, file = read_record(self.record.value, dict(self.record.headers))
        try:
            picture = explainer.read(file)
        except BadInput as error:
            if error.code == "not_an_image" and file is self.record.value:
                raise BadInput(error.code, f"{error}, nor JSON that starts with {{") from None
            raise
        return Job(
            id=fields.id or self.default_id,
            picture=picture,
            source=fields.source,
            metadata=fields.metadata,
            published_at=datetime.fromtimestamp(self.published_at, UTC),
            origin=self.origin,
            exemplar_count=fields.exemplar_count,
            parts=frozenset({"rule"}) if self.answered else fields.parts,
            missed_before=self.forwarding.reason if self.forwarding else None,
        )


def _forwarding_of(record: Record) -> Forwarding | None:
    try:
        return Forwarding.model_validate_json(record.header(headers.MISS) or b"")
    except ValidationError:
        return None  # someone else wrote to the abele topic: an image like any other
