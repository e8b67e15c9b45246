"""What is known of every query of one shape: the paper's Table 1, less what differs from query to query."""

from collections.abc import Callable
from enum import IntEnum
from functools import lru_cache
from itertools import chain
from typing import NamedTuple

import msgspec

STAR = "*"
SEVERAL = "\x01"  # no name has it
RANGES = ("<", "<=", ">", ">=")


class Kind(IntEnum):
    READ = 1
    INSERT = 2
    CHANGE = 3  # UPDATE, DELETE, MERGE
    DEFINE = 4
    PROBE = 5  # a look at the schema
    BEGIN = 6
    COMMIT = 7
    ROLLBACK = 8
    SAVEPOINT = 9
    CHATTER = 10  # what drivers send on their own: pings, SET, empty requests
    OTHER = 11


class Namespace(NamedTuple):
    """Where a query's names are looked up. A part is empty if the log lacks it."""

    source: str = ""
    path: str = ""  # schemas, with commas between them

    @classmethod
    def of(cls, source: str | None, schema: str | None) -> "Namespace":
        """From a query's columns. The schema named after its user seldom exists."""
        schemas = (name.strip() for name in (schema or "").lower().split(","))
        return cls((source or "").lower(), ",".join(name for name in schemas if name not in ("$user", "pg_catalog")))

    def joined(self, other: "Namespace") -> "Namespace":
        """What holds for the queries of both."""
        return Namespace(
            *(SEVERAL if one and two and one != two else one or two for one, two in zip(self, other, strict=True))
        )


NOWHERE = Namespace()


class Column(NamedTuple):
    """A column of a stored table. `table` is empty where the text leaves it open."""

    table: str
    name: str
    use: int = 0  # tells apart the uses of tables of one name in a query


class Output(NamedTuple):
    """A column of the answer. It is `columns[0]` itself, or else `function` of `columns`."""

    name: str
    columns: tuple[Column, ...]
    function: str = ""


@lru_cache(maxsize=1 << 14)
def stored(table: str, name: str, use: int) -> Output:
    """A column under its own name. Shapes share these, which are most of what they hold."""
    return Output(name, (Column(table, name, use),))


class Constraint(msgspec.Struct, frozen=True, gc=False, array_like=True, tag=0):
    """A column against the literals in `slot`: several, where it is a list. `=` takes any of them and `<>` none.

    Writing a literal to the column has the operator `set`. Of an expression, `column` is the first that it reads.
    """

    column: Column
    operator: str  # `=`, `<>`, one of RANGES or `set`; or, after any `not `: `like`, `null`, `true` or `other`
    slot: int  # -1 where there is no literal
    pins: bool = False  # every row of the answer has this one value
    # What is compared: the column's name, or an expression such as `u - g`. Empty unless the other side is the literal
    # alone, since only then does the constraint say which values are asked for.
    subject: str = ""
    negative: bool = False  # a minus sign stands apart from the literal


class Junction(msgspec.Struct, frozen=True, gc=False, array_like=True, tag=1):
    """AND or OR. Subqueries and the branches of a UNION look at rows of their own, so they hang from an OR."""

    requires_all: bool
    parts: "tuple[Constraint | Junction, ...]"


Predicate = Constraint | Junction  # each NOT has been pushed down into an operator
NO_FILTER = Junction(True, ())


def junction(requires_all: bool, parts: list[Predicate]) -> Predicate:
    """Join predicates, without empty or needless levels."""
    if len(parts) == 1:
        return parts[0]
    flat: list[Predicate] = []
    for part in parts:
        if isinstance(part, Junction) and (part.requires_all == requires_all or not part.parts):
            flat += part.parts
        else:
            flat.append(part)
    return Junction(requires_all, tuple(flat)) if len(flat) > 1 else flat[0] if flat else NO_FILTER


def constraints_in(predicate: Predicate) -> list[Constraint]:
    if isinstance(predicate, Constraint):
        return [predicate]
    return [constraint for part in predicate.parts for constraint in constraints_in(part)]


class Match(IntEnum):
    """How a conjunct restricts the rows."""

    EQUAL = 1  # it sets a bare column to one value, or to any of a list
    ARRAY = 2  # to any member of one array value
    RANGE = 3
    OTHER = 4


class Conjunct(NamedTuple):
    """One of the terms that AND joins in a WHERE clause. Its part of the predicate is that with its slots."""

    match: Match
    slots: tuple[int, ...]
    listed: bool  # IN or ANY


class Clauses(msgspec.Struct, frozen=True, gc=False, omit_defaults=True):
    """The outermost clauses of a query, which a rewrite takes apart. A set operation has none."""

    where: tuple[Conjunct, ...] = ()
    limit: tuple[int, ...] = ()  # the slots in those clauses
    offset: tuple[int, ...] = ()
    order: tuple[str, ...] | None = None  # the names of the columns in ORDER BY, if there is one
    star: bool = False
    nameable: bool = False  # each column of the answer can be referred to from outside
    plain: bool = False  # but for a LIMIT, each row of the answer is independent of the others
    totals: bool = False  # it aggregates all rows into one
    joins: bool = False
    locks: bool = False


class Shape(msgspec.Struct, frozen=True, gc=False, omit_defaults=True):
    """Its tables have their names as written, until `TableNames.identify` gives them their short ones."""

    text: str
    parsed: bool
    kind: Kind
    leaves_open: bool | None = None  # whether a transaction is open afterwards; None if that does not change
    tables: tuple[str, ...] = ()
    written: tuple[str, ...] = ()
    outputs: tuple[Output, ...] = ()
    predicate: Predicate = NO_FILTER
    joins: tuple[tuple[Column, Column], ...] = ()
    grouped: bool = False
    limited: bool = False
    has_opaque_filter: bool = False  # a condition that is no join, and yet has no `subject`
    groups: tuple[Column, ...] = ()
    operations: tuple[str, ...] = ()
    functions: tuple[str, ...] = ()  # those that stand for a table
    clauses: Clauses | None = None  # None unless it is a single query
    home: Namespace = NOWHERE  # of the queries that have had it

    @property
    def constraints(self) -> list[Constraint]:
        return constraints_in(self.predicate)

    @property
    def columns(self) -> list[Column]:
        """Those that it returns, joins, compares or writes."""
        returned = [column for output in self.outputs for column in output.columns]
        return [*returned, *chain(*self.joins), *[constraint.column for constraint in self.constraints]]

    def renamed(self, rename: Callable[[str], str]) -> "Shape":
        """With other names for its tables."""
        names = {table: name for table in self.tables if (name := rename(table)) != table}
        if not names:
            return self

        def column(own: Column) -> Column:
            return stored(names[own.table], own.name, own.use).columns[0] if own.table in names else own

        def predicate(own: Predicate) -> Predicate:
            if isinstance(own, Junction):
                return Junction(own.requires_all, tuple(map(predicate, own.parts)))
            return msgspec.structs.replace(own, column=column(own.column))

        return msgspec.structs.replace(
            self,
            tables=tuple(dict.fromkeys(names.get(table, table) for table in self.tables)),
            written=tuple(names.get(table, table) for table in self.written),
            outputs=tuple([Output(name, tuple(map(column, own)), function) for name, own, function in self.outputs]),
            predicate=predicate(self.predicate),
            joins=tuple((column(left), column(right)) for left, right in self.joins),
            groups=tuple(map(column, self.groups)),
        )
