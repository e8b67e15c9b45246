"""A window that slides over a range."""

from collections.abc import Iterator

from goalseg.planning.blocks import Role
from goalseg.planning.pacing import HABIT
from goalseg.planning.rules.rule import Rule
from goalseg.planning.shared_plans import SharedFinding, SharedPlan


def find(plan: SharedPlan) -> Iterator[SharedFinding]:
    for block in plan.reads:
        if block.role is Role.UNION and block.slides and len(block.distinct) >= HABIT:
            yield SharedFinding(block.queries, mended=[block], key=block.key, seen=block.seen)


RULE = Rule(
    kind="sweep",
    find=find,
    fault=False,
    title="Sweep",
    meaning="A window slides over a range, with one query for each place.",
    cost="Without an index on that range, each window scans the table.",
    advice="Index the range, or take wider windows.",
    bad=tuple(f"SELECT title FROM book WHERE year BETWEEN {year} AND {year + 9}" for year in (1970, 1980, 1990)),
    good=("SELECT title FROM book WHERE year BETWEEN 1970 AND 1999",),
)
