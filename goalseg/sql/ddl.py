"""Reading tables, keys and foreign keys from DDL, as people write it or as `pg_dump --schema-only` does."""

import re
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path

import msgspec
from sqlglot import exp

from goalseg.errors import InputError
from goalseg.files import read_text
from goalseg.sql import dialects
from goalseg.sql.analysis import templates
from goalseg.sql.resolver import identifier_name, table_of
from goalseg.sql.shape import Namespace
from goalseg.sql.tables import dotted, table_name
from goalseg.sql.tokens import PART, last_part, statements_of

_CLIENT_LINE = re.compile(r"(?im)^(?:\\.*|[ \t]*go[ \t]*)$")  # psql's commands and SQL Server's GO
_DEFINITION = re.compile(r" ?(?:create (?:\w+ )*?(?:table|unique index)|alter table)\b")
_CREATE_TABLE = re.compile(r" ?create (?:\w+ )*?table\b")
_MOVE = re.compile(rf" ?(?:use\b ?(?P<source>{PART})|set search_path(?: to\b ?|=)(?P<path>{PART})(?:,.*)?) ?$")
_OTHER_DIALECTS = ("postgres", "mysql", "tsql")


class Table(msgspec.Struct):
    columns: list[str] = []
    keys: list[list[str]] = []  # the primary key first
    references: list[tuple[list[str], str, list[str]]] = []  # columns, the table they refer to, and its columns

    def add(self, other: "Table") -> None:
        self.columns += [column for column in other.columns if column not in self.columns]
        self.keys += [key for key in other.keys if key not in self.keys]
        self.references += [reference for reference in other.references if reference not in self.references]


Schema = dict[str, Table]  # by name, with the source and the schema where the DDL gives them


def read_schema(path: str | Path, dialect: str, source: str = "") -> Schema:
    return parse_schema(read_ddl(path), dialect, path, source)


def read_ddl(path: str | Path) -> str:
    """A run reads it for its secrets and for its keys, but a pipe gives its text only once."""
    return _piped(Path(path), Path(path).stat().st_ino) if Path(path).is_fifo() else read_text(path, "the schema")


@lru_cache(maxsize=64)
def _piped(path: Path, _inode: int) -> str:
    return read_text(path, "the schema")


def parse_schema(ddl: str, dialect: str, file: object = "schema", source: str = "") -> Schema:
    """Read DDL in the log's dialect or, failing that, in a common one. Other statements are passed over."""
    problem = "no CREATE TABLE statement"
    for candidate in dict.fromkeys((dialect, *_OTHER_DIALECTS)):
        _, template = templates([_CLIENT_LINE.sub(";", ddl.replace("\xa0", " "))], candidate)[0]
        schema: Schema = {}
        namespace = Namespace.of(source, None)
        for text in statements_of(template):
            if (moved := _MOVE.match(text)) and moved.lastgroup and not (source and moved["source"]):
                namespace = namespace._replace(**{moved.lastgroup: last_part(moved[moved.lastgroup]).lower()})
            elif _DEFINITION.match(text) and (statements := dialects.parse(text, candidate)):
                _define(statements[0], schema, candidate, namespace)
            elif _CREATE_TABLE.match(text):
                problem = f"cannot parse {text.split('(')[0].strip()[:80]!r}"
                break
        else:
            if any(table.columns for table in schema.values()):
                return schema
    raise InputError(problem, file)


def _define(statement: exp.Expr, schema: Schema, dialect: str, namespace: Namespace) -> None:
    def name(node: exp.Expr) -> str:
        return identifier_name(node.find(exp.Identifier) or node, dialects.dialect_named(dialect))

    def names(nodes: list[exp.Expr]) -> list[str]:
        return [name(node) for node in nodes]

    def in_full(node: exp.Table) -> str:
        return dotted(*table_name(table_of(node, dialects.dialect_named(dialect))).within(namespace))

    subject = statement.find(exp.Table)
    if subject is None or not isinstance(statement, exp.Create | exp.Alter):
        return
    table = schema.setdefault(in_full(subject), Table())
    for node, column in _parts(statement):
        own = [name(column.this)] if column else []
        if isinstance(node, exp.ColumnDef) and not column:
            table.columns.append(name(node.this))
        elif isinstance(node, exp.PrimaryKey | exp.PrimaryKeyColumnConstraint):
            table.keys.insert(0, names(node.expressions) or own)
        elif isinstance(node, exp.UniqueColumnConstraint):
            table.keys.append(names(node.this.expressions) if node.this else own)
        elif isinstance(node, exp.IndexParameters) and statement.args.get("unique") and not node.args.get("where"):
            table.keys.append(names(node.args.get("columns") or []))
        elif isinstance(node, exp.Reference) and (parent := node.find(exp.Table)):
            columns = names(node.parent.expressions) if isinstance(node.parent, exp.ForeignKey) else own
            table.references.append((columns, in_full(parent), names(node.this.expressions)))
    table.keys = [key for key in table.keys if key]


def _parts(statement: exp.Expr) -> Iterator[tuple[exp.Expr, exp.Expr | None]]:
    """Each node in the order written, with the column definition that it is part of."""
    for node in statement.walk(bfs=False):
        yield node, node.find_ancestor(exp.ColumnDef)
