"""Whole processes against their peers, in one run on one machine. Nothing else should be running."""

import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import polars as pl
import sqlglot
from typer import Argument, Option

import goalseg
from experiments import large_logs, output
from experiments.timing import GOALSEG, cost_of
from experiments.workloads import shared_file
from generators.shared import ROOT
from goalseg.sql.naming import entity_of, names_of, stem

_SAMPLE = ROOT / "data/sample.log"
_ONLY_READ = "import sys; from goalseg.logs import *; write_table(read_log(sys.argv[1]).table, sys.argv[2])"


class Part(StrEnum):
    START = "start"
    ADHOC = "adhoc"
    POSTGRES = "postgres"
    FORMATS = "formats"


def main(
    parts: Annotated[list[Part] | None, Argument(help="Which benchmarks to run.  [default: all]")] = None,
    statements: Annotated[int, Option(help="The size of the large logs.")] = large_logs.MILLION,
    json_file: output.JsonFile = None,
) -> None:
    """goalseg's times are medians of three runs, and a peer's is one run."""
    benchmarks: dict[Part, Callable[[Path, int], Iterator[dict[str, object]]]] = {
        Part.START: _start_up,
        Part.ADHOC: _ad_hoc,
        Part.POSTGRES: _postgres,
        Part.FORMATS: _formats,
    }
    tables = []
    with tempfile.TemporaryDirectory() as folder:
        cost_of(GOALSEG, "segment", _SAMPLE)  # compiles, if that is still to do
        for part in parts or Part:
            tables.append(pl.DataFrame(list(benchmarks[part](Path(folder), statements))))
            output.show(part, tables[-1], decimals=2)
    output.save(pl.concat(tables, how="diagonal_relaxed"), json_file)


def _start_up(_folder: Path, _statements: int) -> Iterator[dict[str, object]]:
    for name, arguments, target in (("--help", ["--help"], 0.3), ("the demo", ["segment", _SAMPLE], 2.0)):
        yield {"command": name, "seconds": cost_of(GOALSEG, *arguments, repeats=5).seconds, "target": target}


def _ad_hoc(folder: Path, _statements: int) -> Iterator[dict[str, object]]:
    """In this process, so that start-up is left out on both sides."""
    log = shared_file("adhoc", "sqlshare.jsonl")
    queries = pl.read_ndjson(log)["sql"].to_list()
    goalseg.segment(pl.DataFrame({"sql": ["SELECT TOP 1 a FROM [t]"]}))
    for cached in (entity_of, names_of, stem):
        cached.cache_clear()
    started = time.perf_counter()
    result = goalseg.segment(log)
    result.write_parquet(folder / "out.parquet")
    ours = time.perf_counter() - started
    started = time.perf_counter()
    for query in queries:
        try:
            sqlglot.parse(query, "tsql")
        except sqlglot.errors.SqlglotError:
            continue
    bare = time.perf_counter() - started
    parsed = 100 * result["parsed"].sum() / len(result)
    yield {
        "log": log.name,
        "parsed %": parsed,
        "seconds": ours,
        "sqlglot.parse": bare,
        "ratio": ours / bare,
        "at most": 3,
    }


def _postgres(folder: Path, statements: int) -> Iterator[dict[str, object]]:
    for name, log in (("tiled applications", large_logs.tiled_log), ("pgbench", large_logs.pgbench_log)):
        yield _against(name, log(statements), _pgbadger(folder, "stderr"), 10, folder)


def _formats(folder: Path, statements: int) -> Iterator[dict[str, object]]:
    for name in ("csvlog", "jsonlog"):
        peer = _pgbadger(folder, "csv" if name == "csvlog" else name)
        yield _against(f"pgbench, {name}", large_logs.pgbench_log(statements, name), peer, 8, folder)
    for name, kind in (("general", "genlog"), ("slow", "slowlog")):
        peer = ["pt-query-digest", "--no-version-check", f"--type={kind}"]
        yield _against(f"MariaDB, {name} log", large_logs.mariadb_log(statements, name), peer, 5, folder)


def _pgbadger(folder: Path, log_format: str) -> list[str]:
    prefix = ["--prefix", "%m [%p] %q%u@%d "] * (log_format == "stderr")
    return ["pgbadger", "--quiet", "-j", "2", "--format", log_format, *prefix, "-o", str(folder / "report.html")]


def _against(name: str, log: Path, peer: list[str], target: int, folder: Path) -> dict[str, object]:
    ours = cost_of(GOALSEG, "segment", log, "-o", folder / "out.parquet", repeats=3)
    queries = pl.scan_parquet(folder / "out.parquet").select(pl.len()).collect().item()
    reading = cost_of(sys.executable, "-c", _ONLY_READ, log, folder / "out.parquet")
    theirs = cost_of(*peer, log)
    return {
        "log": name,
        "queries": queries,
        "seconds": ours.seconds,
        "MB": round(ours.megabytes),
        "read and write alone": reading.seconds,
        "peer": peer[0],
        "peer's seconds": theirs.seconds,
        "ratio": theirs.seconds / ours.seconds,
        "target": target,
    }
