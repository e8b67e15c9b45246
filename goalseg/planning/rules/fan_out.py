"""One query, sent to several sources."""

from collections.abc import Iterator

from goalseg.planning.blocks import Block, Role
from goalseg.planning.rules.rule import Rule
from goalseg.planning.shared_plans import SharedFinding, SharedPlan


def find(plan: SharedPlan) -> Iterator[SharedFinding]:
    for block in plan.reads:
        if block.role is Role.UNION and is_fanned_out(block):
            yield SharedFinding(block.queries, mended=[block], seen=block.seen)


def is_fanned_out(block: Block) -> bool:
    """Its text is the same for each source or search path, or else names a schema of its own each time."""
    sources, origins = {query.source for query in block.distinct}, {query.origin for query in block.distinct}
    if len(sources) == 1 and len(origins) == len(block.distinct):
        return True
    return len(block.forms) > 1 and len({text for _, text in block.forms}) == 1


RULE = Rule(
    kind="fan_out",
    find=find,
    fault=False,
    title="Fan-out",
    meaning="One query is sent to several sources or schemas.",
    cost="Sent in turn, their times add up.",
    advice="Send them at once, or ask only the source that has the rows.",
    bad=("SELECT title FROM book WHERE year = 1990",) * 2,
    good=("SELECT title FROM book WHERE year = 1990",),
    sources=("east", "west"),
)
