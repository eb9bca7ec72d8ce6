"""The traps of Kafka's transactions and clients, each on a real broker."""

import subprocess
import threading
from contextlib import closing

import pytest
from confluent_kafka import Consumer, Producer, TopicPartition
from confluent_kafka.admin import (
    AlterConfigOpType,
    ConfigEntry,
    ConfigResource,
    NewTopic,
)

from poemflow.schemas.errors import PoemflowError
from poemflow.transport.broker import Record, read_history
from poemflow.transport.kafka import broker as broker_module
from poemflow.transport.kafka import consumer as consumer_module
from poemflow.transport.kafka import transactions
from poemflow.transport.kafka.broker import KafkaBroker
from tests.stack import require
from tests.waiting import eventually, next_batch


def committed(broker, topic="explanations"):
    return [record.value for record in read_history(broker.follow(topic, start="beginning"))]


def images(*values):
    return [Record("images", value) for value in values]


def test_a_send_that_fails_takes_its_whole_transaction_with_it(broker, admin, start_worker):
    limit = ConfigEntry("max.message.bytes", "2000", incremental_operation=AlterConfigOpType.SET)
    topic = ConfigResource("topic", broker.topics.name("rejected"), incremental_configs=[limit])
    broker.send(images(b"a"))
    consumer = start_worker()
    next_batch(consumer)
    admin.incremental_alter_configs([topic])[topic].result()
    eventually(lambda: broker.topics.capacity("rejected") == 2000)
    with pytest.raises(PoemflowError, match="too large"):
        consumer.commit([Record("explanations", b"half"), Record("rejected", bytes(3000))])
    consumer.close()

    consumer = start_worker()
    assert [record.value for record in next_batch(consumer).records] == [b"a"]
    consumer.commit([Record("explanations", b"whole")])
    assert committed(broker) == [b"whole"]


def test_a_commit_that_the_library_never_ends_is_given_up(broker, start_worker, monkeypatch):
    release = threading.Event()

    class Stuck(transactions.Producer):
        def send_offsets_to_transaction(self, *arguments):
            release.wait()
            super().send_offsets_to_transaction(*arguments)

    with monkeypatch.context() as patch:
        patch.setattr(transactions, "Producer", Stuck)
        stuck = start_worker()
        eventually(lambda: stuck.poll(1, 0.2))
        patch.setattr(stuck._producer, "_timeout", 0.1)
        with pytest.raises(PoemflowError, match="no answer"):
            stuck.commit([Record("explanations", b"stuck")])
    stuck.close()
    consumer = start_worker()
    release.set()
    eventually(lambda: consumer.poll(1, 0.2))
    consumer.commit([Record("explanations", b"new")])
    assert committed(broker) == [b"new"]


def test_a_close_that_the_library_never_ends_is_given_up(broker, start_worker, monkeypatch):
    release = threading.Event()

    class Stuck(broker_module.Consumer):
        def close(self):
            release.wait()
            super().close()

    broker.send(images(b"a"))
    with monkeypatch.context() as patch:
        patch.setattr(broker_module, "Consumer", Stuck)
        patch.setattr(consumer_module, "CLOSE_SECONDS", 0.1)
        stuck = start_worker()
        next_batch(stuck)
        stuck.leave()
        stuck.close()
    assert next_batch(start_worker()).records[0].value == b"a"
    release.set()


def test_a_consumer_that_is_still_a_member_is_freed_without_a_rebalance(start_worker, monkeypatch):
    events = []

    class Watched(broker_module.Consumer):
        def __del__(self):
            events.append("freed")

    monkeypatch.setattr(broker_module, "Consumer", Watched)
    member = start_worker()
    eventually(lambda: member.poll(1, 0.2))
    member.close()
    assert events == ["freed"]
    assert member._membership is not None  # a rebalance would have revoked it


def test_a_worker_that_dropped_out_of_its_group_cannot_commit(broker, start_worker, short_sessions):
    broker.send(images(b"a"))
    slow = start_worker("slow", stall_timeout=consumer_module.SESSION_SECONDS)
    next_batch(slow)
    other = start_worker("other")
    next_batch(other)  # comes once the slow one has outlasted its poll interval
    other.commit([Record("explanations", b"other")])
    with pytest.raises(PoemflowError, match="commit"):
        slow.commit([Record("explanations", b"slow")])
    slow.close()
    assert committed(broker) == [b"other"]


def test_a_restarted_worker_fences_its_old_self(broker, start_worker):
    broker.send(images(b"a"))
    old = start_worker()
    next_batch(old)
    new = start_worker()
    with pytest.raises(PoemflowError, match="fenced"):
        old.commit([Record("explanations", b"old")])
    next_batch(new)
    new.commit([Record("explanations", b"new")])
    assert committed(broker) == [b"new"]


def test_a_worker_that_leaves_is_not_waited_for(broker, start_worker, monkeypatch):
    monkeypatch.setattr(consumer_module, "SESSION_SECONDS", 600)
    broker.send(images(b"a"))
    first = start_worker("first", stall_timeout=600)
    next_batch(first)
    first.leave()
    first.close()
    assert next_batch(start_worker("second", stall_timeout=600)).records[0].value == b"a"


def test_an_idle_worker_commits_past_transaction_markers(broker, start_worker):
    broker.send(images(b"a"))
    explain, abele = start_worker("e"), start_worker("a", "abele")
    next_batch(explain)
    explain.commit([Record("abele", b"miss")])
    next_batch(abele)
    abele.commit([])

    def idle_until_nothing_is_left():
        assert not abele.poll(1, 0.2).records
        abele.commit([])
        return broker.backlog()["abele"] == 0

    eventually(idle_until_nothing_is_left)


