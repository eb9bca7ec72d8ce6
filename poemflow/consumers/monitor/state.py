"""The records of the compacted state topic.

Keys are `summary`, `alarm/KIND/SOURCE`, and for checkpoints `watch/BUNDLE` (the whole stream) and
`watch/BUNDLE/SOURCE`. No source has an empty name, so that stands for None.
"""

import io
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import TypeVar
from zipfile import BadZipFile

import numpy as np
from pydantic import ValidationError

from poemflow.engine.drift.checkpoint import Arrays
from poemflow.schemas.errors import PoemflowError
from poemflow.schemas.monitoring import Alarm, AlarmKind
from poemflow.schemas.status import Summary
from poemflow.transport.broker import Record

SUMMARY_KEY = "summary"
CHECKPOINT_VERSION = 1
Stored = TypeVar("Stored", Summary, Alarm)


def alarm_key(kind: AlarmKind, source: str | None) -> str:
    return f"alarm/{kind}/{source or ''}"


def stream_key(bundle: str) -> str:
    return f"watch/{bundle}"


def source_key(bundle: str, source: str | None) -> str:
    return f"watch/{bundle}/{source or ''}"


def parse_checkpoint_key(key: str) -> tuple[str, str | None]:
    """Return its bundle and its source."""
    bundle, _, source = key.removeprefix("watch/").partition("/")
    return bundle, source or None


def state_record(key: str, content: Summary | Alarm | Arrays | None) -> Record:
    """With no content, the record deletes its key."""
    value = None
    if isinstance(content, Summary | Alarm):
        value = content.model_dump_json().encode()
    elif content is not None:
        buffer = io.BytesIO()
        np.savez(buffer, allow_pickle=False, version=CHECKPOINT_VERSION, **content)
        value = buffer.getvalue()
    return Record("state", value, key.encode())


def read_checkpoint(value: bytes) -> Arrays:
    try:
        arrays = dict(np.load(io.BytesIO(value), allow_pickle=False))
    except (ValueError, BadZipFile):
        raise _unreadable() from None
    if arrays.get("version") != CHECKPOINT_VERSION:
        raise _unreadable()
    return arrays


@dataclass
class State:
    """What the topic holds, as far as it has been read."""

    summary: Summary = field(default_factory=Summary)
    alarms: dict[str, Alarm] = field(default_factory=dict)

    def apply(self, records: Iterable[Record]) -> dict[str, bytes | None]:
        """Take in these records, and hand back the checkpoints among them."""
        checkpoints = {}
        latest = {(record.key or b"").decode(errors="replace"): record.value for record in records}
        for key, value in latest.items():
            if key == SUMMARY_KEY and value:
                self.summary = _parse(Summary, value)
            elif key.startswith("alarm/"):
                # A new dict, as other threads may be reading the old one.
                others = {name: alarm for name, alarm in self.alarms.items() if name != key}
                self.alarms = others | ({key: _parse(Alarm, value)} if value else {})
            elif key.startswith("watch/"):
                checkpoints[key] = value
        return checkpoints


def _parse(schema: type[Stored], value: bytes) -> Stored:
    try:
        return schema.model_validate_json(value)
    except ValidationError:
        raise _unreadable() from None


def _unreadable() -> PoemflowError:
    return PoemflowError(
        "the monitor's state topic was written by a newer poemflow, or is damaged; "
        "upgrade, or delete that topic to count from zero"
    )
