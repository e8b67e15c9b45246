"""Which table a name means. A table is known by its source, its schema and its own name, as far as the log tells.

Tables of one name are *namesakes*. Each goes by its shortest name that tells it from the others.
"""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from functools import lru_cache
from typing import NamedTuple

from goalseg.sql.shape import NOWHERE, SEVERAL, Namespace, Shape

MAX_NAMESAKES = 100  # more than these are taken for tenants' copies of one table
DEFAULT_PATH = "public,dbo"
_PART = re.compile(r'(?:^|\.)(?:"((?:[^"]|"")*)"|([^.]*))')

# By a table's own name, and then by each place where a query looked for it: hashes of the shapes that did.
Homes = Mapping[str, Mapping[str, Collection[int]]]


class TableName(NamedTuple):
    """An empty part is open: the log does not tell it. Sources and schemas are compared in lower case."""

    source: str
    schema: str
    name: str

    def within(self, namespace: Namespace) -> "TableName":
        """With a query's source and whole search path in the open parts."""
        path = "" if self.name.startswith("pg_") else namespace.path  # PostgreSQL looks among its own tables first
        return TableName(self.source or namespace.source, self.schema or path, self.name)

    def fits(self, other: "TableName") -> bool:
        return all(one == two or not one or not two for one, two in zip(self, other, strict=True))


@lru_cache(maxsize=1 << 14)
def dotted(*parts: str) -> str:
    """
    >>> dotted("shop", "", "orders"), dotted("", "ann", "prices.csv")
    ('shop..orders', 'ann."prices.csv"')
    """
    spelled = ('"' + part.replace('"', '""') + '"' if "." in part or '"' in part else part for part in parts)
    return ".".join(spelled).lstrip(".")


@lru_cache(maxsize=1 << 16)
def table_name(text: str) -> TableName:
    """The reverse of `dotted`."""
    *_, source, schema, name = "", "", *(quoted.replace('""', '"') or plain for quoted, plain in _PART.findall(text))
    return TableName(source.lower(), schema.lower(), name)


@lru_cache(maxsize=1 << 16)
def bare(table: str) -> str:
    """Without its source and schema."""
    return table_name(table).name


class TableNames:
    def __init__(self, declared: Iterable[str], homes: Homes, unlike: Collection[str] = ()) -> None:
        """`unlike` are the names of which several tables are declared differently."""
        self._homes, self._unlike = homes, unlike
        self._declared: defaultdict[str, list[TableName]] = defaultdict(list)
        for table in map(table_name, declared):
            self._declared[table.name].append(table)
        self._namesakes: dict[str, _Namesakes] = {}
        self._short: dict[tuple[str, Namespace, bool], str] = {}
        self._meant: dict[str, TableName] = {}

    def identify(self, shape: Shape, namespace: Namespace | None = None) -> Shape:
        """The shape with each table under its short name. `namespace` is that of one of its queries."""

        def rename(table: str) -> str:
            if namespace and bare(table) in self._unlike:
                return self.short(table, namespace, is_exact=True)
            return self.short(table, shape.home)

        return shape.renamed(rename)

    def depends_on_namespace(self, shape: Shape) -> bool:
        return any(name in self._unlike and not self._of(name).are_copies for name in map(bare, shape.tables))

    def short(self, table: str, namespace: Namespace = NOWHERE, *, is_exact: bool = False) -> str:
        key = table, namespace, is_exact
        if key not in self._short:
            written = table_name(table)
            meant = self._of(written.name).meant(written, namespace, is_exact)
            self._short[key] = short = dotted(*filter(None, meant[:2]), meant.name)
            self._meant.setdefault(short, meant)
        return self._short[key]

    def meant(self, short: str) -> TableName:
        """The parts of a short name. Those that tell it from no namesake are open."""
        return self._meant.get(short) or table_name(short)

    def origin(self, shape: Shape, namespace: Namespace) -> Namespace:
        """Where a query's rows come from: its namespace, unless it picks one of several namesakes."""
        for table in shape.tables:
            are_copies = self._of(bare(table)).are_copies
            source, schema, _ = table_name(table) if are_copies else self.meant(self.short(table, shape.home))
            if source or schema:
                return Namespace(source or namespace.source, schema or namespace.path)
        return namespace

    def _of(self, name: str) -> "_Namesakes":
        if name not in self._namesakes:
            self._namesakes[name] = _Namesakes(self._declared.get(name, ()), self._homes.get(name, {}))
        return self._namesakes[name]


class _Namesakes:
    def __init__(self, declared: Iterable[TableName], homes: Mapping[str, Collection[int]]) -> None:
        seen = {table_name(table)[:2]: shapes for table, shapes in homes.items()}
        known = {*(table[:2] for table in declared), *seen}
        self.are_copies = len(known) > MAX_NAMESAKES
        self._places = {(_sole(source), _sole(path)) for source, path in known}
        # One text that reaches several of them shows that they serve alike, as shards or tenants do.
        self._shared = [_spans_several(seen, part) for part in range(2)]

    def meant(self, table: TableName, namespace: Namespace, is_exact: bool) -> TableName:
        if self.are_copies:
            return TableName("", "", table.name)
        source, path = (
            SEVERAL if shared and not is_exact else part for part, shared in zip(namespace, self._shared, strict=True)
        )
        source, path, name = table.within(Namespace(source, path))
        source = _sole(source)
        sources = {source, *(own for own, _ in self._places)}
        schemas = {schema for own, schema in self._places if not source or own in (source, "")}
        schema = _sole(path) or next((own for own in (path or DEFAULT_PATH).split(",") if own in schemas), "")
        return TableName(source * (len(sources - {""}) > 1), schema * (len({schema, *schemas} - {""}) > 1), name)


def _sole(part: str) -> str:
    """Open, unless it names just one."""
    return "" if part == SEVERAL or "," in part else part


def _spans_several(seen: Mapping[tuple[str, str], Collection[int]], part: int) -> bool:
    firsts: dict[int, str] = {}
    places = ((place[part], shapes) for place, shapes in seen.items() if place[part])
    return any(
        own == SEVERAL or any(firsts.setdefault(shape, own) != own for shape in shapes) for own, shapes in places
    )
