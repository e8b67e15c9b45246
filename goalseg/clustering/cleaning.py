"""Queries that show no one's interest (Section 6.2.2): sliding-window robots, and floods of a form's default values."""

import numpy as np
import polars as pl

from goalseg.compiled import Array
from goalseg.grouping.table import GoalTable
from goalseg.sql.shape import Shape
from goalseg.sql.values import as_days, as_number, literals_of

ROBOT_RUN = 100
FLOOD_REPEATS = 100  # times as often as the usual values of its shape
FLOOD_USERS = 10
FLOOD_RIVALS = 10  # other values that its shape was asked with
_SLACK = 0.01  # of a window's width, for bounds that were rounded


def robot_queries(goals: GoalTable) -> Array:
    """By row: whether it is among ROBOT_RUN or more of one user and shape, each range adjoining the one before."""
    flags = np.zeros(len(goals.indexes), bool)
    windows = [(number, *slots) for number, shape in enumerate(goals.shapes) for slots in _windows(shape)]
    slots = pl.DataFrame(windows, {"shape": pl.Int64, "lower": pl.Int32, "upper": pl.Int32}, orient="row")
    rows = goals.positions_in_turn()
    asked = pl.DataFrame({"row": rows, "user": goals.users[rows], "shape": goals.shape_numbers[rows]})
    asked = asked.filter(pl.col("shape").is_in(slots["shape"].implode())).filter(
        pl.len().over("user", "shape") >= ROBOT_RUN
    )
    asked = asked.sort("user", "shape", maintain_order=True).with_row_index("query")
    literals = literals_of(*goals.texts(asked["row"].to_numpy()))
    literals = literals.select("query", "slot", at=pl.coalesce(as_number(pl.col("text")), as_days(pl.col("text"))))
    ranges = asked.join(slots.with_row_index("window"), on="shape")
    for slot, end in (("lower", "low"), ("upper", "high")):
        ranges = ranges.join(literals.rename({"slot": slot, "at": end}), on=["query", slot])
    low, high = pl.col("low"), pl.col("high")
    gap = pl.max_horizontal(low, low.shift()) - pl.min_horizontal(high, high.shift())
    next_whole_number = (gap == 1) & (low == low.floor()) & (high == high.floor())
    adjoins = (high > low) & ((gap.abs() <= _SLACK * (high - low)) | next_whole_number)
    follows = (pl.col("query") == pl.col("query").shift() + 1) & (pl.col("user") == pl.col("user").shift())
    steps = ranges.sort("window", "query").filter(adjoins & follows)["query"]
    runs = asked.with_columns(run=(~pl.col("query").is_in(steps.implode())).cum_sum())
    flags[runs.filter(pl.len().over("run") >= ROBOT_RUN)["row"].to_numpy()] = True
    return flags


def flood_queries(goals: GoalTable) -> Array:
    """By row: whether many users sent just these values, far more often than any usual values of the same shape."""
    asked = pl.DataFrame({"identity": goals.identities, "shape": goals.shape_numbers, "user": goals.users})
    counts = asked.group_by("identity").agg(pl.col("shape").first(), repeats=pl.len())
    repeats = pl.col("repeats")
    many = counts.filter(
        (repeats >= FLOOD_REPEATS * repeats.median().over("shape")) & (pl.len().over("shape") > FLOOD_RIVALS)
    )
    senders = asked.join(many, on="identity", how="semi").group_by("identity").agg(pl.col("user").n_unique())
    return np.isin(goals.identities, senders.filter(pl.col("user") >= FLOOD_USERS)["identity"].to_numpy())


def _windows(shape: Shape) -> list[tuple[int, int]]:
    """The slots of the lower and the upper bound, for each column that has both."""
    lower, upper = (
        {found.column: found.slot for found in shape.constraints if found.operator in operators and found.slot >= 0}
        for operators in ((">", ">="), ("<", "<="))
    )
    return [(slot, upper[column]) for column, slot in lower.items() if column in upper]
