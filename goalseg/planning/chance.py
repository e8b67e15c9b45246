"""What chance and wrong cuts can explain."""

import numpy as np
import polars as pl
from scipy.special import bdtrc

from goalseg.compiled import Array
from goalseg.grouping.table import GoalTable

UNLIKELY = 0.01
_CROWDED, _FEWEST_OVERLAPPING = 0.15, 15  # of a log's goals
_FEWEST, _SOME, _MOST = 4, 0.25, 0.7  # of a task's goals


def chance_of_as_many(count: int, other: int, exposure: float) -> float:
    """That `count` or more of all the events fall on one side, if that side has `exposure` times the other's share.

    >>> chance_of_as_many(3, 0, 1)
    0.125
    """
    return float(bdtrc(count - 1, count + other, exposure / (1 + exposure)))


def traced_goals(goals: GoalTable) -> Array:
    """By goal: whether the log itself says where it begins and ends."""
    return np.asarray(np.bincount(goals.owners, ~goals.traced) == 0)


def overlapping_goals(goals: GoalTable) -> Array:
    """By goal: whether another ran at the same time."""
    starts, ends = (goals.column("time", places) for places in (goals.bounds[:-1], goals.bounds[1:] - 1))
    start, end = pl.col("start"), pl.col("end")
    overlaps = (start <= end.cum_max().shift()).fill_null(False) | (end >= start.shift(-1)).fill_null(False)
    spans = pl.DataFrame({"start": starts, "end": ends}).with_row_index().sort("start")
    return spans.with_columns(overlaps=overlaps).sort("index")["overlaps"].to_numpy()


def is_crowd(in_doubt: pl.Series) -> bool:
    """Whether so many goals overlap and lack a trace that some of them will be mixed up."""
    return bool(in_doubt.sum() >= max(_CROWDED * len(in_doubt), _FEWEST_OVERLAPPING))


def is_habit(goals: int, among: int, *, crowded: bool) -> bool:
    """Whether what so many of a task's goals show is too common to come from a few wrong cuts."""
    return goals >= max(_SOME * among, _FEWEST if crowded else 1)


def is_rule(goals: int, among: int) -> bool:
    """Whether it is even too common to come from cuts that are often wrong in the same way."""
    return goals >= max(_MOST * among, 2 * _FEWEST)
