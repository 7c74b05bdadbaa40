"""The connection to SQLite or PostgreSQL, and what all tables share."""

import secrets
import sqlite3
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from functools import cache
from typing import Any, ClassVar

from sqlalchemy import (
    JSON,
    URL,
    Connection,
    DateTime,
    Dialect,
    Double,
    Engine,
    MetaData,
    TypeDecorator,
    create_engine,
    event,
    make_url,
)
from sqlalchemy.engine import ExceptionContext
from sqlalchemy.exc import OperationalError
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.orm import DeclarativeBase, Session
from sqlalchemy.sql.functions import FunctionElement

from fairrec_app.settings import settings

MAX_PARAMETERS = 10_000
"""The most values that one statement is given, which is within both databases' limits."""

READ_ONLY, IDLE_TOO_LONG = "25006", "25P03"
"""PostgreSQL's error codes."""


class UtcTime(TypeDecorator[datetime]):
    """SQLite forgets the time zone."""

    impl = DateTime(timezone=True)
    cache_ok = True

    def process_result_value(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and value.replace(tzinfo=value.tzinfo or UTC).astimezone(UTC)


class Base(DeclarativeBase):
    metadata = MetaData(
        naming_convention={
            "pk": "pk_%(table_name)s",
            "fk": "fk_%(table_name)s_%(column_0_name)s",
            "uq": "uq_%(table_name)s_%(column_0_N_name)s",
            "ix": "ix_%(table_name)s_%(column_0_N_name)s",
        }
    )
    type_annotation_map: ClassVar = {
        datetime: UtcTime,
        float: Double,
        dict[str, Any]: JSON(none_as_null=True),
        list[str]: JSON(none_as_null=True),
    }


class Clock(FunctionElement[float]):
    """Seconds since 1970 by the database's clock, the only one that all machines share."""

    type = Double()
    inherit_cache = True


@compiles(Clock, "sqlite")
def _sqlite_clock(*_: object, **__: object) -> str:
    return "((julianday('now') - 2440587.5) * 86400)"


@compiles(Clock)
def _postgresql_clock(*_: object, **__: object) -> str:
    return "date_part('epoch', clock_timestamp())"


def now() -> datetime:
    return datetime.now(UTC)


def new_id(kind: str) -> str:
    """Ids of one kind sort by age, so an id is also a cursor into its list."""
    return f"{kind}_{time.time_ns() // 1000:013x}{secrets.token_hex(3)}"


@cache
def engine() -> Engine:
    embedded = URL.create("sqlite", database=str(settings().home / "fairrec.db"))
    url = make_url(settings().database_url or embedded)
    if url.get_backend_name() == "sqlite":
        sqlite = create_engine(url, hide_parameters=True, connect_args={"timeout": 30})
        event.listen(sqlite, "connect", _configure_sqlite)
        return sqlite
    # A pooler such as PgBouncer may keep no prepared statements.
    options: dict[str, Any] = {"prepare_threshold": None}
    if "connect_timeout" not in url.query:
        options["connect_timeout"] = 5
    postgresql = create_engine(
        url.set(drivername="postgresql+psycopg"),
        hide_parameters=True,
        pool_pre_ping=True,
        connect_args=options,
    )
    # A frozen process must not hold its row locks for good.
    limit = 4 * settings().lease_seconds
    event.listen(postgresql, "begin", lambda connection: limit_idling(connection, limit))
    event.listen(postgresql, "handle_error", _treat_as_outage, retval=True)
    return postgresql


def limit_idling(connection: Connection, seconds: float) -> None:
    """Have PostgreSQL end this transaction once it has stood still so long; 0 for never.

    For one transaction, because poolers refuse start-up options and share their sessions.
    """
    if connection.dialect.name == "postgresql":
        setting = f"idle_in_transaction_session_timeout = {1000 * seconds:.0f}"
        connection.exec_driver_sql(f"SET LOCAL {setting}")


def _treat_as_outage(context: ExceptionContext) -> OperationalError | None:
    """psycopg calls these faults internal errors, yet a new connection may well work."""
    error = context.original_exception
    if getattr(error, "sqlstate", None) not in (READ_ONLY, IDLE_TOO_LONG):
        return None
    context.is_disconnect = True  # after a failover, the pool still leads to the old server
    return OperationalError(context.statement, None, error)


def _configure_sqlite(connection: sqlite3.Connection, _: object) -> None:
    # secure_delete overwrites what is deleted, which an erasure relies on.
    for pragma in ("journal_mode=WAL", "synchronous=FULL", "foreign_keys=ON", "secure_delete=ON"):
        connection.execute(f"PRAGMA {pragma}")


@contextmanager
def transaction() -> Iterator[Session]:
    """Commits at the end. Rows that it loaded stay readable afterwards."""
    with Session(engine(), expire_on_commit=False) as session, session.begin():
        yield session
