"""Blocks, the nodes of a plan: queries that play one part together. Links are its edges."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property
from itertools import pairwise, product
from operator import eq
from typing import NamedTuple

from goalseg.planning.queries import GoalQuery, Row, groups_by
from goalseg.planning.statements import Field, Statement, unused
from goalseg.sql.shape import Column, Match, Namespace


class Role(StrEnum):
    SINGLE = "single"
    UNION = "union"
    LOOP = "loop"
    TRAVERSAL = "traversal"
    PAGES = "pages"
    REPLACED = "replaced"  # by a retry or a refinement
    WRITE = "write"
    UNREADABLE = "unreadable"
    ASIDE = "aside"  # transaction control, settings and looks at the schema


class Walk(NamedTuple):
    """A traversal binds one condition to the values of the field `found`."""

    condition: int
    found: Field
    depth: int | None  # None: until nothing is new
    regular: bool  # it reached exactly what that depth gives
    seen: bool


class Link(NamedTuple):
    """Fields of two blocks that hold one key. With `conditions`, the child binds the parent's values there.

    One without fields leads to a loop whose key cannot be named.
    """

    parent: "Block"
    near: tuple[Field, ...]
    child: "Block"
    far: tuple[Field, ...]
    conditions: tuple[int, ...] = ()
    seen: bool = False  # in the answers; otherwise inferred from the SQL
    complete: bool = False  # the child binds every value of the parent, and no other
    guessed: bool = False  # too weak to join on
    doubt: str | None = None  # why a join on this key might lose rows that the client had
    anonymous: bool = False  # the parent is but one of several that fit

    @property
    def flows(self) -> bool:
        """Whether values pass from the parent to the child."""
        return bool(self.conditions) or not self.near

    @property
    def replaces_values(self) -> bool:
        """Whether the join alone picks what the child bound. As many turns as rows do not prove that."""
        parent = self.parent
        whole = parent.statement.one_row or not any(query.cut_short for query in parent.queries)
        return self.complete and self.seen and whole

    @property
    def rereads(self) -> bool:
        """Whether both ends are the same columns of the same table."""
        near, far = ([field.column and field.column[:2] for field in fields] for fields in (self.near, self.far))
        return self.parent.first.origin == self.child.first.origin and near == far

    @property
    def parent_table(self) -> str | None:
        """Of the parent's tables, the one that has the key."""
        if self.anonymous:
            return None
        column = self.near[0].column if self.near else None
        return column.table if column and column.table in self.parent.first.shape.tables else self.parent.table

    @property
    def key(self) -> str | None:
        pairs = zip(self.near, self.far, strict=True)
        return " and ".join(f"{spell(near)} = {spell(far)}" for near, far in pairs) or None


