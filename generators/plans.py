"""A goal's plan: parts that the client joins, each fetched from one source by one or more requests."""

from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property
from typing import Any, Literal

from generators.tables import Columns, Link, Row, Table

Operator = Literal["=", "IN", "BETWEEN", ">=", "<=", "<"]


@dataclass(frozen=True)
class Condition:
    column: str
    operator: Operator
    values: tuple[Any, ...]

    def accepts(self, value: Any) -> bool:
        if value is None:
            return False
        match self.operator:
            case "=" | "IN":
                return value in self.values
            case "BETWEEN":
                return bool(self.values[0] <= value <= self.values[1])
            case ">=":
                return bool(value >= self.values[0])
            case "<=":
                return bool(value <= self.values[0])
            case "<":
                return bool(value < self.values[0])


Filter = tuple[Condition, ...]


@dataclass(frozen=True)
class Request:
    """One query's conditions, and the rows that the planner expects for them."""

    conditions: Filter
    rows: list[Row]

    def narrowed(self, table: Table, *conditions: Condition) -> "Request":
        rows = self.rows
        for condition in conditions:
            position = table.position[condition.column]
            rows = [row for row in rows if condition.accepts(row[position])]
        return Request(self.conditions + conditions, rows)


def bound_to(table: Table, columns: Columns, values: Row) -> Request:
    """The request that sets each column to its value."""
    conditions = tuple(Condition(column, "=", (value,)) for column, value in zip(columns, values, strict=True))
    return Request(conditions, table.matching(columns, values))


class Access(Enum):
    """How a part's rows are fetched."""

    FETCH = auto()
    UNION = auto()
    TRAVERSAL = auto()
    LOOP = auto()
    BATCH = auto()

    @property
    def needs_parent(self) -> bool:
        return self in (Access.LOOP, Access.BATCH)


@dataclass(frozen=True)
class Walk:
    """A traversal from `seed`, for `depth` steps or, if that is None, until nothing is new."""

    bound: str
    found: str
    seed: Any
    depth: int | None


@dataclass(frozen=True, eq=False)
class Part:
    table: Table
    access: Access
    requests: list[Request]
    restriction: list[Filter]
    """What the target view asks of this source: any one of these. It holds no value taken from an answer."""
    walk: Walk | None = None

    @cached_property
    def rows(self) -> list[Row]:
        return [row for request in self.requests for row in request.rows]

    @property
    def label(self) -> str:
        if len(self.requests) == 1:
            return "Subgoal"
        return "Union" if self.access is Access.UNION else "Recursion"


@dataclass(frozen=True)
class Plan:
    parts: list[Part]
    """Each after its parent."""
    joins: dict[Part, tuple[Part, Link]]
    """The parent of each part but the first, and the link from that parent."""
    columns: dict[Part, Columns]
    arrival: list[Part]
    """The order in which the client asks."""
