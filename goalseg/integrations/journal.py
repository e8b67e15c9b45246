"""Recorded queries on their way to a file or a stream. Each waits, in order, for the application to read its answer."""

import atexit
import hashlib
import logging
import secrets
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from goalseg.compiled import Array
from goalseg.logs import Query, Secrets
from goalseg.logs.binding import bind_hashes
from goalseg.logs.json_records import encode
from goalseg.segmentation.ingest import NO_VALUE
from goalseg.sql import dialects
from goalseg.sql.scanner import CONSTANT, PLACEHOLDER, hash_values, scan
from goalseg.sql.texts import pack

_MAX_WAITING = 1000
_MAX_WAIT = 5  # seconds
_MAX_VALUE_LENGTH = 200  # a longer value is no key, and would make the sample unbounded
# One key a process, so that the answers of one connection match the values bound on another. It is never written.
_KEY = secrets.token_bytes(32)
_logger = logging.getLogger("goalseg")

Sink = Callable[[dict[str, Any]], None]


@contextmanager
def harmless() -> Iterator[None]:
    """The recorder's own failure must not reach the application. An error's text could hold a secret."""
    try:
        yield
    except Exception as error:
        _logger.warning(
            "goalseg could not record a query: %s", getattr(error, "strerror", None) or type(error).__name__
        )


@dataclass
class Entry:
    fields: dict[str, Any]
    sink: Sink
    max_rows: int
    columns: list[str] = field(default_factory=list)
    rows: list[dict[str, Any]] = field(default_factory=list)
    fetched: int = 0
    complete: bool = False
    made: float = field(default_factory=time.monotonic)

    def saw(self, rows: Iterable[Any]) -> None:
        for row in rows:
            self.fetched += 1
            if len(self.rows) < self.max_rows and not self.complete:
                cells = row.items() if isinstance(row, Mapping) else zip(self.columns, row, strict=False)
                self.rows.append({name: value for name, value in cells if _is_short(value)})


class Journal:
    def __init__(self) -> None:
        self._waiting: deque[Entry] = deque()
        self._lock = threading.RLock()
        self._secrets = Secrets()
        self._releasing = False

    def add(self, entry: Entry) -> None:
        self._waiting.append(entry)
        self.release()

    def release(self, *, everything: bool = False) -> None:
        with self._lock:
            if self._releasing:  # a sink, or the garbage collector, has come back here
                return
            self._releasing = True
            try:
                while self._waiting and (everything or self._is_due(self._waiting[0])):
                    with harmless():
                        self._deliver(self._waiting.popleft())
            finally:
                self._releasing = False

    def _is_due(self, entry: Entry) -> bool:
        return entry.complete or len(self._waiting) > _MAX_WAITING or time.monotonic() - entry.made > _MAX_WAIT

    def _deliver(self, entry: Entry) -> None:
        entry.complete, fields = True, entry.fields
        rows = encode(entry.rows) if entry.rows or "row_count" in fields else None
        query = Query(fields["sql"], fields.get("params"), rows, fields.get("error"))
        masked = self._secrets.mask_query(query, fields["dialect"])._asdict()
        entry.sink({name: value for name, value in (fields | masked).items() if value is not None})


JOURNAL = Journal()
atexit.register(JOURNAL.release, everything=True)


def file_sink(path: Path, *, hashed: bool) -> Sink:
    """Append JSON Lines."""

    # Loading the kernels takes a second. During the application's first query, that would look like a pause.
    Secrets().mask_query(Query("SET password = 'x'"))
    _hashed({"sql": "SELECT 1", "dialect": dialects.DEFAULT})

    def write(fields: dict[str, Any]) -> None:
        as_json = {name: msgspec.Raw(fields[name]) for name in ("params", "rows") if name in fields}
        line = msgspec.json.encode(_hashed(fields) if hashed else fields | as_json)
        with path.open("ab") as file:
            file.write(line + b"\n")

    return write


def _hashed(fields: dict[str, Any]) -> dict[str, Any]:
    """Replace the answer's values and the bound ones by keyed hashes, which are equal where the values are."""
    texts = pack([fields["sql"]])
    literals = scan(texts, np.array([dialects.style(fields["dialect"])])).literals
    bind_hashes(texts, literals, fields.pop("params", "null"))
    unknown = np.isin(literals["kind"], (CONSTANT, PLACEHOLDER))
    fields["value_hashes"] = np.where(unknown, NO_VALUE, _keyed(literals["value"])).tolist()
    if "rows" in fields:
        rows = fields["rows"] = msgspec.json.decode(fields["rows"])
        cells = [(row, name) for row in rows for name, value in row.items() if value is not None]
        hashes = _keyed(hash_values(pack([str(row[name]) for row, name in cells])))
        for (row, name), hashed in zip(cells, hashes, strict=True):
            row[name] = hashed
    return fields


def _keyed(hashes: Array) -> list[str]:
    return [hashlib.blake2b(value.to_bytes(8), digest_size=8, key=_KEY).hexdigest() for value in hashes.tolist()]


def _is_short(value: object) -> bool:
    is_bulk = isinstance(value, bytes | bytearray | memoryview | list | dict)
    return not is_bulk and not (isinstance(value, str) and len(value) > _MAX_VALUE_LENGTH)
