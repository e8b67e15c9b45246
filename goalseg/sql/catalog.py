"""Which columns are one attribute, and which are keys: from a schema, from joins in the log, and from names."""

from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property
from itertools import islice

import msgspec

from goalseg.sql import naming
from goalseg.sql.ddl import Schema
from goalseg.sql.shape import STAR, Column, Shape

MAX_TABLES = 50_000
MAX_JOINS = 200_000
MAX_COLUMNS = 250  # of one table

Name = tuple[str, str]  # table, column


class Sightings(msgspec.Struct):
    """The columns and joins that a log's queries mention. Past the caps, new ones are not kept."""

    columns: dict[str, set[str]] = {}
    joins: set[tuple[Name, Name]] = set()

    def note(self, shape: Shape) -> bool:
        """Add what a shape mentions, and say whether any of it was new."""
        mentioned: dict[str, list[str]] = {table: [] for table in shape.tables if shape.parsed}
        for table, name, _ in shape.columns:
            if table in mentioned and name != STAR:
                mentioned[table].append(name)
        joins = [(left[:2], right[:2]) for left, right in shape.joins if left.table and right.table]
        return self._add(mentioned.items(), joins)

    def merge(self, other: "Sightings") -> None:
        self._add(sorted((table, sorted(names)) for table, names in other.columns.items()), sorted(other.joins))

    def _add(self, columns: Iterable[tuple[str, list[str]]], joins: list[tuple[Name, Name]]) -> bool:
        added = 0
        for table, names in columns:
            if table not in self.columns and len(self.columns) >= MAX_TABLES:
                continue
            added += table not in self.columns
            known = self.columns.setdefault(table, set())
            new = list(islice((name for name in names if name not in known), MAX_COLUMNS - len(known)))
            known.update(new)
            added += len(new)
        new_joins = list(islice((join for join in joins if join not in self.joins), MAX_JOINS - len(self.joins)))
        self.joins.update(new_joins)
        return bool(added or new_joins)


