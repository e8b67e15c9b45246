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
_DIALECT_BY_DRIVER = {"sqlite": "sqlite", "duckdb": "duckdb", "mysql": "mysql", "mariadb": "mysql", "mssql": "tsql"}


def record(
    database: Recorded,
    to: "str | Path | Stream",
    *,
    user: str | None = None,
    source: str | None = None,
    dialect: str | None = None,
    max_rows: int = 100,
    hashed: bool = True,
    on_event: "Callable[[Event], object] | None" = None,
) -> Recorded:
    """Record a DB-API connection or a SQLAlchemy engine, appending to a JSON Lines file or feeding a `Stream`.

    Use what this returns in place of the connection. An engine is recorded itself, until a `with` block on the result
    ends. Up to `max_rows` of the rows that the application fetches are kept. With `hashed`, a file gets those and the
    bound values only as keyed hashes, and of an error only its class. `on_event` gets each of a stream's events.
    """
    is_engine = hasattr(database, "raw_connection") and hasattr(database, "dialect")
    if not is_engine and not _is_plain_connection(database):
        kind = type(database).__name__
        raise InputError(f"cannot record a {kind}; give a SQLAlchemy engine or a synchronous DB-API connection")
    driver = cast(Any, database).dialect.name if is_engine else type(database).__module__
    dialect = dialect or next((name for word, name in _DIALECT_BY_DRIVER.items() if word in driver.lower()), None)
    dialects.dialect_named(dialect or dialects.DEFAULT)
    fields = {
        "user": user or _login(),
        "source": source or _database_name(database, is_engine) or driver.strip("_").split(".")[0],
        "dialect": dialect or dialects.DEFAULT,
    }
    recorder = Recorder(_sink(to, hashed, on_event), fields, max_rows, hashed and isinstance(to, str | os.PathLike))
    if is_engine:
        from goalseg.integrations.engines import Engine

        return cast(Recorded, Engine(database, recorder))
    return cast(Recorded, Handle(database, recorder, new_session()))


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


def _database_name(database: Any, is_engine: bool) -> str | None:
    name = database.url.database if is_engine else getattr(getattr(database, "info", None), "dbname", None)
    return Path(name).name if isinstance(name, str) else None
