"""From a segmented log to its goals' plans, SQL and findings: what `goalseg goals` does."""

from dataclasses import fields
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple, Unpack

import numpy as np
import polars as pl

from goalseg.compiled import Array
from goalseg.distinct import as_lists
from goalseg.garbage import without_collection
from goalseg.grouping.feeds import PAUSE_MS
from goalseg.grouping.table import GoalTable, read_goals, totals
from goalseg.logs import Inputs
from goalseg.options import PlanOptions, checked, documented
from goalseg.planning.kinds import FAULTS, FindingKind
from goalseg.planning.links import Linker
from goalseg.planning.literals import without_literals
from goalseg.planning.names import name_of, routine_shapes
from goalseg.planning.outlines import Outline, Rewrite, outline
from goalseg.planning.queries import QueryLoader
from goalseg.planning.signatures import sign
from goalseg.planning.statements import markers_are_whole
from goalseg.planning.stencils import Stencil, fill, gather_lists
from goalseg.sql.dialects import dialect_named

if TYPE_CHECKING:
    from goalseg.planning.plans import Plan

_EVIDENCE = {
    **dict.fromkeys(("kind", "fingerprint", "parent", "child", "key", "evidence"), pl.String()),
    **dict.fromkeys(("nested", "across_sources"), pl.Boolean()),
    "round_trips_saved": pl.Int64(),
}


@documented(PlanOptions)
def goals(inputs: Inputs, **options: Unpack[PlanOptions]) -> pl.DataFrame:
    """Explain each goal of the logs: one row a goal, with its `name`, `queries`, consolidated `sql` and `findings`.

    Where no faithful query exists, `sql` is null and `reason` says why.

    >>> log = pl.DataFrame({"sql": [f"SELECT name FROM city WHERE zip = {zip}" for zip in (7, 8, 9)], "trace": "t"})
    >>> goals(log)["sql"].item()
    'SELECT name FROM city WHERE zip IN (7, 8, 9)'
    """
    return explain(inputs, **options).frame


@documented(PlanOptions)
def explain(inputs: Inputs, **options: Unpack[PlanOptions]) -> "Explained":
    """As `goals`, but the result also gives each goal's `Plan`."""
    options = checked(PlanOptions, options)
    if (to := options["to"]) is not None:
        dialect_named(to)
    return Explained(read_goals(inputs, options), to=to)


class _Worked(NamedTuple):
    """An outline with its SQL, which has markers for literals unless it was written for one goal alone."""

    outline: Outline
    rewrite: Rewrite
    remedies: list[str | None]
    marked: bool


