"""Counting rows, and then fetching them all."""

import re
from collections.abc import Hashable, Iterator

from goalseg.planning.orms import Cure
from goalseg.planning.pacing import Wait
from goalseg.planning.queries import GoalQuery
from goalseg.planning.rules.rule import Rule
from goalseg.planning.shared_plans import SharedFinding, SharedPlan
from goalseg.sql.effects import Effect
from goalseg.sql.shape import Constraint, Predicate

# Of all rows, or of their key: another column may be null.
_COUNTS_ROWS = re.compile(r"""select count\((?:\*|(?:[\w"`]+\.)?["`]?id["`]?)\)""")
_WITHIN = 3  # queries


def find(plan: SharedPlan) -> Iterator[SharedFinding]:
    for count in plan.queries:
        if not _COUNTS_ROWS.match(count.shape.text) or len(count.shape.outputs) > 1 or not _is_whole(count):
            continue
        for later in plan.queries[count.place + 1 : count.place + 1 + _WITHIN]:
            if later.effect >= Effect.MAY_ACT or later.wait is Wait.THOUGHT:
                break
            if later.statement.clauses.plain and _is_whole(later) and _rows_asked(later) == _rows_asked(count):
                # Without times, a person or an agent may well have looked at the count first.
                if not later.maybe_by_hand or plan.orm:
                    yield SharedFinding([count, later], [count], subject=count, cure=Cure.LENGTH)
                break


def _is_whole(query: GoalQuery) -> bool:
    shape = query.shape
    is_sure = query.is_readable and not query.failed and not query.lacks_values and query.effect is Effect.NONE
    return is_sure and not (shape.grouped or shape.has_opaque_filter or "limit" in shape.operations)


def _rows_asked(query: GoalQuery) -> Hashable:
    shape = query.shape
    return query.origin, shape.tables, shape.joins, _without_slots(shape.predicate), query.values


def _without_slots(predicate: Predicate) -> Hashable:
    if isinstance(predicate, Constraint):
        return predicate.column, predicate.operator, predicate.subject
    return predicate.requires_all, tuple(map(_without_slots, predicate.parts))


RULE = Rule(
    kind="count_then_fetch",
    find=find,
    fault=True,
    title="Count, then fetch",
    meaning="Rows are counted, and then all of them are fetched.",
    cost="The database finds the same rows twice.",
    advice="Fetch them, and count them in the program.",
    bad=("SELECT count(*) FROM book WHERE year = 1990", "SELECT title FROM book WHERE year = 1990"),
    good=("SELECT title FROM book WHERE year = 1990",),
)
