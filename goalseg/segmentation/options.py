"""What the options for reading logs name: models, schemas and columns."""

from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import fields
from functools import cache
from pathlib import Path
from typing import Any

import polars as pl

from goalseg.crf.model import Model, load_model
from goalseg.errors import InputError
from goalseg.files import Origin
from goalseg.logs import ReadOptions, Spool
from goalseg.logs.context import text_column
from goalseg.options import File, Options, SchemaFiles
from goalseg.sql import dialects
from goalseg.sql.ddl import Schema, Table, read_ddl, read_schema

SHIPPED_MODEL = Path(__file__).parent.parent / "model.json"

_READ_BESIDE_LOGS = ("warm", "database", "statistics")


def read_options(options: Options) -> ReadOptions:
    given: dict[str, Any] = {field.name: options.get(field.name) for field in fields(ReadOptions)}
    given["columns"] = {**(given["columns"] or {}), **_mapping(options.get("column") or ())} or None
    given["schemas"] = tuple(read_ddl(file) for _, file in _schema_files(options.get("schema") or ()))
    return ReadOptions(**given)


def origin_of(inputs: object, options: Options) -> Origin:
    """Of a result that is made from these inputs, and from the files that the options name."""
    model, schemas = options.get("model"), [file for _, file in _schema_files(options.get("schema") or ())]
    return Origin.of(
        inputs, schemas, model.origin if isinstance(model, Model) else model, *map(options.get, _READ_BESIDE_LOGS)
    )


def names_in(columns: str | Iterable[str] | None) -> list[str]:
    """Accept `"a,b"` as well as `["a", "b"]`."""
    given = [columns] if isinstance(columns, str) else columns or ()
    return [name.strip() for entry in given for name in entry.split(",")]


def model_of(options: Options) -> Model:
    model = options.get("model")
    if model is None:
        return _shipped_model()
    return model if isinstance(model, Model) else load_model(model)


def lane_columns(options: Options, model: Model) -> list[str]:
    """The option `by`, or else what the model was trained with. An empty one asks for the default lanes."""
    by = options.get("by")
    return list(model.by or ()) if by is None else names_in(by or None)


def check_observed(model: Model, columns: Container[str]) -> None:
    for name in model.columns:
        if name not in columns:
            raise InputError(f"the model observes the column {name!r}, which the input lacks")


def schema_of(options: Options, table: pl.DataFrame | Spool | None = None) -> Schema:
    """Read each DDL file in the dialect of its source's queries."""
    schema: Schema = {}
    files = _schema_files(options.get("schema") or ())
    spoken = _dialects(Spool.of(table)) if files and table is not None else {}
    for source, file in files:
        dialect = spoken.get(source) or next(iter(spoken.values()), options.get("dialect") or dialects.DEFAULT)
        for name, declared in read_schema(file, dialect, source).items():
            schema.setdefault(name, Table()).add(declared)
    return schema


def _dialects(table: Spool) -> dict[str | None, str]:
    """That of each source's first query, in order of appearance."""
    firsts = pl.concat(table.map(lambda part, _: _first_of_sources(part)))
    return dict(_first_of_sources(firsts).iter_rows())


def _first_of_sources(queries: pl.DataFrame) -> pl.DataFrame:
    return queries.select(text_column(queries, "source"), "dialect").unique("source", keep="first", maintain_order=True)


def _mapping(given: str | Sequence[str] | Mapping[str, str]) -> Mapping[str, str]:
    if isinstance(given, Mapping):
        return given
    entries = [given] if isinstance(given, str) else given
    for entry in entries:
        if "=" not in entry:
            raise InputError(f"--column takes OURS=THEIRS, such as sql=query_text, not {entry!r}")
    return dict(entry.split("=", 1) for entry in entries)


def _schema_files(given: SchemaFiles) -> list[tuple[str, File]]:
    if isinstance(given, Mapping):
        return list(given.items())
    files: list[tuple[str, File]] = []
    for entry in [given] if isinstance(given, str | Path) else given:
        source, _, file = str(entry).partition("=")
        files.append((source, file) if file and not Path(entry).exists() else ("", entry))
    return files


@cache
def _shipped_model() -> Model:
    return load_model(SHIPPED_MODEL)
