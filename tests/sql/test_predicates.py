"""The one tree of a shape's conditions."""

import sqlite3
from collections import Counter
from itertools import product
from operator import eq, ge, gt, le, lt, ne

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import goalseg
from goalseg.planning import statements
from goalseg.sql import dialects
from goalseg.sql.analysis import analyse
from goalseg.sql.shape import Junction, Match
from goalseg.sql.values import literals_of

SIGNS = {"=": eq, "<>": ne, "<": lt, "<=": le, ">": gt, ">=": ge}
COLUMNS, VALUES = st.sampled_from("ab"), st.integers(0, 3)
CONDITIONS = st.recursive(
    st.builds("{} {} {}".format, COLUMNS, st.sampled_from(list(SIGNS)), VALUES)
    | st.builds("{} {} {}".format, VALUES, st.sampled_from(list(SIGNS)), COLUMNS)
    | st.builds("{} {} BETWEEN {} AND {}".format, COLUMNS, st.sampled_from(["", "NOT"]), VALUES, VALUES)
    | st.builds("{} {} IN ({}, {})".format, COLUMNS, st.sampled_from(["", "NOT"]), VALUES, VALUES),
    lambda inner: (
        st.builds("({} {} {})".format, inner, st.sampled_from(["AND", "OR"]), inner)
        | st.builds(str.format, st.sampled_from(["NOT ({})", "({}) IS FALSE", "({}) IS NOT FALSE"]), inner)
    ),
    max_leaves=6,
)


def holds(predicate, row, values):
    if isinstance(predicate, Junction):
        return (all if predicate.requires_all else any)(holds(part, row, values) for part in predicate.parts)
    outcomes = (SIGNS[predicate.operator](row[predicate.subject], int(value)) for value in values[predicate.slot])
    return (all if predicate.operator == "<>" else any)(outcomes)


@given(CONDITIONS)
def test_the_tree_picks_the_rows_that_an_engine_does(condition):
    sql, rows = f"SELECT a, b FROM t WHERE {condition}", list(product(range(4), repeat=2))
    database = sqlite3.connect(":memory:")
    database.execute("CREATE TABLE t (a, b)")
    database.executemany("INSERT INTO t VALUES (?, ?)", rows)
    values = dict(literals_of(pl.Series([sql]), pl.Series(["sqlite"])).group_by("slot").agg("text").iter_rows())
    (shape,) = analyse([sql], "sqlite")
    picked = [(a, b) for a, b in rows if holds(shape.predicate, {"a": a, "b": b}, values)]
    assert picked == database.execute(sql).fetchall()


@pytest.mark.parametrize(
    ("condition", "expected"),
    [
        ("w IS NOT NULL", ("not null", "w", -1)),
        ("NOT w", ("not true", "w", -1)),
        ("w NOT LIKE 'a!%' ESCAPE '!'", ("not like", "w", 0)),
        ("t.u - t.g > 1", (">", "u - g", 0)),
        ("w = ANY($1)", ("=", "w", 0)),
        ("w > now() - 1", (">", "", 0)),
    ],
)
def test_a_constraint_names_what_it_compares(condition, expected):
    (shape,) = analyse([f"SELECT w FROM t WHERE {condition}"], "postgres")
    assert [(each.operator, each.subject, each.slot) for each in shape.constraints] == [expected]
    assert shape.has_opaque_filter == (not expected[1])


def test_the_terms_of_where_point_into_the_tree():
    where = "a = 1 AND (b IN (2, 3) AND c < 4) AND (d = 5 OR e = 6) AND f = ANY($1) AND g = h"
    (shape,) = analyse([f"SELECT 1 FROM t WHERE {where} LIMIT 7"], "postgres")
    names = {constraint.slot: constraint.column.name for constraint in shape.constraints}
    assert [(term.match, "".join(map(names.get, term.slots))) for term in shape.clauses.where] == [
        *((Match.EQUAL, name) for name in "ab"),
        *((Match.RANGE, "c"), (Match.OTHER, "de"), (Match.ARRAY, "f"), (Match.OTHER, "")),
    ]


USES = {
    "segment": goalseg.segment,
    "goals": goalseg.goals,
    "areas": lambda log: goalseg.cluster(log, similarity="overlap"),
    "features": lambda log: goalseg.cluster(log, similarity="features"),
    "report": goalseg.report,
}


@pytest.mark.parametrize("use", USES.values(), ids=USES)
def test_each_shape_is_parsed_once(monkeypatch, use):
    """Only what a rewrite is made from is parsed again."""
    parsed, parse = Counter(), dialects.parse

    def counting(text, dialect):
        parsed[text] += 1
        return parse(text, dialect)

    monkeypatch.setattr(dialects, "parse", counting)
    monkeypatch.setattr(statements, "dialects", type("Uncounted", (), {"parse": parse}))
    texts = (
        "SELECT id FROM shelf WHERE w > {}",
        "SELECT tag FROM bin WHERE shelf_id = {}",
        "DELETE FROM bin WHERE w = {}",
    )
    queries = [texts[at].format(goal + turn) for goal in range(9) for turn, at in enumerate((0, 1, 1, 1, 2))]
    use(pl.DataFrame({"sql": queries, "trace": [str(at // 5) for at in range(45)], "dialect": "postgres"}))
    assert list(parsed.values()) == [1, 1, 1]
