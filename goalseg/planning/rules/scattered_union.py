"""One answer, fetched in pieces."""

from collections.abc import Iterator

from goalseg.planning.blocks import Block, Role
from goalseg.planning.orms import Cure
from goalseg.planning.pacing import HABIT
from goalseg.planning.rules.fan_out import is_fanned_out
from goalseg.planning.rules.n_plus_one import follows_some_answer
from goalseg.planning.rules.paging import is_in_batches
from goalseg.planning.rules.rule import Rule
from goalseg.planning.shared_plans import SharedFinding, SharedPlan
from goalseg.sql.shape import Match


def find(plan: SharedPlan) -> Iterator[SharedFinding]:
    for block in plan.reads:
        if block.role is not Role.UNION or len(block.distinct) < max(plan.min_loop, HABIT) or not _are_parts(block):
            continue
        if not (is_fanned_out(block) or is_in_batches(block) or follows_some_answer(block, plan)):
            cure = (Cure.SUMMARY if block.statement.clauses.totals else Cure.LIST) if block.keyed else None
            yield SharedFinding(block.queries, block.distinct[1:], [block], key=block.key, seen=block.seen, cure=cure)


def _are_parts(block: Block) -> bool:
    """Ranges of one shape slide or hold one another, and summaries under unlike filters are separate questions."""
    are_ranges = any(block.statement.conditions[number].match is Match.RANGE for number in block.varying)
    # Without rows, unlike filters on one table are different places in a program that read the same columns.
    filters = {frozenset(own.column for own in query.shape.constraints) for query in block.queries}
    are_akin = block.seen or len(filters) == 1 or len({query.origin for query in block.queries}) > 1
    return block.keyed or (block.statement.clauses.plain and not are_ranges and are_akin)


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
