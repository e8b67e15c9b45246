"""Logs in which a few known targets recur, each time asked in another way."""

from dataclasses import replace
from random import Random
from typing import Any

import polars as pl

from experiments.workloads import as_table
from generators.planner import draw_plan
from generators.plans import Access, Part, Plan
from generators.timing import stamp
from generators.workload import _loaded, _run

_USERS = 10
_STRAY_SHARE = 0.1


def repeated_goals(database: str, targets: int, repeats: int, seed: int) -> pl.DataFrame:
    """The column `task` has each query's target. Boundaries are not given: they are left to segmentation.

    Each repeat has its own spelling, order of parts and length of loops, and one in ten has a stray query.
    """
    connection, tables = _loaded(database, None)
    rng = Random(f"{database} {seed} repeats")
    plans = [draw_plan(tables, rng.randint(2, 14), rng) for _ in range(targets)]
    tasks = rng.sample(range(targets), targets * repeats, counts=[repeats] * targets)
    logs: list[list[dict[str, Any]]] = [[] for _ in range(_USERS)]
    for goal, task in enumerate(tasks):
        queries = list(_run(_varied(plans[task], rng), goal, connection, rng))
        if rng.random() < _STRAY_SHARE:
            queries.insert(rng.randint(1, len(queries)), next(_run(draw_plan(tables, 1, rng), goal, connection, rng)))
        queries[0]["label"] = "Initial"
        logs[goal % _USERS] += [{**query, "task": task, "user": f"user{goal % _USERS}"} for query in queries]
    for log in logs:
        stamp(log, "clear", rng)
    return as_table([query for log in logs for query in log])


def _varied(plan: Plan, rng: Random) -> Plan:
    arrival: list[Part] = []
    while waiting := [part for part in plan.parts if part not in arrival]:
        ready = [part for part in waiting if not part.access.needs_parent or plan.joins[part][0] in arrival]
        arrival.append(rng.choice(ready))
    varied = {part: replace(part, requests=part.requests[: _turns(part, rng)]) for part in arrival}
    return replace(plan, arrival=list(varied.values()), columns={varied[part]: plan.columns[part] for part in arrival})


def _turns(part: Part, rng: Random) -> int:
    return rng.randint(1, len(part.requests)) if part.access in (Access.LOOP, Access.TRAVERSAL) else len(part.requests)
