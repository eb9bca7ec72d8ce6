"""Reaching Redis, and the keys that a bundle has there."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from redis import ConnectionPool, Redis, RedisError
from redis.connection import parse_url

from poemflow.schemas.connection import Connection
from poemflow.schemas.errors import PoemflowError

SOCKET_SECONDS = 2
PLAIN_REPLIES = {"protocol": 2, "decode_responses": False}  # whatever the URL asks for


def keys_of(prefix: str, bundle_id: str) -> list[str]:
    """Return a bundle's keys. The braces keep them on one node of a cluster, as a script needs."""
    return [f"{prefix}:{{{bundle_id}}}:{name}" for name in ("entries", "ids", "generation")]


def connect(connection: Connection) -> Redis:
    """Check the URL and return a client. Nothing is sent until its first command."""
    if connection.redis is None:
        raise PoemflowError("name the Redis server with --redis or POEMFLOW_REDIS")
    url = connection.redis.get_secret_value()
    options: dict[str, Any] = {
        "socket_timeout": SOCKET_SECONDS,
        "socket_connect_timeout": SOCKET_SECONDS,
    }
    if connection.redis_password:
        options["password"] = connection.redis_password.get_secret_value()
    if connection.redis_ca:
        if not url.startswith("rediss://"):
            raise PoemflowError("POEMFLOW_REDIS_CA is set, so the Redis URL must start rediss://")
        options["ssl_ca_certs"] = str(connection.redis_ca)
    try:
        pool = ConnectionPool(**options | parse_url(url) | PLAIN_REPLIES)
        pool.make_connection()  # opens no socket, but checks the options
    except ValueError:  # its message may quote the password
        raise PoemflowError(
            "the Redis URL must look like redis://HOST:6379 or rediss://:PASSWORD@HOST:6379; "
            "a password with special characters can go in POEMFLOW_REDIS_PASSWORD"
        ) from None
    except (TypeError, RedisError) as error:
        raise PoemflowError(f"the Redis URL has a bad option after its ?: {error}") from None
    return Redis.from_pool(pool)


@contextmanager
def _session(connection: Connection) -> Iterator[Any]:
    try:
        with connect(connection) as redis:
            yield redis
    except RedisError as error:
        raise PoemflowError(f"Redis: {error}") from None


def stored_bundles(connection: Connection) -> dict[str, int]:
    """The number of learned entries of each bundle that has keys under this prefix."""
    with _session(connection) as redis:
        keys = redis.scan_iter(f"{connection.prefix}:{{*}}:*", count=1000)
        ids = {key.partition(b"{")[2].partition(b"}")[0].decode() for key in keys}
        return {id: redis.xlen(keys_of(connection.prefix, id)[0]) for id in sorted(ids)}


def remove_bundle(connection: Connection, bundle_id: str) -> bool:
    """Delete a bundle's keys, and return whether they stay away: a running worker restores them."""
    keys = keys_of(connection.prefix, bundle_id)
    with _session(connection) as redis:
        redis.unlink(*keys)
        time.sleep(1)
        return not redis.exists(*keys)
