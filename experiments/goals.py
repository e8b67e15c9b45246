"""How well `goalseg goals` does: its SQL against known targets, its N+1 findings on real ORMs, and its speed."""

from collections import Counter
from collections.abc import Callable
from enum import StrEnum
from pathlib import Path
from sys import executable
from tempfile import TemporaryDirectory
from typing import Annotated

import polars as pl
from typer import Option

import generators
from experiments.agreement import agreement
from experiments.consolidation import SETTINGS, outcomes
from experiments.faults import faults_without_traces, fixes_that_parse
from experiments.large_logs import tiled_log
from experiments.orm_apps.scoring import APPLICATIONS, score
from experiments.output import JsonFile, save, show
from experiments.timing import cost_of
from generators.recording.postgres import is_installed
from goalseg.errors import InputError


class Part(StrEnum):
    SQL = "sql"
    ORM = "orm"
    FAULTS = "faults"
    FIXES = "fixes"
    LABELS = "labels"
    SPEED = "speed"


def main(
    only: Annotated[list[Part] | None, Option(help="Run this part alone. Repeatable.")] = None,
    goals: Annotated[int, Option(metavar="N", min=1, help="Generated goals for each database.")] = 500,
    rounds: Annotated[int, Option(metavar="N", min=1, help="How often each application runs each task.")] = 10,
    seed: Annotated[int, Option(metavar="N")] = 11,
    json: JsonFile = None,
) -> None:
    """Check consolidated SQL, findings, roles and speed."""
    parts: dict[Part, tuple[str, Callable[[], pl.DataFrame]]] = {
        Part.SQL: ("Consolidated SQL against the goal's target", lambda: _consolidation(goals, seed)),
        Part.ORM: ("N+1 findings, from the server's log alone", lambda: _applications(rounds, seed)),
        Part.FAULTS: ("Faults without traces, against those with true goals", faults_without_traces),
        Part.FIXES: ("The SQL of faults", fixes_that_parse),
        Part.LABELS: ("Labels against roles in the plan", lambda: agreement(goals, seed)),
        Part.SPEED: ("Whole commands on the million-statement log", _speed),
    }
    tables = []
    for part in only or Part:
        title, measure = parts[part]
        show(title, table := measure())
        tables.append(table.with_columns(part=pl.lit(str(part))))
    save(pl.concat(tables, how="diagonal_relaxed"), json)


def _consolidation(goals: int, seed: int) -> pl.DataFrame:
    rows = []
    for database in ("tpch", "mondial"):
        workload = generators.generate(database, goals=goals, logs=max(goals // 10, 1), seed=seed)
        for given, setting in SETTINGS.items():
            found = list(outcomes(database, workload, setting))
            verdicts = Counter(outcome.verdict for outcome in found)
            rows.append(
                {
                    "database": database,
                    "given": given,
                    "correct goals": len(found),
                    "same rows": verdicts["same"] / max(len(found), 1),
                    "null": verdicts["null"],
                    "null, target among the alternatives": sum(outcome.offered for outcome in found),
                    "different": verdicts["different"],
                }
            )
    return pl.DataFrame(rows)


def _applications(rounds: int, seed: int) -> pl.DataFrame:
    if not is_installed():
        raise InputError("the applications need PostgreSQL's server programs")
    return pl.DataFrame([score(application, rounds, seed)._asdict() for application in APPLICATIONS])


def _speed() -> pl.DataFrame:
    with TemporaryDirectory() as folder:
        costs = {
            command: cost_of(
                executable, "-m", "goalseg", command, tiled_log(), "-o", Path(folder, "out.parquet"), repeats=3
            )
            for command in ("segment", "goals")
        }
    table = pl.DataFrame([{"command": command, **cost._asdict()} for command, cost in costs.items()])
    return table.with_columns(ratio=pl.col("seconds") / costs["segment"].seconds)
