"""The real workloads as tables with truth, and their split into folds."""

import json
import lzma
import zlib
from dataclasses import dataclass, replace
from functools import cache
from itertools import chain
from pathlib import Path
from typing import Any

import polars as pl

from generators.shared import ROOT, SHARED
from goalseg.errors import InputError
from goalseg.logs import ReadOptions, read_log

FOLDS = 4
PUBLIC_APPLICATIONS = ("django-admin", "psql-describe", "pgbench-concurrent", "optuna")
# The column whose values must not be in training and in testing both.
GROUPS = {"analysts": "source", "agents": "source", "students": "user"}


@dataclass(frozen=True)
class RealLog:
    """`table` has a column `fold`: the one fold that tests on each query, and so does not train on it."""

    name: str
    table: pl.DataFrame

    def where(self, condition: pl.Expr) -> "RealLog":
        return replace(self, table=self.table.filter(condition))


def shared_file(*parts: str) -> Path:
    path = SHARED.joinpath("data", *parts)
    if not path.exists():
        raise InputError("not found: set GOALSEG_SHARED to the folder of the public data sets", path)
    return path


@cache
def people() -> list[RealLog]:
    """Analysts, agents and students."""
    logs = []
    for name, group in GROUPS.items():
        table = read_log(shared_file(name, "log.jsonl"), ReadOptions(dialect="mysql")).table
        groups = sorted(table[group].unique(), key=lambda value: zlib.crc32(value.encode()))
        folds = {value: number % FOLDS for number, value in enumerate(groups)}
        logs.append(RealLog(name, table.with_columns(fold=pl.col(group).replace_strict(folds))))
    return logs


@cache
def applications() -> list[RealLog]:
    """The public recordings, then the project's own. The column `kind` names each goal's request."""
    folders = [*(shared_file("apps", name) for name in PUBLIC_APPLICATIONS), *sorted((ROOT / "data/apps").iterdir())]
    return [read_recording(folder, number % FOLDS) for number, folder in enumerate(folders)]


@cache
def concurrent_applications() -> list[RealLog]:
    """The public recordings of applications that serve several clients at once."""
    return [read_recording(folder, None) for folder in sorted(shared_file("concurrent").iterdir())]


def read_recording(folder: Path, fold: int | None) -> RealLog:
    table = read_log(next(chain(folder.glob("postgresql.log*"), folder.glob("slow.log*")))).table
    truth_file = next(folder.glob("truth.jsonl*"))
    text = lzma.decompress(truth_file.read_bytes()) if truth_file.suffix == ".xz" else truth_file.read_bytes()
    truth = pl.read_ndjson(text, schema={"goal": pl.String, "kind": pl.String})
    return RealLog(folder.name, table.with_columns(*truth, fold=fold))


def as_table(queries: list[dict[str, Any]], *, with_rows: bool = True) -> pl.DataFrame:
    """Generated queries, as reading their file would give them."""
    frame = pl.DataFrame([{**query, "rows": json.dumps(query["rows"]) if with_rows else None} for query in queries])
    return read_log(frame if with_rows else frame.drop("rows", "row_count", strict=False)).table


def stamped_at_end(table: pl.DataFrame, resolution: str, *, durations: bool) -> pl.DataFrame:
    """The table as a server with coarser stamps, or one that logs no durations, would have given it."""
    length = pl.duration(microseconds=(pl.col("duration_ms").fill_null(0) * 1000).round().cast(pl.Int64))
    stamp = (pl.col("time") + length).dt.truncate(resolution)
    return table.with_columns(time=stamp - length) if durations else table.with_columns(time=stamp).drop("duration_ms")
