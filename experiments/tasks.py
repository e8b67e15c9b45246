"""Tasks against the recorded kinds of request, and how many goals keep their task's id in half of a log."""

from collections.abc import Callable
from itertools import product
from pathlib import Path
from typing import Annotated

import numpy as np
import polars as pl
from scipy.cluster.hierarchy import fcluster, linkage
from sklearn.metrics import adjusted_rand_score
from sklearn.preprocessing import MultiLabelBinarizer
from typer import Option

from experiments.output import JsonFile, save, show
from experiments.workloads import RealLog, applications, concurrent_applications, read_recording
from generators.shared import ROOT
from goalseg.compiled import Array
from goalseg.grouping.recurring import find_tasks
from goalseg.grouping.similar_sets import Tuning
from goalseg.grouping.table import GoalTable, read_goals

TUNINGS = [Tuning(*values) for values in product((0.2, 0.25, 0.3, 0.35), (1, 2), (1, 2))]
CUTS = (0, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5)  # of the baseline's tree; at 0, a task is one set of shapes
Scores = dict[str, Array]  # by recording, for each setting


def main(
    json: JsonFile = None,
    unseen: Annotated[Path, Option(help="Recordings that play no part in any choice.")] = ROOT / "data/concurrent",
    names: Annotated[bool, Option("--names", help="Also print each task's name beside its kinds.")] = False,
) -> None:
    """Score tasks on true goals. Each recording's settings are the best on the other applications."""
    known = [*applications(), *concurrent_applications()]
    fresh = [read_recording(folder, None) for folder in sorted(unseen.glob("*/"))]
    tables = {log.name: read_goals(log.table, {"goals_from": "goal"}) for log in (*known, *fresh)}
    ours = _scores(tables, lambda goals: [find_tasks(goals, tuning).of_goal for tuning in TUNINGS])
    simple = _scores(tables, _by_jaccard)
    rows = pl.DataFrame(
        {
            "recording": log.name,
            "unseen": number >= len(known),
            "kinds": log.table["kind"].n_unique(),
            "tasks": len(tables[log.name].task_frame),
            "adjusted Rand": _left_out(ours, log, known),
            "as shipped": adjusted_rand_score(_kinds(tables[log.name]), tables[log.name].tasks.of_goal),
            "same shapes": simple[log.name][0],
            "Jaccard linkage": _left_out(simple, log, known),
            "ids kept": ids_kept(log.table, goals_from="goal"),
            "ids kept, found goals": ids_kept(log.table, goals_from=None),
        }
        for number, log in enumerate((*known, *fresh))
    )
    show("Tasks", rows)
    show("Means", rows.group_by("unseen", maintain_order=True).agg(pl.col(pl.Float64).mean()))
    for name, goals in tables.items() if names else ():
        kinds = goals.frame.with_columns(kind=_kinds(goals)).group_by("name", "kind").len("goals")
        show(name, kinds.sort("kind", "goals", descending=[False, True]).select("kind", "goals", "name"))
    save(rows, json)


def ids_kept(queries: pl.DataFrame, *, goals_from: str | None) -> float:
    """The mean over four halves of the true goals: the first, the second, and every other one from either start."""
    number = pl.col("row").min().over("goal").rank("dense")
    queries = queries.with_row_index("row").with_columns(number=number)
    whole = read_goals(queries, {"goals_from": goals_from})
    tasks = whole.frame["task"].gather(whole.owners[whole.positions_of(np.arange(len(queries)))])
    early, even, shares = pl.col("number") <= pl.max("number") / 2, pl.col("number") % 2 == 0, []
    for half in (early, ~early, even, ~even):
        goals = read_goals(queries.filter(half), {"goals_from": goals_from})
        shares.append(np.mean((goals.frame["task"] == tasks.gather(goals.column("row", goals.bounds[:-1]))).to_numpy()))
    return float(np.mean(shares))


def _kinds(goals: GoalTable) -> pl.Series:
    return goals.column("kind", goals.bounds[:-1]).fill_null("")


def _scores(tables: dict[str, GoalTable], find: Callable[[GoalTable], list[Array]]) -> Scores:
    return {
        name: np.array([adjusted_rand_score(_kinds(goals), found) for found in find(goals)])
        for name, goals in tables.items()
    }


def _left_out(scores: Scores, log: RealLog, known: list[RealLog]) -> float:
    """Two recordings of one application begin with the same word."""
    others = [scores[other.name] for other in known if other.name.split("-")[0] != log.name.split("-")[0]]
    return float(scores[log.name][np.mean(others, axis=0).argmax()])


def _by_jaccard(goals: GoalTable) -> list[Array]:
    """Average linkage of the distinct sets of working shapes."""
    shapes = np.split(np.where(goals.works, goals.shape_numbers, -1), goals.bounds[1:-1])
    sets = MultiLabelBinarizer().fit_transform([set(own) - {-1} for own in shapes])
    distinct, of_goal = np.unique(sets, axis=0, return_inverse=True)
    tree = linkage(distinct.astype(bool), "average", "jaccard")
    return [fcluster(tree, cut, "distance")[of_goal] for cut in CUTS]
