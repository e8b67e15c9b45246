"""The summaries that `goalseg segment` and `goalseg evaluate` print."""

from itertools import groupby

import numpy as np
import polars as pl
from rich.console import Console
from rich.table import Table
from rich.text import Text

from goalseg.grouping.table import GoalTable
from goalseg.rendering.numbers import count
from goalseg.reporting.terminal import LABEL_STYLES, brief_sql, console, plain
from goalseg.segmentation.evaluation import Evaluation
from goalseg.segmentation.labels import LABELS
from goalseg.sql.shape import Kind

_GOALS_SHOWN = 20
_LINES_A_GOAL = 15
_TURNS_SHOWN = 3  # of a loop


def print_goals(table: GoalTable, *, explain: bool) -> None:
    """Totals, then the first goals with each query's label. Goals of driver chatter alone are left out."""
    out = console()
    chatter = table.kinds == Kind.CHATTER
    goals = np.unique(table.owners[~chatter])
    shown = np.flatnonzero(np.isin(table.owners, goals[:_GOALS_SHOWN]))
    frame = table.queries(shown).with_columns(
        goal=table.ids[table.owners[shown]],
        label=pl.Series([str(label) for label in LABELS]).gather(table.labels[shown]),
        confidence=table.confidences[shown],
        reasons=table.reasons(shown) if explain else None,
        _shape=table.shape_numbers[shown],
    )
    for _, goal in frame.group_by("goal", maintain_order=True):
        _print_goal(goal, out)
    labels = table.labels[np.isin(table.owners, goals)]
    totals = ", ".join(f"{np.count_nonzero(labels == number):,} {label}" for number, label in enumerate(LABELS))
    out.print(f"{count(len(goals), 'goal')} in {count(len(labels), 'query')}: {totals}.", style="bold")
    if len(labels) < len(chatter):
        out.print(f"Not counted: {count(len(chatter) - len(labels), 'query')} of driver chatter outside any task.")
    if len(goals) > _GOALS_SHOWN:
        out.print(f"The first {_GOALS_SHOWN} are shown. For all of them, add -o FILE (.jsonl, .csv or .parquet).")


def _print_goal(goal: pl.DataFrame, out: Console) -> None:
    first = goal.row(0, named=True)
    sources = goal["source"].drop_nulls().unique(maintain_order=True).to_list() if "source" in goal.columns else []
    started = first.get("time") and f"{first['time']:%Y-%m-%d %H:%M:%S}"
    facts = [first.get("user"), " + ".join(sources), started, count(len(goal), "query")]
    out.print(Text.assemble((f"Goal {first['goal']}  ", "bold"), plain(" · ".join(filter(None, facts)), "dim")))
    shown = lines = 0
    for _, run in groupby(goal.iter_rows(named=True), lambda query: (query["_shape"], query["label"])):
        queries = list(run)
        if lines >= _LINES_A_GOAL:
            out.print(f"  … and {count(len(goal) - shown, 'more query')}", style="dim")
            break
        listed = queries if len(queries) <= _TURNS_SHOWN + 1 else queries[:_TURNS_SHOWN]
        for query in listed:
            source = plain(query["source"] or "", "dim") + ": " if len(sources) > 1 else ""
            label = (f"{query['label']:<10} ", LABEL_STYLES[query["label"]])
            line = Text.assemble("  ", label, (f"{query['confidence']:.2f}  ", "dim"), source, brief_sql(query["sql"]))
            out.print(line, no_wrap=True, overflow="ellipsis")
            for reason in query["reasons"].split("; ") if query.get("reasons") else ():
                out.print(Text(" " * 21) + plain(reason, "dim italic"))
        if len(listed) < len(queries):
            out.print(f"{'':19}… {len(queries) - len(listed):,} more of this shape", style="dim")
        shown, lines = shown + len(queries), lines + len(listed)
    out.print()


def print_evaluation(scores: Evaluation) -> None:
    out = console()
    out.print(
        f"{count(scores.queries, 'query')}: {count(scores.true_goals, 'true goal')}, {scores.found_goals:,} found"
    )
    if scores.shared_goals:
        out.print(f"True goals with several users: {scores.shared_goals:,}. An id must name one goal in all the logs.")
    out.print(f"boundary F1        {scores.boundary_f1:.3f}")
    out.print(f"B-cubed F1         {scores.bcubed_f1:.3f}")
    out.print(f"calibration error  {scores.calibration_error:.3f}")
    if scores.accuracy is not None:
        out.print(f"label accuracy     {scores.accuracy:.3f}\n")
        table = Table("true \\ found", box=None, pad_edge=False)
        for label in LABELS:
            table.add_column(label, justify="right")
        for true, found in scores.confusion.items():
            table.add_row(true, *(f"{number:,}" for number in found.values()))
        out.print(table)
