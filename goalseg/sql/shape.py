"""What is known of every query of one shape: the paper's Table 1, less what differs from query to query."""

from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

STAR = "*"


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


class Column(NamedTuple):
    """A column of a stored table. `table` is empty where the text leaves it open."""

    table: str
    name: str
    use: int = 0  # tells apart the uses of one table in a query


class Output(NamedTuple):
    """A column of the answer. It is `columns[0]` itself, or else `function` of `columns`."""

    name: str
    columns: tuple[Column, ...]
    function: str = ""


class Constraint(NamedTuple):
    """A column compared with the literal in `slot`. Writing it to the column has the operator `set`."""

    column: Column
    operator: str  # `=` (IN too), `<>`, `<`, `<=`, `>`, `>=`, `like`, `null`, `set` or `other`, after any `not `
    slot: int  # -1 where there is no literal
    pins: bool = False  # every row of the answer has this one value


@dataclass(frozen=True, slots=True)
class Shape:
    text: str
    parsed: bool
    kind: Kind
    leaves_open: bool | None = None  # whether a transaction is open afterwards; None if that does not change
    tables: tuple[str, ...] = ()
    written: tuple[str, ...] = ()
    outputs: tuple[Output, ...] = ()
    constraints: tuple[Constraint, ...] = ()
    joins: tuple[tuple[Column, Column], ...] = ()
    grouped: bool = False
    limited: bool = False
