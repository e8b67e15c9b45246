"""A recording's goals, dealt to clients and logged again."""

from collections import deque
from dataclasses import replace
from random import Random
from typing import Any

import polars as pl

from generators.replays.script import read_script
from generators.simulation import Goal, Sent, Simulation, Traffic

_OWN_COLUMNS = ("sql", "duration_ms", "params", "effective_sql", "rows", "row_count", "error", "id")


def replay(table: pl.DataFrame, *, seed: int = 0, **traffic: Any) -> pl.DataFrame:
    """Play a table's goals under one user, and give them as a server with millisecond stamps would log them.

    `traffic` takes the settings of `Traffic`. An application that opened connections for each goal goes on doing
    so, whatever `connections` and `pool_size` say, because its goals are full of their set-up.
    """
    settings, rng = Traffic(**traffic), Random(f"replay {seed}")
    goals, driver, connects_itself = read_script(table)
    if connects_itself:
        settings = replace(settings, connections="query", pool_size=None)
    # Each client plays a stretch of the recording, so that one person's goals follow each other and do not overlap.
    clients = settings.clients
    stretches = [deque(goals[len(goals) * n // clients : len(goals) * (n + 1) // clients]) for n in range(clients)]
    lead = driver.pause * rng.uniform(1, 4)

    def next_goal(client: int) -> Goal | None:
        if client < clients and stretches[client]:
            goal = stretches[client].popleft()
        elif any(stretches):
            goal = max(stretches, key=len).pop()
        else:
            return None
        return goal._replace(lead=lead * rng.lognormvariate(0, 0.4))

    return _as_logged(table, Simulation(settings, driver, rng).serve(next_goal))


def _as_logged(table: pl.DataFrame, log: list[Sent]) -> pl.DataFrame:
    log = sorted(log, key=lambda sent: sent.start + sent.step.duration)
    # A connection's set-up takes its goal, and all else that it does not say itself, from the query that it serves.
    own = table.select(name for name in _OWN_COLUMNS if name in table.columns)[[sent.step.query for sent in log]]
    starts = pl.Series([int(sent.start + sent.step.duration) * 1000 - round(sent.step.duration * 1000) for sent in log])
    origin = table["time"].dt.truncate("1s").sort()[0]
    played = table[[sent.serves.query for sent in log]].with_columns(
        *own,
        time=(pl.lit(origin) + pl.duration(microseconds=pl.lit(starts))).cast(table["time"].dtype),
        session=pl.Series([str(sent.session) for sent in log]),
        user=pl.col("user").min() if "user" in table.columns else pl.lit("replay"),
    )
    if "label" not in table.columns:
        return played
    is_displaced = (pl.col("label") == "Initial") | pl.Series([sent.step is not sent.serves for sent in log])
    label = pl.when(pl.col("goal").is_first_distinct()).then(pl.lit("Initial")).when(is_displaced)
    return played.with_columns(label=label.then(pl.lit("Subgoal")).otherwise("label"))
