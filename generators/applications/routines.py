"""The pieces of code that an application's handlers are put together from."""

import re
from collections.abc import Callable, Iterator
from itertools import count, pairwise
from random import Random
from typing import NamedTuple

from generators.applications.entities import Entity, Request, draw_entities
from generators.simulation.records import Rows

_CATALOG_TABLES = ("tables", "columns", "views", "routines", "table_constraints", "key_column_usage", "schemata")
_CONSTANTS = ("north", "south", "east", "west", "new", "open", "closed", "late")
_SLOT = re.compile(r"'[^' ]*\{\w+\}[^' ]*'|\{\w+\}")


class Statement(NamedTuple):
    sql: str
    source: str
    site: str  # the place in the code that sends it; each has its own usual pause
    label: str = "Subgoal"
    rows: Rows | None = None  # the keys in its answer
    branch: int = 0  # neighbours with different numbers above 0 are sent at once
    wait: float = 0  # milliseconds of steady work before it, such as a password hash


Routine = Callable[[Request], Iterator[Statement]]


class Author:
    """Writes the routines of one application, in one style."""

    def __init__(self, rng: Random, *, databases: int, fan_out: bool) -> None:
        self.rng = rng
        self._style = rng.choice(("qualified", "qualified", "plain", "plain", "star"))
        self._limits = rng.choice(("", "", " LIMIT 1"))
        self._mean_turns = rng.choice((2, 3, 5, 10))
        self._hides_values = rng.random() < 0.08  # its log has placeholders and no parameters
        self._at_once = rng.uniform(0.4, 0.9) * fan_out
        self._sites = count(1)
        self.sources = ["main", *(f"other{number}" for number in range(1, databases))]
        self.entities = draw_entities(rng, self.sources)
        self._appetites = [rng.expovariate(1) for _ in range(11)]

    def routine(self, home: Entity | None = None) -> Routine:
        """Write any routine, most often about the entity `home` or one next to it."""
        kinds = {
            self.look_up: 5,
            self._details: 4,
            self._listing: 3,
            self._loop: 3,
            self._traversal: 0.6,
            self._union: 1.2 * min(len(self.sources), 2) ** 2,
            self.write: 4,
            self._probe: 0.3,
            self.owned: 2,
            self.cached: 1.5,
            self._gather: 5 * self._at_once,
        }
        weights = [usual * appetite for usual, appetite in zip(kinds.values(), self._appetites, strict=True)]
        near = self._family(home) if home and self.rng.random() < 0.75 else self.entities
        return self.rng.choices(list(kinds), weights)[0](self.rng.choice(near))

    def look_up(self, entity: Entity) -> Routine:
        return self.fixed(entity, [self._select(entity, f"{entity.key} = {{id}}") + self._limits])

    def owned(self, entity: Entity) -> Routine:
        return self.fixed(entity, [self._select(entity, "user_id = {user}")])

    def cached(self, entity: Entity) -> Routine:
        """A row or a setting, read when it is first wanted and again whenever the cache has lost it."""
        is_row, losses = self.rng.random() < 0.5, self.rng.uniform(0.03, 0.3)
        setting = f"{entity.fields[0]} = '{self.rng.choice(_CONSTANTS)}'"
        read = self.look_up(entity) if is_row else self.fixed(entity, [self._select(entity, setting)])
        cache: set[int] = set()

        def run(request: Request) -> Iterator[Statement]:
            key = request.row(entity) if is_row else 0
            if key not in cache or request.rng.random() < losses:
                cache.add(key)
                yield from read(request)

        return run

    def write(self, entity: Entity) -> Routine:
        fields = self.rng.sample(entity.fields, self.rng.randint(1, len(entity.fields)))
        owner, slot = (entity.parent.name, "{parent}") if entity.parent else ("user", "{user}")
        writes = [
            f"UPDATE {entity.table} SET {fields[0]} = {{n}} WHERE {entity.key} = {{id}}",
            f"INSERT INTO {entity.table} ({', '.join(fields)}, {owner}_id) VALUES ({'{n}, ' * len(fields)}{slot})",
            f"DELETE FROM {entity.table} WHERE {entity.key} = {{id}}",
        ]
        read = [self._select(entity, f"{entity.key} = {{id}}")] * (self.rng.random() < 0.5)
        return self.fixed(entity, read + self.rng.choices(writes, (4, 4, 1), k=self.rng.choice((1, 1, 2, 3))))

    def fixed(self, entity: Entity, templates: list[str]) -> Routine:
        """Send these statements about the request's row of an entity."""
        parent = entity.parent or entity
        sites = [(self._as_logged(template), self._site(), template.split()[0]) for template in templates]

        def run(request: Request) -> Iterator[Statement]:
            for template, site, verb in sites:
                row, parent_row = request.row(entity), request.row(parent)
                sql = template.format(
                    id=repr(entity.id(row)),
                    parent=repr(parent.id(parent_row)),
                    user=request.user,
                    key=request.session_key,
                    subject=request.subject,
                    n=request.rng.randrange(5000),
                    word=_CONSTANTS[request.subject % len(_CONSTANTS)],
                )
                if verb == "INSERT":
                    request.meet(entity, entity.new_row())
                answer = [entity.answer(row, parent_row)] if verb == "SELECT" else None
                yield Statement(sql, entity.source, site, rows=answer)

        return run

    def _details(self, entity: Entity) -> Routine:
        """A row, and then what hangs on it, which the client joins."""
        row = self.look_up(entity)
        parts = [self._belonging(child) for child in self._children(entity)[:3]]
        parts += [self.look_up(entity.parent)] if entity.parent else []
        return _in_turn([row, _together(parts) if self.rng.random() < self._at_once else _in_turn(parts)])

    def _gather(self, entity: Entity) -> Routine:
        """A few reads that need nothing of each other."""
        kinds = (self.look_up, self.owned, self._listing, self._belonging)
        near = [*self._family(entity), self.rng.choice(self.entities)]
        return _together([self.rng.choice(kinds)(self.rng.choice(near)) for _ in range(self.rng.randint(2, 5))])

    def _belonging(self, entity: Entity) -> Routine:
        if not entity.parent:
            return self.owned(entity)
        return self.fixed(entity, [self._select(entity, f"{entity.parent.name}_id = {{parent}}")])

    def _listing(self, entity: Entity) -> Routine:
        condition = self.rng.choice((f"{entity.fields[0]} = '{{word}}'", f"{entity.fields[-1]} > {{subject}}", ""))
        total = [f"SELECT count(*) FROM {entity.table}{' WHERE ' * bool(condition)}{condition}"]
        page = self._select(entity, condition) + self.rng.choice(("", f" ORDER BY {entity.key} LIMIT 25"))
        eager = [self._select(child, f"{entity.name}_id IN ({{id}}, {{n}})") for child in self._children(entity)[:2]]
        return self.fixed(entity, [*total * (self.rng.random() < 0.5), page, *eager * (self.rng.random() < 0.4)])

    def _loop(self, entity: Entity) -> Routine:
        """N+1: for each row, one to three more queries."""
        filtered = self.fixed(entity, [self._select(entity, f"{entity.fields[0]} = '{{word}}'")])
        parent = self._belonging(entity) if self.rng.random() < 0.4 else filtered
        bodies = [self._belonging(child) for child in self._children(entity)]
        bodies += [self.look_up(entity.parent)] if entity.parent else []
        body = _in_turn(self.rng.sample(bodies, min(len(bodies), self.rng.choice((1, 1, 1, 2, 3)))))
        is_at_once = self.rng.random() < self._at_once

        def run(request: Request) -> Iterator[Statement]:
            turns = min(int(request.rng.expovariate(1 / self._mean_turns)) + 1, len(entity.numbers))
            rows = request.rng.sample(entity.numbers, turns)
            yield from (statement._replace(rows=[entity.answer(row) for row in rows]) for statement in parent(request))
            for turn, row in enumerate(rows, 1):
                for statement in body(request.about(entity, row)):
                    yield statement._replace(label=_label(turns), branch=turn * is_at_once)

        return run

    def _traversal(self, entity: Entity) -> Routine:
        columns = f"{entity.key}, parent_id, {entity.fields[0]}"
        step = self.fixed(entity, [f"SELECT {columns} FROM {entity.table} WHERE {entity.key} = {{id}}"])

        def run(request: Request) -> Iterator[Statement]:
            above = request.rng.sample(entity.numbers, request.rng.randint(0, 5))
            rows = list(dict.fromkeys([request.row(entity), *above]))
            for row, parent in pairwise([*rows, 0]):
                answer = [{entity.key: entity.id(row), "parent_id": entity.id(parent)}]
                yield from (s._replace(label=_label(len(rows)), rows=answer) for s in step(request.about(entity, row)))

        return run

    def _union(self, entity: Entity) -> Routine:
        """The same columns for several constants, or from each source."""
        sql, site = self._select(entity, f"{entity.fields[0]} = '{{}}'"), self._site()
        across = len(self.sources) > 1 and self.rng.random() < 0.7
        parts = [(source, "open") for source in self.sources] if across else []
        parts = parts or [(entity.source, word) for word in self.rng.sample(_CONSTANTS, self.rng.randint(2, 5))]
        is_at_once = self.rng.random() < self._at_once
        statements = [
            Statement(sql.format(word), source, site, "Union", branch=branch * is_at_once)
            for branch, (source, word) in enumerate(parts, 1)
        ]
        return lambda _request: iter(statements)

    def _probe(self, entity: Entity) -> Routine:
        views = self.rng.sample(_CATALOG_TABLES, self.rng.randint(1, 4))
        return self.fixed(
            entity, [f"SELECT * FROM information_schema.{view} WHERE table_name = 't{{subject}}'" for view in views]
        )

    def _children(self, entity: Entity) -> list[Entity]:
        return [other for other in self.entities if other.parent is entity]

    def _family(self, entity: Entity) -> list[Entity]:
        return [entity, entity, entity.parent or entity, *self._children(entity)]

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

    def _as_logged(self, template: str) -> str:
        numbers = count(1)
        return _SLOT.sub(lambda _: f"${next(numbers)}", template) if self._hides_values else template

    def _site(self) -> str:
        return str(next(self._sites))


def _in_turn(parts: list[Routine]) -> Routine:
    return lambda request: (statement for part in parts for statement in part(request))


def _together(parts: list[Routine]) -> Routine:
    return lambda request: (
        statement._replace(branch=branch) for branch, part in enumerate(parts, 1) for statement in part(request)
    )


def _label(turns: int) -> str:
    return "Recursion" if turns > 1 else "Subgoal"
