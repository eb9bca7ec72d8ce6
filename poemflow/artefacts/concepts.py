"""A bundle's concepts, under the names that users give them.

The names lie in a file of their own, outside the manifest, so that naming changes no bundle's id.
"""

import json
import logging
from collections.abc import Mapping

from pydantic import TypeAdapter, ValidationError

from poemflow.bundle import NAMES, Bundle, Draft
from poemflow.outputs import atomic_write
from poemflow.schemas.concepts import MAX_NAME_LENGTH, ConceptCatalogue, ConceptProfile
from poemflow.schemas.errors import PoemflowError
from poemflow.schemas.strictness import describe

CATALOGUE = "concepts.json"
_NAMES = TypeAdapter(dict[int, str])
_JOINERS = str.maketrans("", "", "\u200c\u200d")  # invisible, but part of words and emoji

log = logging.getLogger(__name__)


def save_catalogue(catalogue: ConceptCatalogue, draft: Draft) -> None:
    draft.add_file(CATALOGUE, catalogue.model_dump_json().encode())


class NamedConcepts:
    """Empty for a bundle whose code has no concepts. Raises PoemflowError for damaged names."""

    def __init__(self, bundle: Bundle) -> None:
        self._path = bundle.folder / NAMES
        self._fitted: list[ConceptProfile] = []
        if CATALOGUE in bundle.manifest.files:
            content = (bundle.folder / CATALOGUE).read_bytes()
            self._fitted = ConceptCatalogue.model_validate_json(content).concepts
        self._version = self._current_version()
        self.profiles = self._named(self._read())  # by id; a new list whenever a name changes

    def refresh(self) -> None:
        """Take up names given since. A file that cannot be read leaves the last names in use."""
        if self._fitted and (version := self._current_version()) != self._version:
            self._version = version
            try:
                self.profiles = self._named(self._read())
            except PoemflowError as error:
                log.warning("%s", error)

    def rename(self, names: Mapping[int, str]) -> None:
        """Store these names. An empty one brings back the name that `fit` gave."""
        names = self._validated(names)
        kept = {id: name for id, name in sorted((self._read() | names).items()) if name}
        with atomic_write(self._path) as draft:
            draft.write_text(json.dumps(kept, ensure_ascii=False, indent=1), encoding="utf-8")
        self.profiles = self._named(kept)

    def _current_version(self) -> tuple[int, int] | None:
        try:
            status = self._path.stat()
        except FileNotFoundError:
            return None
        return status.st_ino, status.st_mtime_ns

    def _read(self) -> dict[int, str]:
        try:
            return self._validated(_NAMES.validate_python(json.loads(self._path.read_bytes())))
        except FileNotFoundError:
            return {}
        except (ValueError, OSError, PoemflowError) as error:
            cause = describe(error) if isinstance(error, ValidationError) else error
            raise PoemflowError(
                f"{self._path} cannot be read ({cause}); mend or remove it"
            ) from None

    def _validated(self, names: Mapping[int, str]) -> dict[int, str]:
        """Return the names with single spaces between their words, or raise PoemflowError."""
        names = {id: " ".join(name.split()) for id, name in names.items()}
        for id, name in names.items():
            if not 0 <= id < len(self._fitted):
                raise PoemflowError(
                    f"there is no concept {id}; the ids run from 0 to {len(self._fitted) - 1}"
                )
            if len(name) > MAX_NAME_LENGTH or not name.translate(_JOINERS).isprintable():
                raise PoemflowError(
                    f"concept {id}'s name must be at most {MAX_NAME_LENGTH} printable characters"
                )
        return names

    def _named(self, names: Mapping[int, str]) -> list[ConceptProfile]:
        return [
            each.model_copy(update={"name": names[each.id]}) if names.get(each.id) else each
            for each in self._fitted
        ]
