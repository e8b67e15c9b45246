"""Made-up queries: what drivers add to them, and their records in the input format."""

from collections.abc import Sequence
from datetime import timedelta
from random import Random
from typing import Any, NamedTuple

from generators.chance import log_uniform
from generators.simulation.engine import Sent
from generators.simulation.steps import Driver, Step
from generators.timing import FIRST_DAY

Rows = list[dict[str, int | str]]
_PINGS = ("SELECT 1", "SELECT 1", "select 1", "SELECT 1 AS alive", "/* ping */ SELECT 1")
_SET_UP = (
    "SET NAMES 'utf8'",
    "SET TIME ZONE 'UTC'",
    "SET search_path TO main, public",
    "SET application_name = 'service'",
    "SET extra_float_digits = 3",
    "SET lock_timeout = '4s'",
    "SET SESSION CHARACTERISTICS AS TRANSACTION ISOLATION LEVEL READ COMMITTED",
    "SHOW server_version",
    "SHOW max_identifier_length",
    "SELECT version()",
    "SELECT current_database()",
    "SELECT oid, typname FROM pg_catalog.pg_type WHERE typtype = 'e'",
    "SELECT nspname FROM pg_catalog.pg_namespace WHERE nspname = 'main'",
)


class Query(NamedTuple):
    sql: str
    label: str = "Subgoal"
    rows: Rows | None = None
    error: str | None = None


def made_up_driver(rng: Random, pause: float, *, ping: bool, set_up: bool) -> Driver:
    def steps(texts: list[str]) -> list[Step]:
        is_wrapped = texts[0] == "BEGIN"
        return [
            Step(
                pause * rng.uniform(0.1, 0.8),
                round(log_uniform(rng, 0.02, 0.3), 3),
                "",
                Query(sql),
                in_transaction=is_wrapped and sql != "ROLLBACK",
            )
            for sql in texts
        ]

    settings = rng.sample(_SET_UP, rng.choice((1, 1, 2, 3, 5, 8)))
    opening = steps(["BEGIN", *settings, "ROLLBACK"] if rng.random() < 0.25 else settings)
    return Driver(pause, log_uniform(rng, 1, 10), opening * set_up, steps([rng.choice(_PINGS)]) * ping)


def records(log: Sequence[Sent], user: str, dialect: str) -> list[dict[str, Any]]:
    """Give a record for each query. Goals are numbered anew, in the order in which they first show."""
    numbers: dict[int, int] = {}
    has_errors = any(sent.step.query.error for sent in log)
    made = []
    for start, session, goal, kind, step, serves in log:
        sql, label, rows, error = step.query
        made.append(
            {
                "sql": sql,
                "dialect": dialect,
                "user": user,
                "source": serves.source,
                "session": str(session),
                "time": (FIRST_DAY + timedelta(milliseconds=start)).isoformat(timespec="microseconds"),
                "duration_ms": step.duration,
                "rows": rows or [],
                "label": label if goal in numbers else "Initial",
                "goal": numbers.setdefault(goal, len(numbers)),
                "kind": kind,
            }
        )
        if has_errors:
            made[-1]["error"] = error or ""  # not None, so that the first records show the column's type
    return made
