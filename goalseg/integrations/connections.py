"""A DB-API connection or cursor that passes for the real one, and tells the journal what goes through it."""

from collections.abc import Callable, Iterator
from typing import Any

from goalseg.integrations.journal import JOURNAL, Entry, Recorder, harmless

_SENDS = frozenset(("execute", "executemany", "executescript", "sql"))
_FETCHES = frozenset(("fetchone", "fetchmany", "fetchall"))


class Proxy:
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


class Handle(Proxy):
    """A connection or a cursor. Drivers blur the two: either may execute, and either may fetch."""

    _recorder: Recorder
    _session: str
    _entry: Entry | None

    def __init__(self, wrapped: Any, recorder: Recorder, session: str, entry: Entry | None = None) -> None:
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
            return lambda *arguments, **named: Handle(found(*arguments, **named), self._recorder, self._session)
        if name == "backup":  # SQLite wants its own type for the target
            return lambda target, **named: found(target.released() if type(target) is Handle else target, **named)
        if name == "close":
            self._finish(everything=hasattr(self._wrapped, "commit"))
        return found

    def __iter__(self) -> Iterator[Any]:
        for row in self._wrapped:
            yield self._fetched("fetchmany", [row])[0]
        self._fetched("fetchall", [])

    def __next__(self) -> Any:
        return self._fetched("fetchmany", [next(self._wrapped)])[0]

    def __enter__(self) -> "Handle":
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

    def released(self) -> Any:
        """What it wraps, of whose answer no more will be read."""
        self._finish()
        return self._wrapped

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
            return Handle(result, self._recorder, self._session, entry)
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
