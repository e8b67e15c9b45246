"""Drawing a goal. Its target view grows one joined source at a time, and each is planned as it is added."""

from collections import defaultdict
from collections.abc import Sequence
from random import Random
from typing import Any

from generators.parts import draw_fed_part, draw_free_part
from generators.plans import Access, Part, Plan
from generators.tables import Columns, Link, Row, Table

MOST_PARTS = 7
MOST_ROWS = 200
MOST_TARGET_ROWS = 2000
TRIES = 25
EARLY = 0.3
"""The chance that a part which waits for no answer is asked out of order."""

Joins = dict[Part, tuple[Part, Link]]
JoinedRow = dict[Part, Row]


def draw_plan(tables: Sequence[Table], length: int, rng: Random, early: float = EARLY) -> Plan:
    """A plan of exactly `length` requests whose target has rows. It starts at one of `tables`."""
    while True:
        table = rng.choice(tables)
        root = draw_free_part(table, rng.choice(table.rows), (), length, rng)
        if root is None or not _is_small(root, rng) or _seems_fed([root]):
            continue
        joins = _grow(root, length - len(root.requests), rng)
        if joins is not None:
            parts = [root, *joins]
            columns = {part: _draw_columns(part, joins, rng) for part in parts}
            return Plan(parts, joins, columns, _draw_arrival(parts, rng, early))


def _grow(root: Part, budget: int, rng: Random) -> Joins | None:
    joins: Joins = {}
    target = [{root: row} for row in root.rows]
    for _ in range(TRIES):
        if budget == 0 or len(joins) + 1 == MOST_PARTS:
            break
        parts = [root, *joins]
        parent = parts[-1] if rng.random() < 0.5 else rng.choice(parts)
        links = [link for link in parent.table.links if all(link.table is not part.table for part in parts)]
        if not links:
            continue
        link = rng.choice(links)
        part = _draw_child(parent, link, rng.choice(target)[parent], budget, rng)
        if part is None or not _is_small(part, rng) or _seems_fed([*parts, part]):
            continue
        joined = _join(target, parent, link, part)
        if 0 < len(joined) <= MOST_TARGET_ROWS:
            joins[part], target = (parent, link), joined
            budget -= len(part.requests)
    return joins if budget == 0 else None


def _draw_child(parent: Part, link: Link, parent_row: Row, budget: int, rng: Random) -> Part | None:
    partners = link.table.matching(link.far, parent.table.values(parent_row, link.near))
    if not partners:
        return None
    witness = rng.choice(partners)
    if rng.random() < 0.35:
        return draw_fed_part(parent, link, witness, budget, rng)
    return draw_free_part(link.table, witness, link.far, budget, rng)


def _join(target: list[JoinedRow], parent: Part, link: Link, part: Part) -> list[JoinedRow]:
    partners = defaultdict(list)
    for row in part.rows:
        if None not in (values := part.table.values(row, link.far)):
            partners[values].append(row)
    return [
        {**joined, part: row} for joined in target for row in partners[parent.table.values(joined[parent], link.near)]
    ]


def _is_small(part: Part, rng: Random) -> bool:
    largest = max(len(request.rows) for request in part.requests)
    return largest <= 50 or (largest <= MOST_ROWS and rng.random() < 0.2)


def _seems_fed(parts: list[Part]) -> bool:
    """Whether a request that waits for no answer binds a value from an earlier one, which would belie its label."""
    seen: set[tuple[str, Any]] = set()
    for part in parts:
        domains = part.table.domains
        shared = set.intersection(*(set(request.conditions) for request in part.requests))
        for request in part.requests:
            if part.access in (Access.FETCH, Access.UNION):
                # What all pieces of a union share does not come from the first piece's answer.
                own = set(request.conditions) - (set() if request is part.requests[0] else shared)
                bindings = [c for c in own if c.operator in ("=", "IN")]
                if any((domains[c.column], value) in seen for c in bindings for value in c.values):
                    return True
            for row in request.rows:
                seen.update(zip(domains.values(), row, strict=True))
    return False


def _draw_columns(part: Part, joins: Joins, rng: Random) -> Columns:
    table = part.table
    if rng.random() < 0.15:
        return table.columns
    wanted = {column for parent, link in joins.values() if parent is part for column in link.near}
    own = joins[part][1].far if part in joins else ()
    others = [column for column in table.columns if column not in own]
    # A loop knows what it bound, so it need not ask for that back.
    if not (part.access is Access.LOOP and others and rng.random() < 0.15):
        wanted.update(own)
        if rng.random() < 0.7:
            wanted.update(table.key)
    if part.walk:
        wanted.update((part.walk.bound, part.walk.found))
    if others:
        wanted.update(rng.sample(others, rng.randint(1, min(3, len(others)))))
    return tuple(column for column in table.columns if column in wanted)


def _draw_arrival(parts: list[Part], rng: Random, early: float) -> list[Part]:
    """Move some parts ahead. One that passes its parent joins nothing until that parent, the keystone, arrives."""
    arrival = parts
    for part in parts[1:]:
        if not part.access.needs_parent and rng.random() < early:
            moved = [other for other in arrival if other is not part]
            moved.insert(rng.randrange(arrival.index(part)), part)
            if not _seems_fed(moved):
                arrival = moved
    return arrival
