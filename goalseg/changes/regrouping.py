"""Telling a change in the work from a change in the cuts. Wrong cuts move queries between tasks, but make none."""

import numpy as np
import polars as pl

from goalseg.grouping.naming import without_dates
from goalseg.grouping.table import GoalTable

_DEVIATIONS = 3


class Statements:
    """How often each task sent each statement, on both sides. `ratio` is by how much an unchanged count grows."""

    def __init__(self, before: pl.DataFrame, after: pl.DataFrame, ratio: float) -> None:
        counts = before.join(after, ["task", "statement"], "full", coalesce=True, suffix="_after")
        gain = pl.col("sent_after") - ratio * pl.col("sent")
        variance = pl.col("squares_after") + ratio**2 * pl.col("squares")  # as goals come by chance
        self._counts = counts.fill_null(0).with_columns(
            elsewhere=gain.sum().over("statement") - gain,
            noise=(variance.sum().over("statement") - variance).abs().sqrt(),
        )

    def made_or_lost(self, task: str, expected: float) -> float:
        """The queries by which a task strays from `expected` times its old count, and the whole log with it."""
        own = self._counts.filter(task=task)
        gains = (own["sent_after"] - expected * own["sent"]).to_numpy()
        in_all = np.sign(gains) * (gains + own["elsewhere"].to_numpy())
        is_real = (2 * in_all >= np.abs(gains)) & (in_all > _DEVIATIONS * own["noise"].to_numpy())
        return float(np.abs(gains[is_real]).sum())


def statement_counts(goals: GoalTable, tasks: pl.Series) -> pl.DataFrame:
    """One side's. `tasks` gives each goal's."""
    statements = pl.Series([without_dates(shape.text) for shape in goals.shapes]).hash()
    uses = pl.DataFrame({"goal": goals.owners, "statement": statements.gather(goals.shape_numbers)})
    uses = uses.filter(goals.works).group_by("goal", "statement").agg(sent=pl.len().cast(pl.Float64))
    uses = uses.with_columns(task=tasks.gather(uses["goal"]))
    return uses.group_by("task", "statement").agg(pl.sum("sent"), squares=(pl.col("sent") ** 2).sum())
