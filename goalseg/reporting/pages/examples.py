"""The goals that a report shows query by query: all of a small log's, and a sample of a large one's."""

from collections.abc import Iterator
from typing import Any

import msgspec
import numpy as np
import polars as pl

from goalseg.grouping.table import GoalTable
from goalseg.logs.context import text_column
from goalseg.planning.explaining import Explained
from goalseg.planning.plans import Plan
from goalseg.reporting.pages.ledger import Ledger, source_names
from goalseg.reporting.pages.redaction import Redactor, cut

MOST_GOALS = 1200
MOST_BYTES = 4_000_000
MOST_QUERIES = 40_000  # planning takes time by the query
_RUNS_A_GOAL = 80
_TURNS_SHOWN = 3  # of a loop, where literals tell them apart
_LONGEST_ANSWER = 500

Record = dict[str, Any]


class Texts(dict[str, int]):
    """Numbers each text as it is first asked for, so that a page holds it once."""

    size = 0

    def __missing__(self, text: str) -> int:
        self.size += len(msgspec.json.encode(text))
        return self.setdefault(text, len(self))


def choose_goals(ledger: Ledger) -> list[int]:
    """An example of each finding and each task, by rank; then a stretch of each user's work, all growing in turn."""
    goals = ledger.goals.with_columns(finding=pl.col("goal").is_in(ledger.findings["goal"].to_list()))
    costliest = goals.sort("finding", "duration_ms", "round_trips", descending=True, maintain_order=True)
    of_tasks = costliest.unique("task", keep="first").select("goal", rank=pl.col("task").cast(pl.Int64))
    of_findings = ledger.findings.select("goal", rank=pl.int_range(pl.len()))
    in_turn = goals.sort("time", "goal").with_columns(turn=pl.int_range(pl.len()).over("user")).sort("turn", "user")
    wanted = pl.concat([pl.concat([of_findings, of_tasks]).sort("rank", "goal")["goal"], in_turn["goal"]])
    sized = wanted.unique(maintain_order=True).head(MOST_GOALS).to_frame().join(goals, on="goal", maintain_order="left")
    chosen, room = [], MOST_QUERIES
    for goal, size in sized.select("goal", "round_trips").iter_rows():
        if size <= room:
            chosen.append(goal)
            room -= size
    return chosen


def describe_goals(explained: Explained, ledger: Ledger, redactor: Redactor, texts: Texts) -> Iterator[Record]:
    """The chosen goals, for as long as the page has room."""
    chosen = choose_goals(ledger)
    if not chosen:
        return
    runs = _runs(explained.goals, chosen, redactor).partition_by("goal", as_dict=True, include_key=False)
    in_order = ledger.goals.sort("time", "goal").with_columns(turn=pl.int_range(pl.len()).over("user"))
    facts = in_order.filter(pl.col("goal").is_in(chosen)).rows_by_key("goal", named=True, unique=True)
    size = 0
    for goal in chosen:
        own, plan = runs[goal,], explained.plan(goal, brief=True)
        listed = own.head(_RUNS_A_GOAL).to_dicts()
        for run in listed:
            run.update({name: texts[run[name]] for name in ("sql", "reasons", "source")})
        record = {
            "id": goal,
            "name": plan.name,
            "userName": plan.user,
            **{name: facts[goal][name] for name in ("task", "user", "group", "turn", "time")},
            "queries": plan.round_trips,
            "ms": plan.duration_ms,
            "runs": [{name: value for name, value in run.items() if value is not None} for run in listed],
            "unlisted": own["count"][_RUNS_A_GOAL:].sum(),
            **_plan(plan, redactor, texts),
        }
        size += len(msgspec.json.encode(record))
        yield record
        if size + texts.size > MOST_BYTES:
            return


def _runs(goals: GoalTable, chosen: list[int], redactor: Redactor) -> pl.DataFrame:
    """One row for each run of like queries in these goals."""
    positions = np.flatnonzero(np.isin(goals.ids, chosen)[goals.owners])
    rows = goals.indexes[positions]
    table = goals.log.table[rows]
    queries = pl.DataFrame(
        {
            "position": positions,
            "row": rows,
            "goal": goals.ids[goals.owners[positions]],
            "label": goals.labels[positions],
            "confidence": goals.confidences[positions],
            "shape": goals.shape_numbers[positions],
            "source": source_names(table),
            "ms": table.get_column("duration_ms", default=pl.Series([None] * len(rows), dtype=pl.Float64)),
            "error": text_column(table, "error"),
            "answer": text_column(table, "rows"),
        }
    ).with_columns(run=pl.struct("goal", "label", "shape", "source", pl.col("error").is_null()).rle_id())
    turn = pl.int_range(pl.len()).over("run").clip(0, _TURNS_SHOWN * redactor.show_literals)
    runs = queries.group_by("run", turn.alias("turn"), maintain_order=True).agg(
        pl.col("position", "row", "goal", "label", "source", "error", "answer").first(),
        pl.col("confidence").min().round(3),
        count=pl.len(),
        ms=pl.when(pl.col("ms").count() > 0).then(pl.col("ms").sum().round(3)),
        failed=pl.when(pl.col("error").count() > 0).then(True),
    )
    private = pl.col("error", "answer").map_elements(lambda text: cut(text, _LONGEST_ANSWER), pl.String)
    return runs.select(
        pl.exclude("run", "turn", "position", "row", "error", "answer"),
        *[private] * redactor.show_literals,
        sql=pl.Series(redactor.queries(runs["row"].to_list())),
        reasons=goals.reasons(runs["position"].to_numpy()),
    )


def _plan(plan: Plan, redactor: Redactor, texts: Texts) -> Record:
    steps = [step for step in plan.steps if step.role != "aside"]
    return {
        "steps": [
            {
                "number": step.number,
                "role": step.role,
                "count": len(step.queries),
                "tables": redactor.name(", ".join(step.tables)),
                "links": [
                    {**edge, "from": parent.number, "key": redactor.name(edge["key"] or "")}
                    for parent, _, edge in plan.graph.in_edges(step, data=True)
                ],
            }
            for step in steps[:_RUNS_A_GOAL]
        ],
        "unlistedSteps": len(steps[_RUNS_A_GOAL:]),
        "sql": texts[redactor.rewrite(plan.sql, plan.queries)] if plan.sql and len(plan.queries) > 1 else None,
        "reason": plan.reason,
        "evidence": plan.evidence,
    }
