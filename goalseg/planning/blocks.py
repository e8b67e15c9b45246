"""Blocks, the nodes of a plan: queries that play one part together. Links are its edges."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import StrEnum
from functools import cached_property
from itertools import product
from typing import NamedTuple

from goalseg.planning.queries import Query, Row, digests_of
from goalseg.planning.statements import Condition, Field, Operator, Statement, unused
from goalseg.sql.shape import Column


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
        near, far = ([known.column and known.column[:2] for known in fields] for fields in (self.near, self.far))
        return self.parent.first.source == self.child.first.source and near == far

    @property
    def key(self) -> str | None:
        pairs = zip(self.near, self.far, strict=True)
        return " and ".join(f"{spell(near)} = {spell(far)}" for near, far in pairs) or None


@dataclass(eq=False)
class Block:
    role: Role
    queries: list[Query]
    feeds: list[Link] = field(default_factory=list)  # where its bound values may have come from, likeliest first
    walk: Walk | None = None

    @property
    def first(self) -> Query:
        return self.queries[0]

    @property
    def statement(self) -> Statement:
        return self.first.statement or Statement()

    @property
    def reads(self) -> bool:
        """Whether its answers count towards the goal's."""
        return self.role not in (Role.REPLACED, Role.WRITE, Role.UNREADABLE, Role.ASIDE)

    @property
    def table(self) -> str:
        shape = self.first.shape
        return next(iter(shape.written or shape.tables), "")

    @cached_property
    def distinct(self) -> list[Query]:
        firsts: dict[object, Query] = {}
        for query in self.queries:
            firsts.setdefault(query.request, query)
        return list(firsts.values())

    @cached_property
    def forms(self) -> set[tuple[str, str]]:
        return {query.form for query in self.queries}

    @cached_property
    def uniform(self) -> bool:
        """Whether its queries are of one shape and source."""
        return len({(query.source, query.shape.text, len(_conditions_of(query))) for query in self.distinct}) == 1

    @cached_property
    def varying(self) -> tuple[int, ...] | None:
        """The conditions in which its queries differ; None if they differ elsewhere too."""
        if len(self.distinct) == 1:
            return ()
        if not self.uniform or len({_outside_conditions(query) for query in self.distinct}) > 1:
            return None
        return tuple(
            number
            for number in range(len(self.statement.conditions))
            if len({identities(query, number) for query in self.distinct}) > 1
        )

    @cached_property
    def bindings(self) -> dict[int, Column]:
        """The conditions that set a column to given values in every query."""
        if not self.uniform:
            return {}
        bound = [(query.statement or Statement()).bindings() for query in self.distinct]
        return {number: column for number, column in bound[0].items() if all(number in other for other in bound)}

    @property
    def keyed(self) -> bool:
        """Whether its queries differ only in the values that they set columns to."""
        return bool(self.varying) and all(number in self.bindings for number in self.varying or ())

    @property
    def poolable(self) -> bool:
        """Whether one query for all its values returns what the queries for each did."""
        return self.statement.plain and (not self.first.shape.limited or self._limit_is_idle())

    @property
    def is_sample(self) -> bool:
        """Whether a LIMIT without an order leaves open which rows it returns."""
        return self.first.shape.limited and not self.statement.ordered and not self.statement.one_row

    @cached_property
    def fields(self) -> list[Field]:
        """Those of its answer, and then the hidden ones."""
        fields = list(self.statement.fields)
        origin = self.first.shape.outputs[0].columns[0] if self.statement.star and self.statement.nameable else None
        if origin and self.columns:
            fields = [Field(name.lower(), origin._replace(name=name.lower())) for name in self.columns]
        for number, column in self.bindings.items():
            if all(known.column != column for known in fields):
                fields.append(Field(unused(column.name.lower(), {known.name for known in fields}), column, number))
        return fields

    @property
    def columns(self) -> list[str]:
        return next((query.columns for query in self.queries if query.columns), [])

    @cached_property
    def outputs(self) -> list[Field]:
        return [known for known in self.fields if known.hidden is None]

    def field_of(self, condition: int) -> Field:
        return self._by_column[self.bindings[condition]]

    @cached_property
    def _by_column(self) -> dict[Column | None, Field]:
        return {known.column: known for known in reversed(self.fields)}

    @cached_property
    def rows(self) -> list[Row] | None:
        """Its pooled answers, with the hidden fields that have one value."""
        rows: list[Row] = []
        for query in self.distinct:
            if query.rows is None:
                return None
            bound = {known.name: digests(query, known.hidden) for known in self.fields if known.hidden is not None}
            hidden = {name: values[0] for name, values in bound.items() if len(values) == 1}
            rows += [hidden | row for row in query.rows]
        return rows

    @property
    def one_row(self) -> bool:
        query, limit = self.first, self.statement.limit
        if len(self.distinct) > 1:
            return False
        if query.row_count is not None:
            return query.row_count <= 1
        return self.statement.one_row or (limit is not None and _is_number(query, limit, 1))

    def bound(self, conditions: Iterable[int]) -> set[tuple[int | None, ...]]:
        """The combinations of values that its queries set these conditions to."""
        conditions = tuple(conditions)
        return {values for query in self.distinct for values in product(*(digests(query, n) for n in conditions))}

    def answered(self, fields: Iterable[Field]) -> set[tuple[int | None, ...]]:
        names = [known.name for known in fields]
        combinations = (tuple(row.get(name) for name in names) for row in self.rows or ())
        return {values for values in combinations if None not in values}

    def _limit_is_idle(self) -> bool:
        limit = self.statement.limit
        return self.statement.one_row and limit is not None and not _is_number(self.first, limit, 0)


def spell(known: Field) -> str:
    return f"{known.column.table}.{known.column.name}" if known.column else known.name


def identities(query: Query, condition: int) -> tuple[str, ...]:
    found: list[str] = []
    for number in _conditions_of(query)[condition].literals:
        literal = query.literals[number]
        found += literal.members.texts.to_list() if literal.members else [literal.identity]
    return tuple(found)


def digests(query: Query, condition: int) -> list[int]:
    own = _conditions_of(query)[condition]
    literals = [query.literals[number] for number in own.literals]
    if own.operator is Operator.ARRAY and len(literals) == 1 and literals[0].text.startswith("'{"):
        return digests_of(literals[0].text[2:-2].split(","))
    found: list[int] = []
    for literal in literals:
        found += literal.members.digests.tolist() if literal.members else [literal.digest]
    return found


def _conditions_of(query: Query) -> tuple[Condition, ...]:
    return query.statement.conditions if query.statement else ()


def _outside_conditions(query: Query) -> tuple[str, ...]:
    inside = {number for condition in _conditions_of(query) for number in condition.literals}
    return tuple(value for number, value in enumerate(query.values) if number not in inside)


def _is_number(query: Query, literal: int, value: int) -> bool:
    return query.literals[literal].text.strip("'") == str(value)
