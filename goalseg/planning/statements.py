"""What a rewrite must know of a query beyond its `Shape`: its answer's fields, and its top-level conditions."""

import re
from collections.abc import Container, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import NamedTuple

from sqlglot import exp

from goalseg.sql import dialects
from goalseg.sql.catalog import Catalog
from goalseg.sql.shape import STAR, Column, Shape

# A marker stands for the literal of that number. It is all digits, so that it parses wherever a literal does.
_FIRST_MARKER = 7_391_000_000_000
MARKER = re.compile(r"'?\b7391(\d{9})\b'?")
_WHOLE_MARKER = re.compile(r"""(?<![\w'"`.\[])(?:'7391\d{9}'|7391\d{9})(?![\w'"`.\]])""")
WRAPPERS = (exp.Paren, exp.Cast, exp.Date)
_RANGES = (exp.LT, exp.LTE, exp.GT, exp.GTE, exp.Between)
_PLAIN_CLAUSES = {"expressions", "from_", "joins", "where", "order", "limit"}


class Operator(Enum):
    EQUAL = auto()  # to one value, or to any of a list
    ARRAY = auto()  # to any member of one array value
    RANGE = auto()
    OTHER = auto()


class Condition(NamedTuple):
    """One conjunct of the WHERE clause."""

    operator: Operator
    column: Column | None
    literals: tuple[int, ...]
    listed: bool = False
    caps: bool = False  # a range with an upper end alone


class Field(NamedTuple):
    """A column of an answer. A hidden one is bound by the condition of that number, but not asked for."""

    name: str
    column: Column | None  # None if it is computed
    hidden: int | None = None


@dataclass(frozen=True, slots=True)
class Statement:
    """A single query that only reads."""

    fields: tuple[Field, ...] = ()
    conditions: tuple[Condition, ...] = ()
    limit: int | None = None  # the numbers of the literals in those clauses
    offset: int | None = None
    star: bool = False
    nameable: bool = False  # each column of the answer can be referred to from outside
    plain: bool = False  # but for a LIMIT, each row of the answer is independent of the others
    one_row: bool = False
    looks_up: bool = False  # it sets a key, or a reference to one
    locks: bool = False
    ordered: bool = False
    seeks: bool = False  # it is ordered by a column that it compares with a bound

    def bindings(self) -> dict[int, Column]:
        """The columns that are set to given values, by the number of their condition."""
        return {
            number: condition.column
            for number, condition in enumerate(self.conditions)
            if condition.column and condition.operator in (Operator.EQUAL, Operator.ARRAY)
        }


def marker(number: int, *, quoted: bool) -> str:
    return f" '{_FIRST_MARKER + number}' " if quoted else f" {_FIRST_MARKER + number} "


def markers_are_whole(sql: str) -> bool:
    """False if sqlglot took a marker for part of something else, such as a JSON path."""
    return len(_WHOLE_MARKER.findall(sql)) == len(MARKER.findall(sql))


def parse_query(text: str, dialect: str) -> exp.Query | None:
    statements = dialects.parse(text, dialect) or []
    return statements[0] if len(statements) == 1 and isinstance(statements[0], exp.Query) else None


def conjuncts(tree: exp.Expr) -> list[exp.Expr]:
    found, pending = [], [tree.args["where"].this] if tree.args.get("where") else []
    while pending:
        node = pending.pop()
        if isinstance(inner := node.unnest(), exp.And):
            pending += [inner.expression, inner.this]
        else:
            found.append(node)
    return found


def sides(conjunct: exp.Expr) -> tuple[exp.Expr, list[exp.Expr]]:
    """The column of an equality or IN, and what it is compared with."""
    node = conjunct.unnest()
    if isinstance(node, exp.In):
        return node.this, node.expressions
    return (node.this, [node.expression]) if isinstance(node.this, exp.Column) else (node.expression, [node.this])


