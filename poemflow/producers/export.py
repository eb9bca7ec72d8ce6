"""Saves images as a folder that `fit` reads: by verdict, named by id, and with a manifest."""

import base64
import csv
import hashlib
import heapq
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from poemflow.images.decoding import EXTENSIONS, open_image
from poemflow.progress import Progress
from poemflow.schemas.errors import BadInput
from poemflow.schemas.explanation import Input, Origin
from poemflow.schemas.records import read_record
from poemflow.schemas.store import Decision, as_text
from poemflow.schemas.strictness import Message
from poemflow.store.spreadsheets import inert
from poemflow.store.store import Decisions
from poemflow.transport.broker import Broker, Record, TopicReader, read_history

MANIFEST = "manifest.csv"
SUFFIXES = {"JPEG": "jpg", "MPO": "jpg", "HEIF": "heic", "DICOM": "dcm"}
MAX_STEM_BYTES = 180
MAX_METADATA_COLUMNS = 100
WORTH_SEEKING = 500  # records; fewer are quicker to read through
# What some file system refuses, or `fit` takes for hidden.
_UNSAFE = re.compile(
    r'[\x00-\x1f\x7f-\x9f/\\:*?"<>|]|^[. ]|[. ]$|^(?=__MACOSX|(con|prn|aux|nul|com\d|lpt\d)(\.|$))',
    re.IGNORECASE,
)


@dataclass
class ExportCounts:
    saved: int = 0
    originals: int = 0  # the files as they were sent; the others are what the model saw
    left_out: int = 0  # that hold no image


class _Pictured(Message):
    input: Input


class ExportFolder:
    """Gives each image a file of its own, and a line of the manifest."""

    def __init__(self, path: Path) -> None:
        self.rows: list[dict[str, Any]] = []
        self._path = path
        self._taken: set[str] = set()

    def name(self, id: str, distinction: str, subfolder: str = "") -> str:
        """Return a path without its suffix. An id is anyone's text, and need not be unique."""
        if id.lower().endswith(EXTENSIONS):
            id = id.rpartition(".")[0]
        tail = _UNSAFE.sub("_", id).encode()[-MAX_STEM_BYTES:].decode(errors="ignore")
        stem = re.sub(r"^[=+@-]", "_", _UNSAFE.sub("_", tail)) or "_"  # nor a formula
        while _folded(stem) in self._taken:  # in any folder, so that a name tells one image
            stem = f"{stem}~{distinction}"
        self._taken.add(_folded(stem))
        return f"{subfolder}/{stem}" if subfolder else stem

    def write(self, name: str, suffix: str, content: bytes) -> str:
        file = self._path / f"{name}.{suffix}"
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content)
        return f"{name}.{suffix}"

    def remove(self, file: str) -> None:
        (self._path / file).unlink()

    def rename(self, file: str, name: str) -> str:
        renamed = f"{name}{Path(file).suffix}"
        (self._path / file).rename(self._path / renamed)
        return renamed

    def write_manifest(self) -> None:
        """Write the rows as CSV, with a column for each item of metadata unless there are many."""
        names = sorted({name for row in self.rows for name in row["metadata"]})
        is_spread = len(names) <= MAX_METADATA_COLUMNS
        # With the mark, a spreadsheet knows that the file is UTF-8.
        with (self._path / MANIFEST).open("w", encoding="utf-8-sig", newline="") as file:
            table = csv.writer(file)
            for number, row in enumerate(self.rows):
                cells = dict(row)
                if is_spread:
                    metadata = cells.pop("metadata")
                    cells |= {f"metadata.{name}": metadata.get(name) for name in names}
                if not number:
                    table.writerow(cells)
                table.writerow(map(_cell, cells.values()))


def export_stored(
    store: Decisions,
    decisions: Sequence[Decision],
    path: Path,
    broker: Broker | None,
    progress: Progress,
) -> ExportCounts:
    """Save the images of these decisions, as the model saw them.

    Given a broker, take the files as they were sent wherever the images topic still has them.
    """
    folder, counts = ExportFolder(path), ExportCounts()
    subfolders = _class_folders(store.classes(), {each.true_label for each in decisions})
    awaited: dict[Origin, list[tuple[str, dict[str, Any]]]] = defaultdict(list)
    for decision, value in progress.track(
        store.with_published(decisions), "Saving", len(decisions)
    ):
        image = _Pictured.model_validate_json(value).input
        name = folder.name(decision.id, decision.key, subfolders[decision.true_label])
        file = image.image and folder.write(name, "png", base64.b64decode(image.image))
        folder.rows.append(row := _manifest_row(file, decision, image))
        if image.origin:
            awaited[image.origin].append((name, row))
    if broker:
        records = _records_at(broker, list(awaited))
        for origin, record in progress.track(records, "Fetching originals", len(awaited)):
            for name, row in awaited[origin]:
                counts.originals += _take_original(folder, record, name, row)
    folder.rows = [row for row in folder.rows if row["file"]]
    counts.saved, counts.left_out = len(folder.rows), len(decisions) - len(folder.rows)
    if folder.rows:
        folder.write_manifest()
    return counts


