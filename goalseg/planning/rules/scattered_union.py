"""One answer, fetched in pieces."""

from collections.abc import Iterator

from goalseg.planning.blocks import Role
from goalseg.planning.rules.fan_out import is_fanned_out
from goalseg.planning.rules.paging import is_in_batches
from goalseg.planning.rules.rule import HABIT, Rule
from goalseg.planning.shared_plans import SharedFinding, SharedPlan


def find(plan: SharedPlan) -> Iterator[SharedFinding]:
    for block in plan.reads:
        is_scattered = block.role is Role.UNION and len(block.distinct) >= HABIT
        if is_scattered and not (is_fanned_out(block) or block.slides or is_in_batches(block)):
            yield SharedFinding(block.queries, block.distinct[1:], [block], key=block.key, seen=block.seen)


RULE = Rule(
    kind="scattered_union",
    find=find,
    fault=True,
    title="Answer in pieces",
    meaning="Three or more queries fetch pieces of one answer.",
    cost="Each piece costs a round trip, and may scan the table again.",
    advice="Fetch it whole, with one query.",
    bad=tuple(f"SELECT title FROM book WHERE year = {year}" for year in (1990, 1991, 1992)),
    good=("SELECT title FROM book WHERE year IN (1990, 1991, 1992)",),
)
