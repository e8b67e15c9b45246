"""Filling in what was worked out once for a signature, for each of its goals, on whole columns."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from goalseg.compiled import Array
from goalseg.distinct import as_lists
from goalseg.planning.statements import MARKER


class SqlTemplate(NamedTuple):
    """SQL with markers for the literals of a goal."""

    sql: str | None
    marked: bool  # False where it has its literals already


def gather_lists(lists: Sequence[Sequence[int]], chosen: Array) -> tuple[Array, Array]:
    """`lists[i]` for each i in `chosen`, as one array, and their bounds in it."""
    sizes = np.array([len(entries) for entries in lists], np.int64)
    flat = np.array([entry for entries in lists for entry in entries], np.int64)
    bounds = np.concatenate([[0], sizes[chosen].cumsum()])
    shifts = np.repeat((sizes.cumsum() - sizes)[chosen] - bounds[:-1], sizes[chosen])
    return flat[np.arange(bounds[-1]) + shifts], bounds


def fill(templates: Sequence[SqlTemplate], chosen: Array, literals: pl.Series, firsts: Array) -> pl.Series:
    """For each i in `chosen`, `templates[i]` with each marker n replaced by the literal n places after its first.

    A literal goes back as the token that it was, into SQL of the dialect that it came from.
    """
    pieces: list[str] = []
    recipes = []
    for sql, marked in templates:
        recipe = []
        for at, part in enumerate(() if sql is None else MARKER.split(sql) if marked else [sql]):
            recipe.append(int(part) if at % 2 else -1 - len(pieces))
            # `a - -1` must not become a comment.
            pieces += [] if at % 2 else [part + " " * part.endswith("-")]
        recipes.append(recipe)
    steps, bounds = gather_lists(recipes, chosen)
    indexes = np.where(steps < 0, len(literals) - 1 - steps, steps + np.repeat(firsts, np.diff(bounds)))
    parts = pl.concat([literals, pl.Series(pieces, dtype=pl.String)]).gather(indexes)
    return as_lists(parts, bounds).list.join("").replace("", None).alias("sql")
