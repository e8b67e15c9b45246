"""The options that every function over logs shares, and what they name."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import fields
from functools import cache
from pathlib import Path
from typing import Any, TypedDict

import polars as pl

from goalseg.crf.model import Model, load_model
from goalseg.files import Origin
from goalseg.logs import ReadOptions, Spool
from goalseg.logs.context import text_column
from goalseg.sql import dialects
from goalseg.sql.ddl import Schema, Table, read_ddl, read_schema

SHIPPED_MODEL = Path(__file__).parent.parent / "model.json"

File = str | Path
SchemaFiles = File | Sequence[File] | Mapping[str, File]


class Options(TypedDict, total=False):
    """As the command's options of the same names."""

    format: str | None
    dialect: str | None
    prefix: str | None
    timezone: str | None
    columns: Mapping[str, str] | None
    schema: SchemaFiles | None  # DDL files; a mapping, or `SOURCE=FILE`, says whose they are
    model: File | Model | None
    by: str | Sequence[str] | None  # columns that make the lanes


def read_options(options: Options) -> ReadOptions:
    for name in options.keys() - Options.__annotations__.keys():
        raise TypeError(f"unknown option {name!r}")
    given: dict[str, Any] = {field.name: options.get(field.name) for field in fields(ReadOptions)}
    given["schemas"] = tuple(read_ddl(file) for _, file in _schema_files(options.get("schema") or ()))
    return ReadOptions(**given)


def origin_of(inputs: object, options: Options, *others: File | None) -> Origin:
    """Of a result that is made from these inputs, from what the options name, and from any other files."""
    model, schemas = options.get("model"), [file for _, file in _schema_files(options.get("schema") or ())]
    return Origin.of(inputs, schemas, model.origin if isinstance(model, Model) else model, others)


def names_in(columns: str | Iterable[str] | None) -> list[str]:
    """Accept `"a,b"` as well as `["a", "b"]`."""
    given = [columns] if isinstance(columns, str) else columns or ()
    return [name.strip() for entry in given for name in entry.split(",")]


def model_of(options: Options) -> Model:
    model = options.get("model")
    if model is None:
        return _shipped_model()
    return model if isinstance(model, Model) else load_model(model)


def schema_of(options: Options, table: pl.DataFrame | Spool | None = None) -> Schema:
    """Read each DDL file in the dialect of its source's queries. Tables of one name are pooled."""
    schema: Schema = {}
    files = _schema_files(options.get("schema") or ())
    spoken = _dialects(Spool.of(table)) if files and table is not None else {}
    for source, file in files:
        dialect = spoken.get(source) or next(iter(spoken.values()), options.get("dialect") or dialects.DEFAULT)
        for name, declared in read_schema(file, dialect).items():
            pooled = schema.setdefault(name, Table())
            pooled.columns += declared.columns
            pooled.keys += declared.keys
            pooled.references += declared.references
    return schema


def _dialects(table: Spool) -> dict[str | None, str]:
    """That of each source's first query, in order of appearance."""
    firsts = pl.concat(table.map(lambda part, _: _first_of_sources(part)))
    return dict(_first_of_sources(firsts).iter_rows())


def _first_of_sources(queries: pl.DataFrame) -> pl.DataFrame:
    return queries.select(text_column(queries, "source"), "dialect").unique("source", keep="first", maintain_order=True)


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
