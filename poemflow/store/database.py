"""Connections, transactions and migrations. Only this module tells SQLite from PostgreSQL."""

import sqlite3
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.exc import ArgumentError, SQLAlchemyError

from poemflow.schemas.errors import PoemflowError, StoreUnavailable

MIGRATIONS = Path(__file__).with_name("migrations")
REVISIONS = sorted(path.name.partition("_")[0] for path in MIGRATIONS.glob("versions/[0-9]*.py"))
VERSION_TABLE = "poemflow_version"
WAIT_SECONDS = 20  # for a connection, a lock or an answer
WRITE_LOCK = int.from_bytes(b"poemflow")
MAX_PARAMETERS = 2000  # in one statement
FORMS = "sqlite:///FILE or postgresql://USER@HOST/DATABASE"

# Large pages take an explanation in fewer writes. In WAL mode readers never wait for the writer.
_PAGES = "page_size=16384"
_FILE_PRAGMAS = (
    _PAGES,
    "journal_mode=WAL",
    "synchronous=FULL",
    "wal_autocheckpoint=2000",
    "secure_delete=1",  # erased content is overwritten
)
_TEMPORARY_PRAGMAS = _PAGES, "journal_mode=MEMORY", "secure_delete=0"
_POSTGRESQL_OPTIONS = {
    "application_name": "poemflow",
    "connect_timeout": "5",
    "keepalives_idle": "10",
    "tcp_user_timeout": str(WAIT_SECONDS * 1000),
}
_WITHOUT_SORTS = sa.select(
    *(sa.func.set_config(name, "off", sa.true()) for name in ("enable_sort", "jit"))
)

_ALEMBIC = threading.Lock()  # it keeps the running migration in a global


class Database:
    """Hands out connections and transactions, to any thread.

    It connects and migrates on first use; failures are StoreUnavailable.
    With no URL it is a private SQLite database, whose file has no name and ends with the process.
    """

    def __init__(self, url: str | None, create: bool) -> None:
        self.durable = url is not None
        self._create = create
        self._migrated = False
        if url is None:
            self.name, self._engine = "the temporary store", _sqlite("", _TEMPORARY_PRAGMAS, 1)
        else:
            self.name, self._engine = _open(url, create)
        self.is_local = self._engine.dialect.name == "sqlite"

    @contextmanager
    def read(self) -> Iterator[sa.Connection]:
        self.migrate()
        with self._connect() as connection:
            yield connection

    @contextmanager
    def write(self) -> Iterator[sa.Connection]:
        """Yield a transaction. One runs at a time, so what it reads holds until it commits."""
        with self.read() as connection:
            _lock(connection)
            yield connection
            connection.commit()

    @contextmanager
    def _connect(self) -> Iterator[sa.Connection]:
        try:
            with self._engine.connect() as connection:
                yield connection
        except (SQLAlchemyError, self._engine.dialect.loaded_dbapi.Error) as error:
            # The first line names the cause; the others may quote users' data.
            cause = " ".join(str(getattr(error, "orig", error)).partition("\n")[0].split())
            raise StoreUnavailable(f"{self.name} cannot be used: {cause}") from None

    def migrate(self) -> None:
        if self._migrated:
            return
        with self._connect() as connection:
            if self._revision(connection) != REVISIONS[-1]:
                _lock(connection)  # Alembic then finds what another process has done meanwhile
                upgrade(connection, REVISIONS[-1])
                connection.commit()
            self._migrated = True

    def _revision(self, connection: sa.Connection) -> str | None:
        if not sa.inspect(connection).has_table(VERSION_TABLE):
            if self._create:
                return None
            raise StoreUnavailable(f"{self.name} holds no store; `serve --store` makes one")
        revision = connection.scalar(sa.text(f"SELECT version_num FROM {VERSION_TABLE}"))
        if revision not in REVISIONS:
            raise StoreUnavailable(
                f"{self.name} was written by a newer poemflow; upgrade to open it"
            )
        return revision

    def scrub(self) -> None:
        """Empty SQLite's log, which still holds what has just been erased."""
        if self.is_local:
            with self.read() as connection:
                connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)")

    def close(self) -> None:
        self._engine.dispose()


def upgrade(connection: sa.Connection, revision: str) -> None:
    from alembic import command, config  # slow to import, and seldom needed

    settings = config.Config(attributes={"connection": connection, "version_table": VERSION_TABLE})
    settings.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
    with _ALEMBIC:
        command.upgrade(settings, revision)


