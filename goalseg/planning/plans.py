"""A goal's plan, as typed objects."""

from dataclasses import dataclass

import networkx as nx

from goalseg.planning.blocks import Role
from goalseg.planning.kinds import FindingKind


@dataclass(frozen=True)
class Step:
    """A block of a plan: queries that play one part together."""

    number: int
    role: Role
    queries: tuple[int, ...]  # their indexes in the log
    sources: tuple[str, ...]
    tables: tuple[str, ...]
    shape: str  # of its first query, which holds no literal
    sql: str | None  # one query for the block


@dataclass(frozen=True)
class Finding:
    kind: FindingKind
    fault: bool
    queries: list[int]
    fingerprint: str
    parent: str | None
    child: str | None
    key: str | None
    evidence: str  # `rows` or `inferred`
    nested: bool
    across_sources: bool
    round_trips_saved: int
    duration_ms: float | None
    time_saved_ms: float | None
    sql: str | None


@dataclass(frozen=True)
class Plan:
    """In `graph`, nodes are steps. An edge has `key`, `evidence`, and `flow`: whether values pass along it."""

    goal: int
    name: str
    user: str | None
    queries: list[int]
    round_trips: int
    duration_ms: float | None
    row_count: int | None
    sql: str | None
    reason: str | None  # why `sql` is None
    evidence: str | None  # for `sql`: `rows`, or `inferred` where no answers confirm it
    alternatives: list[str]  # where `sql` is None because several joins fit the log: the query for each
    findings: list[Finding]
    graph: "nx.DiGraph[Step]"

    @property
    def steps(self) -> list[Step]:
        return list(self.graph)
