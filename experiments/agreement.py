"""Whether a query's label and its role in its goal's plan say the same."""

from collections.abc import Iterator

import numpy as np
import polars as pl

import generators
from experiments.workloads import applications, as_table, concurrent_applications
from generators.applications import application_log
from goalseg.grouping.table import GoalTable
from goalseg.planning.explaining import Explained
from goalseg.segmentation.labels import INITIAL, RECURSION, SUBGOAL, UNION
from goalseg.segmentation.pipeline import run
from goalseg.segmentation.roles import rule_labels

_LABEL_OF_ROLE = {"union": UNION, "pages": UNION, "loop": RECURSION, "traversal": RECURSION}
_MADE_UP_APPLICATIONS = 30


def agreement(goals: int, seed: int) -> pl.DataFrame:
    """`agree` is the share of Union and Recursion queries that have that role; `conversely` goes from role to label."""
    found = pl.concat(
        labels_and_roles(table, true_goals=true_goals).with_columns(
            logs=pl.lit(name), goals=pl.lit("true" if true_goals else "the model's")
        )
        for name, table in _logs(goals, seed)
        for true_goals in (True, False)
    ).unpivot(["model", "rule"], index=["logs", "goals", "role"], variable_name="labels", value_name="label")
    label, role = pl.col("label"), pl.col("role")
    return (
        found.filter(label != INITIAL)
        .group_by("logs", "goals", "labels", maintain_order=True)
        .agg(
            queries=(label != SUBGOAL).sum(),
            agree=(label == role).filter(label != SUBGOAL).mean(),
            conversely=(label == role).filter(role != SUBGOAL).mean(),
        )
    )


def labels_and_roles(table: pl.DataFrame, *, true_goals: bool) -> pl.DataFrame:
    """One row a query: its label by the `model` and by `rule`, and the label that its `role` calls for."""
    if true_goals:
        table = table.with_columns(trace=pl.col("goal").cast(pl.String))
    segmented = run(table.drop("goal", "label", strict=False), {})
    lanes, labels, explained = segmented.lanes, segmented.decoded.labels, Explained(GoalTable(segmented))
    roles = np.empty(len(table), np.uint8)
    for goal in explained.goals.ids.tolist():
        for step in explained.plan(goal, brief=True).steps:
            roles[list(step.queries)] = _LABEL_OF_ROLE.get(step.role, SUBGOAL)
    by_rule = rule_labels(lanes.queries, lanes.store, labels == INITIAL)
    return pl.DataFrame({"model": lanes.in_table_order(labels), "rule": lanes.in_table_order(by_rule), "role": roles})


def _logs(goals: int, seed: int) -> Iterator[tuple[str, pl.DataFrame]]:
    yield from (("recorded", log.table) for log in applications())
    yield from (("recorded, concurrent", log.table) for log in concurrent_applications())
    for database in ("tpch", "mondial"):
        queries = generators.generate(database, goals=goals, logs=max(goals // 10, 1), seed=seed).queries
        yield "generated, with rows", as_table(queries)
        yield "generated, without", as_table(queries, with_rows=False)
    for number in range(seed, seed + _MADE_UP_APPLICATIONS):
        yield "generated applications", as_table(application_log(number, 500), with_rows=False)
