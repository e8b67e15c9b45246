"""Dashboards: a load sends all its panels' queries at once, and is one goal."""

from dataclasses import replace
from typing import NamedTuple

from generators.chance import log_uniform
from generators.simulation import Fan, Goal, Step
from generators.simulation.records import Query
from generators.warehouse.actors import DAY, HOUR, SECOND, Timetable, Warehouse, day_of, in_working_hours
from generators.warehouse.marts import WORDS, Column, Question, draw_summary


class _Dashboard(NamedTuple):
    name: str
    panels: list[tuple[Question, float]]  # each with its cost
    filters: list[Column]
    has_dates: bool
    lists_choices: bool  # it first fetches the values that its filters offer


def dashboard_loads(warehouse: Warehouse) -> Timetable:
    rng = warehouse.rng
    dashboards = [_draw(warehouse, f"dashboard{number}") for number in range(rng.choice((1, 1, 2, 3, 4, 8)))]
    popularity = [rng.expovariate(1) + 0.2 for _ in dashboards]
    loader = _Loader(warehouse)
    between = max(log_uniform(rng, 2 * SECOND, 4 * HOUR), 4 * warehouse.query_time)
    stays, refreshes = rng.choice((0, 0.3, 0.6)), rng.random() < 0.12
    has_many_viewers = rng.random() < 0.5 and not refreshes
    time, dashboard = rng.uniform(8, 12) * HOUR, dashboards[0]
    while True:
        goal = loader.load(dashboard, time)
        yield time, goal
        if refreshes:  # a screen on a wall
            time += between * rng.uniform(1, 1.002)
        elif rng.random() < stays:  # the viewer changes a filter
            time += goal.span() + min(between, 15 * SECOND) * rng.lognormvariate(0, 0.7)
        else:
            dashboard = rng.choices(dashboards, popularity)[0]
            time += between * rng.expovariate(1) + (0 if has_many_viewers else goal.span() + SECOND)
            time = in_working_hours(time, rng)


def _draw(warehouse: Warehouse, name: str) -> _Dashboard:
    rng, main = warehouse.rng, warehouse.rng.choice(warehouse.facts)
    elsewhere, size = rng.choice((0, 0, 0.3, 0.8)), rng.randint(3, 12)
    panels: dict[Question, float] = {}
    while len(panels) < size:
        table = rng.choice(warehouse.facts) if rng.random() < elsewhere else main
        panels[draw_summary(rng, table)] = rng.lognormvariate(0, 0.7)
    is_filtered = rng.random() < 0.75
    filters = rng.sample(main.columns(), rng.randint(0, 2) * is_filtered)
    has_dates = is_filtered and (not filters or rng.random() < 0.6)
    return _Dashboard(name, list(panels.items()), filters, has_dates, lists_choices=rng.random() < 0.3)


class _Loader:
    """How one tool sends a dashboard's queries."""

    def __init__(self, warehouse: Warehouse) -> None:
        self._warehouse, rng = warehouse, warehouse.rng
        self._sending = log_uniform(rng, 0.3, 150)  # between two panels
        self._disorder = rng.choice((0.5, 2, 100))  # how many places a panel may move
        self._cached = rng.choice((0, 0, 0, 0.1, 0.3))  # the share of panels that a result cache answers
        self._in_transactions = warehouse.style.dialect == "postgres" and rng.random() < 0.4
        self._choices = WORDS[: rng.choice((1, 3, len(WORDS)))]

    def load(self, dashboard: _Dashboard, time: float) -> Goal:
        rng = self._warehouse.rng
        values = [(column, (rng.choice(self._choices),)) for column in dashboard.filters]
        since = day_of(time - rng.choice((7, 30, 30, 90)) * DAY) * dashboard.has_dates
        places = {panel: place + rng.gauss(0, self._disorder) for place, panel in enumerate(dashboard.panels)}
        first, *others = sorted(places, key=places.__getitem__)
        panels = []
        for question, cost in (first, *(panel for panel in others if rng.random() >= self._cached)):
            filters = tuple(pair for pair in values if pair[0] in question.table.columns())
            panels.append(self._panel(replace(question, filters=filters, since=since), cost))
        listed = dashboard.filters * dashboard.lists_choices
        choices = [self._panel(Question(column[0], (("count", "rows"),), (column,)), 0.4) for column in listed]
        return Goal(dashboard.name, [Fan(branches) for branches in (choices, panels) if branches])

    def _panel(self, question: Question, cost: float) -> list[Step]:
        step = self._warehouse.asking(self._sending * self._warehouse.rng.expovariate(1), question, cost)
        if not self._in_transactions:
            return [step]
        begin = step._replace(duration=0.03, query=Query("BEGIN"), in_transaction=True)
        end = step._replace(pause=0.5 + step.pause / 4, duration=0.04, query=Query("ROLLBACK"))
        return [begin, step._replace(pause=0.2, in_transaction=True), end]
