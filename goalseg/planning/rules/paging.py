"""Pages by offset or by key, or batches of keys."""

from collections.abc import Iterator

from goalseg.planning.blocks import Block, Role
from goalseg.planning.rules.rule import Rule
from goalseg.planning.shared_plans import SharedFinding, SharedPlan


def find(plan: SharedPlan) -> Iterator[SharedFinding]:
    for block in plan.reads:
        if block.role is Role.LOOP and block.feed and is_in_batches(block):
            yield SharedFinding(block.queries, link=block.feed, seen=block.feed.seen)
        elif block.role is Role.PAGES or (block.role is Role.UNION and is_in_batches(block)):
            yield SharedFinding(block.queries, key=block.key)


def is_in_batches(block: Block) -> bool:
    """Whether most of its queries take a list of keys: an eager load for each page or chunk."""
    batches = sum(any(len(query.digests(number)) > 1 for number in block.varying) for query in block.distinct)
    return block.keyed and 2 * batches >= len(block.distinct)


RULE = Rule(
    kind="paging",
    find=find,
    fault=False,
    title="Paging",
    meaning="An answer is fetched page by page, or in batches of keys.",
    cost="It spends round trips to save memory, and a page by offset reads all the rows before it too.",
    advice="If all of it is always needed, take larger pages.",
    bad=tuple(f"SELECT title FROM book ORDER BY id LIMIT 10 OFFSET {offset}" for offset in (0, 10, 20)),
    good=("SELECT title FROM book ORDER BY id LIMIT 30",),
)
