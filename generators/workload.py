"""Labelled logs: goals drawn, run for their answers, and dealt out to users."""

import json
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from functools import cache
from itertools import chain
from pathlib import Path
from random import Random
from typing import Any

from duckdb import DuckDBPyConnection

from generators.databases import DATABASES
from generators.description import Database
from generators.planner import EARLY, draw_plan
from generators.plans import Plan
from generators.rendering import queries_of, target_of
from generators.tables import Table, open_sources, read_tables, schema_of
from generators.timing import SECONDS_BETWEEN, stamp
from goalseg.errors import InputError
from goalseg.files import Origin, replacing

Query = dict[str, Any]


@dataclass(frozen=True)
class Workload:
    queries: list[Query]
    """In goalseg's input format, one user's log after another."""
    ddl: str
    targets: list[str]
    """The view that each goal stands for, indexed by the queries' `goal`."""

    def write(self, folder: str | Path) -> None:
        """Write log.jsonl, schema.sql and targets.jsonl."""
        files = {
            "log.jsonl": json_lines(self.queries),
            "schema.sql": self.ddl,
            "targets.jsonl": json_lines([{"goal": goal, "sql": sql} for goal, sql in enumerate(self.targets)]),
        }
        write_files(folder, files)


def generate(
    database: str,
    *,
    goals: int = 500,
    logs: int = 50,
    pauses: str = "clear",
    seed: int = 0,
    spurious: float = 0.0,
    early: float = EARLY,
    data: str | Path | None = None,
) -> Workload:
    """Draw `goals` goals and deal them evenly into `logs` logs, or into one each if they are fewer.

    `spurious` is the share of all queries that are unrelated to the goal around them. Neither it nor `pauses` changes
    the goals that a seed gives. `early` is the chance that a part is asked out of order.
    `data` is a folder to read the database's rows from.
    """
    if pauses not in SECONDS_BETWEEN:
        raise InputError(f"unknown pauses {pauses!r}: choose from {', '.join(SECONDS_BETWEEN)}")
    if goals < 1 or logs < 1:
        raise InputError("goals and logs must be at least 1")
    if not 0 <= spurious < 1:
        raise InputError("the share of spurious queries must be at least 0 and under 1")
    connection, tables = _loaded(database, data)
    rng = Random(f"{database} {seed} goals")
    plans = [draw_plan(tables, length, rng, early) for length in _lengths(DATABASES[database], goals, rng)]
    runs = [list(_run(plan, goal, connection, rng)) for goal, plan in enumerate(plans)]
    for run in runs:
        run[0]["label"] = "Initial"
    if spurious:
        _insert_spurious(runs, spurious, tables, connection, Random(f"{database} {seed} spurious"))

    logs = min(logs, goals)
    queries: list[Query] = []
    for number in range(logs):
        own = chain.from_iterable(runs[number * goals // logs : (number + 1) * goals // logs])
        log = [{**query, "user": f"user{number:02}"} for query in own]
        stamp(log, pauses, Random(f"{database} {seed} times {number}"))
        queries += log
    return Workload(queries, schema_of(tables), [target_of(plan) for plan in plans])


def connect(database: str, *, data: str | Path | None = None) -> DuckDBPyConnection:
    """A new in-memory DuckDB with the database's sources, on which its queries and targets run."""
    if database not in DATABASES:
        raise InputError(f"unknown database {database!r}: choose from {', '.join(DATABASES)}")
    return open_sources(DATABASES[database], None if data is None else Path(data))


@cache
def _loaded(database: str, data: str | Path | None) -> tuple[DuckDBPyConnection, list[Table]]:
    connection = connect(database, data=data)
    return connection, read_tables(DATABASES[database], connection)


def _lengths(database: Database, goals: int, rng: Random) -> list[int]:
    """Even quantiles of a Kumaraswamy distribution, shuffled: every seed has the stated range and median."""
    rise = 1.2
    fall = math.log(0.5) / math.log(1 - ((database.median_length - 0.5) / database.longest) ** rise)
    shares = [goal / (goals - 1) for goal in range(goals)] if goals > 1 else [0.5]
    quantiles = [(1 - (1 - share) ** (1 / fall)) ** (1 / rise) for share in shares]
    lengths = [min(database.longest, 1 + int(quantile * database.longest)) for quantile in quantiles]
    rng.shuffle(lengths)
    return lengths


def _run(plan: Plan, goal: int, connection: DuckDBPyConnection, rng: Random) -> Iterator[Query]:
    for part in plan.arrival:
        columns = plan.columns[part]
        for sql in queries_of(part, columns, rng):
            rows = [dict(zip(columns, map(_plain, row), strict=True)) for row in connection.execute(sql).fetchall()]
            yield {
                "sql": sql,
                "dialect": "duckdb",
                "source": part.table.name,
                "rows": rows,
                "row_count": len(rows),
                "goal": goal,
                "label": part.label,
            }


def _insert_spurious(
    runs: list[list[Query]], share: float, tables: Sequence[Table], connection: DuckDBPyConnection, rng: Random
) -> None:
    """Put single queries between two queries of a goal, each to a source that the goal does not use."""
    genuine = [query for run in runs for query in run]
    for query in genuine:
        query["spurious"] = False
    gaps = [query["goal"] for query in genuine if query["label"] != "Initial"]
    if not gaps:
        return
    for goal in rng.choices(gaps, k=round(len(genuine) * share / (1 - share))):
        run = runs[goal]
        used = {query["source"] for query in run if not query["spurious"]}
        plan = draw_plan([table for table in tables if table.name not in used], 1, rng)
        (query,) = _run(plan, goal, connection, rng)
        run.insert(rng.randrange(1, len(run)), {**query, "spurious": True})


def _plain(value: object) -> object:
    if isinstance(value, Decimal):
        return float(value)
    return value.isoformat() if isinstance(value, date) else value


def json_lines(records: list[dict[str, Any]]) -> str:
    return "".join(json.dumps(record) + "\n" for record in records)


def write_files(folder: str | Path, files: dict[str, str]) -> None:
    try:
        Path(folder).mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"cannot make the folder: {error.strerror}", folder) from error
    for name, text in files.items():
        with replacing(Path(folder) / name, Origin()) as draft:
            draft.write_text(text, encoding="utf-8")