class Explained:
    """The plans of a log's goals. Inside, a goal is known by its number in the table."""

    def __init__(self, goals: GoalTable, *, to: str | None = None) -> None:
        self.goals, self._to = goals, to
        self._bounds, self._ids = goals.bounds, goals.ids
        self._loader = QueryLoader(goals)
        self._linker = Linker(goals.catalog)
        self._signed = sign(self._loader.table, goals, self._loader.waits)
        with without_collection():
            self._worked, self._work_of = self._work()

    @cached_property
    def findings(self) -> pl.DataFrame:
        """One row a finding: its `goal`, and the fields of `Finding`."""
        patterns = [pattern for work in self._worked for pattern in work.outline.patterns]
        ends = np.cumsum([len(work.remedies) for work in self._worked])
        own = [range(end - len(work.remedies), end) for end, work in zip(ends, self._worked, strict=True)]
        chosen, bounds = gather_lists(own, self._work_of)
        owners = np.repeat(np.arange(len(self._ids)), np.diff(bounds))

        def positions(places: list[list[int]]) -> tuple[Array, Array]:
            flat, cuts = gather_lists(places, chosen)
            return flat + np.repeat(self._bounds[owners], np.diff(cuts)), cuts

        involved, cuts = positions([sorted(query.place for query in pattern.queries) for pattern in patterns])
        spared, spared_cuts = positions([[query.place for query in pattern.spared] for pattern in patterns])
        remedies = [Stencil(remedy, work.marked) for work in self._worked for remedy in work.remedies]
        evidence = pl.DataFrame([pattern.evidence() for pattern in patterns], schema=_EVIDENCE)[chosen]
        return evidence.select(
            pl.Series("goal", self._ids[owners]),
            "kind",
            pl.col("kind").is_in([str(kind) for kind in FAULTS]).alias("fault"),
            as_lists(pl.Series(self.goals.indexes[involved]), cuts).alias("queries"),
            pl.exclude("kind"),
            duration_ms=totals(self.goals.column("duration_ms", involved), cuts),
            time_saved_ms=totals(self._costs().gather(spared), spared_cuts),
            sql=fill(remedies, chosen, self._signed.literals, self._signed.first_literals[owners]),
        )

    @cached_property
    def frame(self) -> pl.DataFrame:
        """One row a goal."""
        worked, routine = self._worked, routine_shapes(self.goals)
        shared = pl.DataFrame(
            [
                (name_of(work.outline, routine), work.rewrite.reason, work.rewrite.sql and _evidence(work.outline.seen))
                for work in worked
            ],
            schema=dict.fromkeys(("name", "reason", "evidence"), pl.String),
            orient="row",
        )[self._work_of]
        stencils = [Stencil(work.rewrite.sql, work.marked) for work in worked]
        frame = shared.select(
            self.goals.frame["goal"],
            "name",
            *self.goals.frame.drop("goal", "application", "errors"),
            sql=fill(stencils, self._work_of, self._signed.literals, self._signed.first_literals),
            reason="reason",
            evidence="evidence",
        )
        bounds = np.append(np.searchsorted(self.findings["goal"], frame["goal"]), len(self.findings))
        return frame.with_columns(findings=as_lists(self.findings.drop("goal").to_struct(), bounds))

    def plan(self, goal: int, *, show_literals: bool = True, brief: bool = False) -> "Plan":
        """The plan of the goal whose Initial has this index. Without `show_literals`, its SQL has `?` for them.

        A `brief` plan is much quicker to make: its steps have no SQL, and it has no alternatives.
        """
        import networkx as nx  # a tenth of a second that most runs can spare

        from goalseg.planning.plans import Finding, Plan, Step

        number = self.goals.number_of(goal)
        record = self.frame.row(number, named=True)
        own = self._worked[self._work_of[number]].outline if brief else self._outline(number)
        dialect = self._dialect(own)

        def shown(sql: str | None) -> str | None:
            return sql if show_literals or sql is None else without_literals(sql, dialect)

        steps = {
            block: Step(
                number,
                block.role,
                tuple(record["queries"][query.place] for query in block.queries),
                tuple(dict.fromkeys(query.source for query in block.queries if query.source)),
                block.first.shape.tables,
                block.first.shape.text,
                None if brief else shown(own.block_sql(block, dialect, marked=False)),
            )
            for number, block in enumerate(own.blocks)
        }
        graph: nx.DiGraph[Step] = nx.DiGraph()
        graph.add_nodes_from(steps.values())
        for link in own.links:
            facts = {"key": link.key, "evidence": _evidence(link.seen), "flow": link.flows}
            graph.add_edge(steps[link.parent], steps[link.child], **facts)
        findings = [
            Finding(**found | {"kind": FindingKind(found["kind"]), "sql": shown(found["sql"])})
            for found in record["findings"]
        ]
        record |= {"sql": shown(record["sql"]), "findings": findings, "graph": graph}
        record["alternatives"] = [] if brief else [shown(sql) for sql in own.alternatives(dialect)]
        return Plan(**{field.name: record[field.name] for field in fields(Plan)})

    def _work(self) -> tuple[list[_Worked], Array]:
        """Plan the first goal of each signature. Return the results, and which of them holds for each goal."""
        _, examples, work_of = np.unique(self._signed.signatures, return_index=True, return_inverse=True)
        worked, alone = [], []
        for number, example in enumerate(examples):
            own = self._outline(example)
            dialects = {type(dialect_named(name)) for name in {self._dialect(own), *(q.dialect for q in own.queries)}}
            work = self._with_sql(own, marked=len(dialects) == 1)
            texts = [sql for sql in (work.rewrite.sql, *work.remedies) if sql]
            # A translation depends on the literals, as in a date's format, so it is made for each goal.
            if texts and (len(dialects) > 1 or not all(map(markers_are_whole, texts))):
                alone.append(number)
            worked.append(work)
        for goal in np.flatnonzero(np.isin(work_of, alone)).tolist():
            work_of[goal] = len(worked)
            worked.append(self._with_sql(self._outline(goal), marked=False))
        return worked, work_of

    def _outline(self, goal: int) -> Outline:
        queries = self._loader.load(self._bounds[goal], self._bounds[goal + 1])
        return outline(queries, self._linker, polled=self._signed.polled[goal])

    def _dialect(self, own: Outline) -> str:
        return self._to or own.queries[0].dialect

    def _with_sql(self, own: Outline, *, marked: bool) -> _Worked:
        dialect = self._dialect(own)
        remedies = [own.remedy(pattern, dialect, marked=marked) for pattern in own.patterns]
        return _Worked(own, own.goal_rewrite(dialect, marked=marked), remedies, marked)

    def _costs(self) -> pl.Series:
        """What each round trip took: its run, and the wait before it unless that was a pause."""
        waits = np.where(self.goals.pauses < PAUSE_MS, self.goals.pauses, 0).astype(float)
        known = pl.Series(np.where(self.goals.timed, waits, np.nan), nan_to_null=True)
        runs = self.goals.column("duration_ms")
        return (runs + known).fill_null(runs).fill_null(known)


def _evidence(seen: bool) -> str:
    return "rows" if seen else "inferred"