@dataclass(eq=False)
class Block:
    role: Role
    queries: list[GoalQuery]
    feeds: Sequence[Link] = ()  # where its bound values may have come from, likeliest first
    walk: Walk | None = None

    @property
    def first(self) -> GoalQuery:
        return self.queries[0]

    @property
    def statement(self) -> Statement:
        return self.first.statement

    @property
    def reads(self) -> bool:
        """Whether its answers count towards the goal's."""
        return self.role not in (Role.REPLACED, Role.WRITE, Role.UNREADABLE, Role.ASIDE)

    @property
    def table(self) -> str:
        return self.first.table

    @property
    def feed(self) -> Link | None:
        return self.feeds[0] if self.feeds else None

    @property
    def seen(self) -> bool:
        """Whether the log has its answers."""
        return self.rows is not None

    @cached_property
    def distinct(self) -> list[GoalQuery]:
        return [same[0] for same in groups_by(self.queries, lambda query: query.request)]

    @cached_property
    def forms(self) -> set[tuple[Namespace, str]]:
        return {query.form for query in self.queries}

    @cached_property
    def varying(self) -> tuple[int, ...]:
        """The conditions in which its queries differ. It is empty if they differ elsewhere too."""
        if len(self.distinct) == 1 or len(self.forms) > 1 or len({query.other_values for query in self.distinct}) > 1:
            return ()
        return tuple(
            number
            for number in range(len(self.statement.conditions))
            if len({query.identities(number) for query in self.distinct}) > 1
        )

    @cached_property
    def bindings(self) -> dict[int, Column]:
        """The conditions that set a column to given values in every query."""
        if len(self.forms) > 1:
            return {}
        bound = [query.statement.bindings() for query in self.distinct]
        return {number: column for number, column in bound[0].items() if all(number in other for other in bound)}

    @property
    def keyed(self) -> bool:
        """Whether its queries differ only in the values that they set columns to."""
        return bool(self.varying) and all(number in self.bindings for number in self.varying)

    @property
    def key(self) -> str | None:
        """The columns in which its queries differ."""
        return self.columns_in(self.varying)

    @cached_property
    def slides(self) -> bool:
        """Whether its queries differ only in ranges whose two ends move together."""
        conditions = self.statement.conditions
        if not self.varying or any(conditions[number].match is not Match.RANGE for number in self.varying):
            return False
        ranges = [
            [[end for number in same for end in query.identities(number)] for query in self.distinct]
            for same in groups_by(self.varying, lambda number: conditions[number].column)
        ]
        moves = (move for ends in ranges for move in pairwise(ends))
        return all(len(old) > 1 and len(set(map(eq, old, new))) == 1 for old, new in moves)

    @property
    def poolable(self) -> bool:
        """Whether one query for all its values returns what the queries for each did."""
        is_limit_idle = self.statement.one_row and self.first.limit not in (None, "0")
        return self.statement.clauses.plain and (not self.first.shape.limited or is_limit_idle)

    @property
    def listable(self) -> bool:
        """Whether a list of all its values takes the place of its queries."""
        conditions = self.statement.conditions
        return self.keyed and self.poolable and all(conditions[number].match is Match.EQUAL for number in self.varying)

    @property
    def has_one_key_a_turn(self) -> bool:
        conditions = [query.statement.conditions[number] for query in self.distinct for number in self.varying]
        return self.keyed and all(own.match is Match.EQUAL and len(own.literals) == 1 for own in conditions)

    @property
    def is_sample(self) -> bool:
        """Whether a LIMIT without an order leaves open which rows it returns."""
        return self.first.shape.limited and self.statement.clauses.order is None and not self.statement.one_row

    @cached_property
    def fields(self) -> list[Field]:
        """Those of its answer, and then the hidden ones."""
        fields = list(self.statement.fields)
        origin = (
            self.first.shape.outputs[0].columns[0]
            if self.statement.clauses.star and self.statement.clauses.nameable
            else None
        )
        if origin and self.columns:
            fields = [Field(name.lower(), origin._replace(name=name.lower())) for name in self.columns]
        for number, column in self.bindings.items():
            if all(field.column != column for field in fields):
                fields.append(Field(unused(column.name.lower(), {field.name for field in fields}), column, number))
        return fields

    @property
    def columns(self) -> list[str]:
        return next((query.columns for query in self.queries if query.columns), [])

    @cached_property
    def outputs(self) -> list[Field]:
        return [field for field in self.fields if field.hidden is None]

    def field_of(self, condition: int) -> Field:
        return self._by_column[self.bindings[condition]]

    @cached_property
    def _by_column(self) -> dict[Column | None, Field]:
        return {field.column: field for field in reversed(self.fields)}

    @cached_property
    def rows(self) -> list[Row] | None:
        """Its pooled answers, with the hidden fields that have one value."""
        rows: list[Row] = []
        for query in self.distinct:
            if query.rows is None:
                return None
            bound = {field.name: query.digests(field.hidden) for field in self.fields if field.hidden is not None}
            hidden = {name: values[0] for name, values in bound.items() if len(values) == 1}
            rows += [hidden | row for row in query.rows]
        return rows

    @property
    def one_row(self) -> bool:
        if len(self.distinct) > 1:
            return False
        if self.first.row_count is not None:
            return self.first.row_count <= 1
        return self.statement.one_row or self.first.limit == "1"

    def bound(self, conditions: Iterable[int]) -> set[tuple[int | None, ...]]:
        """The combinations of values that its queries set these conditions to."""
        conditions = tuple(conditions)
        return {values for query in self.distinct for values in product(*(query.digests(n) for n in conditions))}

    def answered(self, fields: Iterable[Field]) -> set[tuple[int | None, ...]]:
        names = [field.name for field in fields]
        combinations = (tuple(row.get(name) for name in names) for row in self.rows or ())
        return {values for values in combinations if None not in values}

    def columns_in(self, conditions: Iterable[int]) -> str | None:
        columns = (self.statement.conditions[number].column for number in conditions)
        return ", ".join(dict.fromkeys(f"{column.table}.{column.name}" for column in columns if column)) or None


def spell(field: Field) -> str:
    return f"{field.column.table}.{field.column.name}" if field.column else field.name
