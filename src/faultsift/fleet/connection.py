"""Connections to SQLite and PostgreSQL: locking, migration and the translation of errors."""

import json
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import sqlalchemy as sa
from sqlalchemy.exc import ArgumentError, DBAPIError

from faultsift.errors import InputError, OutputError, ReadError
from faultsift.extras import import_extra
from faultsift.files import PathLike, check_output
from faultsift.fleet.schema import HEAD_REVISION, VERSION_TABLE

LOCK_TIMEOUT_S = 120
_CONNECT_TIMEOUT_S = 10
#: The key of the PostgreSQL advisory lock that writers take: "fsfleet" in ASCII.
_WRITE_LOCK_KEY = int.from_bytes(b"fsfleet")
# Alembic keeps its context in module globals.
_migration_lock = threading.Lock()


class Connector:
    """Opens transactions on one database, which it first migrates to the current schema.

    Writers take turns: each holds a database-wide lock from its first read to its commit, so that
    the check for duplicates and the update of a unit's alarms see every earlier write.
    """

    def __init__(self, location: PathLike, *, create: bool) -> None:
        url = parse_location(location)
        self.is_sqlite = url.get_backend_name() == "sqlite"
        #: The path of an SQLite database.
        self.path = Path(url.database or "") if self.is_sqlite else None
        #: The location for messages, without a password.
        self.name = str(self.path or url.set(query={}).render_as_string(hide_password=True))
        if self.path:
            _prepare_file(self.path, create)
            url = url.set(database=str(self.path.absolute()))
        self._engine = _create_engine(url)
        try:
            self._migrate(create)
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self._engine.dispose()

    @contextmanager
    def read(self) -> Iterator[sa.Connection]:
        """Yield a connection that sees one snapshot of the database."""
        try:
            with self._engine.connect() as connection:
                if self.is_sqlite:
                    connection.exec_driver_sql("BEGIN")
                else:
                    connection.execution_options(isolation_level="REPEATABLE READ")
                yield connection
        except DBAPIError as error:
            remedy = (
                "Give the path of a fleet database."
                if self.is_sqlite
                else "Check the URL, and that the server is running."
            )
            raise ReadError(f"{self.name} cannot be read: {_get_cause(error)}. {remedy}") from error

    @contextmanager
    def write(self) -> Iterator[sa.Connection]:
        """Yield a connection with the write lock, and commit if the block raises no error."""
        try:
            with self._engine.begin() as connection:
                if self.is_sqlite:
                    connection.exec_driver_sql("BEGIN IMMEDIATE")
                else:
                    connection.exec_driver_sql(f"SET LOCAL lock_timeout = '{LOCK_TIMEOUT_S}s'")
                    connection.execute(sa.select(sa.func.pg_advisory_xact_lock(_WRITE_LOCK_KEY)))
                yield connection
        except DBAPIError as error:
            raise OutputError(
                f"{self.name} cannot be written: {_get_cause(error)}. Earlier writes are intact. "
                "Check permissions and free space, and repeat the command."
            ) from error

    def _migrate(self, create: bool) -> None:
        with self.read() as connection:
            revision = None
            if sa.inspect(connection).has_table(VERSION_TABLE):
                revision = connection.scalar(sa.text(f"SELECT version_num FROM {VERSION_TABLE}"))
        if revision == HEAD_REVISION:
            return
        if revision is None and not create:
            raise ReadError(f"{self.name} holds no fleet. Create one with 'faultsift fleet add'.")
        if revision is not None and revision > HEAD_REVISION:
            raise ReadError(
                f"{self.name} has schema revision {revision}, from a newer release; this one reads "
                f"up to {HEAD_REVISION}. Upgrade faultsift."
            )
        from alembic import command
        from alembic.config import Config

        config = Config()
        config.set_main_option("script_location", "faultsift.fleet:migrations")
        with _migration_lock, self.write() as connection:
            config.attributes["connection"] = connection
            command.upgrade(config, "head")


def parse_location(location: PathLike) -> sa.URL:
    """Return the SQLAlchemy URL of a file path, or of an SQLite or PostgreSQL URL."""
    if not isinstance(location, str | os.PathLike) or not str(location):
        raise InputError(f"database must be a file path or a URL, got {location!r}.")
    if "://" not in str(location):
        return sa.URL.create("sqlite", database=str(location))
    try:
        url = sa.make_url(str(location))
    except ArgumentError, ValueError:  # The message would show a password.
        raise InputError(
            "The database URL is malformed. Write it as postgresql://USER@HOST:PORT/DATABASE."
        ) from None
    backend = url.get_backend_name()
    if backend in ("postgresql", "postgres"):
        return url.set(drivername="postgresql+psycopg")
    if backend != "sqlite" or url.database in (None, "", ":memory:"):
        raise InputError(
            f"A URL that starts with {url.drivername}:// names no SQLite file or PostgreSQL "
            "database. Give a file path, or postgresql://USER@HOST:PORT/DATABASE."
        )
    return url.set(drivername="sqlite")


def _prepare_file(path: Path, create: bool) -> None:
    if os.path.isfile(path):  # noqa: PTH113 (never raises)
        return
    if not create:
        raise ReadError(
            f"{path}: there is no such file. Check the path, or create the database with "
            "'faultsift fleet add'."
        )
    check_output(path)
    path.parent.mkdir(parents=True, exist_ok=True)


def _create_engine(url: sa.URL) -> sa.Engine:
    create_engine = partial(
        sa.create_engine, url, json_serializer=partial(json.dumps, separators=(",", ":"))
    )
    if url.get_backend_name() != "sqlite":
        import_extra("psycopg", extra="postgres", purpose="A PostgreSQL database")
        timeout = url.query.get("connect_timeout", _CONNECT_TIMEOUT_S)
        return create_engine(pool_pre_ping=True, connect_args={"connect_timeout": timeout})
    # The driver must not begin transactions itself: it would take the write lock too late.
    engine = create_engine(connect_args={"timeout": LOCK_TIMEOUT_S, "isolation_level": None})

    @sa.event.listens_for(engine, "connect")
    def configure_connection(connection: Any, _: object) -> None:
        connection.execute("PRAGMA foreign_keys = ON")
        # The default rollback journal keeps all committed data in one file, which users can copy.
        # EXTRA also syncs the journal's deletion, so that a commit survives a power failure.
        connection.execute("PRAGMA synchronous = EXTRA")

    return engine


def _get_cause(error: DBAPIError) -> str:
    return str(error.orig).strip().partition("\n")[0].rstrip(".")
