"""A program that asks the same again."""

from collections.abc import Iterator

from goalseg.planning.pacing import Wait
from goalseg.planning.queries import GoalQuery
from goalseg.planning.rules.polling import is_polling
from goalseg.planning.rules.rule import Rule
from goalseg.planning.shared_plans import Repetition, SharedFinding, SharedPlan


def find(plan: SharedPlan) -> Iterator[SharedFinding]:
    # A driver reads the system's own tables for each connection that it opens.
    asked = [same for same in plan.repetitions if not same.queries[0].table.startswith("pg_") and not is_polling(same)]
    repeats = [(same, spared) for same in asked if (spared := needless(same))]
    forms = {query.place: query.form for _, spared in repeats for query in spared}
    for same, spared in repeats:
        follows = all(forms.get(query.place - 1, query.form) != query.form for query in spared)
        yield SharedFinding(same.queries, spared, key=same.key, seen=same.queries[0].rows is not None, follows=follows)


def needless(same: Repetition) -> list[GoalQuery]:
    """After a pause, only rows can show that the answer was the same."""
    by_program = (entry for entry in same.unchanged() if not is_by_hand(*entry))
    return [query for query, wait in by_program if wait is not Wait.PAUSE or query.rows is not None]


def is_by_hand(query: GoalQuery, wait: Wait) -> bool:
    """Without times, only a look-up by key is sure to be a program's: people and agents ask again to see again."""
    return wait is Wait.THOUGHT or (wait is Wait.UNKNOWN and not query.statement.looks_up)


RULE = Rule(
    kind="repeat",
    find=find,
    fault=True,
    title="Repeated query",
    meaning="A program sends the same query again, and nothing in between could have changed its answer.",
    cost="The database works out an answer that the program already had.",
    advice="Keep the first answer.",
    bad=("SELECT name FROM author WHERE id = 7",) * 2,
    good=("SELECT name FROM author WHERE id = 7",),
)
