"""People: a sitting at one question is one goal."""

from dataclasses import replace
from random import Random

from generators.chance import log_uniform
from generators.simulation import Goal, Step
from generators.warehouse.actors import DAY, HOUR, MINUTE, SECOND, Timetable, Warehouse, in_working_hours
from generators.warehouse.marts import WORDS, Question, draw_summary, refined


def sittings(warehouse: Warehouse) -> Timetable:
    rng = warehouse.rng
    thinking, away = log_uniform(rng, 10 * SECOND, 90 * SECOND), log_uniform(rng, 20 * MINUTE, 2 * DAY)
    repeats, slips, length = rng.choice((0, 0.15, 0.4, 0.85)), rng.choice((0, 0.05, 0.15)), rng.choice((1, 2, 4, 7))
    earlier: list[tuple[float, str, list[Question]]] = []
    time = rng.uniform(8, 12) * HOUR
    while True:
        known = [sitting for sitting in earlier if sitting[0] // DAY < time // DAY]
        if known and rng.random() < repeats:
            _, kind, questions = rng.choice(known)
            questions = _with_new_values(rng, questions) if rng.random() < 0.4 else questions
        else:
            kind, questions = f"question{len(earlier)}", _enquiry(warehouse, length)
            earlier.append((time, kind, questions))
        steps: list[Step] = []
        if rng.random() < 0.15:
            steps.append(warehouse.probing(0, questions[0].table, warehouse.style.columns(questions[0].table)))
        for question in questions:
            pause = thinking * rng.lognormvariate(0, 0.8) * bool(steps)
            if rng.random() < slips:
                steps.append(warehouse.failing(pause, question))
                pause = thinking * rng.lognormvariate(-1, 0.5)
            steps.append(warehouse.asking(pause, question))
        goal = Goal(kind, steps)
        yield time, goal
        comes_back = 5 * thinking + (5 * MINUTE if rng.random() < 0.25 else away) * rng.lognormvariate(0, 0.9)
        time = in_working_hours(time + goal.span() + comes_back, rng)


def _enquiry(warehouse: Warehouse, length: float) -> list[Question]:
    rng, table = warehouse.rng, warehouse.rng.choice(warehouse.facts)
    questions = [Question(table, limit=rng.choice((5, 10, 100))) if rng.random() < 0.45 else draw_summary(rng, table)]
    for _ in range(round(rng.expovariate(1 / length))):
        last = questions[-1]
        if rng.random() < 0.12:  # a look at a table that the question needs
            questions += [Question(rng.choice(table.dimensions), limit=10), refined(rng, last)]
        else:
            questions.append(refined(rng, last))
    return questions


def _with_new_values(rng: Random, questions: list[Question]) -> list[Question]:
    words: dict[int | str, str] = dict(zip(WORDS, rng.sample(WORDS, len(WORDS)), strict=True))
    return [
        replace(question, filters=tuple((column, (words[values[0]],)) for column, values in question.filters))
        for question in questions
    ]
