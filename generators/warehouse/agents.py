"""Language-model agents: a run, from the first look at the schema to the answer, is one goal."""

from dataclasses import replace

from generators.chance import log_uniform
from generators.simulation import Goal, Step
from generators.warehouse.actors import HOUR, MINUTE, SECOND, Timetable, Warehouse
from generators.warehouse.marts import Question, Table, draw_summary, refined


def agent_runs(warehouse: Warehouse) -> Timetable:
    rng, agent = warehouse.rng, _Agent(warehouse)
    between, repeats = log_uniform(rng, 2 * MINUTE, 6 * HOUR), rng.choice((0, 0.2, 0.6))
    tasks: list[list[Question]] = []
    time = rng.uniform(0, 24) * HOUR
    while True:
        is_new = not tasks or rng.random() >= repeats
        if is_new:
            tasks.append(agent.task())
        number = len(tasks) - 1 if is_new else rng.randrange(len(tasks))
        goal = Goal(f"task{number}", agent.run(tasks[number]))
        yield time, goal
        time += goal.span() + MINUTE / 2 + between * rng.lognormvariate(0, 1.3)


class _Agent:
    def __init__(self, warehouse: Warehouse) -> None:
        self._warehouse, rng = warehouse, warehouse.rng
        self._thinking, self._spread = log_uniform(rng, 1.5 * SECOND, 12 * SECOND), rng.uniform(0.4, 0.9)
        self._batches = rng.choice((0, 0.1, 0.3))  # the share of calls made in the same turn as the one before
        self._lists_tables, self._probes = rng.choice((0, 0.3, 0.9)), rng.choice((0.15, 0.5, 0.9))
        self._slips, self._doubts = rng.choice((0.05, 0.15, 0.35)), rng.choice((0.1, 0.3, 0.5))

    def task(self) -> list[Question]:
        """Draw what must be asked for one answer: a question for each of a few tables, of several sources if it can."""
        rng = self._warehouse.rng
        facts = rng.sample(self._warehouse.facts, len(self._warehouse.facts))
        one_of_each = list({table.source: table for table in facts}.values())
        tables = (
            one_of_each[: rng.choice((1, 2, 2, 2, 3, 4))] if len(one_of_each) > 1 else facts[: rng.choice((1, 1, 2))]
        )
        return [refined(rng, draw_summary(rng, table)) for table in tables]

    def run(self, task: list[Question]) -> list[Step]:
        warehouse, rng = self._warehouse, self._warehouse.rng
        steps: list[Step] = []
        if rng.random() < self._lists_tables:
            one_of_each = {question.table.source: question.table for question in task}.values()
            steps += [warehouse.probing(self._pause(), table, warehouse.style.tables()) for table in one_of_each]
        looks_first = rng.random() < 0.5
        for question in task * looks_first:
            steps += self._look_at(question.table)
        keys: tuple[int | str, ...] = ()
        for place, question in enumerate(task):
            steps += [] if looks_first else self._look_at(question.table)
            link = question.table, question.table.dimensions[0].key  # all tables of facts have it
            if place < len(task) - 1 and rng.random() < 0.6:
                question = replace(question, groups=(link,), period="")
            steps += self._ask(replace(question, filters=(*question.filters, (link, keys))) if keys else question)
            keys = tuple(row[link[1]] for row in steps[-1].query.rows if link[1] in row)
        while rng.random() < self._doubts:  # it goes back to check
            steps += self._ask(refined(rng, rng.choice(task)))
        return [steps[0]._replace(pause=0), *steps[1:]]

    def _look_at(self, table: Table) -> list[Step]:
        warehouse, rng = self._warehouse, self._warehouse.rng
        looks = [
            warehouse.probing(self._pause(), table, warehouse.style.columns(table)),
            warehouse.asking(self._pause(), Question(table, limit=rng.choice((1, 3, 5))), cost=0.3),
        ]
        return [look for look in looks if rng.random() < self._probes * 0.8]

    def _ask(self, question: Question) -> list[Step]:
        """Ask until there is an answer."""
        warehouse, rng = self._warehouse, self._warehouse.rng
        steps = []
        while rng.random() < self._slips:
            steps.append(warehouse.failing(self._pause(), question))
            steps += self._look_at(question.table)[:1]
        steps.append(warehouse.asking(self._pause(), question))
        while rng.random() < self._doubts / 2:
            question = refined(rng, question)
            steps.append(warehouse.asking(self._pause(), question))
        return steps

    def _pause(self) -> float:
        rng = self._warehouse.rng
        return (
            rng.uniform(1, 100)
            if rng.random() < self._batches
            else self._thinking * rng.lognormvariate(0, self._spread)
        )
