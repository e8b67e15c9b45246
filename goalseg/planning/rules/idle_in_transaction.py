"""A program that waits with a transaction open."""

from collections.abc import Iterator

from goalseg.planning.rules.rule import Rule
from goalseg.planning.shared_plans import SharedFinding, SharedPlan


def find(plan: SharedPlan) -> Iterator[SharedFinding]:
    for query in plan.queries:
        if query.stalled:
            # It is known by the work before the wait, since a mere COMMIT often follows.
            worked = next((other for other in reversed(plan.queries[: query.place]) if other.table), None)
            before = worked or plan.queries[query.place - 1]
            yield SharedFinding([before, query], subject=before, stalled=[query])


RULE = Rule(
    kind="idle_in_transaction",
    find=find,
    fault=True,
    title="Idle in a transaction",
    meaning="A transaction sends nothing for two seconds, or for a quarter of a second while it holds a lock.",
    cost="Others wait for its locks and its connection, and old rows cannot be cleaned up.",
    advice="Do the slow work before the transaction or after it.",
    bad=("BEGIN; SELECT copies FROM book WHERE id = 7 FOR UPDATE", "UPDATE book SET copies = 2 WHERE id = 7; COMMIT"),
    good=("UPDATE book SET copies = 2 WHERE id = 7 AND copies = 3",),
    wait_ms=3000,
)
