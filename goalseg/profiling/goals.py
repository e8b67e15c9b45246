"""The schemas of goals: the tables and columns that their queries touch."""

from itertools import chain
from typing import NamedTuple

import numpy as np
import polars as pl

from goalseg.distinct import distinct_values
from goalseg.grouping.table import GoalTable
from goalseg.profiling.coreset import Schema, as_schema
from goalseg.sql.shape import STAR, Kind, Shape


class ClosedGoals(NamedTuple):
    schemas: list[Schema]
    times: pl.Series  # of each one's last query
    without_table: int  # how many were left out


def attributes_of(shape: Shape) -> frozenset[str]:
    """Each table, and each `table.column` that is read, filtered, joined or written. A goal's schema is the union."""
    if shape.kind == Kind.CHATTER or not shape.parsed:
        return frozenset()
    # A column of no known table is left out: it may be a string in double quotes.
    names = (f"{table}.{name}" for table, name, _ in shape.columns if table and name != STAR)
    return frozenset([*shape.tables, *shape.written, *names])


def closed_goals(table: GoalTable) -> ClosedGoals:
    """The goals in the order of their last queries: by time if all have one, else as in the input."""
    queries = pl.DataFrame({"goal": table.owners, "shape": table.shape_numbers, "index": table.indexes})
    queries = queries.with_columns(table.column("time"))
    goals = queries.group_by("goal").agg(pl.col("shape").unique().sort(), pl.col("index", "time").max())
    goals = goals.sort("index" if goals["time"].has_nulls() else ["time", "index"])
    by_shape = [attributes_of(shape) for shape in table.shapes]
    firsts, numbers = distinct_values(goals["shape"])
    schemas = [as_schema(chain(*(by_shape[shape] for shape in shapes))) for shapes in goals["shape"][firsts].to_list()]
    kept = np.array([bool(schema) for schema in schemas])[numbers]
    return ClosedGoals([schemas[at] for at in numbers[kept].tolist()], goals["time"].filter(kept), int((~kept).sum()))
