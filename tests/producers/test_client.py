from datetime import date

import psutil
import pytest

from poemflow.producers.client import Client
from poemflow.schemas.errors import PoemflowError
from poemflow.transport.memory import MemoryBroker


def test_publishing_holds_little_of_what_it_sends(broker):
    this, sizes = psutil.Process(), []

    def watched(rows):
        for row in rows:
            sizes.append(this.memory_info().rss)
            yield row

    with Client.over(broker) as client:
        assert client.publish([bytes(1 << 20)] * 200, track=watched) == 200
    assert max(sizes) - sizes[0] < 100 << 20


@pytest.mark.parametrize("id", [7, "x" * 1025, "\udcff"], ids=["number", "long", "not Unicode"])
def test_a_bad_id_holds_back_its_own_image_alone(id):
    with Client.over(MemoryBroker()) as client, pytest.raises(PoemflowError, match="but not 1"):
        client.publish([b"first", b"second"], ids=[id, "good"])


def test_a_start_that_is_no_moment_is_refused():
    with Client.over(MemoryBroker()) as client, pytest.raises(PoemflowError, match="datetime"):
        client.subscribe(date(2027, 1, 2))


def test_an_unanswered_question_says_how_long_it_waited():
    with Client.over(MemoryBroker()) as client, pytest.raises(TimeoutError, match=r"in 0\.01 s"):
        client.ask(b"file", timeout=0.01)
