"""The stored form of a fit: a folder with a manifest, ONNX networks and arrays."""

import hashlib
import json
import os
import shutil
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import ValidationError

from poemflow.engine.base.entry import Entry
from poemflow.engine.drift.signals import Signals
from poemflow.schemas.errors import PoemflowError
from poemflow.schemas.manifest import FORMAT_VERSION, Manifest, migrated
from poemflow.schemas.strictness import describe

MANIFEST = "manifest.json"
REFERENCES = "references"  # the folder of the images that explanations cite
NAMES = "names.json"  # users' names for concepts, which the manifest leaves out
_SIGNALS_OF_1 = {"codes": "latent", "errors": "reconstruction_error"}  # as format 1 named them


@dataclass(frozen=True)
class Bundle:
    id: str  # a hash of the manifest, which holds the hash of every other file
    folder: Path
    manifest: Manifest

    @classmethod
    def open(cls, path: str | os.PathLike[str]) -> Bundle:
        """Check every file. Raise PoemflowError if the bundle is damaged, partial or newer."""
        folder = Path(path)
        bundle_id, manifest = _read_manifest(folder)
        for name, digest in manifest.files.items():
            if not (folder / name).is_file():
                raise _damaged(folder, f"{name} is missing")
            if _file_digest(folder / name) != digest:
                raise _damaged(folder, f"{name} has changed since it was written")
        return cls(bundle_id, folder, manifest)

    @property
    def holds_references(self) -> bool:
        return any(name.startswith(f"{REFERENCES}/") for name in self.manifest.files)

    def arrays(self, name: str) -> dict[str, Any]:
        with np.load(self.folder / f"{name}.npz", allow_pickle=False) as stored:
            return dict(stored)

    def network(self, name: str) -> bytes:
        return (self.folder / f"{name}.onnx").read_bytes()

    def entries(self) -> list[Entry]:
        stored = self.arrays("base")
        pieces = np.split(stored["entries"], stored["ends"])[:-1]
        return [Entry.from_bytes(piece.tobytes()) for piece in pieces]

    def reference_signals(self) -> Signals:
        """Return the drift signals of images that nothing in the bundle was trained on."""
        stored = self.arrays("signals")
        return Signals.from_columns({_SIGNALS_OF_1.get(n, n): each for n, each in stored.items()})


@dataclass(frozen=True)
class Draft:
    """A bundle being written, out of sight."""

    folder: Path

    def add_file(self, name: str, content: bytes) -> None:
        (self.folder / name).parent.mkdir(exist_ok=True)
        (self.folder / name).write_bytes(content)

    def add_network(self, name: str, onnx: bytes) -> None:
        self.add_file(f"{name}.onnx", onnx)

    def add_arrays(self, name: str, arrays: Mapping[str, Any]) -> None:
        np.savez(self.folder / f"{name}.npz", allow_pickle=False, **arrays)

    def add_dataclass(self, name: str, arrays: Any) -> None:
        self.add_arrays(name, {each.name: getattr(arrays, each.name) for each in fields(arrays)})

    def add_entries(self, entries: Sequence[Entry]) -> None:
        pieces = [entry.to_bytes() for entry in entries]
        ends = np.cumsum([len(piece) for piece in pieces], dtype=np.int64)
        self.add_arrays("base", {"entries": np.frombuffer(b"".join(pieces), "u1"), "ends": ends})

    def add_reference_signals(self, signals: Signals) -> None:
        self.add_arrays("signals", signals.columns())

    def preview(self, manifest: Manifest) -> Bundle:
        """Return the files so far as a bundle to try out. It has no id yet."""
        files = dict.fromkeys(_files_in(self.folder), "")
        return Bundle("", self.folder, manifest.model_copy(update={"files": files}))

    def seal(self, manifest: Manifest) -> Bundle:
        """Write the manifest, with the hash of every file."""
        files = {name: _file_digest(self.folder / name) for name in _files_in(self.folder)}
        manifest = manifest.model_copy(update={"files": files})
        stated = manifest.model_dump(mode="json")
        bundle_id = _id_of(stated)
        self.add_file(MANIFEST, json.dumps({"id": bundle_id, **stated}, indent=1).encode())
        return Bundle(bundle_id, self.folder, manifest)


