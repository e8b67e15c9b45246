"""Tables that come with types: Parquet files, Polars and pandas frames, Arrow tables and DuckDB relations."""

import io
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import polars as pl
import pyarrow as pa

from goalseg.errors import InputError
from goalseg.logs.context import LINE, Context
from goalseg.logs.inputs import COMPRESSED
from goalseg.logs.json_records import column_of, encode
from goalseg.logs.tables.conversion import to_queries

_BATCH = 500_000
_DAY = 86_400 * 10**9  # nanoseconds


def read_frame(frame: Any, context: Context) -> Iterator[pl.DataFrame]:
    if isinstance(frame, pl.LazyFrame):
        frame = frame.collect()
    elif hasattr(frame, "iloc") and hasattr(frame, "columns"):
        frame = pl.DataFrame([_from_pandas(str(name), column) for name, column in frame.items()])
    elif not hasattr(frame, "__arrow_c_stream__") or hasattr(frame, "dtype"):  # a single column has one
        kinds = "a path, a frame, an Arrow or DuckDB table, or a list of those"
        raise InputError(f"cannot read a {type(frame).__name__}; give {kinds}")
    elif not isinstance(frame, pl.DataFrame):
        frame = _from_arrow(pa.table(frame))
    for start in range(0, len(frame), _BATCH):
        yield _numbered(frame[start : start + _BATCH], start, context)


def read_parquet(path: str, chunks: Iterator[bytes], context: Context) -> Iterator[pl.DataFrame]:
    is_plain_file = Path(path).is_file() and not COMPRESSED.search(path)
    try:
        table = pl.scan_parquet(Path(path).absolute() if is_plain_file else io.BytesIO(b"".join(chunks)), glob=False)
        for start in range(0, table.select(pl.len()).collect().item(), _BATCH):
            yield _numbered(table.slice(start, _BATCH).collect(), start, context)
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError):
        raise InputError("not a Parquet file, or a damaged one", context.name) from None


def _numbered(batch: pl.DataFrame, start: int, context: Context) -> pl.DataFrame:
    """Rows stand in for lines in messages."""
    return to_queries(batch.with_row_index(LINE, start + 1), context)


def _from_arrow(table: Any) -> pl.DataFrame:
    """Polars cannot take DuckDB's intervals as they are."""
    for at, column in enumerate(table.columns):
        if pa.types.is_interval(column.type):
            lengths = [value and value.days * _DAY + value.nanoseconds for value in column.to_pylist()]
            table = table.set_column(at, table.column_names[at], pa.array(lengths, pa.duration("ns")))
    return pl.DataFrame(table)


def _from_pandas(name: str, column: Any) -> pl.Series:
    values = column.astype(object).where(column.notna(), None).tolist() if column.dtype == object else []
    if any(isinstance(value, list | tuple | dict) for value in values):  # Arrow would force their members into one type
        return pl.Series(
            name, [value if isinstance(value, str | None) else encode(value) for value in values], pl.String
        )
    try:
        return pl.Series(name, pa.array(column, from_pandas=True))
    except (pa.ArrowException, OverflowError):
        return column_of(name, values)
