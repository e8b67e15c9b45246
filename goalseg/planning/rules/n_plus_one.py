"""A query for each row of an earlier answer."""

from collections.abc import Iterator

from goalseg.planning.blocks import Block, Role
from goalseg.planning.queries import Wait
from goalseg.planning.rules.paging import is_in_batches
from goalseg.planning.rules.rule import HABIT, Rule
from goalseg.planning.shared_plans import SharedFinding, SharedPlan


def find(plan: SharedPlan) -> Iterator[SharedFinding]:
    for block in plan.reads:
        feed, queries = block.feed, block.queries
        if block.role is Role.LOOP and feed and not is_in_batches(block) and (feed.seen or not is_pair_by_hand(block)):
            nested = feed.parent.role is Role.LOOP
            yield SharedFinding(queries, queries[1:], [block], link=feed, seen=feed.seen, nested=nested)


def is_pair_by_hand(block: Block) -> bool:
    return len(block.distinct) < HABIT and block.queries[-1].wait is Wait.THOUGHT


RULE = Rule(
    kind="n_plus_one",
    find=find,
    fault=True,
    title="N+1 loop",
    meaning="One query is sent for each row of an earlier answer.",
    cost="Each row costs a round trip, so the goal slows down as the data grows.",
    advice="Fetch them together, by a join or a list of keys.",
    bad=(
        "SELECT title, author_id FROM book WHERE year = 1990",
        "SELECT name FROM author WHERE id = 7",
        "SELECT name FROM author WHERE id = 8",
    ),
    good=("SELECT title, name FROM book JOIN author ON author.id = author_id WHERE year = 1990",),
)
