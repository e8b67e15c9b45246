"""Made-up applications and warehouses, judged by their records alone."""

import json
import os
import re
import subprocess
import sys
from collections import defaultdict
from datetime import datetime, timedelta
from functools import cache
from itertools import pairwise
from statistics import fmean, median

import polars as pl
import pytest
import sqlglot

from generators.__main__ import main
from generators.applications import application_log
from generators.overlap import mean_in_flight
from generators.shared import ROOT
from generators.warehouse import ACTORS, warehouse_log
from goalseg.logs import read_log

ROUNDING = timedelta(microseconds=2)
SERIAL = {"clients": 1, "fan_out": False, "ping": False, "set_up": False, "load": 0}


def start(query):
    return datetime.fromisoformat(query["time"])


def end(query):
    return start(query) + timedelta(milliseconds=query["duration_ms"])


def by(field, log):
    groups = defaultdict(list)
    for query in log:
        groups[query[field]].append(query)
    return list(groups.values())


def pauses(queries):
    return [(start(after) - end(before)).total_seconds() for before, after in pairwise(queries)]


def between(goals):
    return [(start(after[0]) - max(map(end, before))).total_seconds() for before, after in pairwise(goals)]


def in_flight(log):
    return mean_in_flight(
        pl.DataFrame(
            [(q["goal"], start(q), q["duration_ms"]) for q in log], ["goal", "time", "duration_ms"], orient="row"
        )
    )


@cache
def accounts(actor):
    return [warehouse_log(seed, 150, actor=actor, set_up=False) for seed in range(16)]


@pytest.mark.parametrize("make", [application_log, warehouse_log])
def test_every_seed_gives_a_log_that_a_server_could_have_run(make):
    for seed in range(60):
        log = make(seed, 200)
        assert len(log) >= 200
        assert [query["time"] for query in log] == sorted(query["time"] for query in log)
        for goal in by("goal", log):
            assert [query["label"] == "Initial" for query in goal] == [True] + [False] * (len(goal) - 1)
            assert len({query["kind"] for query in goal}) == 1
        for session in by("session", log):
            assert len({query["source"] for query in session}) == 1
            assert all(end(before) <= start(after) + ROUNDING for before, after in pairwise(session))
            holder = None
            for query in session:
                word = query["sql"].upper().rstrip(";")
                assert holder == query["goal"] if holder is not None else word not in ("COMMIT", "ROLLBACK")
                holder = {"BEGIN": query["goal"], "COMMIT": None, "ROLLBACK": None}.get(word, holder)
            assert holder is None


@pytest.mark.parametrize("make", [application_log, warehouse_log])
def test_the_sql_parses_in_its_dialect(make):
    for seed in range(25):
        asked = {re.sub(r"\d+", "", query["sql"]): query for query in make(seed, 40, set_up=False)}
        for query in asked.values():
            assert query["sql"] == "DISCARD ALL" or sqlglot.parse_one(query["sql"], read=query["dialect"])


def test_a_seed_gives_the_same_log_in_another_process():
    code = (
        "import json; from generators.applications import application_log as a;"
        "from generators.warehouse import warehouse_log as w;"
        "print(json.dumps([make(seed, 60) for make in (a, w) for seed in range(12)]))"
    )
    other = subprocess.check_output([sys.executable, "-c", code], cwd=ROOT, env=os.environ | {"PYTHONHASHSEED": "5"})
    assert json.loads(other) == [make(seed, 60) for make in (application_log, warehouse_log) for seed in range(12)]


def test_seeds_have_mostly_up_to_six_requests_in_flight():
    figures = [in_flight(application_log(seed, 800)) for seed in range(60)]
    assert fmean(figure <= 1 for figure in figures) > 0.2
    assert fmean(1 < figure <= 6 for figure in figures) > 0.4
    assert 6 < max(figures) <= 30


@pytest.mark.parametrize("asked", [1, 5])
def test_an_application_keeps_the_asked_number_in_flight(asked):
    figures = [in_flight(application_log(seed, 3000, in_flight=asked)) for seed in range(5)]
    assert median(figures) == pytest.approx(asked, rel=0.2)


def test_one_client_sends_queries_at_once_only_with_fan_out():
    def overlaps(seed, fan_out):
        return min(pauses(application_log(seed, 300, clients=1, fan_out=fan_out, connections="lifo"))) < -2e-6

    assert not any(overlaps(seed, False) for seed in range(12))
    assert sum(overlaps(seed, True) for seed in range(12)) >= 7


def test_a_request_may_use_two_databases():
    def most_sources(seed, databases):
        return max(len(by("source", goal)) for goal in by("goal", application_log(seed, 200, databases=databases)))

    assert {most_sources(seed, 1) for seed in range(6)} == {1}
    assert median(most_sources(seed, 2) for seed in range(6)) == 2


