"""The command, and the gate from the command line and from a test."""

import json
import sqlite3
import subprocess
import sys
import time

import polars as pl
import pytest
from click.testing import CliRunner

import goalseg
from generators.shared import ROOT
from goalseg import InputError
from goalseg.cli import app
from goalseg.logs import read_log
from goalseg.planning import gate
from goalseg.planning.explaining import explain

SAMPLE = ROOT / "data/sample.log"
LIBRARY = """
CREATE TABLE author (id integer PRIMARY KEY, name text, living boolean);
CREATE TABLE book (id integer PRIMARY KEY, title text, author_id integer);
INSERT INTO author VALUES (1, 'Ann', 1), (2, 'Bo', 1), (3, 'Cy', 0);
INSERT INTO book VALUES (10, 'x', 1), (11, 'y', 2), (12, 'z', 3);
"""


def goals(*arguments):
    return CliRunner().invoke(app, ["goals", *map(str, arguments)], catch_exceptions=False)


def library():
    connection = sqlite3.connect(":memory:")
    connection.executescript(LIBRARY)
    return connection


def list_lazily(connection):
    books = connection.execute("SELECT title, author_id FROM book WHERE title > ?", ["a"]).fetchall()
    time.sleep(0.2)
    return [
        (title, *connection.execute("SELECT name FROM author WHERE id = ?", [key]).fetchone()) for title, key in books
    ]


@pytest.mark.parametrize("hashed", [True, False])
def test_a_recorded_loop_fails_its_test(tmp_path, hashed):
    connection = goalseg.record(library(), log := tmp_path / "queries.jsonl", hashed=hashed)
    list_lazily(connection)
    connection.close()
    with pytest.raises(AssertionError, match=r"n_plus_one  \w{16}  book.author_id = author.id  SELECT .* IN \("):
        gate.check(log)
    gate.check(log, "traversal")


def test_a_recorded_join_passes(tmp_path):
    connection = goalseg.record(library(), log := tmp_path / "queries.jsonl")
    connection.execute("SELECT title, name FROM book JOIN author ON author.id = author_id").fetchall()
    connection.close()
    gate.check(log, "any")


def as_one_goal(log):
    return explain(read_log(log).table.with_columns(trace=pl.lit("t"))).plan(0)


def test_hashed_values_confirm_a_loop_and_become_parameters(tmp_path):
    connection = goalseg.record(library(), log := tmp_path / "queries.jsonl")
    listed = list_lazily(connection)
    connection.close()
    plan = as_one_goal(log)
    assert plan.evidence == "rows"
    assert sorted((title, name) for title, _, name in library().execute(plan.sql, {"p1": "a"})) == listed


def test_flags_that_hashes_cannot_tell_apart_are_not_taken_for_one(tmp_path):
    connection = goalseg.record(library(), log := tmp_path / "queries.jsonl")
    for living in (True, False):
        connection.execute("SELECT name FROM author WHERE living = ?", [living]).fetchall()
    plan = as_one_goal(log)
    assert plan.findings == []
    assert plan.sql is None or len(library().execute(plan.sql, {"p1": True, "p2": False}).fetchall()) == 3


@pytest.mark.parametrize(("flag", "name"), [("--write-baseline", "b.json"), ("-o", "b.jsonl"), ("-o", "b.parquet")])
def test_only_findings_that_the_baseline_lacks_fail(tmp_path, flag, name):
    baseline = tmp_path / name
    assert goals(SAMPLE, flag, baseline).exit_code == 0
    assert goals(SAMPLE, "--fail-on", "any", "--baseline", baseline).exit_code == 0
    queries = ["SELECT id FROM shelf", *(f"SELECT a FROM box WHERE shelf_id = {n}" for n in (4, 5))]
    (later := tmp_path / "later.jsonl").write_text("\n".join(json.dumps({"sql": s, "trace": "t"}) for s in queries))
    result = goals(SAMPLE, later, "--fail-on", "any", "--baseline", baseline)
    assert (result.exit_code, result.stderr.count("failed: ")) == (1, 1)
    assert "shelf.id = box.shelf_id" in result.stderr


def test_the_exit_status_says_whether_the_gate_failed():
    command = [sys.executable, "-m", "goalseg", "goals", SAMPLE, "--fail-on", "n_plus_one"]
    result = subprocess.run(command, capture_output=True, text=True, cwd=ROOT, check=False)
    assert result.returncode == 1 and "failed: n_plus_one" in result.stderr
    assert "Findings, by the time" in result.stdout


def test_a_goal_is_shown_as_a_tree_with_its_sql():
    shown = goals(SAMPLE, "--show", 3, "--to", "mysql").stdout
    assert "loop x5" in shown and "fed by orders.id = items.order_id" in shown and "JOIN items_rows" in shown


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--fail-on", "slow"], "unknown kind"),
        (["--baseline", SAMPLE], "needs --fail-on"),
        (["--fail-on", "any", "--baseline", SAMPLE], "not a baseline"),
        (["--fail-on", "any", "--baseline", "absent.json"], "cannot read"),
        (["--write-baseline", "absent/known.json"], "cannot write"),
        (["--to", "klingon"], "dialect"),
        (["--show", 1], "no goal 1"),
    ],
)
def test_bad_input_is_refused(arguments, message):
    with pytest.raises(InputError, match=message):
        goals(SAMPLE, *arguments)
