"""Asking again after a failure, or by hand."""

from collections.abc import Iterator

from goalseg.planning.partitioning import retried
from goalseg.planning.queries import groups_by
from goalseg.planning.rules.polling import is_polling
from goalseg.planning.rules.repeat import is_by_hand, needless
from goalseg.planning.rules.rule import Rule
from goalseg.planning.shared_plans import SharedFinding, SharedPlan


def find(plan: SharedPlan) -> Iterator[SharedFinding]:
    for attempts in groups_by(retried(plan.queries), lambda attempt: attempt[-1].shape.text):
        failure = attempts[-1][-1]
        later = [query for query in plan.queries[failure.place + 1 :] if query.shape is failure.shape]
        again = next((query for query in later if query.request == failure.request), later[0])
        yield SharedFinding([*dict.fromkeys(query for attempt in attempts for query in attempt), again])
    for same in plan.repetitions:
        if not is_polling(same) and not needless(same) and any(is_by_hand(*entry) for entry in same.unchanged()):
            yield SharedFinding(same.queries, key=same.key)


RULE = Rule(
    kind="retry",
    find=find,
    fault=False,
    title="Retry",
    meaning="A query is sent again after a failure, or after two seconds or more.",
    cost="The first attempt's work is lost.",
    advice="If it happens often, find out what went wrong the first time.",
    bad=("SELECT count(*) FROM book WHERE title LIKE 'A%'",) * 2,
    good=("SELECT count(*) FROM book WHERE title LIKE 'A%'",),
    wait_ms=9000,
)
