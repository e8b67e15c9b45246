"""The sources of a database, loaded: in DuckDB to answer queries, and in memory for the planner to search."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import duckdb

from generators.description import Database, Source
from goalseg.errors import InputError

Row = tuple[Any, ...]
Columns = tuple[str, ...]


class Table:
    """One source with its rows, which are in key order."""

    def __init__(self, source: Source, connection: duckdb.DuckDBPyConnection) -> None:
        self.source = source
        self.name = source.name
        self.key = tuple(source.key.split())
        self.binds = tuple(source.binds.split())
        self.references = {tuple(columns.split()): owner for columns, owner in source.references.items()}
        self.rows: list[Row] = connection.execute(f"FROM {self.name}").fetchall()
        self.types = {column[0]: str(column[1]) for column in connection.description}
        self.columns = tuple(self.types)
        self.position = {column: index for index, column in enumerate(self.columns)}
        self.links: list[Link] = []
        self.domains = {column: f"{self.name}.{column}" for column in self.columns}
        """Columns that foreign keys make one attribute have one domain."""
        self._groups: dict[Columns, dict[Row, list[Row]]] = {}

    def values(self, row: Row, columns: Columns) -> Row:
        return tuple(row[self.position[column]] for column in columns)

    def distinct(self, rows: Iterable[Row], columns: Columns) -> list[Row]:
        """The values of `columns` in order of appearance, without nulls, since those match nothing."""
        return [values for values in dict.fromkeys(self.values(row, columns) for row in rows) if None not in values]

    def matching(self, columns: Columns, values: Row) -> list[Row]:
        if columns not in self._groups:
            groups = self._groups[columns] = defaultdict(list)
            for row in self.rows:
                groups[self.values(row, columns)].append(row)
        return [] if None in values else self._groups[columns].get(values, [])


@dataclass(frozen=True)
class Link:
    """A lossless join from the columns `near` of one table to the columns `far` of `table`."""

    near: Columns
    table: Table
    far: Columns


def open_sources(database: Database, folder: Path | None) -> duckdb.DuckDBPyConnection:
    """A private in-memory DuckDB with one table for each source."""
    # One thread keeps the order of an answer's rows the same from run to run.
    connection = duckdb.connect(config={"threads": 1})
    connection.execute("CREATE SCHEMA raw")
    try:
        database.load(connection, folder)
        for source in database.sources:
            if not _cut(source, connection):
                raise InputError(f"no rows for {source.name}", folder)
    except duckdb.Error as error:
        raise InputError(f"cannot load the rows: {str(error).splitlines()[0]}", folder) from error
    connection.execute("DROP SCHEMA raw CASCADE")
    return connection


def read_tables(database: Database, connection: duckdb.DuckDBPyConnection) -> list[Table]:
    """Read every source and link those that share a key."""
    tables = {source.name: Table(source, connection) for source in database.sources}
    holders = {table.name: [(table, table.key)] for table in tables.values()}
    for table in tables.values():
        for columns, name in table.references.items():
            owner = tables[name]
            holders[name].append((table, columns))
            table.domains.update(zip(columns, (owner.domains[column] for column in owner.key), strict=True))
    for group in holders.values():
        for table, near in group:
            # The paper's Eq. 3: the shared columns determine one of the two sides.
            table.links += [
                Link(near, other, far)
                for other, far in group
                if other is not table and (near == table.key or far == other.key)
            ]
    for table in tables.values():
        table.links = list(dict.fromkeys(table.links))
    return list(tables.values())


def schema_of(tables: Sequence[Table]) -> str:
    """Plain CREATE TABLE statements with primary and foreign keys."""
    keys = {table.name: ", ".join(table.key) for table in tables}
    statements = []
    for table in tables:
        lines = [f"{column} {kind}" for column, kind in table.types.items()]
        lines.append(f"PRIMARY KEY ({keys[table.name]})")
        lines += [
            f"FOREIGN KEY ({', '.join(columns)}) REFERENCES {owner} ({keys[owner]})"
            for columns, owner in table.references.items()
        ]
        statements.append(f"CREATE TABLE {table.name} (\n    " + ",\n    ".join(lines) + "\n);\n")
    return "\n".join(statements)


def _cut(source: Source, connection: duckdb.DuckDBPyConnection) -> int:
    """Create the source's table and count its rows."""
    origin = source.origin if source.origin.startswith("(") else f"raw.{source.origin}"
    columns = ", ".join(source.key.split() + source.others.split())
    order = ", ".join(source.key.split())
    connection.execute(f"CREATE TABLE {source.name} AS SELECT {columns} FROM {origin} ORDER BY {order}")
    return int(connection.fetchall()[0][0])
