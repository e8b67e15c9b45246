"""A query's `Shape` as a rewrite needs it: its answer's fields, and its conditions on its own literals."""

import re
from collections import defaultdict
from collections.abc import Container, Sequence
from typing import NamedTuple

from sqlglot import exp

from goalseg.sql import dialects
from goalseg.sql.catalog import Catalog
from goalseg.sql.shape import STAR, Clauses, Column, Match, Shape

# A marker stands for the literal of that number. It is all digits, so that it parses wherever a literal does.
_FIRST_MARKER = 7_391_000_000_000
MARKER = re.compile(r"'?\b7391(\d{9})\b'?")
_WHOLE_MARKER = re.compile(r"""(?<![\w'"`.\[])(?:'7391\d{9}'|7391\d{9})(?![\w'"`.\]])""")


class Condition(NamedTuple):
    """A `Conjunct` of one query, with the numbers of its literals."""

    match: Match
    column: Column | None
    literals: tuple[int, ...]
    listed: bool = False
    caps: bool = False  # a range with an upper end alone


class Field(NamedTuple):
    """A column of an answer. A hidden one is bound by the condition of that number, but not asked for."""

    name: str
    column: Column | None  # None if it is computed
    hidden: int | None = None


class Statement(NamedTuple):
    """A single query that only reads."""

    fields: tuple[Field, ...] = ()
    conditions: tuple[Condition, ...] = ()
    clauses: Clauses = Clauses()
    limit: int | None = None  # the numbers of the literals in those clauses
    offset: int | None = None
    one_row: bool = False
    looks_up: bool = False  # it sets a key, or a reference to one
    seeks: bool = False  # it is ordered by a column that it compares with a bound

    def bindings(self) -> dict[int, Column]:
        """The columns that are set to given values, by the number of their condition."""
        return {
            number: condition.column
            for number, condition in enumerate(self.conditions)
            if condition.column and condition.match in (Match.EQUAL, Match.ARRAY)
        }


def marker(number: int, *, quoted: bool) -> str:
    return f" '{_FIRST_MARKER + number}' " if quoted else f" {_FIRST_MARKER + number} "


def markers_are_whole(sql: str) -> bool:
    """False if sqlglot took a marker for part of something else, such as a JSON path."""
    return len(_WHOLE_MARKER.findall(sql)) == len(MARKER.findall(sql))


def parse_query(text: str, dialect: str) -> exp.Query | None:
    statements = dialects.parse(text, dialect) or []
    return statements[0] if len(statements) == 1 and isinstance(statements[0], exp.Query) else None


def read_statement(shape: Shape, slots: Sequence[int], constants: Container[int], catalog: Catalog) -> Statement | None:
    """`slots` has the slot of each literal. `constants` are the numbers of those that are NULL, TRUE or FALSE."""
    clauses = shape.clauses
    if clauses is None:
        return None
    by_slot = {constraint.slot: constraint for constraint in shape.constraints}
    numbers = defaultdict(list)
    for number, slot in enumerate(slots):
        numbers[slot].append(number)

    def values_in(own: Sequence[int]) -> tuple[int, ...]:
        return tuple(sorted(number for slot in own for number in numbers[slot] if number not in constants))

    def condition(match: Match, own: Sequence[int], listed: bool) -> Condition:
        literals = values_in(own)
        constraint = by_slot.get(slots[literals[0]]) if literals else None
        column = catalog.locate(constraint.column, shape.tables) if constraint else None
        if match is Match.RANGE:
            return Condition(match, column, literals, caps=constraint is not None and "<" in constraint.operator)
        is_whole = literals and (match is Match.ARRAY or len(literals) == sum(len(numbers[slot]) for slot in own))
        return Condition(match, column, literals, listed) if is_whole else Condition(Match.OTHER, column, literals)

    conditions = tuple(condition(*conjunct) for conjunct in clauses.where)
    equal = [(c.column[:2], c.listed) for c in conditions if c.column and c.match is Match.EQUAL]
    ranged = {c.column.name.lower() for c in conditions if c.column and c.match is Match.RANGE}
    table, *others = shape.tables
    by_key = any(key and all(((table, name), False) in equal for name in key) for key in catalog.keys(table))
    return Statement(
        _fields(shape, catalog),
        conditions,
        clauses,
        limit=next(iter(values_in(clauses.limit)), None),
        offset=next(iter(values_in(clauses.offset)), None),
        one_row=clauses.totals or (by_key and not others and not clauses.joins),
        looks_up=any(catalog.identifies(*name) for name, _ in equal),
        seeks=not ranged.isdisjoint(clauses.order or ()),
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
