import json
import shutil
from pathlib import Path

import pytest

from poemflow import PoemflowError
from poemflow.artefacts.concepts import NamedConcepts
from poemflow.bundle import NAMES, Bundle

FITTED = Path(__file__).parents[1] / "releases/0.2.0/features/bundle"
PAINTER = "\N{WOMAN}\N{ZERO WIDTH JOINER}\N{ARTIST PALETTE}"


@pytest.fixture
def bundle(tmp_path):
    return Bundle.open(shutil.copytree(FITTED, tmp_path / "bundle"))


@pytest.mark.parametrize(
    ("typed", "name"),
    [
        (" green\N{NO-BREAK SPACE}stalk ", "green stalk"),
        ("green\tstalk\n", "green stalk"),
        (PAINTER, PAINTER),
        (" ", "cherry 1"),
    ],
)
def test_a_name_typed_into_the_file_reads_as_one_given_to_the_command(bundle, typed, name):
    (bundle.folder / NAMES).write_text(json.dumps({"0": typed}))
    concepts = NamedConcepts(bundle)
    assert concepts.profiles[0].name == name
    concepts.rename({0: typed})
    assert concepts.profiles[0].name == name


@pytest.mark.parametrize(
    ("names", "cause"), [({"999": "stalk"}, "no concept 999"), ({"0": "\x1b[31m"}, "printable")]
)
def test_a_bad_name_in_the_file_is_blamed_on_the_file(bundle, names, cause):
    (bundle.folder / NAMES).write_text(json.dumps(names))
    with pytest.raises(PoemflowError, match=rf"names\.json cannot be read \(.*{cause}"):
        NamedConcepts(bundle)
