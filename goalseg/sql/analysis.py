"""From a query's text to its `Shape`. sqlglot sees each shape once, with slot numbers in place of the literals."""

import re
from collections.abc import Sequence

import numpy as np
from sqlglot import exp

from goalseg.sql import dialects
from goalseg.sql.resolver import Resolver
from goalseg.sql.scanner import MARK, STRING, scan
from goalseg.sql.shape import Kind, Shape
from goalseg.sql.tables import dotted
from goalseg.sql.texts import pack
from goalseg.sql.tokens import NAME, last_part, statements_of

# Past these a shape is compared by its tokens alone. Lists are collapsed by then, so real queries are far below.
MAX_SHAPE_LENGTH = 200_000
MAX_NESTING = 100

_KIND_BY_WORD = {
    word: kind
    for kind, words in {
        Kind.READ: "select with table values from fetch declare",
        Kind.INSERT: "insert replace copy load upsert",
        Kind.CHANGE: "update delete merge truncate",
        Kind.DEFINE: "create alter drop rename grant revoke comment",
        Kind.PROBE: "show describe desc pragma",
        Kind.BEGIN: "begin start",
        Kind.COMMIT: "commit end",
        Kind.ROLLBACK: "rollback abort",
        Kind.SAVEPOINT: "savepoint release",
        Kind.CHATTER: "set reset use discard deallocate listen unlisten",
    }.items()
    for word in words.split()
}
_BEGIN = re.compile(
    r"(?:begin(?: (?:tran|work|isolation|read|not defer|defer|immediate|exclusive)[\w ,]*)?|start tran.*)$"
)
_END = re.compile(r"(?:commit|end|abort|rollback)(?: (?:work|tran|transaction)| and no chain)?$|prepare transaction")
_CONTROL = re.compile(
    rf"{_BEGIN.pattern}|{_END.pattern}|(?:savepoint|release|rollback to|close|discard|deallocate|reset)\b[^;]*$"
)
_SETTING_SHOWN = re.compile(
    r"show (?!(?:full )?(?:tables?|columns|fields|create|databases|schemas|index|keys|views)\b)"
)
# SQL Server's drivers prepare and free statements through procedures. A trace puts variables around the call.
_HOUSEKEEPING = re.compile(
    r"(?:declare@p\d+ [^;]*?)?\bexec sp_(?:(?:cursor)?(?:un)?prepare|cursorclose|cursorfetch)\b[^;]*$"
)
_CATALOG = re.compile(
    r"\b(?:information_schema|pg_catalog|sqlite_master|sqlite_schema)\W{1,3}\w+\b(?!\()|\bsqlite_master\b"
)
_QUERY_WRAPPER = re.compile(r"^(?:declare[^;]*?\bcursor\b[\w ]*?\bfor\b|explain\b(?: analyze| verbose|\([\w ,]*\))*)")
_FIRST_WORD = re.compile(r"[a-z]+")
_NAMED_TABLE = re.compile(rf"\b(?:from|join|into|update|describe|table)\b ?({NAME})")
_PARENTHESIS = re.compile(r"[()]")


def analyse(queries: Sequence[str], dialect: str) -> list[Shape]:
    """Analyse one example of each shape.

    >>> analyse(["SELECT c.name FROM customer c WHERE c.id = 7"], "postgres")[0].predicate.column
    Column(table='customer', name='id', use=0)
    """
    return [describe(text, template, dialect) for text, template in templates(queries, dialect)]


def templates(queries: Sequence[str], dialect: str) -> list[tuple[str, str]]:
    """Give each query's shape with `?` in its slots, and the same as SQL whose literals are the slots' numbers."""
    scanned = scan(pack(queries), np.full(len(queries), dialects.style(dialect)), keep_shapes=True)
    slots, kinds, offsets = (
        scanned.literals["slot"].tolist(),
        scanned.literals["kind"].tolist(),
        scanned.offsets.tolist(),
    )
    results = []
    for index in range(len(queries)):
        text = scanned.shapes.text(index)
        first, *rest = text.split(MARK)
        strings = {slots[at] for at in range(offsets[index], offsets[index + 1]) if kinds[at] == STRING}
        numbered = (f" '{slot}' {part}" if slot in strings else f" {slot} {part}" for slot, part in enumerate(rest))
        results.append((text.replace(MARK, "?"), first + "".join(numbered)))
    return results


def describe(text: str, template: str, dialect: str) -> Shape:
    """Analyse a shape given as `templates` gives it."""
    parts = statements_of(text)
    leaves_open = _leaves_open(parts)
    kind = _kind(parts)
    if _HOUSEKEEPING.match(text):
        return Shape(text, True, Kind.CHATTER, leaves_open)
    if not parts or all(_CONTROL.match(part) for part in parts):
        return Shape(text, True, kind, leaves_open)
    statements = dialects.parse(_QUERY_WRAPPER.sub("", template), dialect) if _within_limits(text) else None
    resolver = Resolver(dialects.dialect_named(dialect))
    if not statements or not resolver.read(statements):
        return Shape(
            text,
            False,
            kind,
            leaves_open,
            tuple(dict.fromkeys(dotted(last_part(name)) for name in _NAMED_TABLE.findall(text))),
        )
    if kind == Kind.READ:
        kind = _kind_of_read(text, statements, resolver)
    return resolver.shape(text, kind, leaves_open, statements)


def _within_limits(text: str) -> bool:
    if len(text) > MAX_SHAPE_LENGTH:
        return False
    if text.count("(") <= MAX_NESTING:
        return True
    steps = [1 if parenthesis == "(" else -1 for parenthesis in _PARENTHESIS.findall(text)]
    return bool(np.cumsum(steps).max() <= MAX_NESTING)


def _leaves_open(parts: list[str]) -> bool | None:
    for part in reversed(parts):
        if _BEGIN.match(part):
            return True
        # After other statements, a bare END closes a block of code.
        if _END.match(part) and (part != "end" or len(parts) == 1 or _BEGIN.match(parts[0])):
            return False
    return None


def _kind(parts: list[str]) -> Kind:
    """A request of several statements has the kind of the first one that does work."""
    kinds = [_kind_of_statement(part) for part in parts] or [Kind.CHATTER]
    working = (kind for kind in kinds if kind <= Kind.PROBE or kind == Kind.OTHER)
    return next(working, min(kinds))


def _kind_of_statement(part: str) -> Kind:
    word = _FIRST_WORD.search(part)
    kind = _KIND_BY_WORD.get(word.group(), Kind.OTHER) if word else Kind.OTHER
    if kind == Kind.ROLLBACK and not _END.match(part):
        return Kind.SAVEPOINT
    if kind == Kind.BEGIN and not _BEGIN.match(part):
        return Kind.OTHER
    return Kind.CHATTER if kind == Kind.PROBE and _SETTING_SHOWN.match(part) else kind


def _kind_of_read(text: str, statements: list[exp.Expr], resolver: Resolver) -> Kind:
    if resolver.written:
        return Kind.INSERT if isinstance(statements[-1], exp.Insert | exp.Select) else Kind.CHANGE
    if not resolver.tables:
        calls_nothing = not any(isinstance(node, exp.Anonymous | exp.Command) for node in statements[0].walk())
        return Kind.CHATTER if calls_nothing and text.startswith("select") and " from" not in text else Kind.READ
    return Kind.PROBE if _CATALOG.search(text) else Kind.READ
