from datetime import timedelta

import pytest

from poemflow.schemas.errors import BadOptions
from poemflow.schemas.model import ModelOptions
from poemflow.schemas.store import Query, StoreSettings


@pytest.mark.parametrize(
    ("options", "given", "message"),
    [
        (Query, {"cls": "3"}, "cls: there is no such option"),
        (Query, {"metadata": 7}, "metadata: give NAME=VALUE"),
        (ModelOptions, {"threshold": 0.15}, "threshold: write CLASS=P"),
        (StoreSettings, {"store": "sqlite://", "store_retention": timedelta(-1)}, "above zero"),
    ],
)
def test_a_mistaken_option_is_refused_in_words(options, given, message):
    with pytest.raises(BadOptions, match=message):
        options.parse(**given)
