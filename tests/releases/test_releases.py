"""What any release stored is read whole by this one."""

import base64
import json
import shutil
from contextlib import closing
from pathlib import Path

import pytest
import sqlalchemy as sa

from poemflow import Explainer, Explanation, Store
from poemflow.artefacts.references import ReferenceImages
from poemflow.bundle import Bundle
from poemflow.consumers.monitor.state import State, read_checkpoint
from poemflow.consumers.pipeline import Pipeline
from poemflow.schemas.headers import Rejection
from poemflow.schemas.monitoring import DriftEvent, Observation
from poemflow.schemas.serving import ServeSettings
from poemflow.store import alarms, tallies
from poemflow.store.database import VERSION_TABLE, upgrade
from poemflow.transport.broker import Record, read_history
from poemflow.transport.entries import SharedEntries
from poemflow.transport.redis.keys import connect, keys_of
from poemflow.transport.redis.replicator import RedisReplicator
from tests.waiting import eventually

HERE = Path(__file__).parent
# A release has such a folder for each of its methods.
RELEASES = sorted(path.parent for path in HERE.rglob("records.jsonl"))


def name_of(release):
    return str(release.relative_to(HERE))


@pytest.fixture(params=RELEASES, ids=name_of)
def release(request):
    return request.param


def decoded(text):
    return None if text is None else base64.b64decode(text)


def records_of(release, *topics):
    lines = map(json.loads, (release / "records.jsonl").read_text().splitlines())
    records = [
        Record(
            line["topic"],
            decoded(line["value"]),
            decoded(line["key"]),
            [(name, decoded(value)) for name, value in line["headers"]],
        )
        for line in lines
        if line["topic"] in topics
    ]
    assert {record.topic for record in records} == set(topics)
    return records


def keeps(stored, read):
    """Whether nothing stored was lost; a later release may add fields."""
    if isinstance(stored, dict):
        return all(name in read and keeps(value, read[name]) for name, value in stored.items())
    if isinstance(stored, list):
        return len(stored) == len(read) and all(map(keeps, stored, read, strict=True))
    return stored == read


@pytest.mark.parametrize(
    ("topic", "schema"),
    [
        ("explanations", Explanation),
        ("replies", Explanation),
        ("observations", Observation),
        ("drift", DriftEvent),
    ],
)
def test_no_field_of_a_message_is_lost(release, topic, schema):
    for record in records_of(release, topic):
        read = schema.model_validate_json(record.value).model_dump_json()
        assert keeps(json.loads(record.value), json.loads(read))


def test_the_bundle_explains_as_it_did(release):
    explainer = Explainer.load(release / "bundle")
    references = ReferenceImages.load(explainer.bundle)
    for record in records_of(release, "explanations"):
        then = Explanation.model_validate_json(record.value)
        [now] = explainer.explain(decoded(then.input.image))
        assert (now.bundle, now.prediction.label) == (then.bundle, then.prediction.label)
        assert now.latent == pytest.approx(then.latent, abs=0.002)
        assert now.saliency
        if then.properties:
            assert now.properties.label == then.properties.label
        if then.rule and not then.match.learned:
            assert now.rule == then.rule
        if then.concepts:
            assert [(c.id, c.name) for c in now.concepts] == [(c.id, c.name) for c in then.concepts]
        assert all(references.read(cited.id).size for cited in then.references)


def test_a_rejection_is_read(release):
    [record] = records_of(release, "rejected")
    rejection = Rejection.from_headers(dict(record.headers))
    assert (rejection.error, record.value) == ("not_an_image", b"not an image")


def test_the_monitors_state_is_read(release):
    state = State()
    checkpoints = state.apply(records_of(release, "state"))
    assert state.summary.counters.images == len(records_of(release, "images"))
    assert list(state.alarms) == ["alarm/stuck/covered"]
    assert checkpoints
    assert all(read_checkpoint(value) for value in checkpoints.values())


def test_entries_in_redis_are_learned(release, connection):
    bundle_id, shared = Bundle.open(release / "bundle").id, SharedEntries(100)
    items = json.loads((release / "redis.json").read_text())
    with connect(connection) as redis:
        for item in items:
            fields = {name: decoded(value) for name, value in item.items()}
            redis.xadd(keys_of(connection.prefix, bundle_id)[0], fields)
    with closing(RedisReplicator(connection, bundle_id, shared)) as replicator:
        replicator.await_loaded()
    assert items
    assert list(shared.snapshot()) == [decoded(item["id"]).decode() for item in items]


def restore(file, url):
    """Give an empty database the tables and the rows that this SQLite file has."""
    if url.startswith("sqlite"):
        shutil.copyfile(file, url.removeprefix("sqlite:///"))
        return
    old = sa.create_engine(f"sqlite:///file:{file}?immutable=1&uri=true", poolclass=sa.NullPool)
    new = sa.create_engine(url.replace("postgresql", "postgresql+psycopg"), poolclass=sa.NullPool)
    with old.connect() as source, new.begin() as target:
        (schema := sa.MetaData()).reflect(source)
        upgrade(target, source.scalar(schema.tables[VERSION_TABLE].select()))
        for table in set(schema.tables.values()) - {schema.tables[VERSION_TABLE]}:
            if rows := source.execute(table.select()).mappings().all():
                target.execute(
                    sa.Table(table.name, sa.MetaData(), autoload_with=target).insert(), rows
                )


@pytest.mark.parametrize("release", [r for r in RELEASES if (r / "store.db").exists()], ids=name_of)
def test_the_store_opens_whole_and_takes_nothing_twice(release, store_url):
    restore(release / "store.db", store_url)
    values = [record.value for record in records_of(release, "explanations")]
    then = [*map(json.loads, (release / "decisions.jsonl").read_text().splitlines())]
    with Store(store_url) as store:
        store.add(values)
        now = list(store.find())
        assert keeps(then, [json.loads(each.model_dump_json()) for each in now])
        assert sorted(value for _, value in store.with_published(now)) == sorted(values)
        assert len(list(store.find(metadata={"line": 4}))) == 3
        assert len(list(store.find(like=now[0].key))) == len(now) - 1
        for concept in store.explanation(next(store.find(id="as-json")).key).concepts:
            assert "as-json" in [each.id for each in store.find(concept=concept.id)]
        with store.database.read() as connection:
            count, accuracy = tallies.totals(connection)
            assert "covered" in [each.alarm.started.source for each in alarms.read(connection, 9)]
        assert (count, [each.correct for each in accuracy]) == (len(now), [0, 1, 1])


def test_queued_records_are_answered_on_top_of_the_old_state(release, connection):
    queued = records_of(release, "images", "abele")
    pipeline = Pipeline(release / "bundle", connection, ServeSettings.parse(workers=1))
    pipeline.broker.send([*records_of(release, "state"), *queued])

    def read(*topics):
        return list(read_history(pipeline.broker.follow(*topics, start="beginning")))

    def images_counted():
        (state := State()).apply(read("state"))
        return state.summary.counters.images

    with pipeline:
        eventually(lambda: len(read("explanations")) == len(queued) - 1)
        eventually(lambda: images_counted() == 2 * len(records_of(release, "images")))
        assert len(read("rejected")) == 1