class Catalog:
    """A fixed view of a schema and of sightings. Tables of one name in several sources count as one table."""

    def __init__(self, schema: Schema, sightings: Sightings) -> None:
        self._schema = schema
        self._columns = {table: frozenset(names) for table, names in sightings.columns.items()}
        self._columns |= {name: frozenset(table.columns) for name, table in schema.items() if table.columns}
        self._tables_by_entity: defaultdict[str, list[str]] = defaultdict(list)
        for table in sorted(self._columns):
            for entity in naming.names_of(table):
                self._tables_by_entity[entity].append(table)
        self._parents: dict[str, str] = {}
        self._joined: defaultdict[str, set[str]] = defaultdict(set)
        self._attributes: dict[Name, str] = {}
        self._keys: dict[str, list[list[str]]] = {}
        for left, right in (*self._foreign_keys(), *sightings.joins):
            self._joined[left[0]].add(left[1])
            self._joined[right[0]].add(right[1])
            first, second = sorted((self._root(self._by_convention(*left)), self._root(self._by_convention(*right))))
            if first != second:
                self._parents[second] = first

    def locate(self, column: Column, tables: tuple[str, ...]) -> Column:
        """Give a column that the text leaves open to the first of `tables` known to have it."""
        if column.table:
            return column
        owners = (table for table in tables if column.name in self._columns.get(table, ()))
        return Column(next(owners, tables[0] if tables else ""), column.name)

    def columns(self, table: str) -> list[str]:
        """What `*` stands for. Without a declaration, it is the columns seen, and the star itself for the rest."""
        names = self._columns.get(table, frozenset())
        return sorted(names if table in self._schema else {*names, STAR, *(() if self.keys(table) else ("id",))})

    def attribute(self, table: str, name: str) -> str:
        """A name that is equal for columns that are one attribute."""
        if (table, name) not in self._attributes:
            self._attributes[table, name] = self._root(self._by_convention(table, name))
        return self._attributes[table, name]

    def identifies(self, table: str, name: str) -> bool:
        """Whether a column is a key or refers to one."""
        if naming.entity_of(name) is not None or name in self._joined.get(table, ()):
            return True
        return table in self._schema and any(name in key for key in self._schema[table].keys)

    def is_loose(self, table: str, name: str) -> bool:
        """Whether a column may refer to any table: one like `author_id` that names none, or those behind a star."""
        return name == STAR or (bool(naming.entity_of(name)) and self.attribute(table, name) not in self.key_attributes)

    def leads_back(self, found: Column, bound: Column) -> bool:
        """Whether the values of one column can be looked up in another of its table, as in a hierarchy."""
        if found.table != bound.table or found == bound:
            return False
        entities = {naming.entity_of(found.name), naming.entity_of(bound.name)}
        if self.attribute(*found[:2]) != self.attribute(*bound[:2]):
            return "" in entities and bool(entities & naming.TO_OWN_TABLE)
        # Joins in the log can chain unrelated columns. The two ends of an edge are named alike, or one is a key.
        keys = {name for key in self.keys(found.table) for name in key}
        return entities == {None} or None not in entities or bool(keys & {found.name, bound.name})

    @cached_property
    def key_attributes(self) -> dict[str, bool]:
        """The attributes in any table's key, and whether each is somewhere a whole key."""
        keys = [[self.attribute(table, name) for name in key] for table in self._columns for key in self.keys(table)]
        return {attribute: len(key) == 1 for key in sorted(keys, key=len, reverse=True) for attribute in key}

    def keys(self, table: str) -> list[list[str]]:
        if table not in self._keys:
            self._keys[table] = self._schema[table].keys if table in self._schema else self._likely_keys(table)
        return self._keys[table]

    def keys_known(self, table: str) -> bool:
        return table in self._schema or bool(self.keys(table))

    def _likely_keys(self, table: str) -> list[list[str]]:
        entities = {name: naming.entity_of(name) for name in sorted(self._columns.get(table, ()))}
        own = [name for name, entity in entities.items() if entity is not None and self._names_own(table, entity)]
        if own:
            return [[name] for name in own]
        joined = [name for name in sorted(self._joined.get(table, ())) if not self._owner(table, entities.get(name))]
        return [joined] if len(joined) == 1 else []

    def _names_own(self, table: str, entity: str) -> bool:
        return not entity or (naming.abbreviates(entity, table) and self._owner(table, entity) in (None, table))

    def _owner(self, table: str, entity: str | None) -> str | None:
        """The table that `entity` names: the only candidate, the exact one, or the one with `table`'s prefix."""
        candidates = self._tables_by_entity.get(entity or "", [])
        exact = [other for other in candidates if naming.stem(other) == entity]
        related = [other for other in candidates if other.split("_")[0] == table.split("_")[0]]
        return next(
            (min(group, key=len) for group in (exact, related, candidates[:1] * (len(candidates) == 1)) if group), None
        )

    def _by_convention(self, table: str, name: str) -> str:
        entity = naming.entity_of(name)
        if entity is None or (not entity and name.lower() not in ("id", "pk")):
            return f"{table}.{name}"
        owner = self._owner(table, entity) if entity else table
        owner = owner or (table if entity == "parent" else None)
        role = "id" if not entity or name.lower().endswith(("id", "key", "pk", "fk")) else name.rsplit("_")[-1].lower()
        return f"{naming.stem(owner) if owner else entity}#{role}"

    def _foreign_keys(self) -> Iterable[tuple[Name, Name]]:
        for name, table in self._schema.items():
            for columns, parent, parent_columns in table.references:
                parent_keys = self._schema[parent].keys if parent in self._schema else []
                targets = parent_columns or (parent_keys[0] if parent_keys else [])
                yield from (((name, own), (parent, other)) for own, other in zip(columns, targets, strict=False))

    def _root(self, attribute: str) -> str:
        path = []
        while attribute in self._parents:
            path.append(attribute)
            attribute = self._parents[attribute]
        self._parents.update(dict.fromkeys(path, attribute))
        return attribute
