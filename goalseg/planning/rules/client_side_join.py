"""A batch for a parent's keys, or parts that are fetched on their own."""

from collections.abc import Iterator

from goalseg.planning.blocks import Role
from goalseg.planning.rules.rule import Rule
from goalseg.planning.shared_plans import SharedFinding, SharedPlan


def find(plan: SharedPlan) -> Iterator[SharedFinding]:
    """One look-up for one row does not count, nor does fetching a table's keys before its rows, to page cheaply."""
    batches = [block.feed for block in plan.reads if block.role is Role.SINGLE and block.feed]
    for link in [*batches, *(link for link in plan.joins if not link.flows)]:
        parent, child = link.parent, link.child
        is_partial = link.flows and link.seen and not link.complete
        if not parent.one_row and not child.one_row and not is_partial and not link.rereads:
            queries = [*parent.queries, *child.queries]
            yield SharedFinding(queries, child.queries[:1], [parent, child], (link,), link, seen=link.seen)


RULE = Rule(
    kind="client_side_join",
    find=find,
    fault=True,
    title="Join in the client",
    meaning="Two answers of several rows are fetched, and then matched by the program. An ORM's prefetch is one.",
    cost="It takes a second round trip, and rows without a partner travel for nothing.",
    advice="Let the database join them.",
    bad=("SELECT title, author_id FROM book WHERE year = 1990", "SELECT id, name FROM author WHERE born < 1950"),
    good=("SELECT title, name FROM book JOIN author ON author.id = author_id WHERE year = 1990 AND born < 1950",),
)
