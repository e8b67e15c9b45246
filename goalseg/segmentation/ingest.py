"""From queries that have been read, as a table or one at a time, to the records that kernels read."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from datetime import timedelta
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from msgspec.structs import replace

from goalseg.compiled import Array, Record, inlined, kernel, mix
from goalseg.distinct import distinct, distinct_values
from goalseg.errors import InputError
from goalseg.features import records as r
from goalseg.features.observations import MAX_LEVELS
from goalseg.garbage import without_collection
from goalseg.logs import Spool, query_texts
from goalseg.logs.binding import query_text
from goalseg.logs.columns import WORK_TAGS
from goalseg.logs.context import Row, text_column
from goalseg.logs.literals import scan_column
from goalseg.logs.single import EPOCH
from goalseg.segmentation.answers import read_answer, read_answers, use_value_hashes
from goalseg.sql.analysis import analyse
from goalseg.sql.dialects import style
from goalseg.sql.scanner import CONSTANT, PLACEHOLDER, SPELLING_SIZE, Scan, hash_names, scan
from goalseg.sql.shape import SEVERAL, Namespace, Shape
from goalseg.sql.sightings import Sightings
from goalseg.sql.texts import from_series, pack

_TEXT = ("sql", "effective_sql", "params", "dialect", "value_hashes")
NAMES = ("user", "application", "source", "session", "trace", "parent_job_id", *WORK_TAGS)
_FIRST_TAG, _NODE = NAMES.index(WORK_TAGS[0]), NAMES.index("node_id")
_TRACE_BITS = np.uint64(2**52 - 1)  # so that a float holds it


class ShapeRegistry:
    """The shapes met so far, numbered in that order."""

    def __init__(self) -> None:
        self.shapes: list[Shape] = []
        self.numbers: dict[int, int] = {}  # by the scanner's key
        self.moved: set[int] = set()  # the shapes whose homes have changed, until someone clears it

    def learn(self, examples: Mapping[int, tuple[str, str]]) -> None:
        """Analyse new shapes, given by key as the text and dialect of one query."""
        by_dialect = defaultdict(list)
        for key, (_, dialect) in examples.items():
            by_dialect[dialect].append(key)
        with without_collection():
            for dialect, keys in by_dialect.items():
                self.numbers.update(zip(keys, range(len(self.shapes), len(self.shapes) + len(keys)), strict=True))
                self.shapes += analyse([examples[key][0] for key in keys], dialect)

    def place(self, key: int, namespace: Namespace) -> int:
        """Note where a query of a shape ran, and return the shape's number."""
        shape = self.shapes[number := self.numbers[key]]
        if namespace != shape.home and (home := shape.home.joined(namespace)) != shape.home:
            self.shapes[number] = replace(shape, home=home)
            self.moved.add(number)
        return number

    def sightings(self) -> Sightings:
        sightings = Sightings()
        for shape in self.shapes:
            sightings.note(shape)
        return sightings


class Ingested(NamedTuple):
    records: Array  # QUERY, in the table's order
    values: Array  # what they point into


