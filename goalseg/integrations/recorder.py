"""Recording what an application asks of its database, with a sample of each answer."""

import getpass
import os
from collections.abc import Callable
from contextlib import suppress
from inspect import iscoroutinefunction
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar, cast

from goalseg.errors import InputError
from goalseg.integrations.connections import Handle
from goalseg.integrations.journal import Recorder, Sink, file_sink, new_session
from goalseg.sql import dialects

if TYPE_CHECKING:
    from goalseg.segmentation.live.events import Event
    from goalseg.watching.stream import Stream

Recorded = TypeVar("Recorded")
MAX_ROWS = 100
_DIALECT_BY_DRIVER = {"sqlite": "sqlite", "duckdb": "duckdb", "mysql": "mysql", "mariadb": "mysql", "mssql": "tsql"}


def record(
    database: Recorded,
    to: "str | Path | Stream",
    *,
    user: str | None = None,
    source: str | None = None,
    dialect: str | None = None,
    max_rows: int = MAX_ROWS,
    hashed: bool = True,
    on_event: "Callable[[Event], object] | None" = None,
) -> Recorded:
    """Record a DB-API connection, a SQLAlchemy engine or Django's connection, to a JSON Lines file or a `Stream`.

    Use what this returns in place of a DB-API connection. The others are recorded themselves, until a `with` block on
    the result ends. Up to `max_rows` of the rows that the application fetches are kept. With `hashed`, a file gets
    those and the bound values only as keyed hashes, and of an error only its class. `on_event` gets a stream's events.
    """
    if not (_is_engine(database) or _is_djangos(database) or _is_plain_connection(database)):
        kind = type(database).__name__
        raise InputError(
            f"cannot record a {kind}; give a SQLAlchemy engine, Django's connection or a synchronous DB-API connection"
        )
    given = {"user": user or _login(), "source": source, "dialect": dialect}
    fields = described(database) | {name: value for name, value in given.items() if value}
    dialects.dialect_named(fields["dialect"])
    hides_values = hashed and isinstance(to, str | os.PathLike)
    recorder = Recorder(_sink(to, hashed, on_event), fields, max_rows, hides_values, Path.cwd())
    if _is_engine(database):
        from goalseg.integrations.engines import Engine

        return cast(Recorded, Engine(database, lambda _: recorder))
    if _is_djangos(database):
        from goalseg.integrations.django_databases import DjangoDatabases

        alias = cast(Any, database).alias
        return cast(Recorded, DjangoDatabases(database, lambda other: recorder if other.alias == alias else None))
    return cast(Recorded, Handle(database, recorder, new_session()))


def described(database: Any) -> dict[str, Any]:
    """Its `source` and `dialect`."""
    if _is_engine(database):
        driver, name = database.dialect.name, database.url.database
    elif _is_djangos(database):
        driver, name = database.vendor, database.alias  # a test gives the database itself another name
    else:
        driver, name = type(database).__module__, getattr(getattr(database, "info", None), "dbname", None)
    dialect = next((own for word, own in _DIALECT_BY_DRIVER.items() if word in driver.lower()), dialects.DEFAULT)
    source = Path(name).name if isinstance(name, str) else None
    return {"source": source or driver.strip("_").split(".")[0], "dialect": dialect}


def _is_engine(database: object) -> bool:
    return hasattr(database, "raw_connection") and hasattr(database, "dialect")


def _is_djangos(database: object) -> bool:
    return hasattr(database, "execute_wrappers")


def _is_plain_connection(database: object) -> bool:
    awaits = any(iscoroutinefunction(getattr(database, name, None)) for name in ("execute", "commit"))
    return not awaits and (hasattr(database, "cursor") or hasattr(database, "fetchone"))


def _sink(to: "str | Path | Stream", hashed: bool, on_event: "Callable[[Event], object] | None") -> Sink:
    if isinstance(to, str | os.PathLike):
        return file_sink(Path(to).absolute(), hashed=hashed)
    if not hasattr(to, "push"):
        raise InputError(f"cannot record to a {type(to).__name__}; give a path or a Stream")

    def push(fields: dict[str, Any]) -> None:
        for event in to.push(fields):
            if on_event:
                on_event(event)

    return push


def _login() -> str | None:
    with suppress(OSError, KeyError):
        return getpass.getuser()
    return None
