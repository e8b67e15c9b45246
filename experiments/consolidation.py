"""Running consolidated SQL on generated logs, against each goal's target."""

import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import duckdb
import polars as pl

import generators
from experiments.workloads import as_table
from generators.workload import Workload
from goalseg.planning.explaining import explain


class Setting(NamedTuple):
    """What goalseg is told."""

    boundaries: bool  # traces give the true ones, so that every goal is correctly segmented
    schema: bool = True
    withheld: tuple[str, ...] = ()  # columns of the log


SETTINGS = {
    "schema, rows": Setting(boundaries=False),
    "boundaries, schema, rows": Setting(boundaries=True),
    "boundaries, rows": Setting(boundaries=True, schema=False),
    "boundaries, schema, row counts": Setting(boundaries=True, withheld=("rows",)),
    "boundaries, schema": Setting(boundaries=True, withheld=("rows", "row_count")),
    "boundaries": Setting(boundaries=True, schema=False, withheld=("rows", "row_count")),
}


class Outcome(NamedTuple):
    goal: int
    verdict: str  # same, null or different
    offered: bool  # it is null, and one of the plan's alternatives has the target's rows


def outcomes(database: str, workload: Workload, setting: Setting) -> Iterator[Outcome]:
    """One for each correctly segmented goal."""
    table = as_table(workload.queries)
    truth = table.with_row_index().group_by("goal").agg("index")
    targets = {tuple(indexes): workload.targets[int(goal)] for goal, indexes in truth.iter_rows()}
    if setting.boundaries:
        table = table.with_columns(trace=pl.col("goal").cast(pl.String))
    with TemporaryDirectory() as folder:
        ddl = Path(folder, "schema.sql")
        ddl.write_text(workload.ddl)
        explained = explain(table.drop("goal", "label", *setting.withheld), schema=ddl if setting.schema else None)
    connection = generators.connect(database)
    for source in table["source"].unique():
        connection.execute(f'CREATE SCHEMA "{source}"; CREATE VIEW "{source}"."{source}" AS FROM main."{source}"')
    for goal, indexes, sql in explained.frame.select("goal", "queries", "sql").iter_rows():
        if target := targets.get(tuple(indexes)):
            verdict = "null" if sql is None else "same" if _agree(connection, sql, target) else "different"
            alternatives = [] if sql else explained.plan(goal).alternatives
            yield Outcome(goal, verdict, any(_agree(connection, other, target) for other in alternatives))


def _agree(connection: duckdb.DuckDBPyConnection, sql: str, target: str) -> bool:
    """The same rows, as often each. The target names its columns `source_column`, and has its own order of them."""
    expected = Counter(connection.execute(target).fetchall())
    wanted = [column[0] for column in connection.description]
    sql = re.sub(r"(\w+)_rows\.\*", r'COLUMNS(\1_rows.*) AS "\1_\\0"', sql)  # name a star's columns in that way too
    try:
        rows: list[Any] = connection.execute(sql).fetchall()
    except duckdb.Error:
        return False
    names = [column[0] for column in connection.description]
    order = [names.index(name) for name in wanted] if sorted(names) == sorted(wanted) else range(len(names))
    return Counter(tuple(row[at] for at in order) for row in rows) == expected