def ingest(table: pl.DataFrame | Spool, registry: ShapeRegistry, custom_columns: Sequence[str] = ()) -> Ingested:
    records = np.zeros(len(table), r.QUERY)
    values = bytearray()  # it grows in place
    for part in Spool.of(table).map(lambda queries, rows: _ingest_part(queries, records[rows], custom_columns)):
        registry.learn({key: example for key, example in part.examples.items() if key not in registry.numbers})
        _settle(part.records, np.array(list(map(registry.place, part.examples, part.homes))), len(values) // 8)
        values += part.values.data
    return Ingested(records, np.frombuffer(values, np.uint64))


def ingest_row(row: Row, registry: ShapeRegistry, custom_columns: Sequence[str] = ()) -> Ingested:
    text = row["sql"] if "value_hashes" in row else query_text(row)
    scanned = scan(pack([text]), np.array([style(row["dialect"])]))
    if "value_hashes" in row:
        use_value_hashes(scanned.literals, row["value_hashes"])
    if (key := int(scanned.keys[0])) not in registry.numbers:
        registry.learn({key: (text, row["dialect"])})
    start = (row["time"] - EPOCH) // timedelta(microseconds=1) if "time" in row else r.NO_TIME
    duration = round(row.get("duration_ms", 0) * 1000)
    numbers = np.array([[start], [duration], [row.get("row_count", -1)], ["error" in row]], np.int64)
    row_count, cells = read_answer(row.get("rows"))
    records, values = np.zeros(1, r.QUERY), np.empty(r.MAX_VALUES + len(cells), np.uint64)
    names = hashed_names(*(row.get(name, "") for name in NAMES))
    used = fill_records(scanned, names, numbers, np.array([(row_count, len(cells))]), cells, records, values)
    records[0]["shape"] = registry.place(key, Namespace.of(row.get("source"), row.get("schema")))
    for index, name in enumerate(custom_columns):
        records["custom"][0, index] = _level(name, row.get(name))
    return Ingested(records, values[:used])


@lru_cache(maxsize=4096)
def hashed_names(*names: str) -> Array:
    """A column of one hash a name."""
    return hash_names(pack(names))[:, None]


class _Part(NamedTuple):
    """Records whose `shape` is an index into `examples`, and whose `values` point into these."""

    records: Array
    examples: dict[int, tuple[str, str]]
    homes: list[Namespace]
    values: Array


def _ingest_part(table: pl.DataFrame, records: Array, custom_columns: Sequence[str]) -> _Part:
    # Programs send the same texts again and again, and hashing is far quicker than scanning.
    texts = table[[name for name in _TEXT if name in table]]
    first_rows, text_of = distinct(texts.hash_rows().to_numpy())
    scanned, shape_of, examples = _scan(texts[first_rows])
    scanned = scanned.take(text_of)
    sizes, cells = read_answers(text_column(table, "rows"))
    values = np.empty(min(len(scanned.literals), r.MAX_VALUES * len(table)) + len(cells), np.uint64)
    used = fill_records(scanned, _names(table), _numbers(table), sizes, cells, records, values)
    records["shape"] = shape_of[text_of]
    for index, name in enumerate(custom_columns):
        if name in table.columns:
            records["custom"][:, index] = _levels(table[name])
    return _Part(records, examples, _homes(table, records["shape"], len(examples)), values[:used])


def _homes(table: pl.DataFrame, shapes: Array, count: int) -> list[Namespace]:
    """By shape: the source and the search path that its queries share."""
    parts = []
    for at, column in enumerate(("source", "schema")):
        codes, own = {"": 0, SEVERAL: 1}, np.zeros(count, np.int64)
        if column in table.columns:
            firsts, numbers = distinct_values(table[column])
            names = (Namespace.of(value, value)[at] for value in table[column][firsts])
            by_row = np.array([codes.setdefault(name, len(codes)) for name in names])[numbers]
            np.maximum.at(own, shapes, by_row)
            own[shapes[(by_row > 0) & (by_row != own[shapes])]] = codes[SEVERAL]
        parts.append(map(list(codes).__getitem__, own.tolist()))
    return list(map(Namespace, *parts))


def _scan(table: pl.DataFrame) -> tuple[Scan, Array, dict[int, tuple[str, str]]]:
    """Also number the shapes, and give each one's first text and dialect by its key."""
    texts = query_texts(table)
    if "value_hashes" in table.columns:
        texts = texts.zip_with(table["value_hashes"].is_null(), table["sql"])
    scanned = scan_column(texts, table["dialect"])[1]
    for row, hashes in enumerate(table.get_column("value_hashes", default=[])):
        if hashes is not None:
            use_value_hashes(scanned.literals[scanned.offsets[row] : scanned.offsets[row + 1]], hashes)
    firsts, numbers = distinct(scanned.keys)
    examples = zip(texts[firsts].to_list(), table["dialect"][firsts].to_list(), strict=True)
    return scanned, numbers, dict(zip(scanned.keys[firsts].tolist(), examples, strict=True))


def _names(table: pl.DataFrame) -> Array:
    names = np.zeros((len(NAMES), len(table)), np.uint64)
    for row, name in enumerate(NAMES):
        if name in table.columns:
            firsts, numbers = distinct_values(table[name])
            names[row] = hash_names(from_series(table[name][firsts]))[numbers]
    return names


def _numbers(table: pl.DataFrame) -> Array:
    def column(name: str, dtype: Any) -> pl.Expr:
        return pl.col(name) if name in table.columns else pl.repeat(None, pl.len(), dtype=dtype)

    numbers = table.select(
        time=column("time", pl.Datetime("us")).to_physical().fill_null(r.NO_TIME),
        duration=(column("duration_ms", pl.Float64) * 1000).round().cast(pl.Int64, strict=False).fill_null(0),
        row_count=column("row_count", pl.Int64).fill_null(-1),
        failed=(column("error", pl.String).str.len_bytes() > 0).fill_null(False).cast(pl.Int64),
    )
    return np.stack([series.to_numpy() for series in numbers])


def _levels(column: pl.Series) -> Array:
    levels = column.cast(pl.Float64, strict=False)
    if levels.null_count() > column.null_count() or not levels.is_in([*map(float, range(MAX_LEVELS))]).all():
        raise InputError(f"the column {column.name!r} must hold booleans or whole numbers from 0 to {MAX_LEVELS - 1}")
    return (levels + 1).fill_null(0).to_numpy()


@lru_cache(maxsize=256)
def _level(name: str, value: object) -> int:
    return int(_levels(pl.Series(name, [value]))[0])


@kernel
def fill_records(
    scanned: Scan, names: Array, numbers: Array, sizes: Array, cells: Array, records: Array, values: Array
) -> int:
    """The rows of `names` are NAMES, and those of `numbers` as `_numbers` has them. `sizes` is as in `read_answers`.

    Return how many values were written.
    """
    used = cell = 0
    for index in range(len(records)):
        query = records[index]
        user, application, source, session, trace, script = names[:_FIRST_TAG, index]
        query["user"], query["client"], query["source"] = user, mix(user, application), source
        # A session may move to another database. Without sessions, each source stands for a connection.
        query["connection"] = mix(mix(user, source if session == 0 else np.uint64(0)), session)
        query["trace"], tag = (trace or script) & _TRACE_BITS, np.uint64(0)
        for name in names[_FIRST_TAG:, index]:
            tag = mix(tag, name)
        query["tag"], query["is_node"] = tag, names[_NODE, index] != 0
        time, duration, row_count, failed = numbers[:, index]
        query["start"], query["end"] = time, time + max(duration, 0) * (time != r.NO_TIME)
        rows_given, cell_count = sizes[index]
        query["row_count"], query["failed"] = min(max(row_count, rows_given), 2**31 - 1), r.NO + failed
        query["values"], query["answer_size"] = used, cell_count if rows_given >= 0 else -1
        used = _copy_literals(
            scanned.literals[scanned.offsets[index] : scanned.offsets[index + 1]], query, values, used
        )
        for entry in range(SPELLING_SIZE):
            query["spelling"][entry] = scanned.spellings[index, entry]
        for _ in range(cell_count):
            values[used] = cells[cell]
            used, cell = used + 1, cell + 1
    return used


@kernel
def _settle(records: Array, shape_numbers: Array, offset: int) -> None:
    for query in records:
        query["shape"] = shape_numbers[query["shape"]]
        query["values"] += offset


@inlined
def _copy_literals(literals: Array, query: Record, values: Array, used: int) -> int:
    text, count = np.uint64(0), 0
    for index in range(len(literals)):
        literal = literals[index]
        text = mix(text, literal["value"])
        if count < r.MAX_VALUES and literal["kind"] not in (CONSTANT, PLACEHOLDER):
            values[used + count] = literal["value"] >> np.uint64(32) << np.uint64(32) | np.uint64(literal["slot"])
            count += 1
    query["text"], query["value_count"] = text, count
    return used + count
