"""The totals behind the rankings. Every goal is counted, in cells that the page adds up under any filter."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any, cast

import polars as pl

from goalseg.grouping.table import total
from goalseg.logs.context import text_column
from goalseg.planning.explaining import Explained
from goalseg.planning.gate import recurring

TASKS = 500
FINDINGS = 200
NAMED = 500  # users, and sources
MOST_CELLS = 60_000
SLICES = 24


@dataclass(frozen=True)
class Ledger:
    """Tasks, users and sources are known by their places in these lists, whose last entry may stand for the rest."""

    goals: pl.DataFrame  # `goal`, `task`, `user`, `group`, `slice`, `time`, `round_trips`, `duration_ms`
    tasks: list[str]  # their names, the costliest first
    users: list[str]
    sources: list[str]
    groups: list[dict[str, Any]]  # the `sources` and the `kinds` of finding that some goals have
    findings: pl.DataFrame  # as `recurring` gives them, by what there is to save; only those listed
    cells: pl.DataFrame
    finding_cells: pl.DataFrame
    pooled: dict[str, int]  # how many tasks, users, sources and findings have no entry of their own
    span: tuple[datetime, datetime] | None


def ledger_of(explained: Explained) -> Ledger:
    goals = _goals(explained)
    tasks = explained.goals.task_frame["name"].to_list()
    users = _ranked(goals, "user")
    sources = _ranked(goals.explode("sources"), "sources")
    ranked = recurring(explained.findings)
    named = NAMED
    cost = [total("cost").fill_null(0)] if explained.goals.cost_column != "duration_ms" else []
    while True:
        numbered, groups = _numbered(goals, tasks[:TASKS], users[:named], sources[:named])
        cells = numbered.group_by("task", "user", "group", "slice", maintain_order=True).agg(
            pl.len(), pl.col("round_trips").sum(), pl.col("duration_ms").sum().round(3), *cost
        )
        finding_cells = _finding_cells(explained.findings, ranked.head(FINDINGS), numbered)
        if len(cells) + len(finding_cells) <= MOST_CELLS or not named:
            break
        named //= 2
    first, last = cast(datetime | None, goals["time"].min()), cast(datetime, goals["time"].max())
    totals = {"tasks": len(tasks) - TASKS, "users": len(users) - named, "sources": len(sources) - named}
    return Ledger(
        numbered,
        _listed(tasks, TASKS, "tasks"),
        _listed(users, named, "users"),
        _listed(sources, named, "sources"),
        groups,
        ranked.head(FINDINGS),
        cells,
        finding_cells,
        {what: over for what, over in {**totals, "findings": len(ranked) - FINDINGS}.items() if over > 0},
        (first, last) if first else None,
    )


def source_names(table: pl.DataFrame) -> pl.Series:
    return text_column(table, "source").fill_null("(unnamed)")


def _goals(explained: Explained) -> pl.DataFrame:
    table = explained.goals
    sources = pl.DataFrame({"goal": table.ids[table.owners], "sources": table.column("source").fill_null("(unnamed)")})
    kinds = explained.findings.group_by("goal").agg(kinds=pl.col("kind").unique().sort())
    goals = explained.frame.select(
        "goal",
        "name",
        "time",
        "round_trips",
        "cost",
        pl.col("duration_ms").fill_null(0),
        pl.col("user").fill_null("(unnamed)"),
    )
    timed = goals["time"].count() > 0
    place = pl.col("time").dt.epoch().forward_fill().backward_fill() if timed else pl.col("goal")
    return (
        goals.join(sources.unique().group_by("goal").agg("sources"), on="goal", maintain_order="left")
        .join(kinds, on="goal", how="left", maintain_order="left")
        .with_columns(pl.col("kinds").fill_null([]))
        .with_columns(slice=(place - place.min()) * SLICES // (place.max() - place.min() + 1))
    )


def _ranked(goals: pl.DataFrame, column: str) -> list[str]:
    totals = goals.group_by(column).agg(pl.col("round_trips").sum())
    return totals.sort("round_trips", column, descending=[True, False])[column].to_list()


def _listed(names: list[str], most: int, plural: str) -> list[str]:
    return names if len(names) <= most else [*names[:most], f"(all other {plural})"]


def _numbered(
    goals: pl.DataFrame, tasks: list[str], users: list[str], sources: list[str]
) -> tuple[pl.DataFrame, list[dict[str, Any]]]:
    def place(column: pl.Expr, names: list[str]) -> pl.Expr:
        return column.cast(pl.Enum(names), strict=False).to_physical().cast(pl.Int32).fill_null(len(names))

    numbered = goals.with_columns(
        task=place(pl.col("name"), tasks),
        user=place(pl.col("user"), users),
        sources=pl.col("sources").list.eval(place(pl.element(), sources)).list.unique().list.sort(),
    ).with_columns(group=pl.struct("sources", "kinds").hash().rank("dense") - 1)
    groups = numbered.unique("group").sort("group").select("sources", "kinds").to_dicts()
    return numbered.drop("name", "sources", "kinds"), groups


def _finding_cells(findings: pl.DataFrame, listed: pl.DataFrame, goals: pl.DataFrame) -> pl.DataFrame:
    return (
        findings.join(listed.select("fingerprint").with_row_index("finding"), on="fingerprint")
        .join(goals.select("goal", "user", "group"), on="goal")
        .group_by("finding", "user", "group")
        .agg(
            pl.col("goal").n_unique(),
            pl.col("round_trips_saved").sum(),
            pl.col("duration_ms", "saving", "database_saved_ms", "waiting_saved_ms").sum().round_sig_figs(6),
        )
        .sort("finding", "user", "group")
    )