def export_topic(
    reader: TopicReader, path: Path, count: int, source: str | None, progress: Progress
) -> ExportCounts:
    """Save the newest `count` images of the images topic, as the files that were sent."""
    folder, counts = ExportFolder(path), ExportCounts()
    kept: list[tuple[float, int, int, dict[str, Any]]] = []  # a heap, oldest first
    for record in progress.track(read_history(reader), "Saving"):
        at = record.origin
        assert at is not None
        age = (record.timestamp or 0, at.offset, at.partition)
        if len(kept) == count and age <= kept[0][:3]:
            continue
        try:
            fields, content = read_record(record.value, dict(record.headers))
            if source is not None and fields.source != source:
                continue
            file = folder.write(f".{at.partition}-{at.offset}", _suffix(content), content)
        except BadInput:
            counts.left_out += 1
            continue
        row = {"file": file, "id": fields.id or at.default_id()}
        sent = datetime.fromtimestamp(min(max(age[0], 0), 2**32), UTC)
        about = {"source": fields.source, "published_at": sent, "metadata": fields.metadata}
        heapq.heappush(kept, (*age, row | about))
        if len(kept) > count:
            folder.remove(heapq.heappop(kept)[3]["file"])
    for _, offset, partition, row in sorted(kept, reverse=True):
        name = folder.name(row["id"], f"{partition}-{offset}")
        folder.rows.append(row | {"file": folder.rename(row["file"], name)})
    counts.saved = counts.originals = len(kept)
    if kept:
        folder.write_manifest()
    return counts


def _take_original(folder: ExportFolder, record: Record, name: str, row: dict[str, Any]) -> bool:
    try:
        _, content = read_record(record.value, dict(record.headers))
        suffix = _suffix(content)
    except BadInput:
        return False
    if hashlib.sha256(content).hexdigest() != row["sha256"]:  # the topic may be a new one
        return False
    if row["file"]:
        folder.remove(row["file"])
    row |= {"file": folder.write(name, suffix, content), "original": True}
    return True


def _manifest_row(file: str | None, decision: Decision, image: Input) -> dict[str, Any]:
    # No column is headed `label`, which `fit` and `feedback` would take for the truth.
    return {
        "file": file,
        "id": decision.id,
        "key": decision.key,
        "source": decision.source,
        "explained_at": decision.explained_at,
        "prediction": decision.label,
        "confidence": decision.confidence,
        "true_label": decision.true_label,
        "chosen": decision.chosen,
        "doubt": round(decision.doubt, 6),
        "bundle": decision.bundle,
        "original": False,
        "sha256": image.sha256,
        "metadata": decision.metadata,
    }


def _cell(value: Any) -> str:
    if isinstance(value, datetime):
        return value.isoformat()
    return "" if value is None else inert(value) if isinstance(value, str) else as_text(value)


def _class_folders(classes: Sequence[str], used: set[str | None]) -> Mapping[str | None, str]:
    """Name them as the classes, or if one cannot be a folder's name, all by their positions."""
    names = [name for name in used if name is not None]
    is_plain = not any(_UNSAFE.search(name) or len(name.encode()) > 255 for name in names)
    if is_plain and len({*map(_folded, names)}) == len(names):
        return {name: name or "" for name in used}
    known = dict.fromkeys([*classes, *names])
    return {None: "", **{name: str(position) for position, name in enumerate(known)}}


def _folded(name: str) -> str:
    """Some file systems tell neither case nor the forms of an accent apart."""
    return unicodedata.normalize("NFC", name).casefold()


def _suffix(content: bytes) -> str:
    kind = open_image(content).format or ""
    return SUFFIXES.get(kind, kind.lower())


def _records_at(broker: Broker, origins: Iterable[Origin]) -> Iterator[tuple[Origin, Record]]:
    """Yield those that the images topic still holds, skipping the long stretches between them."""
    extent = broker.extent("images")
    wanted: dict[int, list[Origin]] = defaultdict(list)  # the next of each partition comes last
    for origin in sorted(origins, key=lambda origin: -origin.offset):
        held = range(extent.first.get(origin.partition, 0), extent.end.get(origin.partition, 0))
        if origin.offset in held and extent.identity.startswith(f"{origin.topic}/"):
            wanted[origin.partition].append(origin)
    with closing(broker.follow("images")) as reader:
        reader.seek({partition: left[-1].offset for partition, left in wanted.items()})
        for record in read_history(reader):
            at = record.origin
            assert at is not None
            left = wanted[at.partition]
            if not left or left[-1].offset > at.offset:
                continue
            while left and left[-1].offset <= at.offset:
                if left.pop() == at:
                    yield at, record
            if not any(wanted.values()):
                return
            ahead = left[-1].offset if left else extent.end[at.partition]
            if ahead - reader.position()[at.partition] > WORTH_SEEKING:
                reader.seek({at.partition: ahead})
