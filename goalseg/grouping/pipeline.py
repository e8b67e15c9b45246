"""From logs to their tasks: what `goalseg tasks` does."""

from typing import Unpack

import polars as pl

from goalseg.grouping.table import read_goals
from goalseg.logs import Inputs
from goalseg.options import TaskOptions, checked, documented


@documented(TaskOptions)
def tasks(inputs: Inputs, **options: Unpack[TaskOptions]) -> pl.DataFrame:
    """List the tasks of logs, the costliest first: one row for all the goals that do the same thing.

    >>> log = pl.DataFrame({"sql": [f"SELECT total FROM orders WHERE id = {n}" for n in (7, 8)], "request": ["a", "b"]})
    >>> tasks(log, goals_from="request").select("name", "goals", "queries").rows()
    [('read orders by id', 2, 2)]
    """
    options = checked(TaskOptions, options)
    return read_goals(inputs, options).task_frame[: options["top"]]
