"""The options that every function over logs shares, and what they name."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import fields
from functools import cache
from pathlib import Path
from typing import TypedDict

import polars as pl

from goalseg.crf.model import Model, load_model
from goalseg.logs import ReadOptions
from goalseg.sql import dialects
from goalseg.sql.ddl import Schema, Table, read_schema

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
    return ReadOptions(**{field.name: options.get(field.name) for field in fields(ReadOptions)})  # type: ignore[arg-type]


def names_in(columns: str | Iterable[str] | None) -> list[str]:
    """Accept `"a,b"` as well as `["a", "b"]`."""
    given = [columns] if isinstance(columns, str) else columns or ()
    return [name.strip() for entry in given for name in entry.split(",")]


def model_of(options: Options) -> Model:
    model = options.get("model")
    if model is None:
        return _shipped_model()
    return model if isinstance(model, Model) else load_model(model)


def schema_of(options: Options, table: pl.DataFrame | None = None) -> Schema:
    """Read each DDL file in the dialect of its source's queries. Tables of one name are pooled."""
    schema: Schema = {}
    for source, file in _schema_files(options.get("schema") or ()):
        dialect = options.get("dialect") or dialects.DEFAULT
        if table is not None:
            own = table.filter(pl.col("source") == source) if "source" in table.columns else table
            dialect = (own if len(own) else table)["dialect"][0]
        for name, declared in read_schema(file, dialect).items():
            pooled = schema.setdefault(name, Table())
            pooled.columns += declared.columns
            pooled.keys += declared.keys
            pooled.references += declared.references
    return schema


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
