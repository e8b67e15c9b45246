"""Answers of two sources, matched by the program."""

from collections.abc import Iterator

from goalseg.planning.blocks import Link, Role
from goalseg.planning.rules.rule import Rule
from goalseg.planning.shared_plans import SharedFinding, SharedPlan


def find(plan: SharedPlan) -> Iterator[SharedFinding]:
    for link in filter(is_across_sources, matched_by_the_client(plan)):
        parent, child = link.parent, link.child
        mended = [] if link.guessed else [parent, child]
        yield SharedFinding([*parent.queries, *child.queries], child.queries[:1], mended, (link,), link, seen=link.seen)


def matched_by_the_client(plan: SharedPlan) -> Iterator[Link]:
    """One look-up for one row does not count, nor does fetching a table's keys before its rows, to page cheaply."""
    batches = [block.feed for block in plan.reads if block.role is Role.SINGLE and block.feed]
    for link in [*batches, *(link for link in plan.joins if not link.flows)]:
        is_partial = link.flows and link.seen and not link.complete
        if not link.parent.one_row and not link.child.one_row and not is_partial and not link.rereads:
            yield link


def is_across_sources(link: Link) -> bool:
    return link.parent.first.source != link.child.first.source


RULE = Rule(
    kind="client_side_join",
    find=find,
    fault=True,
    title="Join in the client",
    meaning="Answers of several rows are fetched from two sources, and then matched by the program.",
    cost="Neither database sees the whole question, so keys and unmatched rows travel between them.",
    advice="Keep the tables together, or link one source to the other, and let the database join them.",
    bad=("SELECT title, author_id FROM book WHERE year = 1990", "SELECT id, name FROM author WHERE born < 1950"),
    good=("SELECT title, name FROM book JOIN author ON author.id = author_id WHERE year = 1990 AND born < 1950",),
    sources=("shop", "people"),
)
