"""A batch for a parent's keys, within one source."""

from collections.abc import Iterator

from goalseg.planning.rules.client_side_join import is_across_sources, matched_by_the_client
from goalseg.planning.rules.rule import Rule
from goalseg.planning.shared_plans import SharedFinding, SharedPlan


def find(plan: SharedPlan) -> Iterator[SharedFinding]:
    for link in matched_by_the_client(plan):
        if not is_across_sources(link):
            yield SharedFinding([*link.parent.queries, *link.child.queries], link=link, seen=link.seen)


RULE = Rule(
    kind="prefetch",
    find=find,
    fault=False,
    title="Prefetch",
    meaning="One query fetches the related rows for all of an earlier answer, from the same database.",
    cost="It is the cure for an N+1 loop, and costs one round trip more than a join.",
    advice="Leave it, unless that round trip matters.",
    bad=("SELECT title, author_id FROM book WHERE year = 1990", "SELECT id, name FROM author WHERE id IN (7, 8)"),
    good=("SELECT title, name FROM book JOIN author ON author.id = author_id WHERE year = 1990",),
)
