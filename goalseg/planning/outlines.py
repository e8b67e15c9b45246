"""An outline: all that is known of a goal but its values and times. Goals of one signature share it."""

from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

from goalseg.planning.blocks import Block, Link, Role
from goalseg.planning.findings import Pattern, find_patterns
from goalseg.planning.grouping import blocks_of
from goalseg.planning.joining import NoQuery, Tree, choose_joins
from goalseg.planning.kinds import FindingKind
from goalseg.planning.links import Linker
from goalseg.planning.queries import Query
from goalseg.planning.rewriting import Rewriter
from goalseg.sql.shape import Kind


class Rewrite(NamedTuple):
    sql: str | None
    reason: str | None = None  # why there is none


@dataclass
class Outline:
    queries: list[Query]
    blocks: list[Block]
    joins: Tree
    obstacle: str | None  # to one query for the whole goal
    patterns: list[Pattern]
    readings: tuple[Tree, ...]  # where the log leaves the joins open

    @property
    def reads(self) -> list[Block]:
        return [block for block in self.blocks if block.reads]

    @property
    def links(self) -> list[Link]:
        """The chosen joins, and the likeliest source of the values of each block that they leave out."""
        fed = {link.child for link in self.joins if link.conditions}
        return [*self.joins, *(block.feeds[0] for block in self.reads if block.feeds and block not in fed)]

    @property
    def seen(self) -> bool:
        """Whether the answers confirm how its queries are pooled and joined."""
        return all(link.seen for link in self.joins) and all(block.rows is not None for block in self.reads)

    def goal_rewrite(self, dialect: str, *, marked: bool) -> Rewrite:
        if self.obstacle:
            return Rewrite(None, self.obstacle)
        try:
            return Rewrite(Rewriter(self.reads, dialect, marked=marked).goal_sql(self.reads, self.joins))
        except NoQuery as error:
            return Rewrite(None, str(error))

    def alternatives(self, dialect: str) -> list[str]:
        """One query for each way to read an ambiguous goal."""
        queries = []
        for joins in self.readings:
            with suppress(NoQuery):
                queries.append(Rewriter(self.reads, dialect, marked=False).goal_sql(self.reads, joins))
        return queries

    def block_sql(self, block: Block, dialect: str, *, marked: bool) -> str | None:
        if block.reads and not self._writes_during([block]):
            with suppress(NoQuery):
                return Rewriter([block], dialect, marked=marked).block_sql(block)
        return None

    def remedy(self, pattern: Pattern, dialect: str, *, marked: bool) -> str | None:
        """The one query that does the work of a finding's queries."""
        if pattern.block:
            return self.block_sql(pattern.block, dialect, marked=marked)
        if pattern.kind is FindingKind.CLIENT_SIDE_JOIN and pattern.link:
            pair = [pattern.link.parent, pattern.link.child]
            if not self._writes_during(pair):
                with suppress(NoQuery):
                    return Rewriter(pair, dialect, marked=marked).goal_sql(pair, (pattern.link,))
        return None

    def _writes_during(self, blocks: list[Block]) -> bool:
        places = [query.place for block in blocks for query in block.queries]
        return any(query.writes for query in self.queries[min(places) : max(places)])


def outline(queries: list[Query], linker: Linker, *, polled: bool) -> Outline:
    blocks = blocks_of(queries, linker)
    joins: Tree = ()
    readings: tuple[Tree, ...] = ()
    obstacle = _obstacle(blocks)
    if obstacle is None:
        try:
            joins = choose_joins([block for block in blocks if block.reads], linker)
        except NoQuery as error:
            obstacle, readings = str(error), error.readings
    return Outline(queries, blocks, joins, obstacle, find_patterns(queries, blocks, joins, polled=polled), readings)


def _obstacle(blocks: list[Block]) -> str | None:
    if any(query.writes for block in blocks for query in block.queries):
        return "it writes, or runs a statement that may"
    if any(block.role is Role.UNREADABLE for block in blocks):
        return "a query is not a single SELECT over tables that parses"
    queries = sorted((query for block in blocks for query in block.queries), key=lambda query: query.place)
    if any(query.failed for query in [query for query in queries if query.shape.kind == Kind.READ][-1:]):
        return "its last query failed"
    return None if any(block.reads for block in blocks) else "it reads no table"
