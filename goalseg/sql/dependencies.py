"""The functional dependencies among a query's columns, and the sets of columns that determine its whole answer."""

from collections import defaultdict
from collections.abc import Iterable
from itertools import combinations

from goalseg.sql.catalog import Catalog
from goalseg.sql.shape import STAR, Column, Output, Shape

Dependency = tuple[frozenset[Column], frozenset[Column]]

MAX_DETERMINANTS = 8
_MAX_CANDIDATES = 8
_MAX_SIZE = 4


def projection(shape: Shape, catalog: Catalog) -> list[tuple[str, Column]]:
    """The answer's columns by name, with stars expanded. A computed one gets a column of its own."""
    projected = []
    for output in shape.outputs:
        if output.name == STAR:
            table, _, use = output.columns[0]
            projected += [(name, Column(table, name, use)) for name in catalog.columns(table)]
        else:
            projected.append((output.name, _column_of(output, shape, catalog)))
    return projected


def dependencies(shape: Shape, projected: Iterable[Column], catalog: Catalog) -> list[Dependency]:
    """A key determines its table, joined columns each other, and groups their aggregates. Pins need nothing."""
    joins = [[catalog.locate(column, shape.tables) for column in pair] for pair in shape.joins]
    projected, pinned = frozenset(projected), pinned_columns(shape, catalog)
    found: list[Dependency] = [(frozenset(), pinned)]
    for left, right in joins:
        found += [(frozenset([left]), frozenset([right])), (frozenset([right]), frozenset([left]))]
    computed: set[Column] = set()
    if shape.grouped:
        computed = {_column_of(output, shape, catalog) for output in shape.outputs if output.function}
        found.append((projected - computed, projected))
    keyed = any(map(catalog.keys, shape.tables))
    columns_by_use = defaultdict(set)
    for column in projected.difference(computed).union(pinned, *joins) if keyed else ():
        columns_by_use[column.table, column.use].add(column)
    for (table, use), columns in columns_by_use.items():
        found += [
            (frozenset(Column(table, name, use) for name in key), frozenset(columns)) for key in catalog.keys(table)
        ]
    return found


def pinned_columns(shape: Shape, catalog: Catalog) -> frozenset[Column]:
    return frozenset([catalog.locate(each.column, shape.tables) for each in shape.constraints if each.pins])


def closure(columns: Iterable[Column], rules: list[Dependency]) -> set[Column]:
    known, size = set(columns), -1
    while len(known) > size:
        size = len(known)
        for given, implied in rules:
            if given <= known:
                known |= implied
    return known


def determinants(projected: frozenset[Column], rules: list[Dependency]) -> list[frozenset[Column]] | None:
    """The smallest sets X of projected columns with X -> all of them, as Eq. 3 needs. None if every X will do."""
    if projected <= closure((), rules):
        return None
    essential = projected.difference(*(implied - given for given, implied in rules))
    candidates = sorted((projected - essential) & frozenset().union(*(given for given, _ in rules)))[:_MAX_CANDIDATES]
    found: list[frozenset[Column]] = []
    for size in range(min(len(candidates), _MAX_SIZE - len(essential)) + 1):
        for chosen in map(essential.union, combinations(candidates, size)):
            if not any(smaller <= chosen for smaller in found) and projected <= closure(chosen, rules):
                found.append(chosen)
    return found[:MAX_DETERMINANTS] or [projected]


def _column_of(output: Output, shape: Shape, catalog: Catalog) -> Column:
    table, _, use = first = catalog.locate(output.columns[0] if output.columns else Column("", ""), shape.tables)
    if not output.function:
        return first
    return Column(table, f"{output.function}({','.join([column.name for column in output.columns])})", use)