@contextmanager
def drafting(out: Path) -> Iterator[Draft]:
    """Yield a draft, which replaces `out` only if the block ends well."""
    out = out.resolve()
    _require_replaceable(out)
    out.parent.mkdir(parents=True, exist_ok=True)
    scratch = Path(tempfile.mkdtemp(prefix=f".{out.name}-", dir=out.parent))
    new, old = scratch / "new", scratch / "old"
    try:
        new.mkdir()
        yield Draft(new)
        for name in (*_files_in(new), MANIFEST):
            with (new / name).open("r+b") as file:
                os.fsync(file.fileno())  # a full disk may show only now
        _require_replaceable(out)
        if out.exists():
            out.rename(old)
        new.rename(out)
    finally:
        if old.exists() and not out.exists():
            old.rename(out)
        shutil.rmtree(scratch)


def _require_replaceable(out: Path) -> None:
    """Raise PoemflowError unless replacing `out` would delete only a bundle's own files."""
    if not out.exists():
        return
    if not out.is_dir():
        raise PoemflowError(f"{out} is a file; a bundle is a folder, so choose another --out")
    if out.is_mount() or out.samefile("."):
        raise PoemflowError(
            f"{out} is a mount point or the working folder, which a new bundle cannot replace; "
            f"give --out a folder inside it, such as {out / 'bundle'}"
        )
    try:
        own = {MANIFEST, *_read_manifest(out)[1].files}
    except PoemflowError:
        if (out / MANIFEST).exists():
            raise PoemflowError(
                f"{out} has a {MANIFEST} that this release cannot read, so its files are not "
                "replaced; remove the folder, or choose another --out"
            ) from None
        own = set()
    if (out / NAMES).exists():
        raise PoemflowError(
            f"{out} holds your names for its concepts, which a new fit would lose; choose another "
            f"--out, or remove {out / NAMES}"
        )
    held = {name for name in _files_in(out) if Path(name).name != ".DS_Store"}
    if foreign := sorted(held - own):
        raise PoemflowError(
            f"{out} holds {foreign[0]}, which is not part of a bundle and would be lost; "
            "move it, or choose another --out"
        )


def _read_manifest(folder: Path) -> tuple[str, Manifest]:
    if not folder.exists():
        raise PoemflowError(f"the bundle {folder} does not exist; `fit` makes one")
    if not (folder / MANIFEST).is_file():
        raise PoemflowError(f"{folder} is not a bundle: it has no {MANIFEST}; `fit` makes one")
    try:
        stated = json.loads((folder / MANIFEST).read_bytes())
        stated_id, is_newer = stated.pop("id"), stated["format_version"] > FORMAT_VERSION
    except ValueError, LookupError, TypeError, AttributeError:
        raise _damaged(folder, f"{MANIFEST} cannot be read") from None
    if is_newer:
        raise PoemflowError(
            f"{folder} has bundle format {stated['format_version']}, newer than the "
            f"{FORMAT_VERSION} that this release reads; upgrade poemflow"
        )
    if _id_of(stated) != stated_id:
        raise _damaged(folder, f"{MANIFEST} has changed since it was written")
    try:
        return stated_id, Manifest.model_validate(migrated(stated))
    except ValidationError as error:
        raise _damaged(folder, describe(error)) from None


def _id_of(stated: dict[str, Any]) -> str:
    return hashlib.sha256(json.dumps(stated, sort_keys=True).encode()).hexdigest()[:12]


def _files_in(folder: Path) -> list[str]:
    """Return every path within the folder but the manifest's and those of plain folders."""
    paths = (path for path in folder.rglob("*") if path.is_symlink() or not path.is_dir())
    return sorted({path.relative_to(folder).as_posix() for path in paths} - {MANIFEST})


def _file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _damaged(folder: Path, cause: str) -> PoemflowError:
    return PoemflowError(
        f"the bundle {folder} is damaged: {cause}; copy it again, or fit a new one"
    )