def test_an_open_transaction_is_awaited_and_an_aborted_one_never_seen(broker, connection):
    topic = broker.topics.name("state")
    zombie = Producer({"bootstrap.servers": connection.kafka, "transactional.id": topic})
    zombie.list_topics(topic)
    zombie.init_transactions()
    zombie.begin_transaction()
    zombie.produce(topic, b"aborted", b"k")
    zombie.flush()
    broker.send([Record("state", b"newest", b"k")])
    reader = broker.follow("state", start="beginning")
    assert (reader.poll(0.5), reader.caught_up()) == ([], False)
    zombie.abort_transaction()
    assert [record.value for record in read_history(reader)] == [b"newest"]


def test_a_successor_waits_for_offsets_that_are_still_being_committed(
    broker, connection, start_worker
):
    broker.send(images(b"done", b"next"))
    config = {"bootstrap.servers": connection.kafka}
    with closing(Consumer(config | {"group.id": broker.topics.group("explain")})) as outsider:
        membership = outsider.consumer_group_metadata()
    slow = Producer(config | {"transactional.id": connection.prefix})
    slow.init_transactions()
    slow.begin_transaction()
    slow.send_offsets_to_transaction(
        [TopicPartition(broker.topics.name("images"), 0, 1)], membership
    )
    finish = threading.Timer(1.5, slow.commit_transaction)
    finish.start()
    assert next_batch(start_worker()).records[0].value == b"next"
    finish.join()


def test_records_that_retention_removed_unread_are_counted_once(broker, admin, start_worker):
    broker.send(images(b"0"))
    consumer = start_worker()
    next_batch(consumer)
    consumer.commit([])
    consumer.close()
    broker.send(images(b"1", b"2", b"3", b"4"))
    for deleted in admin.delete_records(
        [TopicPartition(broker.topics.name("images"), 0, 4)]
    ).values():
        deleted.result()

    consumer = start_worker()
    batch = next_batch(consumer)
    assert (batch.expired, batch.records[0].value) == (3, b"4")
    consumer.commit([])
    consumer.close()
    consumer = start_worker()
    assert eventually(lambda: consumer.poll(1, 0.2)).expired == 0


def test_a_killer_is_isolated_and_then_given_up_on(broker, start_worker):
    broker.send(images(b"a", b"killer", b"b"))
    deaths = 0
    while broker.backlog()["images"] and len(committed(broker)) < 3:
        consumer = start_worker()
        for _ in range(3):
            batch = next_batch(consumer, count=3)
            if b"killer" in [record.value for record in batch.records] and not batch.poison_pill:
                deaths += 1
                break
            verdict = b"gave up on " if batch.poison_pill else b""
            consumer.commit([Record("explanations", verdict + r.value) for r in batch.records])
            if batch.records[-1].value == b"b":
                break
        consumer.close()
    assert committed(broker) == [b"a", b"gave up on killer", b"b"]
    assert deaths == 4  # once in company, three times alone


@pytest.mark.parametrize("way", ["leaves", "reconnects"])
def test_a_worker_that_survives_leaves_no_blame(broker, connection, start_worker, way):
    broker.send(images(b"a"))
    process = KafkaBroker(connection) if way == "reconnects" else None
    for _ in range(6):
        consumer = start_worker(process=process)
        assert not next_batch(consumer).poison_pill
        if way == "leaves":
            consumer.leave()
        consumer.close()


def test_every_codec_and_odd_keys_and_headers_are_read(broker, connection, start_worker):
    require("kcat")
    kcat = [b"kcat", b"-P", b"-b", connection.kafka, b"-t", broker.topics.name("images")]
    codecs = ["none", "gzip", "snappy", "lz4", "zstd"]
    for codec in codecs:
        odd = [b"-k", b"\xff", b"-H", b"\xff\xfe=1", b"-H", f"id={codec}", b"-H", b"null"]
        subprocess.run([*kcat, "-z", codec, *odd], input=b"a" * 1000, check=True)
    consumer = start_worker()
    for codec in codecs:
        (record,) = next_batch(consumer).records
        assert (record.key, record.value) == (b"\xff", b"a" * 1000)
        assert record.headers == [("id", codec.encode()), ("null", None)]
        consumer.commit([Record("rejected", None, None, record.headers)])
    assert committed(broker, "rejected") == [None] * 5


def test_a_batch_is_bounded_by_bytes(broker, start_worker):
    broker.send(images(*[bytes(6 << 20)] * 5))
    consumer = start_worker()
    sizes = eventually(lambda: (size := len(next_batch(consumer, count=5).records)) >= 3 and size)
    assert sizes == 3


@pytest.mark.parametrize(
    ("topic", "partitions", "policy", "complaint"),
    [
        ("images", 1, "compact", "images has cleanup.policy=compact"),
        ("state", 1, "delete", "state has cleanup.policy=delete"),
        ("observations", 2, "delete", "exactly one partition"),
    ],
)
def test_a_topic_that_would_lose_records_is_refused(
    connection, admin, topic, partitions, policy, complaint
):
    name = f"{connection.prefix}.{topic}"
    admin.create_topics([NewTopic(name, partitions, config={"cleanup.policy": policy})])[
        name
    ].result()
    with pytest.raises(PoemflowError, match=complaint):
        KafkaBroker(connection).prepare(partitions=1)
