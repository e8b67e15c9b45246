"""Recording Django's databases, through their `execute_wrappers`."""

from collections.abc import Callable
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

from django.db import connections
from django.db.backends.signals import connection_created

from goalseg.integrations.connections import Handle, Proxy
from goalseg.integrations.journal import JOURNAL, Recorder, harmless, new_session

_ENDINGS = ("commit", "rollback")


class DjangoDatabases(Proxy):
    """Each thread has connections of its own. Those for which `recorder_for` gives a recorder are recorded."""

    _recorder_for: Callable[[Any], Recorder | None]
    _taps: "WeakKeyDictionary[Any, _Tap]"

    def __init__(self, connection: Any, recorder_for: Callable[[Any], Recorder | None]) -> None:
        vars(self).update(_wrapped=connection, _recorder_for=recorder_for, _taps=WeakKeyDictionary())
        connection_created.connect(self._attach, weak=False)
        if connection is not None:
            self._attach(connections[connection.alias] if hasattr(connection, "_alias") else connection)

    def __enter__(self) -> Any:
        return self._wrapped

    def __exit__(self, *_exception: object) -> None:
        connection_created.disconnect(self._attach)
        for connection, tap in list(self._taps.items()):
            tap.detach(connection)
        JOURNAL.release(everything=True)

    def _attach(self, connection: Any, **_signal: object) -> None:
        with harmless():
            if connection not in self._taps and (recorder := self._recorder_for(connection)):
                self._taps[connection] = _Tap(connection, recorder)


class _Tap:
    """One connection's wrapper. Django has no hook for the end of a transaction, so those methods are replaced."""

    def __init__(self, connection: Any, recorder: Recorder) -> None:
        self._recorder, self._session = recorder, new_session()
        self._is_on, self._in_transaction = True, False
        connection.execute_wrappers.insert(0, self)  # the application's own `with execute_wrapper()` pops the last
        for name in _ENDINGS:
            setattr(connection, name, partial(self._end, name.upper(), getattr(connection, name)))

    def detach(self, connection: Any) -> None:
        self._is_on = False
        connection.execute_wrappers[:] = [other for other in connection.execute_wrappers if other is not self]
        for name in _ENDINGS:
            if getattr(method := getattr(connection, name), "func", None) == self._end:
                setattr(connection, name, method.args[1])

    def __call__(self, execute: Callable[..., Any], sql: Any, params: Any, many: bool, context: dict[str, Any]) -> Any:
        wrapper, recorder = context["cursor"], self._recorder
        if type(wrapper.cursor) is Handle:  # from this cursor's last query
            wrapper.cursor = wrapper.cursor.released()
        # Django has the driver open a transaction, but for SQLite's.
        if not self._in_transaction and not context["connection"].autocommit:
            self._in_transaction = True
            if context["connection"].vendor != "sqlite":
                recorder.end(recorder.begin(self._session, "BEGIN"))
        entry = recorder.begin(self._session, sql, None if many else params)
        try:
            result = execute(sql, params, many, context)
        except Exception as error:
            recorder.end(entry, error=error)
            raise
        recorder.end(entry, wrapper.cursor)
        if entry is None or not entry.columns:
            return result
        cursor, wrapper.cursor = wrapper.cursor, Handle(wrapper.cursor, recorder, self._session, entry)
        return wrapper.cursor if result is cursor else result

    def _end(self, sql: str, action: Callable[[], None]) -> None:
        entry, self._in_transaction = self._recorder.begin(self._session, sql) if self._is_on else None, False
        action()
        self._recorder.end(entry)
