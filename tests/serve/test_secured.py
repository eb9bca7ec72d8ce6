"""Kafka behind TLS, SASL and ACLs, and Redis behind TLS and a password."""

import json
import subprocess
from types import SimpleNamespace

import httpx
import pytest
from confluent_kafka.admin import AclBinding, AdminClient

from poemflow.images.png import png_bytes
from poemflow.producers.client import Client
from poemflow.schemas.connection import Connection
from poemflow.schemas.errors import PoemflowError
from poemflow.transport.broker import Record
from poemflow.transport.kafka import admin
from poemflow.transport.kafka.broker import KafkaBroker
from poemflow.transport.redis.keys import stored_bundles
from scripts.servers import free_port, kafka_server, redis_server
from tests.stack import require, running
from tests.waiting import eventually, take

SECRET = "correct-horse"
MECHANISMS = ["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"]
# As docs/security.md lists them.
GRANTS = {
    "topic": ("{}.", ["read", "write", "describe_configs"]),
    "group": ("{}-", ["read"]),
    "transactional_id": ("{}-", ["write"]),
}
REDIS_RULES = "~poemflow:* +@read +@write +@scripting +@connection -@dangerous"


def certificate(folder):
    require("openssl")
    cert, key, both = folder / "cert.pem", folder / "key.pem", folder / "both.pem"
    request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2"
    names = "-subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    files = ["-keyout", key, "-out", cert]
    subprocess.run([*request.split(), *names.split(), *files], check=True, capture_output=True)
    both.write_text(key.read_text() + cert.read_text())
    return cert, key, both


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    folder = tmp_path_factory.mktemp("secured")
    cert, key, both = certificate(folder)
    open_port, sasl_port, mutual_port, redis_port = (free_port() for _ in range(4))
    login = "listener.name.sasl_ssl.{}.sasl.jaas.config"
    scram = "org.apache.kafka.common.security.scram.ScramLoginModule required;"
    kafka = {
        "listeners": f"PLAINTEXT://127.0.0.1:{open_port},SASL_SSL://127.0.0.1:{sasl_port},"
        f"SSL://127.0.0.1:{mutual_port}",
        "listener.security.protocol.map": "CONTROLLER:PLAINTEXT,PLAINTEXT:PLAINTEXT,SSL:SSL,"
        "SASL_SSL:SASL_SSL",
        "ssl.keystore.type": "PEM",
        "ssl.keystore.location": both,
        "ssl.truststore.type": "PEM",
        "ssl.truststore.location": cert,
        "listener.name.ssl.ssl.client.auth": "required",
        "sasl.enabled.mechanisms": ",".join(MECHANISMS),
        login.format("plain"): "org.apache.kafka.common.security.plain.PlainLoginModule required "
        f'user_app="{SECRET}";',
        login.format("scram-sha-256"): scram,
        login.format("scram-sha-512"): scram,
        "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
        "super.users": "User:ANONYMOUS;User:CN=test",  # the administrator, on the open port
    }
    users = tuple(f"{name}=[name=app,password={SECRET}]" for name in MECHANISMS[1:])
    redis = {
        "port": "0",
        "tls-port": redis_port,
        "tls-cert-file": cert,
        "tls-key-file": key,
        "tls-auth-clients": "no",
        "requirepass": SECRET,
        "user": f"app on >{SECRET} {REDIS_RULES}",
    }
    with (
        running(kafka_server, folder / "kafka", port=open_port, settings=kafka, scram=users),
        running(redis_server, folder / "redis", port=redis_port, settings=redis),
    ):
        settings = {
            "kafka": f"127.0.0.1:{sasl_port}",
            "kafka_ca": cert,
            "kafka_sasl": "SCRAM-SHA-512",
            "kafka_username": "app",
            "kafka_password": SECRET,
            "redis": f"rediss://app:{SECRET}@127.0.0.1:{redis_port}",
            "redis_ca": cert,
        }
        secured = SimpleNamespace(
            connection=lambda **changes: Connection(**settings | changes),
            open=f"127.0.0.1:{open_port}",
            mutual=Connection(
                kafka=f"127.0.0.1:{mutual_port}", kafka_ca=cert, kafka_cert=cert, kafka_key=key
            ),
        )
        administer(secured, "poemflow", GRANTS)
        yield secured


def administer(cluster, prefix, grants, create=True):
    broker = KafkaBroker(Connection(kafka=cluster.open, prefix=prefix))
    if create:
        broker.prepare(partitions=1)
    client = AdminClient({"bootstrap.servers": cluster.open})
    bindings = [
        AclBinding(kind, name.format(prefix), "prefixed", "User:app", "*", operation, "allow")
        for kind, (name, operations) in grants.items()
        for operation in operations
    ]
    for granted in client.create_acls(bindings).values():
        granted.result()


