"""What a log's queries show of its tables."""

import zlib
from collections.abc import Collection
from itertools import islice
from typing import TypeVar

import msgspec

from goalseg.sql.shape import STAR, Shape
from goalseg.sql.tables import MAX_NAMESAKES, dotted, table_name

MAX_TABLES = 50_000
MAX_JOINS = 200_000
MAX_COLUMNS = 250  # of one table, and as many of its shapes

Name = tuple[str, str]  # table, column
Member = TypeVar("Member")


class Sightings(msgspec.Struct):
    """The columns and joins that queries mention, and where they look for tables. Past the caps, no more are kept.

    A table's name has the source and the search path of its shape.
    """

    columns: dict[str, set[str]] = {}
    joins: set[tuple[Name, Name]] = set()
    homes: dict[str, dict[str, set[int]]] = {}  # as `Homes`

    def note(self, shape: Shape) -> bool:
        """Add what a shape mentions, and say whether any of it was new."""
        if not shape.parsed or not shape.tables:
            return False
        size, text = 0, [zlib.crc32(shape.text.encode(errors="replace"))] * any(shape.home)
        tables: dict[str, str] = {}
        for written in shape.tables:
            full = dotted(*table_name(written).within(shape.home)) if text else written
            tables[written], added = self._add_home(full, text)
            size += added
        mentioned: dict[str, list[str]] = {table: [] for table in tables}
        for table, name, _ in shape.columns:
            if table in mentioned and name != STAR:
                mentioned[table].append(name)
        size += sum(self._add_columns(tables[table], names) for table, names in mentioned.items())
        joins = [
            ((tables[left.table], left.name), (tables[right.table], right.name))
            for left, right in shape.joins
            if left.table in tables and right.table in tables
        ]
        return bool(size + _add(self.joins, joins, MAX_JOINS))

    def merge(self, other: "Sightings") -> None:
        for table, names in sorted(other.columns.items()):
            shapes = other.homes.get(table_name(table).name, {}).get(table, ())
            self._add_columns(self._add_home(table, sorted(shapes))[0], sorted(names))
        _add(self.joins, sorted(other.joins), MAX_JOINS)

    def _add_home(self, table: str, shapes: list[int]) -> tuple[str, bool]:
        """Return the name to keep it under, and whether that is a new place. Tenants past the first few share one."""
        name = table_name(table).name
        if name not in self.homes and len(self.homes) >= MAX_TABLES:
            return table, False
        places = self.homes.setdefault(name, {})
        if table not in places and len(places) > MAX_NAMESAKES:
            table = dotted(name)
        is_new = table not in places
        _add(places.setdefault(table, set()), shapes, MAX_COLUMNS)
        return table, is_new

    def _add_columns(self, table: str, names: list[str]) -> int:
        if table not in self.columns and len(self.columns) >= MAX_TABLES:
            return 0
        return _add(self.columns.setdefault(table, set()), names, MAX_COLUMNS)


def _add(known: set[Member], members: Collection[Member], most: int) -> int:
    size = len(known)
    known.update(
        members if size + len(members) <= most else islice((m for m in members if m not in known), most - size)
    )
    return len(known) - size
