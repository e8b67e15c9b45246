"""Telling a change in the work from a change in the cuts. Wrong cuts move queries between tasks, but make none."""

import numpy as np
import polars as pl

from goalseg.compiled import Array
from goalseg.grouping.naming import without_dates
from goalseg.grouping.table import GoalTable
from goalseg.planning.places import outline

_CANCELLED = 0.5  # of the queries that a task gained or lost


class Statements:
    """How often each task sent each statement, on both sides. `ratio` is by how much an unchanged count grows."""

    def __init__(self, before: GoalTable, after: GoalTable, ratio: float) -> None:
        counts = (
            _counts(before)
            .join(_counts(after), on=["task", "statement"], how="full", coalesce=True, suffix="_after")
            .select("task", "statement", then=pl.col("len").fill_null(0), now=pl.col("len_after").fill_null(0))
        )
        gain = pl.col("now") - ratio * pl.col("then")
        self._counts = counts.with_columns(elsewhere=gain.sum().over("statement") - gain)

    def only_moved(self, task: str, expected: float) -> bool:
        """Whether other tasks lost what this one gained beyond `expected` times its queries, or the reverse."""
        own = self._counts.filter(task=task)
        gains: Array = (own["now"] - expected * own["then"]).to_numpy()
        elsewhere = own["elsewhere"].to_numpy()
        cancelled = np.minimum(np.abs(gains), np.abs(elsewhere))[gains * elsewhere < 0]
        return bool(cancelled.sum() >= _CANCELLED * np.abs(gains).sum())


def _counts(goals: GoalTable) -> pl.DataFrame:
    statements = pl.Series(["".join(outline(shape)) or without_dates(shape.text) for shape in goals.shapes])
    uses = pl.DataFrame({"task": goals.tasks.of_goal[goals.owners], "shape": goals.shape_numbers})
    uses = uses.filter(goals.works).group_by("task", "shape").len()
    uses = uses.with_columns(task=goals.tasks.ids.gather(uses["task"]), statement=statements.gather(uses["shape"]))
    return uses.group_by("task", "statement").agg(pl.sum("len").cast(pl.Float64))
