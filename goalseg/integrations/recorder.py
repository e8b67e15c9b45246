"""Recording what an application asks of its database, with a sample of each answer."""

import getpass
import itertools
import os
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar, cast

from goalseg.errors import InputError
from goalseg.integrations.journal import JOURNAL, Entry, Sink, file_sink, harmless
from goalseg.logs.json_records import encode
from goalseg.sql import dialects

if TYPE_CHECKING:
    from goalseg.segmentation.live.events import Event
    from goalseg.segmentation.live.stream import Stream

Recorded = TypeVar("Recorded")
_DIALECT_BY_DRIVER = {"sqlite": "sqlite", "duckdb": "duckdb", "mysql": "mysql", "mariadb": "mysql", "mssql": "tsql"}
_SENDS = frozenset(("execute", "executemany", "executescript", "sql"))
_FETCHES = frozenset(("fetchone", "fetchmany", "fetchall"))
_SESSIONS = itertools.count(1)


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
    bound values only as keyed hashes. `on_event` is called with each of a stream's events.
    """
    is_engine = hasattr(database, "raw_connection") and hasattr(database, "dialect")
    driver = cast(Any, database).dialect.name if is_engine else type(database).__module__
    dialect = dialect or next((name for word, name in _DIALECT_BY_DRIVER.items() if word in driver.lower()), None)
    dialects.dialect_named(dialect or dialects.DEFAULT)
    fields = {
        "user": user or _login(),
        "source": source or _database_name(database, is_engine) or driver.strip("_").split(".")[0],
        "dialect": dialect or dialects.DEFAULT,
    }
    recorder = _Recorder(_sink(to, hashed, on_event), fields, max_rows)
    return cast(Recorded, _Engine(database, recorder) if is_engine else _Handle(database, recorder, _new_session()))


@dataclass(frozen=True)
class _Recorder:
    sink: Sink
    fields: dict[str, Any]
    max_rows: int

    def begin(self, session: str, sql: Any, params: Any = None) -> Entry | None:
        with harmless():
            text = (
                sql.as_string() if hasattr(sql, "as_string") else sql.decode() if isinstance(sql, bytes) else str(sql)
            )
            own = {
                "time": datetime.now(UTC),
                "session": session,
                "sql": text,
                "params": encode(params) if params else None,
            }
            return Entry(self.fields | own, self.sink, self.max_rows)
        return None

    def end(self, entry: Entry | None, cursor: Any = None, error: BaseException | None = None) -> None:
        if entry is not None:
            with harmless():
                entry.fields["duration_ms"] = round((time.monotonic() - entry.made) * 1000, 3)
                entry.fields["error"] = error and (str(error) or type(error).__name__)
                entry.columns = [column[0] for column in getattr(cursor, "description", None) or ()]
                entry.complete = not entry.columns
                JOURNAL.add(entry)


class _Proxy:
    """Passes for the object that it wraps."""

    _wrapped: Any

    def __getattr__(self, name: str) -> Any:
        return getattr(self._wrapped, name)

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(self._wrapped, name, value)

    def __repr__(self) -> str:
        return repr(self._wrapped)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self._wrapped)


class _Handle(_Proxy):
    """A connection or a cursor. Drivers blur the two: either may execute, and either may fetch."""

    _recorder: _Recorder
    _session: str
    _entry: Entry | None

    def __init__(self, wrapped: Any, recorder: _Recorder, session: str, entry: Entry | None = None) -> None:
        vars(self).update(_wrapped=wrapped, _recorder=recorder, _session=session, _entry=entry)

    def __getattr__(self, name: str) -> Any:
        found = getattr(self._wrapped, name)
        if name in _SENDS:
            return lambda *arguments, **named: self._send(name, arguments, named)
        if name in _FETCHES:
            return lambda *arguments, **named: self._fetched(name, found(*arguments, **named))
        if name in ("commit", "rollback"):
            return lambda: self._call(self._recorder.begin(self._session, name.upper()), found, answers=False)
        if name == "cursor":
            return lambda *arguments, **named: _Handle(found(*arguments, **named), self._recorder, self._session)
        if name == "close":
            self._finish(everything=hasattr(self._wrapped, "commit"))
        return found

    def __iter__(self) -> Iterator[Any]:
        for row in self._wrapped:
            yield self._fetched("fetchmany", [row])[0]
        self._fetched("fetchall", [])

    def __next__(self) -> Any:
        return self._fetched("fetchmany", [next(self._wrapped)])[0]

    def __enter__(self) -> "_Handle":
        self._wrapped.__enter__()
        return self

    def __exit__(self, *exception: object) -> Any:
        try:
            return self._wrapped.__exit__(*exception)
        finally:
            self._finish(everything=hasattr(self._wrapped, "commit"))

    def __del__(self) -> None:
        if self._entry:  # the next query releases it: a finaliser is no place for files and locks
            self._entry.complete = True

    def _send(self, method: str, arguments: tuple[Any, ...], named: dict[str, Any]) -> Any:
        self._finish()
        sql, params, *_ = (*arguments, *named.values(), None, None)
        # The many rows of `executemany` may be an iterator, which is the driver's to use up.
        params = params if method != "executemany" and isinstance(params, list | tuple | dict) else None
        entry = self._recorder.begin(self._session, sql, params)
        return self._call(
            entry, lambda: getattr(self._wrapped, method)(*arguments, **named), answers=method == "execute"
        )

    def _call(self, entry: Entry | None, action: Callable[[], Any], *, answers: bool) -> Any:
        try:
            result = action()
        except Exception as error:
            self._recorder.end(entry, error=error)
            raise
        is_new_cursor = answers and result is not self._wrapped and hasattr(result, "fetchone")
        self._recorder.end(entry, result if is_new_cursor else self._wrapped if answers else None)
        if is_new_cursor:
            return _Handle(result, self._recorder, self._session, entry)
        if answers:
            vars(self)["_entry"] = entry
        return self if result is self._wrapped else result

    def _fetched(self, method: str, result: Any) -> Any:
        if self._entry:
            rows = ([] if result is None else [result]) if method == "fetchone" else result
            with harmless():
                self._entry.saw(rows)
                if method == "fetchall" or not rows:
                    self._entry.fields["row_count"] = self._entry.fetched
                    self._finish()
        return result

    def _finish(self, *, everything: bool = False) -> None:
        if self._entry:
            self._entry.complete, vars(self)["_entry"] = True, None
        JOURNAL.release(everything=everything)


class _Engine(_Proxy):
    _listeners: dict[str, Callable[..., None]]

    def __init__(self, engine: Any, recorder: _Recorder) -> None:
        from sqlalchemy import event

        def session(connection: Any) -> str:
            return str(connection.info.get("goalseg") or connection.info.setdefault("goalseg", _new_session()))

        def before(connection: Any, _cursor: Any, sql: str, params: Any, _context: Any, many: bool) -> None:
            with harmless():
                connection.info[self] = recorder.begin(session(connection), sql, None if many else params)

        def after(connection: Any, cursor: Any, _sql: str, _params: Any, context: Any, _many: bool) -> None:
            with harmless():
                entry = connection.info.pop(self, None)
                recorder.end(entry, cursor)
                if entry and entry.columns and context is not None and context.cursor is cursor:
                    context.cursor = _Handle(cursor, recorder, session(connection), entry)

        def failed(context: Any) -> None:
            with harmless():
                if context.connection is not None:
                    recorder.end(context.connection.info.pop(self, None), error=context.original_exception)

        def control(sql: str) -> Callable[[Any], None]:
            def note(connection: Any) -> None:
                with harmless():
                    recorder.end(recorder.begin(session(connection), sql))

            return note

        listeners: dict[str, Callable[..., None]] = {
            name: control(name.upper()) for name in ("begin", "commit", "rollback")
        }
        listeners |= {"before_cursor_execute": before, "after_cursor_execute": after, "handle_error": failed}
        vars(self).update(_wrapped=engine, _listeners=listeners)
        for name, listener in listeners.items():
            event.listen(engine, name, listener)

    def __enter__(self) -> Any:
        return self._wrapped

    def __exit__(self, *_exception: object) -> None:
        from sqlalchemy import event

        for name, listener in self._listeners.items():
            event.remove(self._wrapped, name, listener)
        JOURNAL.release(everything=True)


def _sink(to: "str | Path | Stream", hashed: bool, on_event: "Callable[[Event], object] | None") -> Sink:
    if isinstance(to, str | os.PathLike):
        path = Path(to).absolute()
        try:
            path.touch(0o600)
        except OSError as error:
            raise InputError(f"cannot write: {error.strerror}", to) from error
        return file_sink(path, hashed=hashed)

    def push(fields: dict[str, Any]) -> None:
        for event in to.push(fields):
            if on_event:
                on_event(event)

    return push


def _new_session() -> str:
    return f"{os.getpid()}.{next(_SESSIONS)}"


def _login() -> str | None:
    with suppress(OSError, KeyError):
        return getpass.getuser()
    return None


def _database_name(database: Any, is_engine: bool) -> str | None:
    name = database.url.database if is_engine else getattr(getattr(database, "info", None), "dbname", None)
    return Path(name).name if isinstance(name, str) else None
