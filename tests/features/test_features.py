import json
from datetime import UTC, datetime, timedelta

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from generators.applications import application_log
from goalseg.features import counts, records
from goalseg.features import observations as o
from goalseg.logs import read_log
from goalseg.segmentation.batch import build_lanes, observations
from goalseg.sql.ddl import parse_schema

DDL = """CREATE TABLE person (ssn int PRIMARY KEY, name text, city text, boss int REFERENCES person);
CREATE TABLE phone (number text PRIMARY KEY, ssn int REFERENCES person, town text);
CREATE TABLE visit (ssn int REFERENCES person, day date);"""


def observe(*queries, ddl=DDL):
    """Returns a function from an observation's name and a position to its value in words."""
    rows = [{"sql": query} if isinstance(query, str) else query for query in queries]
    rows = [row | {"rows": json.dumps(row["rows"])} if "rows" in row else row for row in rows]
    table = read_log(pl.DataFrame(rows, infer_schema_length=None)).table
    observed = observations(build_lanes(table, parse_schema(ddl, "postgres") if ddl else {}))

    def said(name, position=-1):
        row = o.NAMES.index(name)
        return ("unknown", *o.OBSERVATIONS[row].values)[observed.matrix[row, observed.places[position]]]

    return said


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ("SELECT ssn, name FROM person", "SELECT number, ssn FROM phone", "adjacent"),
        ("SELECT number, ssn FROM phone", "SELECT ssn, name FROM person", "adjacent"),
        ("SELECT number, ssn FROM phone", "SELECT ssn, day FROM visit", "none"),  # shared, but a key of neither
        ("SELECT ssn, name FROM person", "SELECT number, town FROM phone", "none"),
        ("SELECT name FROM person WHERE ssn = 1", "SELECT town FROM phone", "none"),  # X may not be empty
    ],
)
def test_joinable_is_a_lossless_join(first, second, expected):
    assert observe(first, second)("joinable_back") == expected


def test_the_papers_recursion_and_the_wider_one():
    seed = {"sql": "SELECT ssn, boss FROM person WHERE ssn = 1", "rows": [{"ssn": 1, "boss": 70}]}
    names = ("recursive_back", "key_fed_back", "fed_back")
    for sql, expected in {
        "SELECT ssn, boss FROM person WHERE ssn = 70": ["adjacent"] * 3,
        "SELECT town FROM phone WHERE ssn IN ('5', '70')": ["none", "adjacent", "adjacent"],
        "SELECT town FROM phone WHERE number = 70": ["none", "none", "adjacent"],
        "SELECT ssn, boss FROM person WHERE ssn = 71": ["none"] * 3,
        "SELECT ssn FROM person LIMIT 70": ["none"] * 3,
    }.items():
        assert list(map(observe(seed, sql), names)) == expected, sql


def test_what_is_missing_is_unknown_not_no():
    said = observe("SELECT a FROM first", "SELECT b FROM second WHERE c = 1", ddl=None)
    assert {said(name) for name in ("recursive_back", "fed_back", "joinable_back", "pause", "opens", "row_count")} == {
        "unknown"
    }
    assert (
        observe("SELECT id FROM cart", "SELECT a FROM item WHERE cart_id = 1", ddl=None)("key_fed_back") == "adjacent"
    )


@given(*[st.sets(st.sampled_from("abcdef"), min_size=1)] * 2)
def test_overlaps_are_those_of_python_sets(first, second):
    said = observe(
        *(
            f"SELECT {','.join(names)} FROM t WHERE {' AND '.join(f'{n} = 1' for n in names)}"
            for names in (first, second)
        )
    )
    share = len(first & second) / len(first | second)
    eighths = int(np.ceil(8 * share))
    expected = {0: "nothing", 1: "all"}.get(share, f"up to {eighths}/8")
    assert said("overlap") == said("constraint_overlap") == expected
    assert (said("complete_overlap_back") == "adjacent") == (first == second)
    relations = {"equal": first == second, "grew": first < second, "shrank": first > second, "disjoint": not share}
    assert said("projections_1") == next((name for name, holds in relations.items() if holds), "overlap")


@pytest.mark.parametrize(
    ("distance", "back", "ahead"),
    [(1, "adjacent", "adjacent"), (4, "within 4", "within 4"), (12, "within 24", "within 12"), (25, "none", "none")],
)
def test_scopes(distance, back, ahead):
    said = observe("SELECT a FROM t", *(f"SELECT a FROM other{n}" for n in range(distance - 1)), "SELECT b FROM t")
    assert (said("same_table_back"), said("same_table_ahead", 0)) == (back, ahead)
    assert said("same_table_across", 1) == (back if distance <= 4 else "none")


def test_exploration():
    said = observe(
        {"sql": "SELEC name FROM person", "error": "syntax error"},
        "SELECT * FROM information_schema.columns",
        "BEGIN",
        "CREATE TEMP TABLE picked AS SELECT ssn FROM person",
        "SELECT count(*) FROM picked",
        "COMMIT",
        "select 1 from person",
    )
    assert (said("failed", 0), said("parsed", 0), said("kind", 1)) == ("yes", "no", "a schema probe")
    assert said("created_back", 4) == "adjacent"
    assert [said("in_transaction", position) for position in (2, 3, 5, 6)] == ["no", "yes", "yes", "no"]


def test_the_pause_runs_from_the_previous_end_and_is_never_negative():
    start = datetime(2025, 1, 1, tzinfo=UTC)
    times = [(0, 5000), (5.02, 1000), (5.5, 0)]
    said = observe(*({"sql": "SELECT 1", "time": start + timedelta(seconds=s), "duration_ms": d} for s, d in times))
    assert [said("pause", position) for position in range(3)] == ["unknown", "10 ms to 30 ms", "under 1 ms"]


def test_habits_tell_a_slow_step_from_think_time():
    random, clock, queries = np.random.default_rng(0), datetime(2025, 1, 1, tzinfo=UTC), []
    for _ in range(100):
        for table, pause in (("sessions", random.exponential(200)), ("pages", 1), ("menus", 15)):
            clock += timedelta(milliseconds=pause)
            queries.append({"sql": f"SELECT a FROM {table}", "time": clock})
    said = observe(*queries)
    assert said("opens", -1) == said("opens", -2) == "under 1%"
    assert said("opens", -3) in ("50% to 70%", "70% to 85%")
    assert observe(*queries[:9])("opens") == "unknown"


def test_every_observation_keeps_to_its_declared_values():
    table = read_log(
        pl.DataFrame([q | {"rows": json.dumps(q["rows"])} for s in range(8) for q in application_log(s, 300)])
    ).table
    highest = observations(build_lanes(table, {})).matrix.max(axis=1)
    assert all(
        top <= len(declared.values) <= o.MAX_LEVELS for top, declared in zip(highest, o.OBSERVATIONS, strict=True)
    )
    assert highest[: o.CUSTOM].min(initial=1, where=np.arange(o.CUSTOM) != o.ROW_COUNT) > 0
    assert (o.SETS - o.HABITS, len(set(o.NAMES))) == (records.HABIT_OBSERVATIONS, len(o.NAMES))


def test_a_full_table_of_counts_keeps_the_frequent_keys():
    random = np.random.default_rng(0)
    table, keys = counts.empty(64, 1), random.integers(0, 2**63, 2000).astype(np.uint64) | np.uint64(1)
    counts.add(table, counts.Counts(keys, np.where(np.arange(2000) < 10, 50.0, 1.0)[:, None]))
    assert set(keys[:10]) <= set(table.keys)