def test_a_login_holds_a_steady_pause_and_its_session_key_opens_the_next_request():
    carried, steady = [], []
    for seed in range(40):
        goals = by("goal", application_log(seed, 500, **SERIAL))
        logins = [(goal, after) for goal, after in pairwise(goals) if goal[0]["kind"] == "login"]
        for goal, after in logins:
            keys = [re.findall(r"'([0-9a-f]{16})'", "".join(query["sql"] for query in each)) for each in (goal, after)]
            carried += [keys[0][0] in keys[1]] if keys[0] else []
        slowest = [max(pauses(goal)) for goal, _ in logins]
        steady += [min(slowest) > 0.018 and median(slowest) < 1.3 * min(slowest)] if len(logins) > 2 else []
    assert len(carried) > 50 and fmean(carried) > 0.75  # some pages need no session
    assert fmean(steady) > 0.4


def test_a_loop_binds_values_of_an_earlier_answer():
    loops = 0
    for seed in range(20):
        for goal in by("goal", application_log(seed, 300)):
            known = set()
            for query in goal:
                if query["label"] == "Recursion" and "$" not in query["sql"] and "parent_id" not in query["sql"]:
                    loops += 1
                    assert re.findall(r"= (\d+|'\w+')", query["sql"])[-1] in known
                known |= {repr(value) for row in query["rows"] for value in row.values()}
    assert loops > 100


def test_dashboards_send_their_panels_at_once_in_varying_order():
    orders, overlapping, gaps = [], [], []
    for log in accounts("dashboard"):
        loads = by("goal", [query for query in log if query["rows"]])
        assert all(len(load) <= 14 for load in loads)  # twelve panels and two filters' choices
        overlapping += [min(pauses(load), default=0) < 0 for load in loads]
        shapes = [tuple(re.sub("'.*?'", "", query["sql"]) for query in load) for load in loads]
        orders.append(len(set(shapes)) > len(set(map(frozenset, shapes))))
        gaps += between(loads)
    assert fmean(overlapping) > 0.7 and fmean(orders) > 0.6
    assert min(gaps) < 0 and max(gaps) > 3600


def test_jobs_keep_their_schedules():
    periods, moves = set(), set()
    for runs in (by("goal", job) for log in accounts("job") for job in by("kind", log)):
        gaps = [(start(after[0]) - start(before[0])).total_seconds() for before, after in pairwise(runs)]
        assert all(gap == pytest.approx(median(gaps), rel=0.1) for gap in gaps)
        periods |= {min((60, 300, 900, 3600, 21_600, 86_400), key=lambda period: abs(period - gap)) for gap in gaps}
        moves.add(runs[0][-1]["sql"] != runs[-1][-1]["sql"])
    assert periods >= {60, 3600, 86_400} and moves == {True, False}


def test_people_come_back_and_some_repeat_an_earlier_day():
    sittings = [by("goal", log) for log in accounts("person")]
    gaps = [gap for goals in sittings for gap in between(goals)]
    assert 50 < min(gaps) < 600 and max(gaps) > 2 * 86_400
    repeated = [goals for log in accounts("person") for kind in by("kind", log) if len(goals := by("goal", kind)) > 1]
    assert repeated and all(start(goals[0][0]).date() < start(goals[1][0]).date() for goals in repeated)


def test_agents_step_quickly_retry_and_ask_several_sources():
    runs = [run for log in accounts("agent") for run in by("goal", log)]
    assert 1 < median(pause for run in runs for pause in pauses(run)) < 15
    assert min(gap for log in accounts("agent") for gap in between(by("goal", log))) > 29
    assert fmean(len(by("source", run)) > 1 for run in runs) > 0.4
    assert fmean(any("information_schema" in query["sql"] for query in run) for run in runs) > 0.2
    assert any(query.get("error") for run in runs for query in run) and not any(run[-1].get("error") for run in runs)


@pytest.mark.parametrize(
    ("arguments", "made"),
    [
        (["application", "--clients", "3", "--think-ms", "0"], lambda: application_log(2, 50, clients=3, think_ms=0.0)),
        *((["warehouse", "--actor", actor], lambda a=actor: warehouse_log(2, 50, actor=a)) for actor in ACTORS),
    ],
)
def test_the_command_writes_a_log_that_can_be_read(arguments, made, tmp_path):
    assert main([*arguments, "--seed", "2", "--statements", "50", "-o", str(tmp_path)]) == 0
    assert [json.loads(line) for line in (tmp_path / "log.jsonl").read_text().splitlines()] == made()
    assert len(read_log(tmp_path / "log.jsonl").table) == len(made())


@pytest.mark.parametrize(
    "arguments",
    [
        ["application", "--clients", "0"],
        ["application", "--in-flight", "nan"],
        ["application", "--statements", "0"],
        ["warehouse", "--load", "-1"],
    ],
)
def test_bad_settings_are_one_line(arguments, tmp_path, capsys):
    assert main([*arguments, "-o", str(tmp_path / "out")]) == 2
    assert capsys.readouterr().err.count("\n") == 1
    assert not (tmp_path / "out").exists()
