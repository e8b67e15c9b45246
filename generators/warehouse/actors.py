"""What all who use a warehouse have in common."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import timedelta
from random import Random

from generators.simulation import Goal, Step
from generators.simulation.records import Query
from generators.timing import FIRST_DAY
from generators.warehouse.marts import Question, Table
from generators.warehouse.style import Style

SECOND = 1000.0
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE
DAY = 24 * HOUR

Timetable = Iterator[tuple[float, Goal]]
"""Goals without end, each with its start, in order."""


@dataclass(frozen=True)
class Warehouse:
    """A warehouse as one account sees it."""

    rng: Random
    facts: list[Table]
    style: Style
    query_time: float  # of a usual query

    def step(self, pause: float, source: str, query: Query, cost: float = 1) -> Step:
        return Step(pause, round(self.query_time * cost * self.rng.lognormvariate(0, 0.4) + 0.01, 3), source, query)

    def asking(self, pause: float, question: Question, cost: float = 1, label: str = "Subgoal") -> Step:
        query = Query(self.style.ask(question), label, question.answer(self.rng))
        return self.step(pause, question.table.source, query, cost)

    def probing(self, pause: float, table: Table, ways: list[str]) -> Step:
        query = Query(self.style.statement(self.rng.choice(ways)), rows=[{"name": table.key}])
        return self.step(pause, table.source, query, cost=0.2)

    def failing(self, pause: float, question: Question) -> Step:
        """Ask with a wrong name for the table or for one of its columns."""
        sql, table = self.style.ask(question), question.table
        right = self.rng.choice([table.name, *(name for name in table.attributes + table.measures if name in sql)])
        wrong = self.rng.choice((f"{right}_name", f"{right}_v2", f"{right}s", f"{right}_total"))
        error = f"{'table' if right == table.name else 'column'} {wrong} was not found"
        return self.step(pause, table.source, Query(sql.replace(right, wrong, 1), error=error), cost=0.05)


def day_of(time: float) -> str:
    return (FIRST_DAY + timedelta(milliseconds=time)).date().isoformat()


def in_working_hours(time: float, rng: Random) -> float:
    """Put off to the next morning what would fall in the night."""
    if 8 * HOUR <= time % DAY <= 19 * HOUR:
        return time
    return (time + 5 * HOUR) // DAY * DAY + rng.uniform(8, 11) * HOUR
