"""The monitor's records in the compacted state topic.

Keys are `summary`, `alarm/KIND/SOURCE`, and for checkpoints `watch/BUNDLE` (the whole stream),
`watch/BUNDLE/SOURCE` and `history/BUNDLE/SOURCE`. No source has an empty name, so that stands for
None.
"""

import io
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from zipfile import BadZipFile

import numpy as np

from poemflow.engine.drift.checkpoint import Arrays
from poemflow.schemas.errors import PoemflowError
from poemflow.schemas.monitoring import Alarm, AlarmKind
from poemflow.schemas.status import UNREADABLE_STATE, Summary, parse_state
from poemflow.transport.broker import Record

SUMMARY_KEY = "summary"
CHECKPOINT_VERSION = 1
COMPRESSED_FROM = 900_000  # bytes; some clusters allow a record no more than 1 MB


def alarm_key(kind: AlarmKind, source: str | None) -> str:
    return f"alarm/{kind}/{source or ''}"


def stream_key(bundle: str) -> str:
    return f"watch/{bundle}"


def source_key(bundle: str, source: str | None) -> str:
    return f"watch/{bundle}/{source or ''}"


def history_key(bundle: str, source: str | None) -> str:
    return f"history/{bundle}/{source or ''}"


def bundle_of(checkpoint_key: str) -> str:
    return checkpoint_key.split("/")[1]


def state_record(key: str, content: Summary | Alarm | Arrays | None) -> Record:
    """Return the record that stores the content under this key, or with None deletes the key."""
    value = None
    if isinstance(content, Summary | Alarm):
        value = content.model_dump_json().encode()
    elif content is not None:
        buffer = io.BytesIO()
        is_large = sum(each.nbytes for each in content.values()) > COMPRESSED_FROM
        save = np.savez_compressed if is_large else np.savez
        save(buffer, allow_pickle=False, version=CHECKPOINT_VERSION, **content)
        value = buffer.getvalue()
    return Record("state", value, key.encode())


def read_checkpoint(value: bytes) -> Arrays:
    try:
        arrays = dict(np.load(io.BytesIO(value), allow_pickle=False))
    except ValueError, BadZipFile:
        raise PoemflowError(UNREADABLE_STATE) from None
    if arrays.get("version") != CHECKPOINT_VERSION:
        raise PoemflowError(UNREADABLE_STATE)
    return arrays


def read_sources(
    bundle: str, checkpoints: Mapping[str, bytes]
) -> Iterator[tuple[str | None, Arrays, Arrays]]:
    """Yield each source of a bundle with its checkpoint, and its history if it has one."""
    prefix = source_key(bundle, None)
    for key, value in checkpoints.items():
        if key.startswith(prefix):
            name = key.removeprefix(prefix) or None
            history = checkpoints.get(history_key(bundle, name))
            yield name, read_checkpoint(value), read_checkpoint(history) if history else {}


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
                self.summary = parse_state(Summary, value)
            elif key.startswith("alarm/"):
                # A new dict, as other threads may be reading the old one.
                others = {name: alarm for name, alarm in self.alarms.items() if name != key}
                self.alarms = others | ({key: parse_state(Alarm, value)} if value else {})
            elif key.startswith(("watch/", "history/")):
                checkpoints[key] = value
        return checkpoints