def read_statement(marked: str, slots: Sequence[int], shape: Shape, dialect: str, catalog: Catalog) -> Statement | None:
    """`marked` is a query with markers for its literals, and `slots` has the slot in `shape` of each."""
    tree = parse_query(marked, dialect)
    if tree is None:
        return None
    fields = _fields(shape, catalog)
    if not isinstance(tree, exp.Select):
        return Statement(fields)
    by_slot = {constraint.slot: catalog.locate(constraint.column, shape.tables) for constraint in shape.constraints}
    conditions = tuple(_condition(node, [by_slot.get(slot) for slot in slots]) for node in conjuncts(tree))
    stars = sum(node.is_star for node in tree.expressions)
    listed = {output.name == STAR for output in shape.outputs}
    summarises = any(node.find(exp.AggFunc, exp.Window, exp.Anonymous) for node in tree.expressions)
    clauses = {name for name, clause in tree.args.items() if clause}
    aggregates = any(isinstance(node.unalias(), exp.AggFunc) for node in tree.expressions)
    pinned = {c.column[:2] for c in conditions if c.column and c.operator is Operator.EQUAL and not c.listed}
    first = shape.tables[0]
    order = {column.name.lower() for column in tree.args["order"].find_all(exp.Column)} if "order" in clauses else ()
    by_key = not tree.args.get("joins") and any(
        key and all((first, name) in pinned for name in key) for key in catalog.keys(first)
    )
    return Statement(
        fields,
        conditions,
        limit=next(iter(_literals(tree.args.get("limit"))), None),
        offset=next(iter(_literals(tree.args.get("offset"))), None),
        star=bool(stars),
        nameable=len(shape.outputs) == len(tree.expressions) and (not stars or (listed == {True} and stars == 1)),
        plain=clauses <= _PLAIN_CLAUSES and not summarises,
        one_row=(by_key and len(shape.tables) == 1) or (aggregates and "group" not in clauses),
        looks_up=any(
            c.column and c.operator is Operator.EQUAL and catalog.identifies(*c.column[:2]) for c in conditions
        ),
        locks="locks" in clauses,
        ordered="order" in clauses,
        seeks=any(c.operator is Operator.RANGE and c.column and c.column.name.lower() in order for c in conditions),
    )


def _fields(shape: Shape, catalog: Catalog) -> tuple[Field, ...]:
    fields: dict[str, Field] = {}
    for output in shape.outputs:
        origin = None if output.function or not output.columns else output.columns[0]
        if origin and output.name == STAR:
            found = [(name, origin._replace(name=name)) for name in catalog.columns(origin.table) if name != STAR]
        else:
            found = [(output.name, origin and catalog.locate(origin, shape.tables))]  # type: ignore[list-item]
        for name, column in found:
            unique = unused(name.lower(), fields)
            fields[unique] = Field(unique, column)
    return tuple(fields.values())


def unused(name: str, taken: Container[str]) -> str:
    """`name`, or else the first of `name_2`, `name_3` and so on that is free."""
    candidate, number = name, 1
    while candidate in taken:
        number += 1
        candidate = f"{name}_{number}"
    return candidate


def _condition(conjunct: exp.Expr, columns: list[Column | None]) -> Condition:
    node, literals = conjunct.unnest(), _literals(conjunct)
    column = columns[literals[0]] if literals else None
    if isinstance(node, _RANGES):
        caps = isinstance(node, exp.LT | exp.LTE) != bool(_literals(node.this))
        return Condition(Operator.RANGE, column, literals, caps=caps)
    if isinstance(node, exp.EQ | exp.In) and literals:
        subject, values = sides(node)
        if isinstance(subject, exp.Column) and values:
            if all(isinstance(_unwrapped(value), exp.Literal) for value in values) and len(values) == len(literals):
                return Condition(Operator.EQUAL, column, literals, isinstance(node, exp.In))
            if isinstance(values[0], exp.Any) and not values[0].find(exp.Query):
                return Condition(Operator.ARRAY, column, literals, listed=True)
    return Condition(Operator.OTHER, column, literals)


def _unwrapped(node: exp.Expr) -> exp.Expr:
    while isinstance(node, WRAPPERS):
        node = node.this
    return node


def _literals(node: exp.Expr | None) -> tuple[int, ...]:
    matches = (MARKER.fullmatch(literal.name) for literal in node.find_all(exp.Literal)) if node else ()
    return tuple(sorted(int(match[1]) for match in matches if match))
