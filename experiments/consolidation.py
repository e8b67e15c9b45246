"""Running consolidated SQL on generated logs, against each goal's target."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import duckdb
import polars as pl

import generators
from experiments.workloads import as_table
from goalseg.planning.explaining import explain


class Outcome(NamedTuple):
    verdict: str  # same, null or different
    offered: bool  # it is null, and one of the plan's alternatives has the target's rows


def outcomes(database: str, count: int, seed: int, *, given: bool) -> Iterator[Outcome]:
    """One for each correctly segmented goal. With `given`, traces give the true boundaries, so that all are."""
    workload = generators.generate(database, goals=count, logs=max(count // 10, 1), seed=seed)
    table = as_table(workload.queries)
    truth = table.with_row_index().group_by("goal").agg("index")
    targets = {tuple(indexes): workload.targets[int(goal)] for goal, indexes in truth.iter_rows()}
    if given:
        table = table.with_columns(trace=pl.col("goal").cast(pl.String))
    with TemporaryDirectory() as folder:
        ddl = Path(folder, "schema.sql")
        ddl.write_text(workload.ddl)
        explained = explain(table.drop("goal", "label"), schema=ddl)
    connection = generators.connect(database)
    for source in table["source"].unique():
        connection.execute(f'CREATE SCHEMA "{source}"; CREATE VIEW "{source}"."{source}" AS FROM main."{source}"')
    for goal, indexes, sql in explained.frame.select("goal", "queries", "sql").iter_rows():
        if target := targets.get(tuple(indexes)):
            verdict = "null" if sql is None else "same" if _agree(connection, sql, target) else "different"
            alternatives = [] if sql else explained.plan(goal).alternatives
            yield Outcome(verdict, any(_agree(connection, other, target) for other in alternatives))


def _agree(connection: duckdb.DuckDBPyConnection, sql: str, target: str) -> bool:
    """The same rows, as often each. The target names its columns `source_column`, and has its own order of them."""
    expected = Counter(connection.execute(target).fetchall())
    wanted = [column[0] for column in connection.description]
    try:
        rows: list[Any] = connection.execute(sql).fetchall()
    except duckdb.Error:
        return False
    names = [column[0] for column in connection.description]
    order = [names.index(name) for name in wanted] if sorted(names) == sorted(wanted) else range(len(names))
    return Counter(tuple(row[at] for at in order) for row in rows) == expected