def test_serve_needs_only_the_listed_acls_and_shows_no_secret(
    serve, bundle_path, cluster, sorted_digits
):
    running = serve(bundle_path, cluster.connection(), "--workers", 1).started()
    miss = png_bytes(sorted_digits[1][0])
    with Client(**dict(cluster.connection())) as client:
        eventually(lambda: json.loads(client.ask(miss))["match"]["learned"])
    assert list(eventually(lambda: stored_bundles(cluster.connection())).values()) == [1]
    status = eventually(
        lambda: (s := running.status()) and s.explained and s.backlog["abele"] == 0 and s
    )
    assert status.troubles == []
    shown = [running.log, status.model_dump_json(), httpx.get(f"{running.url}/metrics").text]
    assert SECRET not in str([*shown, [worker.cmdline() for worker in running.workers()]])


@pytest.mark.parametrize("mechanism", MECHANISMS)
def test_each_mechanism_takes_the_right_password_alone(cluster, mechanism):
    assert KafkaBroker(cluster.connection(kafka_sasl=mechanism)).topics.partitions("images")
    with pytest.raises(PoemflowError, match="refused the credentials") as refusal:
        KafkaBroker(cluster.connection(kafka_sasl=mechanism, kafka_password="wrong-horse"))
    assert "horse" not in str(refusal.value)


def test_a_client_certificate_logs_in(cluster):
    assert KafkaBroker(cluster.mutual).topics.partitions("images")


@pytest.mark.parametrize("flaw", ["unknown issuer", "other name"])
def test_certificates_are_verified(cluster, flaw):
    good = cluster.connection()
    if flaw == "unknown issuer":
        doubtful = cluster.connection(kafka_ca=None, redis_ca=None)
    else:
        kafka, redis = (
            address.replace("127.0.0.1", "localhost")
            for address in (good.kafka, good.redis.get_secret_value())
        )
        doubtful = cluster.connection(kafka=kafka, redis=redis)
    with pytest.raises(PoemflowError, match="certificate verify failed"):
        KafkaBroker(doubtful)
    with pytest.raises(PoemflowError, match="certificate verify failed") as refusal:
        stored_bundles(doubtful)
    assert SECRET not in str(refusal.value)


def test_the_redis_password_may_stand_apart_from_the_url(cluster):
    bare = cluster.connection().redis.get_secret_value().replace(f"app:{SECRET}@", "")
    assert stored_bundles(cluster.connection(redis=bare, redis_password=SECRET, prefix="p")) == {}
    with pytest.raises(PoemflowError, match="invalid username-password") as refusal:
        stored_bundles(cluster.connection(redis=bare, redis_password="wrong-horse"))
    assert "horse" not in str(refusal.value)
    with pytest.raises(PoemflowError, match="Authentication required"):
        stored_bundles(cluster.connection(redis=bare))


def test_a_listener_that_wants_a_login_points_to_the_settings(cluster, monkeypatch):
    monkeypatch.setattr(admin, "CONNECT_SECONDS", 0.5)
    secured = cluster.connection()
    with pytest.raises(PoemflowError, match="TLS or SASL"):
        KafkaBroker(Connection(kafka=secured.kafka, kafka_ca=secured.kafka_ca))


def test_topics_that_it_may_not_create_are_named(cluster):
    administer(cluster, "bare", GRANTS, create=False)
    with pytest.raises(PoemflowError, match=r"refused to create bare\.images, bare\.abele"):
        KafkaBroker(cluster.connection(prefix="bare")).prepare(None)


@pytest.mark.parametrize(
    ("withheld", "named"),
    [("transactional_id", "start transactions"), ("group", "Group authorization")],
)
def test_a_missing_acl_stops_serve(serve, bundle_path, cluster, withheld, named):
    administer(cluster, withheld, {kind: GRANTS[kind] for kind in GRANTS.keys() - {withheld}})
    running = serve(bundle_path, cluster.connection(prefix=withheld), "--role", "abele")
    assert running.process.wait(120) == 1
    assert named in running.log.splitlines()[-1]


def test_a_producer_and_a_subscriber_need_one_acl_each(cluster, digits):
    administer(cluster, "few", {"topic": ("{}.images", ["write"])})
    administer(cluster, "few", {"topic": ("{}.explanations", ["read"])})
    administrator = KafkaBroker(Connection(kafka=cluster.open, prefix="few"))
    with Client(**dict(cluster.connection(prefix="few"))) as client, client.subscribe() as reader:
        assert client.publish(digits[:2]) == 2
        administrator.send([Record("explanations", b"{}")])
        assert take(reader, 1) == [b"{}"]
