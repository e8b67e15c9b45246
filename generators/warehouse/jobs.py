"""Scheduled jobs: each run of a query or a short script is one goal."""

import heapq
from collections.abc import Sequence
from dataclasses import replace
from datetime import timedelta
from itertools import count
from operator import itemgetter

from generators.chance import log_uniform
from generators.simulation import Goal
from generators.simulation.records import Query
from generators.timing import FIRST_DAY
from generators.warehouse.actors import DAY, HOUR, MINUTE, SECOND, Timetable, Warehouse, day_of
from generators.warehouse.marts import Question, draw_summary
from generators.warehouse.style import Style

_PERIODS = (MINUTE, 5 * MINUTE, 15 * MINUTE, HOUR, HOUR, 6 * HOUR, DAY, DAY, DAY)
_SCRIPTS = (
    ("{select}",),
    ("{select}",),
    ("{select}",),
    ("INSERT INTO {target} {select}",),
    ("{select}", "{another}"),
    ("SELECT MAX(loaded_on) FROM {target}", "INSERT INTO {target} {select}"),
    ("DELETE FROM {target} WHERE loaded_on >= '{since}'", "INSERT INTO {target} {select}", "{check}"),
    ("BEGIN", "TRUNCATE TABLE {target}", "INSERT INTO {target} {select}", "COMMIT"),
    (
        "DROP TABLE IF EXISTS {target}_next",
        "CREATE TABLE {target}_next AS {select}",
        "DROP TABLE IF EXISTS {target}",
        "ALTER TABLE {target}_next RENAME TO {bare_target}",
    ),
    (
        "INSERT INTO job_runs (job, run) VALUES ('{bare_target}', {run})",
        "CREATE TEMPORARY TABLE staged AS {select}",
        "INSERT INTO {target} SELECT * FROM staged",
        "DROP TABLE staged",
        "{check}",
        "UPDATE job_runs SET done = TRUE WHERE job = '{bare_target}' AND run = {run}",
    ),
)


def job_runs(warehouse: Warehouse, periods: Sequence[float] = _PERIODS) -> Timetable:
    rng = warehouse.rng
    usual = rng.choice(periods)
    jobs = [
        _job(warehouse, f"job{number}", usual if rng.random() < 0.7 else rng.choice(periods))
        for number in range(rng.choice((1, 1, 1, 2, 3, 6)))
    ]
    return heapq.merge(*jobs, key=itemgetter(0))


def _job(warehouse: Warehouse, name: str, period: float) -> Timetable:
    rng, table = warehouse.rng, warehouse.rng.choice(warehouse.facts)
    questions = [draw_summary(rng, table), draw_summary(rng, rng.choice(warehouse.facts))]
    script, target = rng.choice(_SCRIPTS), f"{table.name}_{rng.choice(('daily', 'rollup', 'summary', 'snapshot'))}"
    dates = rng.choice(("none", "fixed", "since", "window", "window"))
    # A run ends well before the next is due.
    cost = min(log_uniform(rng, 0.5, 30), period / 30 / warehouse.query_time)
    pause, lateness = log_uniform(rng, 1, 1.5 * SECOND), log_uniform(rng, 5, min(period / 30, MINUTE))
    offset = 0 if rng.random() < 0.2 else rng.randrange(60) * min(period, 6 * HOUR) / 60
    for run in count(1):
        due = run * period + offset
        since, until = _bounds(dates, due, period)
        dated = [replace(question, since=since, until=until) for question in questions]
        steps, is_open = [], False
        for line in script:
            asked = dated[line == "{another}"]
            sql = _written(warehouse.style, line, asked, target, run, since or day_of(0))
            query = Query(sql, rows=asked.answer(rng) if line.startswith(("{", "SELECT")) else None)
            is_open = line == "BEGIN" or (is_open and line != "COMMIT")
            is_heavy = "{select}" in line or line == "{another}"
            source = asked.table.source
            step = warehouse.step(pause * rng.lognormvariate(0, 0.3), source, query, cost * (1 if is_heavy else 0.05))
            steps.append(step._replace(in_transaction=is_open))
        yield due + lateness * rng.random(), Goal(name, steps)


def _bounds(dates: str, due: float, period: float) -> tuple[str, str]:
    if dates in ("none", "fixed"):
        return day_of(-90 * DAY) * (dates == "fixed"), ""
    if dates == "since":
        return day_of(due - DAY), ""
    start, end = (FIRST_DAY + timedelta(milliseconds=time) for time in (due - period, due))
    return (day_of(due - DAY), day_of(due)) if period == DAY else (str(start), str(end))


def _written(style: Style, line: str, question: Question, target: str, run: int, since: str) -> str:
    select, check = style.select(question), f"SELECT COUNT(*) FROM {target}"
    names = {"target": target, "bare_target": target.split(".")[-1]}
    return style.statement(line.format(select=select, another=select, check=check, run=run, since=since, **names))
