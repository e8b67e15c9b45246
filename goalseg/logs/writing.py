"""Writing a table to a file whose extension picks the format."""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import polars as pl
import polars.selectors as cs

from goalseg.errors import InputError
from goalseg.files import UNKNOWN, Origin, check_writable, replacing
from goalseg.logs.columns import JSON_COLUMNS

# A spreadsheet takes such a cell for a formula. An apostrophe in front stops that, and our CSV reader takes it off.
FORMULA = r"'*(?:\s*[=+\-@]|[\t\r])"


def check_output(path: str | Path, origin: Origin = UNKNOWN) -> None:
    """As `check_writable`, for a table."""
    if Path(path).suffix.lower() not in _WRITERS:
        raise InputError(f"cannot tell the format; end the name with one of {', '.join(_WRITERS)}", path)
    check_writable(path, origin)


def write_table(table: pl.DataFrame | pl.LazyFrame, path: str | Path, origin: Origin = UNKNOWN) -> None:
    """An existing file is replaced only once the new one is whole. Without an `origin`, only its owner can read it."""
    check_output(path)
    with replacing(path, origin) as draft, reporting_failure(path):
        _WRITERS[Path(path).suffix.lower()](table.lazy(), draft)


@contextmanager
def reporting_failure(path: str | Path) -> Iterator[None]:
    """Tell in one line why Polars could not write. It has the system's error only in its message."""
    try:
        yield
    except (OSError, pl.exceptions.PolarsError) as error:
        code = re.search(r"\(os error (\d+)\)", str(error))
        reason = os.strerror(int(code[1])) if code else str(error).partition("\n")[0]
        raise InputError(f"cannot write: {reason}", path) from error


def json_text(column: pl.Expr) -> pl.Expr:
    """Any column as JSON text, with nulls left null."""
    encoded = pl.struct(column.alias("v")).struct.json_encode().str.strip_prefix('{"v":').str.strip_suffix("}")
    return pl.when(column.is_not_null()).then(encoded)


def _write_parquet(table: pl.LazyFrame, path: Path) -> None:
    # The least and greatest query of each page cost much to find and help no reader.
    table.sink_parquet(path, compression="lz4", statistics=False)


def _write_csv(table: pl.LazyFrame, path: Path) -> None:
    schema = table.collect_schema()
    nested = [json_text(pl.nth(at)).alias(name) for at, (name, kind) in enumerate(schema.items()) if kind.is_nested()]
    table = _as_text(table).with_columns(*nested).with_columns((cs.categorical() | cs.enum()).cast(pl.String))
    names = pl.Series(schema.names(), dtype=pl.String).str.replace(f"^({FORMULA})", "'$1")
    table = table.with_columns(cs.string().str.replace(f"^({FORMULA})", "'$1"))
    # Quoting all text keeps it in one cell even where a spreadsheet expects semicolons.
    table.rename(dict(zip(schema, names, strict=True))).sink_csv(path, quote_style="non_numeric")


def _write_json_lines(table: pl.LazyFrame, path: Path) -> None:
    _json_records(table).sink_csv(path, include_header=False, quote_style="never")


def _write_json(table: pl.LazyFrame, path: Path) -> None:
    commas = pl.when(pl.col("index") > 0).then(pl.lit(",")).otherwise(pl.lit(" "))
    records = _json_records(table).with_row_index().select(record=commas + pl.col("record"))
    lines = pl.concat([pl.LazyFrame({"record": ["["]}), records, pl.LazyFrame({"record": ["]"]})])
    lines.sink_csv(path, include_header=False, quote_style="never")


def _json_records(table: pl.LazyFrame) -> pl.LazyFrame:
    """Columns that hold JSON text go in as they are, not as strings."""
    schema = table.collect_schema()
    raw = [name for name in JSON_COLUMNS if schema.get(name) == pl.String and set(schema) - set(JSON_COLUMNS)]
    members = [f',"{name}":' + pl.col(name).str.replace_all("[\r\n]", " ").fill_null("null") for name in raw]
    record = pl.struct(pl.exclude(raw)).struct.json_encode().str.strip_suffix("}")
    return _as_text(table).select(record=pl.concat_str(record, *members, pl.lit("}")))


def _as_text(table: pl.LazyFrame) -> pl.LazyFrame:
    """Spell out the types that text formats lack."""
    return table.with_columns(
        cs.datetime(time_zone="*").dt.convert_time_zone("UTC").dt.to_string("%Y-%m-%dT%H:%M:%S%.6fZ"),
        cs.duration().dt.to_string(),
        cs.binary().bin.encode("hex"),
    )


_WRITERS: dict[str, Callable[[pl.LazyFrame, Path], None]] = {
    ".jsonl": _write_json_lines,
    ".ndjson": _write_json_lines,
    ".json": _write_json,
    ".csv": _write_csv,
    ".parquet": _write_parquet,
}
