"""A goal's name, built from tables and columns and never from values."""

from collections.abc import Container

import polars as pl

from goalseg.grouping.table import GoalTable
from goalseg.planning.blocks import Block, Role
from goalseg.planning.grouping import grouped
from goalseg.planning.outlines import Outline
from goalseg.sql.shape import Kind

_TABLES_NAMED = 3
_VERBS = {"insert": "add to", "delete": "delete from", "update": "update"}
_ROUTINE_SHARE = 0.25  # of the goals
_ROUTINE_GOALS = 10


def routine_shapes(goals: GoalTable) -> set[str]:
    """Shapes that so many goals have, as a check of the session, that they say nothing about any one."""
    spread = (
        pl.DataFrame({"shape": goals.shape_numbers, "goal": goals.owners})
        .group_by("shape")
        .agg(pl.col("goal").n_unique())
    )
    least = max(_ROUTINE_GOALS, _ROUTINE_SHARE * len(goals))
    return {goals.shapes[shape].text for shape in spread.filter(pl.col("goal") >= least)["shape"]}


def name_of(outline: Outline, routine: Container[str]) -> str:
    """Such as "orders with their customers, by region"."""
    blocks = [block for block in outline.blocks if block.table and block.first.shape.kind != Kind.PROBE]
    if not blocks:
        kinds = {query.shape.kind for query in outline.queries}
        if Kind.PROBE in kinds:
            return "a look at the schema"
        return "statements on no table" if kinds & {Kind.READ, Kind.OTHER, Kind.DEFINE} else "connection upkeep"
    if outline.obstacle:
        blocks = [block for block in blocks if block.first.shape.text not in routine] or blocks
    if writes := [block for block in blocks if block.role is Role.WRITE]:
        changes = [f"{_verb(same[0])} {_listed([block.table for block in same])}" for same in grouped(writes, _verb)]
        return "; ".join(changes)
    return _of_reads([block for block in blocks if block.reads] or blocks, outline)


def _verb(block: Block) -> str:
    return _VERBS.get(block.first.shape.text[:6], "change")


def _of_reads(reads: list[Block], outline: Outline) -> str:
    joined, links = outline.obstacle is None, outline.links

    def weight(block: Block) -> int:
        return sum(len(link.child.queries) for link in links if link.parent is block)

    root = reads[0] if joined else max(reads, key=weight)
    others = [table for block in reads for table in block.first.shape.tables if table != root.table]
    name = f"{root.table} hierarchy" if root.walk else root.table
    if others:
        name += f" with their {_listed(others)}" if joined else f", {_listed(others)}"
    columns = [condition.column.name for condition in root.statement.conditions if condition.column]
    return f"{name}, by {_listed(columns)}" if columns else name


def _listed(words: list[str]) -> str:
    words = list(dict.fromkeys(words))
    if len(words) > _TABLES_NAMED:
        words = [*words[: _TABLES_NAMED - 1], f"{len(words) - _TABLES_NAMED + 1} more"]
    return " and ".join(filter(None, [", ".join(words[:-1]), words[-1]]))
