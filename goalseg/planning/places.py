"""Where in a program a finding is: its route, job or file, or else its task, known by what it does."""

from collections.abc import Iterable

import polars as pl

from goalseg.compiled import Array
from goalseg.grouping.table import GoalTable
from goalseg.logs.columns import WORK_TAGS
from goalseg.logs.tags import work_tags

_NAMED = 3  # places or files, in a line


def tags_at(goals: GoalTable, positions: Array) -> dict[str, pl.Series]:
    """The `place` and `file` of these queries. Their own tags come first, as a wrong cut can change a goal's."""
    own = work_tags(pl.DataFrame([goals.column(name, positions) for name in WORK_TAGS]))
    return {
        "place": own.fill_null(goals.work_tags.gather(goals.owners[positions])),
        "file": goals.column("file", positions),
    }


def whereabouts(places: Iterable[str | None], files: Iterable[str | None]) -> str:
    """
    >>> whereabouts(["GET /a", "GET /b", "GET /c", "GET /d"], ["shop/views.py:12"])
    'at shop/views.py:12 in GET /a, GET /b, GET /c and 1 more'
    """
    parts = []
    for word, given in (("at", files), ("in", places)):
        if names := list(filter(None, given)):
            more = f" and {len(names) - _NAMED:,} more" if len(names) > _NAMED else ""
            parts.append(f"{word} {', '.join(names[:_NAMED])}{more}")
    return " ".join(parts)
