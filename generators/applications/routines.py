"""The pieces of code that an application's handlers are put together from."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import pairwise
from random import Random
from typing import NamedTuple

_ENTITIES = """account address album article booking branch campaign channel comment contract course coupon device
document event folder invoice job lesson message note offer page plan post profile project rating report room route
shipment shop station survey task team ticket topic vehicle venue visit"""
_FIELDS = """name title status kind created_at updated_at amount score position label body city price size owner state
priority version slug total colour region level weight"""
_CATALOG_TABLES = ("tables", "columns", "views", "routines", "table_constraints", "key_column_usage", "schemata")
_CONSTANTS = ("north", "south", "east", "west", "new", "open", "closed", "late")


class Statement(NamedTuple):
    sql: str
    source: str
    site: str  # the place in the code that sends it; each has its own usual pause
    label: str = "Subgoal"
    rows: list[dict[str, int]] | None = None  # the keys in its answer


Routine = Callable[[Random, int], Iterator[Statement]]
"""Runs for one request, given the id that the request is about."""


@dataclass(frozen=True)
class Entity:
    name: str
    table: str
    key: str
    fields: list[str]
    parent: "Entity | None"
    source: str


class Author:
    """Writes the routines of one application, in one style."""

    def __init__(self, rng: Random) -> None:
        self.rng = rng
        self._style = rng.choice(("qualified", "qualified", "plain", "plain", "star"))
        self._limits = rng.choice(("", "", " LIMIT 1"))
        self._mean_turns = rng.choice((2, 3, 5, 10))
        self._sites = 0
        self.sources = ["main", "other"] if rng.random() < 0.3 else ["main"]
        prefix, bare_keys = rng.choice(("", "", "app_")), rng.random() < 0.7
        in_catalog = rng.random() < 0.15
        self.entities: list[Entity] = []
        for name in rng.sample(_ENTITIES.split(), rng.randint(3, 20)):
            parent = rng.choice(self.entities) if self.entities and rng.random() < 0.85 else None
            fields = rng.sample(_FIELDS.split(), rng.randint(1, 9))
            table = f"{'pg_catalog.' * in_catalog}{prefix}{name}s"
            key = "id" if bare_keys else f"{name}_id"
            self.entities.append(Entity(name, table, key, fields, parent, rng.choice(self.sources)))
        self._appetites = [rng.expovariate(1) for _ in range(8)]

    def routine(self) -> Routine:
        kinds = {
            self.look_up: 5,
            self._details: 4,
            self._listing: 3,
            self._loop: 3,
            self._traversal: 0.6,
            self._union: 1.2 * len(self.sources) ** 2,
            self.write: 4,
            self._probe: 0.3,
        }
        weights = [usual * appetite for usual, appetite in zip(kinds.values(), self._appetites, strict=True)]
        return self.rng.choices(list(kinds), weights)[0](self.rng.choice(self.entities))

    def look_up(self, entity: Entity) -> Routine:
        return self._fixed(entity, [self._select(entity, f"{entity.key} = {{id}}") + self._limits])

    def write(self, entity: Entity) -> Routine:
        fields = self.rng.sample(entity.fields, self.rng.randint(1, len(entity.fields)))
        columns = ", ".join([*fields, f"{(entity.parent or entity).name}_id"])
        writes = [
            f"UPDATE {entity.table} SET {fields[0]} = {{n}} WHERE {entity.key} = {{id}}",
            f"INSERT INTO {entity.table} ({columns}) VALUES ({'{n}, ' * len(fields)}{{id}})",
            f"DELETE FROM {entity.table} WHERE {entity.key} = {{id}}",
        ]
        read = [self._select(entity, f"{entity.key} = {{id}}")] * (self.rng.random() < 0.5)
        chosen = self.rng.choices(writes, (4, 4, 1), k=self.rng.choice((1, 1, 2, 3)))
        return self._fixed(entity, read + chosen)

    def _details(self, entity: Entity) -> Routine:
        """A row, and then what hangs on it, which the client joins."""
        parts = [self.look_up(entity)]
        for other in self._children(entity)[:3]:
            parts.append(self._fixed(other, [self._select(other, f"{entity.name}_id = {{id}}")]))
        if entity.parent:
            parts.append(self._fixed(entity.parent, [self._select(entity.parent, f"{entity.parent.key} = {{n}}")]))
        return lambda rng, subject: (statement for part in parts for statement in part(rng, subject))

    def _listing(self, entity: Entity) -> Routine:
        condition = self.rng.choice((f"{entity.fields[0]} = '{{word}}'", f"{entity.fields[-1]} > {{n}}", ""))
        count = [f"SELECT count(*) FROM {entity.table}{' WHERE ' * bool(condition)}{condition}"]
        page = self._select(entity, condition) + self.rng.choice(("", f" ORDER BY {entity.key} LIMIT 25"))
        eager = [self._select(child, f"{entity.name}_id IN ({{n}}, {{n}})") for child in self._children(entity)[:2]]
        return self._fixed(entity, [*count * (self.rng.random() < 0.5), page, *eager * (self.rng.random() < 0.4)])

    def _loop(self, entity: Entity) -> Routine:
        """N+1: for each row, one to three more queries."""
        parent = self._fixed(entity, [self._select(entity, f"{entity.fields[0]} = '{{word}}'")])
        bodies = [(child, f"{entity.name}_id") for child in self._children(entity)]
        bodies += [(entity.parent, entity.parent.key)] if entity.parent else []
        bodies = self.rng.sample(bodies, min(len(bodies), self.rng.choice((1, 1, 1, 2, 3))))
        columns = [entity.key, *([f"{entity.parent.name}_id"] if entity.parent else [])]
        steps = [self._fixed(other, [self._select(other, f"{key} = {{id}}") + self._limits]) for other, key in bodies]

        def run(rng: Random, subject: int) -> Iterator[Statement]:
            rows = rng.sample(range(1, 5000), int(rng.expovariate(1 / self._mean_turns)) + 1)
            answer = [dict.fromkeys(columns, row) for row in rows]
            yield from (statement._replace(rows=answer) for statement in parent(rng, subject))
            for row in rows:
                yield from (_labelled(s, "Recursion", len(rows)) for step in steps for s in step(rng, row))

        return run

    def _traversal(self, entity: Entity) -> Routine:
        columns = f"{entity.key}, parent_id, {entity.fields[0]}"
        step = self._fixed(entity, [f"SELECT {columns} FROM {entity.table} WHERE {entity.key} = {{id}}"])

        def run(rng: Random, subject: int) -> Iterator[Statement]:
            rows = [subject, *rng.sample(range(1, 5000), rng.randint(0, 5))]
            for row, parent in pairwise([*rows, 0]):
                answer = [{entity.key: row, "parent_id": parent}]
                yield from (_labelled(s, "Recursion", len(rows))._replace(rows=answer) for s in step(rng, row))

        return run

    def _union(self, entity: Entity) -> Routine:
        """The same columns for several constants, or from each source."""
        sql, site = self._select(entity, f"{entity.fields[0]} = '{{}}'"), self._site()
        across = len(self.sources) > 1 and self.rng.random() < 0.7
        parts = [(source, "open") for source in self.sources] if across else []
        parts = parts or [(entity.source, word) for word in self.rng.sample(_CONSTANTS, self.rng.randint(2, 5))]
        return lambda _rng, _subject: (Statement(sql.format(word), source, site, "Union") for source, word in parts)

    def _probe(self, entity: Entity) -> Routine:
        views = self.rng.sample(_CATALOG_TABLES, self.rng.randint(1, 4))
        return self._fixed(
            entity, [f"SELECT * FROM information_schema.{v} WHERE table_name = 't{{id}}'" for v in views]
        )

    def _children(self, entity: Entity) -> list[Entity]:
        return [other for other in self.entities if other.parent is entity]

    def _select(self, entity: Entity, condition: str) -> str:
        columns = [entity.key, *entity.fields, *([f"{entity.parent.name}_id"] if entity.parent else [])]
        if self.rng.random() < 0.25:
            columns = columns[: self.rng.randint(1, len(columns))]
        qualifier = f"{entity.table.split('.')[-1]}." * (self._style == "qualified")
        listed = "*" if self._style == "star" else ", ".join(qualifier + column for column in columns)
        joined = ""
        if entity.parent and qualifier and self.rng.random() < 0.25:
            joined = f" JOIN {entity.parent.table} p ON p.{entity.parent.key} = {qualifier}{entity.parent.name}_id"
        return f"SELECT {listed} FROM {entity.table}{joined}" + f" WHERE {qualifier}{condition}" * bool(condition)

    def _fixed(self, entity: Entity, templates: list[str]) -> Routine:
        sites = [self._site() for _ in templates]

        def run(rng: Random, subject: int) -> Iterator[Statement]:
            for template, site in zip(templates, sites, strict=True):
                sql = template.format(id=subject, n=rng.randrange(5000), word=rng.choice(_CONSTANTS))
                key = subject if f"{entity.key} = {{id}}" in template else rng.randrange(5000)
                yield Statement(sql, entity.source, site, rows=[{entity.key: key}] * sql.startswith("SELECT"))

        return run

    def _site(self) -> str:
        self._sites += 1
        return str(self._sites)


def _labelled(statement: Statement, label: str, turns: int) -> Statement:
    return statement._replace(label=label) if turns > 1 else statement