def _open(text: str, create: bool) -> tuple[str, sa.Engine]:
    """Return a name for the database that holds no password, and its engine."""
    try:
        url = sa.make_url(text.strip())
    except ArgumentError, ValueError:
        raise PoemflowError(f"a store's URL is {FORMS}") from None
    if url.get_backend_name() in ("postgresql", "postgres") and "@" not in (url.host or ""):
        name = sa.URL.create("postgresql", url.username, None, url.host, url.port, url.database)
        return str(name), _postgresql(url)
    if url.get_backend_name() != "sqlite" or url.host or url.database in (None, "", ":memory:"):
        raise PoemflowError(f"a store's URL is {FORMS}, with any @ in a password as %40")
    path = Path(url.database).expanduser().absolute()
    if not (path.parent if create else path).exists():
        raise PoemflowError(f"{path.parent if create else path} does not exist")
    return str(path), _sqlite(str(path), _FILE_PRAGMAS, 8)


def _sqlite(path: str, pragmas: Sequence[str], connections: int) -> sa.Engine:
    def connect() -> sqlite3.Connection:
        opened = sqlite3.connect(
            path, timeout=WAIT_SECONDS, isolation_level=None, check_same_thread=False
        )
        for pragma in pragmas:
            opened.execute(f"PRAGMA {pragma}")
        return opened

    return sa.create_engine(
        "sqlite://",
        creator=connect,
        poolclass=sa.QueuePool,
        pool_size=connections,
        max_overflow=0,
        pool_timeout=WAIT_SECONDS,
    )


def _postgresql(url: sa.URL) -> sa.Engine:
    import psycopg  # slow to import, and SQLite does without it

    url = url.set(drivername="postgresql+psycopg", query=_POSTGRESQL_OPTIONS | dict(url.query))
    return sa.create_engine(
        url,
        module=psycopg,
        # Unprepared, a statement is planned for its own values, and passes through PgBouncer.
        connect_args={"prepare_threshold": None},
        isolation_level="READ COMMITTED",
        pool_pre_ping=True,
        pool_timeout=WAIT_SECONDS,
    )


def _lock(connection: sa.Connection) -> None:
    if connection.dialect.name == "sqlite":
        connection.exec_driver_sql("BEGIN IMMEDIATE")
    else:  # the server ends the transaction of a writer that freezes, so that others can go on
        connection.exec_driver_sql(
            f"SET LOCAL idle_in_transaction_session_timeout = '{WAIT_SECONDS // 2}s'; "
            f"SET LOCAL lock_timeout = '{WAIT_SECONDS}s'; "
            f"SELECT pg_advisory_xact_lock({WRITE_LOCK})"
        )


def prefer_index_order(connection: sa.Connection) -> None:
    """Have this transaction walk an index in its order wherever it can, and not sort.

    PostgreSQL takes each unindexed filter for rare, and would fetch every match to sort them. The
    cost that it then gives a sort that is needed would wake its compiler, so that is off too.
    """
    if connection.dialect.name == "postgresql":
        connection.execute(_WITHOUT_SORTS)


def used_bytes(connection: sa.Connection) -> int:
    """Return the size of a SQLite database, without the pages that it can use again."""
    sizes = "pragma_page_count, pragma_freelist_count, pragma_page_size"
    query = f"SELECT (page_count - freelist_count) * page_size FROM {sizes}"
    return connection.exec_driver_sql(query).scalar_one()


def insert_many(
    connection: sa.Connection, table: sa.Table, names: Sequence[str], rows: Sequence[Sequence[Any]]
) -> None:
    """Insert new rows by the driver's quickest way, which takes a third of the general one."""
    if not rows:
        return
    into = f"{table.name} ({', '.join(names)})"
    driver: Any = connection.connection.driver_connection
    if connection.dialect.name == "sqlite":
        driver.executemany(f"INSERT INTO {into} VALUES ({', '.join('?' * len(names))})", rows)
        return
    with driver.cursor() as cursor, cursor.copy(f"COPY {into} FROM STDIN BINARY") as copy:
        copy.set_types([table.c[name].type.compile(connection.dialect).lower() for name in names])
        for row in rows:
            copy.write_row(row)


def upsert(connection: sa.Connection, table: sa.Table) -> sqlite.Insert | postgresql.Insert:
    return (sqlite if connection.dialect.name == "sqlite" else postgresql).insert(table)


def chunks[Item](items: Sequence[Item]) -> Iterator[Sequence[Item]]:
    """Yield as many at a time as one statement takes."""
    return (items[at : at + MAX_PARAMETERS] for at in range(0, len(items), MAX_PARAMETERS))
