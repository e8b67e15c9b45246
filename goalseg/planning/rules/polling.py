"""The same question again and again, with waits."""

from collections.abc import Iterator

from goalseg.planning.pacing import HABIT
from goalseg.planning.rules.rule import Rule
from goalseg.planning.shared_plans import Repetition, SharedFinding, SharedPlan


def find(plan: SharedPlan) -> Iterator[SharedFinding]:
    within = [SharedFinding(same.queries, key=same.key) for same in plan.repetitions if is_polling(same)]
    yield from within
    # Each poll may have been cut into a goal of its own.
    reads = [query for query in plan.queries if query.is_readable]
    if plan.recurs and reads and not within and not plan.findings and not any(query.writes for query in plan.queries):
        yield SharedFinding(reads)


def is_polling(same: Repetition) -> bool:
    waits = sum(any(query.paused for query in gap) for gap in same.gaps)
    return waits >= HABIT - 1 and 2 * waits >= len(same.queries)


RULE = Rule(
    kind="polling",
    find=find,
    fault=False,
    title="Polling",
    meaning="The same query is sent three times or more, with waits.",
    cost="Most of the answers say that nothing has changed.",
    advice="Wait longer, or have the database send word of a change.",
    bad=("SELECT state FROM job WHERE id = 4",) * 3,
    good=("LISTEN job_done", "SELECT state FROM job WHERE id = 4"),
    wait_ms=500,
)
