"""The schemas of goals: the tables and columns that their queries touch."""

from collections.abc import Iterator
from datetime import datetime
from functools import cache
from typing import NamedTuple

import polars as pl

from goalseg.segmentation.pipeline import Segmented
from goalseg.sql.shape import STAR, Kind, Shape


class ClosedGoal(NamedTuple):
    attributes: frozenset[str]
    time: datetime | None  # of its last query


def attributes_of(shape: Shape) -> frozenset[str]:
    """Each table, and each `table.column` that is read, filtered, joined or written. A goal's schema is the union."""
    if shape.kind == Kind.CHATTER or not shape.parsed:
        return frozenset()
    columns = [
        *(column for output in shape.outputs for column in output.columns),
        *(constraint.column for constraint in shape.constraints),
        *(column for pair in shape.joins for column in pair),
    ]
    # A column of no known table is left out: it may be a string in double quotes.
    names = (f"{column.table}.{column.name}" for column in columns if column.table and column.name != STAR)
    return frozenset([*shape.tables, *shape.written, *names])


def closed_goals(segmented: Segmented) -> Iterator[ClosedGoal]:
    """The goals in the order of their last queries: by time if all have one, else as in the input."""
    table = segmented.log.table
    times = table["time"] if "time" in table.columns else None
    queries = pl.DataFrame({"goal": segmented.goals, "shape": segmented.shape_numbers, "time": times}).with_row_index()
    goals = queries.group_by("goal").agg(pl.col("shape").unique().sort(), pl.col("index", "time").max())
    goals = goals.sort("index" if goals["time"].has_nulls() else ["time", "index"])
    by_shape = [attributes_of(shape) for shape in segmented.lanes.book.shapes]
    union = cache(lambda shapes: frozenset().union(*(by_shape[shape] for shape in shapes)))
    for shapes, time in goals.select("shape", "time").iter_rows():
        yield ClosedGoal(union(tuple(shapes)), time)
