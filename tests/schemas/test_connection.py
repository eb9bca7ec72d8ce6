import pytest

from poemflow.schemas.connection import Connection
from poemflow.schemas.errors import PoemflowError

LOGIN = {"kafka_sasl": "PLAIN", "kafka_username": "u", "kafka_password": "hunter2"}


def test_variables_fill_what_is_not_given(monkeypatch):
    monkeypatch.setenv("POEMFLOW_KAFKA", "from-variable:9092")
    monkeypatch.setenv("POEMFLOW_PREFIX", "from-variable")
    connection = Connection.parse(kafka=None, prefix="given")
    assert (connection.kafka, connection.prefix) == ("from-variable:9092", "given")


def test_a_password_turns_tls_on_unless_it_is_turned_off():
    assert not Connection().kafka_encrypted
    assert Connection(**LOGIN).kafka_encrypted
    assert not Connection(**LOGIN, kafka_tls=False).kafka_encrypted


def test_secrets_are_masked():
    assert "hunter2" not in repr(Connection(**LOGIN, redis="redis://:hunter2@127.0.0.1"))


@pytest.mark.parametrize(
    ("settings", "named"),
    [
        ({"kafka_password": "hunter2"}, "POEMFLOW_KAFKA_SASL"),
        ({"kafka": "user:hunter2@127.0.0.1:9092"}, "kafka: should be HOST:PORT"),
        ({"prefix": "a{b}"}, "prefix: should be up to 100 letters"),
        ({"kafka_cert": __file__}, "POEMFLOW_KAFKA_KEY"),
        ({"kafka_ca": "missing.pem"}, "kafka_ca"),
    ],
)
def test_a_bad_setting_is_named_but_not_quoted(settings, named):
    with pytest.raises(PoemflowError, match=named) as refusal:
        Connection.parse(**settings)
    assert "hunter2" not in str(refusal.value)
