"""One query, given as a dict, as the record that a table's row would become. A table costs milliseconds to build.

Secrets need no masking here: only hashes of values are kept, and no event holds text.
"""

import re
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from typing import Annotated, Any

import msgspec
import numpy as np

from goalseg.compiled import Array
from goalseg.errors import InputError
from goalseg.features import records as r
from goalseg.features.observations import MAX_LEVELS
from goalseg.logs.binding import bind_hashes
from goalseg.logs.comments import TRACEPARENT
from goalseg.logs.json_records import encode
from goalseg.segmentation.answers import read_answer, use_value_hashes
from goalseg.segmentation.ingest import Ingested, ShapeBook, fill_records
from goalseg.sql import dialects
from goalseg.sql.scanner import hash_names, scan
from goalseg.sql.texts import pack

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_TRACE = re.compile(TRACEPARENT)
Name = str | int | None


class _Arrival(msgspec.Struct):
    sql: str
    params: Any = None
    dialect: str | None = None
    user: Name = None
    application: Name = None
    source: Name = None
    session: Name = None
    trace: Name = None
    time: datetime | None = None
    duration_ms: Annotated[float, msgspec.Meta(ge=-1e12, le=1e12)] | None = None
    rows: Any = None
    row_count: Annotated[int, msgspec.Meta(ge=-1, le=2**62)] | None = None
    error: Any = None
    value_hashes: list[str] | str | None = None


class Intake:
    def __init__(self, dialect: str | None, custom_columns: Sequence[str], by: Sequence[str]) -> None:
        self._dialect = dialect or dialects.DEFAULT
        self._sample: list[str] | None = None if dialect else []
        self._custom_columns, self._by = custom_columns, by

    def take(self, query: Mapping[str, Any], book: ShapeBook) -> tuple[Ingested, Array]:
        """Return the query's record and values, and its lane key under `by` (else 0), as arrays of one."""
        query = {name: _plain(value) for name, value in query.items()}
        try:
            arrival = msgspec.convert(query, _Arrival, strict=False)
        except msgspec.ValidationError as error:
            raise InputError(f"cannot take this query: {error}") from None
        dialect = arrival.dialect or self._guess_dialect(arrival.sql)
        sql, params = arrival.sql, _json(arrival.params)
        texts = pack([sql])
        scanned = scan(texts, np.array([dialects.style(dialect)]))
        if arrival.value_hashes:
            use_value_hashes(scanned.literals, arrival.value_hashes)
        elif params:
            bind_hashes(texts, scanned.literals, params)
        key = int(scanned.keys[0])
        if key not in book.numbers:
            book.learn({key: (sql, dialect)})
        found = _TRACE.search(sql) if "traceparent" in sql else None
        names = (
            arrival.user,
            arrival.application,
            arrival.source,
            arrival.session,
            arrival.trace or (found and found[1]),
        )
        lane = "\x1f".join("" if query.get(name) is None else str(query[name]) for name in self._by)
        hashes = _hashed(*names, lane)
        row_count, cells = read_answer(_json(arrival.rows))
        sizes = np.array([(row_count, len(cells))])
        records, values = np.zeros(1, r.QUERY), np.empty(r.MAX_VALUES + len(cells), np.uint64)
        used = fill_records(scanned, hashes[:-1], _numbers(arrival), sizes, cells, records, values)
        records[0]["shape"] = book.numbers[key]
        for index, name in enumerate(self._custom_columns):
            records["custom"][0, index] = _level(query.get(name), name)
        return Ingested(records, values[:used]), hashes[-1] | np.uint64(1) if self._by else hashes[-1]

    def _guess_dialect(self, sql: str) -> str:
        """Guess again each time the sample doubles, until it is large enough."""
        if self._sample is not None:
            self._sample.append(sql)
            if len(self._sample).bit_count() == 1:
                self._dialect = dialects.guess_dialect(self._sample)
                self._sample = self._sample if len(self._sample) < dialects.SAMPLE_SIZE else None
        return self._dialect


@lru_cache(maxsize=4096)
def _hashed(*names: object) -> Array:
    return hash_names(pack(["" if name is None else str(name) for name in names]))[:, None]


def _plain(value: object) -> object:
    """A row from pandas has scalars of its own and of NumPy's, and NaN or NaT for None."""
    if isinstance(value, float | datetime) and value != value:
        return None
    if isinstance(value, datetime) and type(value) is not datetime:
        return value.isoformat()
    return value.item() if isinstance(value, np.generic) else value


def _json(value: object) -> str | None:
    return value if value is None or isinstance(value, str) else encode(value)


def _numbers(arrival: _Arrival) -> Array:
    start = r.NO_TIME
    if arrival.time:
        start = (arrival.time.replace(tzinfo=arrival.time.tzinfo or UTC) - _EPOCH) // timedelta(microseconds=1)
    row_count = -1 if arrival.row_count is None else arrival.row_count
    return np.array([[start], [round((arrival.duration_ms or 0) * 1000)], [row_count], [bool(arrival.error)]], np.int64)


def _level(value: Any, name: str) -> int:
    if value is not None and value not in range(MAX_LEVELS):
        raise InputError(f"{name!r} must be a boolean or a whole number from 0 to {MAX_LEVELS - 1}")
    return 0 if value is None else int(value) + 1
