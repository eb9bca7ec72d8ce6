import psutil

from poemflow.producers.client import Client
from poemflow.transport.kafka.broker import KafkaBroker


def test_publishing_holds_little_of_what_it_sends(connection):
    broker, this, sizes = KafkaBroker(connection), psutil.Process(), []
    broker.topics.ensure(["images"], partitions=1)

    def watched(rows):
        for row in rows:
            sizes.append(this.memory_info().rss)
            yield row

    with Client.over(broker) as client:
        assert client.publish([bytes(1 << 20)] * 200, track=watched) == 200
    assert max(sizes) - sizes[0] < 100 << 20
