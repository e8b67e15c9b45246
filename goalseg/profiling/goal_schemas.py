"""The schemas of goals: the tables and columns that their queries touch."""

from itertools import chain

import polars as pl

from goalseg.distinct import as_lists, distinct_values
from goalseg.grouping.table import GoalTable
from goalseg.profiling.coreset import Schema, as_schema
from goalseg.sql.shape import STAR, Kind, Shape


def attributes_of(shape: Shape) -> frozenset[str]:
    """Each table, and each `table.column` that is read, filtered, joined or written. A goal's schema is the union."""
    if shape.kind == Kind.CHATTER or not shape.parsed:
        return frozenset()
    # A column of no known table is left out: it may be a string in double quotes.
    names = (f"{table}.{name}" for table, name, _ in shape.columns if table and name != STAR)
    return frozenset([*shape.tables, *shape.written, *names])


def closed_goals(goals: GoalTable) -> pl.DataFrame:
    """The table's goals with the `end` of each, in the order of their last queries: by time if all have one."""
    queries = pl.DataFrame({"goal": goals.owners, "index": goals.indexes, "end": goals.column("time")})
    ends = queries.group_by("goal").max().sort("goal").drop("goal")
    return (
        goals.frame.hstack(ends).with_row_index("number").sort("index" if ends["end"].has_nulls() else ["end", "index"])
    )


def schemas_of(goals: GoalTable) -> list[Schema]:
    """By goal."""
    sets = as_lists(pl.Series(goals.shape_numbers), goals.bounds).list.unique().list.sort()
    by_shape = [attributes_of(shape) for shape in goals.shapes]
    firsts, numbers = distinct_values(sets)
    schemas = [as_schema(chain(*(by_shape[shape] for shape in shapes))) for shapes in sets[firsts].to_list()]
    return [schemas[number] for number in numbers.tolist()]
