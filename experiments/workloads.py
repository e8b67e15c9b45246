"""The real workloads as tables with truth, and their split into folds."""

import json
import lzma
import zlib
from dataclasses import dataclass, replace
from functools import cache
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
        folds = _folds(table[group])
        logs.append(RealLog(name, table.with_columns(fold=pl.col(group).replace_strict(folds))))
    return logs


@cache
def applications() -> list[RealLog]:
    """The public recordings, then the project's own. The column `kind` names each goal's request."""
    folders = [*(shared_file("apps", name) for name in PUBLIC_APPLICATIONS), *sorted((ROOT / "data/apps").iterdir())]
    return [read_recording(folder, number % FOLDS) for number, folder in enumerate(folders)]


@cache
def concurrent() -> list[RealLog]:
    """Recordings whose requests overlap, the public ones first. Those of one application share a fold."""
    folders = [*sorted(shared_file("concurrent").iterdir()), *sorted((ROOT / "data/concurrent").iterdir())]
    names = list(dict.fromkeys(folder.name.partition("-")[0] for folder in folders))
    return [read_recording(folder, names.index(folder.name.partition("-")[0]) % FOLDS) for folder in folders]


def concurrent_applications() -> list[RealLog]:
    """The public ones alone."""
    return concurrent()[: len(list(shared_file("concurrent").iterdir()))]


@cache
def warehouse() -> list[RealLog]:
    """Superset's dashboards, two scripted weeks, and dbt's builds. No model trains on them."""
    dbt = read_log(shared_file("warehouse", "dbt.log")).table
    return [
        read_recording(shared_file("warehouse", "superset"), 0),
        RealLog("warehouse", read_log(shared_file("warehouse", "log.jsonl")).table.with_columns(fold=1)),
        RealLog("dbt", dbt.with_columns(*_truth(shared_file("warehouse", "dbt.truth.jsonl")), fold=2)),
    ]


@cache
def multi_database() -> list[RealLog]:
    """An agent that asks several databases for one answer: its runs with their times, and more of them shuffled."""
    tables = {name: read_log(shared_file("multi-database", f"{name}.jsonl")).table for name in ("timed", "shuffled")}
    folds = _folds(pl.concat(table["user"] for table in tables.values()))
    fold = pl.col("user").replace_strict(folds)
    return [RealLog(f"multi-database, {name}", table.with_columns(fold=fold)) for name, table in tables.items()]


def _folds(groups: pl.Series) -> dict[str, int]:
    ordered = sorted(groups.unique(), key=lambda value: zlib.crc32(value.encode()))
    return {value: number % FOLDS for number, value in enumerate(ordered)}


def read_recording(folder: Path, fold: int | None) -> RealLog:
    table = read_log(next(file for name in ("postgresql", "slow") for file in folder.glob(f"{name}.log*"))).table
    return RealLog(folder.name, table.with_columns(*_truth(next(folder.glob("truth.jsonl*"))), fold=fold))


def _truth(file: Path) -> pl.DataFrame:
    """`work` marks the queries that are scored."""
    text = lzma.decompress(file.read_bytes()) if file.suffix == ".xz" else file.read_bytes()
    truth = pl.read_ndjson(text, schema={"goal": pl.String, "kind": pl.String, "work": pl.Boolean})
    return truth if truth["work"].count() else truth.drop("work")


def as_table(queries: list[dict[str, Any]], *, with_rows: bool = True) -> pl.DataFrame:
    """Generated queries, as reading their file would give them."""
    frame = pl.DataFrame([{**query, "rows": json.dumps(query["rows"]) if with_rows else None} for query in queries])
    return read_log(frame if with_rows else frame.drop("rows", "row_count", strict=False)).table


def stamped_at_end(table: pl.DataFrame, resolution: str, *, durations: bool) -> pl.DataFrame:
    """The table as a server with coarser stamps, or one that logs no durations, would have given it."""
    length = pl.duration(microseconds=(pl.col("duration_ms").fill_null(0) * 1000).round().cast(pl.Int64))
    stamp = (pl.col("time") + length).dt.truncate(resolution)
    return table.with_columns(time=stamp - length) if durations else table.with_columns(time=stamp).drop("duration_ms")
