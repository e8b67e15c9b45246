"""One account of a made-up warehouse at work."""

import heapq
import math
from collections.abc import Iterator
from dataclasses import replace
from operator import itemgetter
from random import Random
from typing import Any

from generators.chance import given_or_drawn, log_uniform, weighted
from generators.simulation import Goal, Simulation, Traffic
from generators.simulation.records import made_up_driver, records
from generators.warehouse.actors import DAY, HOUR, MINUTE, Timetable, Warehouse
from generators.warehouse.agents import agent_runs
from generators.warehouse.dashboards import dashboard_loads
from generators.warehouse.jobs import job_runs
from generators.warehouse.marts import draw_facts
from generators.warehouse.people import sittings
from generators.warehouse.style import Style
from goalseg.errors import InputError

ACTORS = {"dashboard": dashboard_loads, "job": job_runs, "person": sittings, "agent": agent_runs}
_SHARES = {"dashboard": 3.5, "job": 2, "person": 2, "agent": 3}
_CONNECTIONS: dict[str, dict[str, float]] = {
    "dashboard": {"lifo": 3, "fifo": 2, "query": 3, "pgbouncer": 0.5},
    "job": {"request": 4, "worker": 2, "query": 1},
    "person": {"worker": 4, "request": 2, "query": 1},
    "agent": {"request": 3, "worker": 2, "query": 2, "fifo": 1},
}
_DIALECTS = ("postgres", "postgres", "snowflake", "bigquery", "duckdb", "mysql")
_MOST_DATABASES = 8


def warehouse_log(
    seed: int,
    statements: int,
    *,
    actor: str | None = None,
    databases: int | None = None,
    set_up: bool | None = None,
    connections: str | None = None,
    pool_size: int | None = None,
    load: float | None = None,
) -> list[dict[str, Any]]:
    """Give at least this many statements of one account, in whole goals and in the order of their starts.

    The seed draws whatever is not given. An account whose actor is drawn may also run scheduled jobs.
    """
    if actor is not None and actor not in ACTORS:
        raise InputError(f"actor must be one of {', '.join(ACTORS)}")
    if databases is not None and not 1 <= databases <= _MOST_DATABASES:
        raise InputError(f"databases must be from 1 to {_MOST_DATABASES}")
    rng = Random(f"warehouse {seed}")
    drawn_actor, also_jobs = weighted(rng, _SHARES), rng.random() < 0.15 and not actor
    actor = actor or drawn_actor
    dialect = rng.choice(_DIALECTS)
    facts = draw_facts(rng, databases or rng.choice((1, 2, 2, 3, 4, 6) if actor == "agent" else (1, 1, 1, 2)))
    warehouse = Warehouse(rng, facts, Style(rng, dialect), query_time=log_uniform(rng, 5, 3000))

    traffic = _draw_traffic(rng, actor)
    given: dict[str, Any] = {"connections": connections, "pool_size": pool_size, "load": load}
    traffic = replace(traffic, **{name: value for name, value in given.items() if value is not None})
    has_chatter = dialect == "postgres"
    ping, set_up = has_chatter and rng.random() < 0.15, given_or_drawn(set_up, rng, 0.5 * has_chatter)
    driver = made_up_driver(rng, log_uniform(rng, 0.3, 10), ping=ping, set_up=set_up)

    timetable = ACTORS[actor](warehouse)
    if also_jobs:
        scheduler = replace(warehouse, style=Style(rng, dialect))
        timetable = heapq.merge(timetable, job_runs(scheduler, (6 * HOUR, DAY)), key=itemgetter(0))
    log = Simulation(traffic, driver, rng).follow(_first(statements, timetable))
    return records(log, f"warehouse{seed}", dialect)


def _draw_traffic(rng: Random, actor: str) -> Traffic:
    connections = weighted(rng, _CONNECTIONS[actor])
    is_limited = connections == "fifo" or (actor == "dashboard" and rng.random() < 0.5)
    return Traffic(
        connections=connections,
        pool_size=rng.choice((3, 4, 6, 8, 16)) if is_limited else None,
        idle_ms=rng.choice((math.inf, 10 * MINUTE, HOUR, 4 * HOUR)),
        load=log_uniform(rng, 0.5, 6) if actor == "dashboard" and rng.random() < 0.25 else 0,
    )


def _first(statements: int, timetable: Timetable) -> Iterator[tuple[float, Goal]]:
    while statements > 0:
        time, goal = next(timetable)
        statements -= goal.queries()
        yield time, goal
