"""The goal table: a log's goals and their queries, as columns."""

from functools import cached_property

import numpy as np
import polars as pl

from goalseg.compiled import Array
from goalseg.distinct import as_lists
from goalseg.errors import InputError
from goalseg.features.records import NO_TIME, YES
from goalseg.grouping.feeds import Feeds
from goalseg.logs import Inputs, query_texts
from goalseg.segmentation.labels import INITIAL
from goalseg.segmentation.options import Options
from goalseg.segmentation.pipeline import Segmented, run
from goalseg.segmentation.reasons import reasons
from goalseg.sql.shape import Kind

__all__ = ["IDLE_KINDS", "GoalTable", "Segmented", "read_goals", "totals"]

IDLE_KINDS = (Kind.BEGIN, Kind.COMMIT, Kind.ROLLBACK, Kind.SAVEPOINT, Kind.CHATTER)
_TYPES: dict[str, pl.DataType] = {
    "time": pl.Datetime("us", "UTC"),
    "duration_ms": pl.Float64(),
    "row_count": pl.Int64(),
}


def read_goals(inputs: Inputs, options: Options) -> "GoalTable":
    return GoalTable(run(inputs, options))


class GoalTable:
    """Goals are numbered from 0 in the order of their ids. Their queries follow one another, each at a *position*.

    Goal i has the positions from `bounds[i]` to `bounds[i + 1]`, in the order in which its queries ran. A position is
    not a query's index in the log: `indexes` gives that.

    Attributes:
        ids: by goal, the index of its first query.
        in_turn: the goals' numbers, in an order in which each comes right after the goal that its pause follows.
        indexes, owners: by position, the query's index and its goal's number.
        shapes, catalog: the log's shapes, to which `shape_numbers` point, and what is known of its tables.
    """

    def __init__(self, segmented: Segmented) -> None:
        self._segmented, lanes = segmented, segmented.lanes
        self.log, self.shapes, self.catalog = segmented.log, lanes.book.shapes, lanes.catalog
        starts = np.flatnonzero(segmented.decoded.labels == INITIAL)
        by_id = np.argsort(lanes.order[starts])
        sizes = np.diff(starts, append=len(lanes.order))[by_id]
        self.bounds: Array = np.append(0, sizes.cumsum())
        self.owners: Array = np.repeat(np.arange(len(sizes)), sizes)
        self._in_lanes = np.arange(len(self.owners)) + (starts[by_id] - self.bounds[:-1])[self.owners]
        self.indexes: Array = lanes.order[self._in_lanes].astype(np.int64)
        self.ids: Array = self.indexes[self.bounds[:-1]]
        self.in_turn: Array = np.argsort(by_id)

    def __len__(self) -> int:
        return len(self.ids)

    def number_of(self, goal: int) -> int:
        """The number of the goal that has this id."""
        number = int(np.searchsorted(self.ids, goal)) if 0 <= goal < len(self.log.parts) else len(self)
        if number == len(self) or self.ids[number] != goal:
            raise InputError(f"there is no goal {goal}: a goal is known by the index of its first query")
        return number

    def account(self) -> list[str]:
        """What was read and found, for standard error."""
        return self._segmented.account()

    @cached_property
    def frame(self) -> pl.DataFrame:
        """One row a goal. Who asked, and when, is as for its first query; the figures are totals."""
        firsts = self.bounds[:-1]
        return pl.DataFrame(
            {
                "goal": self.ids,
                **{name: self.column(name, firsts) for name in ("user", "application", "time")},
                "queries": as_lists(pl.Series(self.indexes), self.bounds),
                "round_trips": np.diff(self.bounds),
                **{name: totals(self.column(name), self.bounds) for name in ("duration_ms", "row_count")},
                "errors": np.bincount(self.owners[self.failed], minlength=len(self)),
            }
        )

    # The rest goes by position.

    @cached_property
    def shape_numbers(self) -> Array:
        return self._field("shape").astype(np.int64)

    @cached_property
    def kinds(self) -> Array:
        """The `Kind` of each query's shape."""
        return np.array([shape.kind for shape in self.shapes], np.uint8)[self.shape_numbers]

    @cached_property
    def works(self) -> Array:
        """False for transaction control and driver chatter, which say nothing of a task."""
        return ~np.isin(self.kinds, IDLE_KINDS)

    @cached_property
    def labels(self) -> Array:
        """Places in `LABELS`."""
        labels: Array = self._segmented.decoded.labels[self._in_lanes]
        return labels

    @cached_property
    def confidences(self) -> Array:
        return np.asarray(self._segmented.decoded.marginals[self._in_lanes, self.labels], float)

    @cached_property
    def pauses(self) -> Array:
        """Milliseconds since the lane's previous query ended. NaN for a lane's first, and where a time is lacking."""
        return self._field("idle")

    @cached_property
    def timed(self) -> Array:
        return np.asarray(self._field("start") != NO_TIME)

    @cached_property
    def failed(self) -> Array:
        return np.asarray(self._field("failed") == YES)

    @cached_property
    def users(self) -> Array:
        """Hashes of their names."""
        return self._field("user")

    @cached_property
    def sources(self) -> Array:
        """Hashes of their names."""
        return self._field("source")

    @cached_property
    def identities(self) -> Array:
        """Equal for queries of one shape with the same values."""
        return pl.DataFrame({"shape": self.shape_numbers, "values": self._field("text")}).hash_rows().to_numpy()

    @cached_property
    def feeds(self) -> Feeds:
        return Feeds(self._segmented.lanes, self._segmented.decoded.labels == INITIAL, self._in_lanes)

    def positions_of(self, indexes: Array | list[int]) -> Array:
        """Of the queries that have these indexes in the log."""
        positions: Array = self._position_by_index[indexes]
        return positions

    def positions_in_turn(self) -> Array:
        """All positions, with the goals in the order of `in_turn`."""
        return np.argsort(self._in_lanes, kind="stable")

    def column(self, name: str, positions: Array | slice = slice(None)) -> pl.Series:
        """A column of the log. One that the log lacks is all null."""
        indexes = self.indexes[positions]
        if name not in self.log.parts.columns:
            return pl.repeat(None, len(indexes), dtype=_TYPES.get(name, pl.String), eager=True).alias(name)
        return self.log.parts.select(name)[name].gather(indexes)

    def queries(self, positions: Array) -> pl.DataFrame:
        """All the log's columns for some queries. A large log's are read from disk, so ask for many at once."""
        return self.log.parts.gather(self.indexes[positions])

    def texts(self, positions: Array) -> tuple[pl.Series, pl.Series]:
        """What these queries ran, with their bound values, and their dialects."""
        queries = self.queries(positions)
        return query_texts(queries), queries["dialect"]

    def reasons(self, positions: Array) -> pl.Series:
        """Why each of these queries got its label."""
        segmented = self._segmented
        ascending, of_query = np.unique(self._in_lanes[positions], return_inverse=True)
        return reasons(segmented.lanes, segmented.decoded, segmented.model, ascending).gather(of_query)

    @cached_property
    def _position_by_index(self) -> Array:
        positions = np.full(len(self.log.parts), -1)
        positions[self.indexes] = np.arange(len(self.indexes))
        return positions

    def _field(self, name: str) -> Array:
        values: Array = self._segmented.lanes.queries[name][self._in_lanes]
        return values


def totals(column: pl.Series, bounds: Array) -> pl.Series:
    """The sum over each span of a column; null if it has no figures at all."""
    if column.null_count() == len(column):
        return column.clear(len(bounds) - 1)
    sums = as_lists(column, bounds).list.sum()
    return sums.round(3) if sums.dtype.is_float() else sums
