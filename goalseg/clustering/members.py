"""The things to cluster, goals or single queries, and what every representation needs to know of their log."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from goalseg.clustering.names import name_of
from goalseg.compiled import Array
from goalseg.distinct import distinct
from goalseg.grouping.table import GoalTable
from goalseg.segmentation.labels import RECURSION
from goalseg.sql.shape import STAR, Column, Shape

_ROUTINE_SHARE, _ROUTINE_TASKS = 0.2, 5


class Queries:
    """A goal table, where a row is a position. Its text is not held, but read where it is needed."""

    def __init__(self, goals: GoalTable) -> None:
        self.goals, self.shapes, self.catalog, self.texts = goals, goals.shapes, goals.catalog, goals.texts
        self.shape_numbers, self.identities, self.works = goals.shape_numbers, goals.identities, goals.works

    def __len__(self) -> int:
        return len(self.shape_numbers)

    def locate(self, column: Column, shape: Shape) -> tuple[str, str]:
        return self.catalog.locate(column, shape.tables)[:2]


@dataclass
class Members:
    """Member i consists of the queries `rows[owners == i]`. Its id is a goal's id or a query's index."""

    queries: Queries
    ids: Array
    rows: Array
    owners: Array
    are_goals: bool

    @classmethod
    def of(cls, queries: Queries, *, goals: bool) -> "Members":
        table, each = queries.goals, np.arange(len(queries))
        if goals:
            return cls(queries, table.ids, each, table.owners, True)
        rows = np.argsort(table.indexes)
        return cls(queries, table.indexes[rows], rows, each, False)

    def __len__(self) -> int:
        return len(self.ids)

    def count(self, flags: Array) -> Array:
        """How many of each member's queries are flagged. `flags` goes by row of the log."""
        return np.bincount(self.owners[flags[self.rows]], minlength=len(self))

    def keep(self, kept: Array) -> "Members":
        """The chosen members, with only their queries that do work."""
        own = kept[self.owners] & self.queries.works[self.rows]
        return Members(
            self.queries, self.ids[kept], self.rows[own], (kept.cumsum() - 1)[self.owners[own]], self.are_goals
        )

    def frame(self) -> pl.DataFrame:
        return pl.DataFrame({"item": self.owners, "row": self.rows, "shape": self.queries.shape_numbers[self.rows]})

    @cached_property
    def shape_uses(self) -> pl.DataFrame:
        """The first `row` of each `item` and `shape`. Members with the same shapes have the same `task`.

        `spread` counts the tasks that a shape is part of. One of many, such as a web application's look-up of the
        session, `is_routine`.
        """
        firsts = self.frame().group_by("item", "shape").agg(pl.col("row").min())
        uses = firsts.with_columns(task=pl.col("shape").hash().sum().over("item"))
        many = max(_ROUTINE_SHARE * uses["task"].n_unique(), _ROUTINE_TASKS)
        spread = pl.col("task").n_unique().over("shape")
        return uses.with_columns(spread=spread).with_columns(is_routine=pl.col("spread") >= many)

    def telling_rows(self, chosen: Array) -> list[list[int]]:
        """For each chosen member, the first query of each shape, without the routine ones.

        A member that has no other keeps those that are part of the fewest tasks.
        """
        own, spread = self.shape_uses.filter(np.isin(self.shape_uses["item"].to_numpy(), chosen)), pl.col("spread")
        telling = own.filter(~pl.col("is_routine") | (spread == spread.min().over("item")))
        rows = dict(telling.group_by("item").agg(pl.col("row").sort()).iter_rows())
        return [rows[member] for member in chosen]

    def names(self, chosen: Array) -> list[str]:
        shapes, numbers = self.queries.shapes, self.queries.shape_numbers
        return [name_of([shapes[number] for number in numbers[rows]]) for rows in self.telling_rows(chosen)]

    def distinct_queries(self) -> tuple[Array, Array]:
        """One row of the log for each distinct query, and which of those each of `rows` is."""
        firsts, numbers = distinct(self.queries.identities[self.rows])
        return self.rows[firsts], numbers

    @cached_property
    def fed(self) -> pl.DataFrame:
        """`row`, `table` and `name` of the columns that a query binds to what its goal fetched earlier.

        Those values are a join done in the client. They tell how far a loop ran, not what the task was after.
        """
        schema = {"shape": pl.Int64, "key": pl.String, "table": pl.String, "name": pl.String, "is_key": pl.Boolean}
        if not self.are_goals:
            return pl.DataFrame(schema={"row": pl.Int64, "table": pl.String, "name": pl.String})
        catalog = self.queries.catalog
        bound, given = [], []
        for number, shape in enumerate(self.queries.shapes):
            equal = {self.queries.locate(c.column, shape) for c in shape.constraints if c.operator == "="}
            bound += [(number, catalog.attribute(*name), *name, catalog.identifies(*name)) for name in equal]
            given += [(number, catalog.attribute(*name)) for name in self._projected(shape) - equal]
        frame = self.frame().with_columns(
            position=self.rows,
            loops=self.queries.goals.labels[self.rows] == RECURSION,
        )
        binding = pl.DataFrame(bound, schema, orient="row")
        giving = pl.DataFrame(given, {"shape": pl.Int64, "key": pl.String}, orient="row")
        giving = giving.join(binding, on="key", how="semi")
        first_given = frame.group_by("item", "shape").agg(given_at=pl.col("position").min()).join(giving, on="shape")
        first_given = first_given.group_by("item", "key").agg(pl.col("given_at").min())
        uses = frame.join(binding, on="shape").join(first_given, on=["item", "key"], how="left")
        follows = (pl.col("position") > pl.col("given_at")).fill_null(False)
        has_key = (follows & pl.col("is_key")).any().over("item", "shape")
        # A loop that binds no known key is fed all the same, by whatever it binds.
        fed = (follows & pl.col("is_key")) | (pl.col("loops") & ~has_key)
        return uses.filter(fed).select("row", "table", "name")

    def _projected(self, shape: Shape) -> set[tuple[str, str]]:
        columns = [self.queries.locate(output.columns[0], shape) for output in shape.outputs if not output.function]
        expand = self.queries.catalog.columns
        return {(table, each) for table, name in columns for each in (expand(table) if name == STAR else [name])}
