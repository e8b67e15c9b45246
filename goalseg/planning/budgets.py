"""The most queries that one run of a task may send."""

from collections.abc import Iterable
from typing import NamedTuple

import polars as pl

from goalseg.errors import InputError
from goalseg.planning.chance import is_habit, is_rule
from goalseg.planning.survey import Survey

Budgets = dict[str | None, int]  # by a task's id, name or tag; None stands for all others


class Overrun(NamedTuple):
    name: str  # of the task
    budget: int
    goals: int  # that went over it
    among: int
    goal: int  # the longest
    queries: int  # of that one
    doubtful: bool  # wrong cuts may have made them so long


def read_budgets(given: Iterable[str]) -> Budgets:
    """
    >>> read_budgets(["20", "GET /orders=5"])
    {None: 20, 'GET /orders': 5}
    """
    budgets: Budgets = {}
    for entry in given:
        task, _, number = entry.rpartition("=")
        if not number.strip().isdecimal() or len(number) > 18:
            raise InputError(f"--budget takes a number of queries, or TASK=NUMBER, not {entry!r}")
        budgets[task.strip() or None] = int(number)
    return budgets


def overruns(survey: Survey, budgets: Budgets) -> list[Overrun]:
    """By task, the longest first."""
    runs, names = survey.runs, ("task", "place", "name")
    own = {task: most for task, most in budgets.items() if task is not None}
    for task in sorted(own.keys() - {value for name in names for value in runs[name].unique()}):
        raise InputError(f"--budget names no task of the log: {task!r}; give an id or a name from goalseg tasks")
    choices = (pl.col(name).replace_strict(own, default=None, return_dtype=pl.Int64) for name in names if own)
    over = (
        runs.with_columns(budget=pl.coalesce(*choices, pl.lit(budgets.get(None), pl.Int64)))
        .filter(pl.col("round_trips") > pl.col("budget"))
        .sort("round_trips", descending=True, maintain_order=True)
        .group_by("task", maintain_order=True)
        .agg(pl.first("name", "budget"), pl.len(), pl.first("among", "goal", "round_trips"), pl.any("traced"))
    )
    return [
        Overrun(name, budget, goals, among, goal, queries, not (traced or _is_real(goals, among, survey)))
        for _, name, budget, goals, among, goal, queries, traced in over.iter_rows()
    ]


def _is_real(goals: int, among: int, survey: Survey) -> bool:
    """Two requests that are taken for one are as long as both."""
    return is_rule(goals, among) if survey.crowded else is_habit(goals, among, crowded=False)
