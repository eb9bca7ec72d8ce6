import psutil

from poemflow.producers.client import Client


def test_publishing_holds_little_of_what_it_sends(broker):
    this, sizes = psutil.Process(), []

    def watched(rows):
        for row in rows:
            sizes.append(this.memory_info().rss)
            yield row

    with Client.over(broker) as client:
        assert client.publish([bytes(1 << 20)] * 200, track=watched) == 200
    assert max(sizes) - sizes[0] < 100 << 20
