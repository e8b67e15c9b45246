"""Recording a SQLAlchemy engine, through its events."""

from collections.abc import Callable
from typing import Any

from sqlalchemy import event

from goalseg.integrations.connections import Handle, Proxy
from goalseg.integrations.journal import JOURNAL, Recorder, harmless, new_session


class Engine(Proxy):
    _listeners: dict[str, Callable[..., None]]

    def __init__(self, engine: Any, recorder_for: Callable[[Any], Recorder]) -> None:
        """`engine` may be SQLAlchemy's class, which stands for all engines."""

        def session(connection: Any) -> str:
            return str(connection.info.get("goalseg") or connection.info.setdefault("goalseg", new_session()))

        def before(connection: Any, _cursor: Any, sql: str, params: Any, _context: Any, many: bool) -> None:
            with harmless():
                recorder = recorder_for(connection.engine)
                connection.info[self] = recorder.begin(session(connection), sql, None if many else params)

        def after(connection: Any, cursor: Any, _sql: str, _params: Any, context: Any, _many: bool) -> None:
            with harmless():
                entry, recorder = connection.info.pop(self, None), recorder_for(connection.engine)
                recorder.end(entry, cursor)
                if entry and entry.columns and context is not None and context.cursor is cursor:
                    context.cursor = Handle(cursor, recorder, session(connection), entry)

        def failed(context: Any) -> None:
            with harmless():
                if context.connection is not None:
                    recorder = recorder_for(context.engine)
                    recorder.end(context.connection.info.pop(self, None), error=context.original_exception)

        def control(sql: str) -> Callable[[Any], None]:
            def note(connection: Any) -> None:
                with harmless():
                    recorder = recorder_for(connection.engine)
                    recorder.end(recorder.begin(session(connection), sql))

            return note

        listeners: dict[str, Callable[..., None]] = {
            name: control(name.upper()) for name in ("begin", "commit", "rollback")
        }
        listeners |= {"before_cursor_execute": before, "after_cursor_execute": after, "handle_error": failed}
        vars(self).update(_wrapped=engine, _listeners=listeners)
        for name, listener in listeners.items():
            event.listen(_target(engine), name, listener)

    def __enter__(self) -> Any:
        return self._wrapped

    def __exit__(self, *_exception: object) -> None:
        for name, listener in self._listeners.items():
            event.remove(_target(self._wrapped), name, listener)
        JOURNAL.release(everything=True)


def _target(engine: Any) -> Any:
    """An asynchronous engine has its events on the one that it wraps."""
    return getattr(engine, "sync_engine", engine)
