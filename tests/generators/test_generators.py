"""The generated logs are judged as an outsider would: by parsing and running their SQL, never by their plans."""

import json
import math
import statistics
from collections import Counter
from datetime import datetime
from functools import cache
from itertools import groupby, pairwise

import duckdb
import pytest
import sqlglot
from sqlglot import exp

from generators import connect, generate
from generators.__main__ import main
from generators.databases import DATABASES

GOALS = 61


@pytest.fixture(params=list(DATABASES))
def database(request):
    if request.param == "mondial":
        request.getfixturevalue("shared")
    return request.param


@cache
def workload(database, **options):
    return generate(database, goals=GOALS, logs=6, seed=1, **options)


@cache
def sources(database):
    return connect(database)


@cache
def parse(sql):
    return sqlglot.parse_one(sql, read="duckdb")


def runs_of(queries, field):
    return [list(run) for _, run in groupby(queries, key=lambda query: query[field])]


def plain(value):
    if value is None or isinstance(value, str | int):
        return value
    return value.isoformat() if hasattr(value, "isoformat") else float(value)


def answer(database, sql):
    return [tuple(map(plain, row)) for row in sources(database).execute(sql).fetchall()]


def bindings(query):
    """The columns that a query sets to one value."""
    literals = {node.this.name: node.expression.find(exp.Literal) for node in parse(query["sql"]).find_all(exp.EQ)}
    return {column: literal.name if literal.is_string else float(literal.name) for column, literal in literals.items()}


def shape(query):
    return parse(query["sql"]).transform(lambda node: exp.Null() if isinstance(node, exp.Literal) else node).sql()


def foreign_keys(ddl):
    for statement in sqlglot.parse(ddl, read="duckdb"):
        for key in statement.find_all(exp.ForeignKey):
            owner = key.args["reference"].this
            pairs = [(own.name, other.name) for own, other in zip(key.expressions, owner.expressions, strict=True)]
            yield statement.this.this.name, owner.this.name, pairs


def assemble(queries, target):
    """What the client does: pool each source's answers and join them. None of the target's filters is applied."""

    def pooled(source):
        rows = [bindings(query) | row for query in queries if query["source"] == source for row in query["rows"]]
        return [{(source, column): value for column, value in row.items()} for row in rows]

    joined = pooled(target.args["from_"].this.name)
    for join in target.args.get("joins") or []:
        pairs = [[(side.table, side.name) for side in (eq.this, eq.expression)] for eq in join.find_all(exp.EQ)]
        rows = pooled(join.this.name)
        joined = [
            left | right
            for left in joined
            for right in rows
            if all(left[near] is not None and left[near] == right[far] for near, far in pairs)
        ]
    return [tuple(row[output.this.table, output.this.name] for output in target.selects) for row in joined]


def test_the_answers_assemble_into_the_target(database):
    made = workload(database)
    for queries, target in zip(runs_of(made.queries, "goal"), made.targets, strict=True):
        expected = answer(database, target)
        assert expected, target
        assert Counter(assemble(queries, parse(target))) == Counter(expected), target
        assert {query["source"] for query in queries} <= {table.name for table in parse(target).find_all(exp.Table)}


def test_answers_are_real_and_small(database):
    queries = workload(database).queries
    for query in queries:
        assert [tuple(row.values()) for row in query["rows"]] == answer(database, query["sql"])
        assert query["row_count"] == len(query["rows"]) <= 200
    assert sum(query["row_count"] < 50 for query in queries) > 0.9 * len(queries)


def test_labels_mean_what_they_say(database):
    made = workload(database)
    attribute = {}
    for table, owner, pairs in foreign_keys(made.ddl):
        attribute |= {(table, own): attribute.get((owner, other), (owner, other)) for own, other in pairs}

    def facts(query, row):
        return {(attribute.get((query["source"], name), (query["source"], name)), row[name]) for name in row}

    for goal in runs_of(made.queries, "goal"):
        assert [query["label"] == "Initial" for query in goal] == [True] + [False] * (len(goal) - 1)
        seen = set()
        for block in runs_of(goal, "source"):
            common = set.intersection(*(facts(query, bindings(query)) for query in block))
            fed = []
            for query in block:
                fed.append(bool((facts(query, bindings(query)) - common) & seen))
                seen.update(*(facts(query, row) for row in query["rows"]))
            if len(block) == 1:
                expected = "Subgoal"
            elif all(fed[1:]):
                expected = "Recursion"
                assert len({shape(query) for query in block}) == 1
            else:
                expected = "Union"
                assert not any(fed), block
                assert len({tuple(parse(query["sql"]).named_selects) for query in block}) == 1
            assert {query["label"] for query in block} <= {expected, "Initial"}, block
    assert {query["label"] for query in made.queries} == {"Initial", "Subgoal", "Union", "Recursion"}


def test_binding_limits_are_kept(database):
    limits = {source.name: set(source.binds.split()) for source in DATABASES[database].sources if source.binds}
    limited = [query for query in workload(database).queries if query["source"] in limits]
    assert limited
    assert all(limits[query["source"]] & bindings(query).keys() for query in limited)


def test_the_schema_loads_and_its_keys_hold(database):
    ddl = workload(database).ddl
    duckdb.connect().execute(ddl)
    for statement in sqlglot.parse(ddl, read="duckdb"):
        key = ", ".join(column.name for column in statement.find(exp.PrimaryKey).expressions)
        assert not answer(database, f"SELECT {key} FROM {statement.this.this.name} GROUP BY ALL HAVING count(*) > 1")
    for table, owner, pairs in foreign_keys(ddl):
        on = " AND ".join(f"a.{own} = b.{other}" for own, other in pairs)
        known = " AND ".join(f"a.{own} IS NOT NULL" for own, _ in pairs)
        assert not answer(database, f"SELECT a.* FROM {table} a ANTI JOIN {owner} b ON {on} WHERE {known}")


def test_sizes_are_the_papers(database):
    expected = {"tpch": (17, 1, 7, 23), "mondial": (30, 1, 10, 36), "bibliography": (12, 1, 8, 28)}
    made = workload(database)
    lengths = [len(goal) for goal in runs_of(made.queries, "goal")]
    assert (made.ddl.count("CREATE TABLE"), min(lengths), statistics.median(lengths), max(lengths)) == expected[
        database
    ]
    assert {len(runs_of(log, "goal")) for log in runs_of(made.queries, "user")} == {10, 11}


def test_some_parts_wait_for_a_keystone(database):
    def has_keystone(goal, target):
        order = [block[0]["source"] for block in runs_of(goal, "source")]
        joins = [
            {column.table for column in join.find_all(exp.Column)} for join in parse(target).args.get("joins") or []
        ]
        return any(
            not any(source in pair and pair <= set(order[: at + 1]) for pair in joins)
            for at, source in enumerate(order)
            if at
        )

    made = workload(database)
    count = sum(map(has_keystone, runs_of(made.queries, "goal"), made.targets))
    assert 0 < count < GOALS / 2


def test_mondial_has_its_real_rows_and_traversals(shared):
    neighbours = answer("mondial", "SELECT country2 FROM borders WHERE country1 = 'CH'")
    assert sorted(neighbours) == [("A",), ("D",), ("F",), ("FL",), ("I",)]
    assert answer("mondial", "SELECT river FROM river_flow WHERE name = 'Main'") == [("Rhein",)]
    assert any(target.startswith("WITH RECURSIVE") for target in workload("mondial").targets)


@pytest.mark.parametrize(("pauses", "between"), [("clear", 6 * 3600), ("overlapping", 240), ("none", 20)])
def test_a_regime_changes_only_the_pauses(pauses, between):
    queries = workload("bibliography", pauses=pauses).queries
    assert [query | {"time": 0} for query in queries] == [
        query | {"time": 0} for query in workload("bibliography").queries
    ]
    logarithms = {True: [], False: []}
    for log in runs_of(queries, "user"):
        for before, after in pairwise(log):
            elapsed = datetime.fromisoformat(after["time"]) - datetime.fromisoformat(before["time"])
            logarithms[after["label"] == "Initial"].append(
                math.log(elapsed.total_seconds() - before["duration_ms"] / 1000)
            )
    for opens_goal, median in ((True, between), (False, 20)):
        sample = logarithms[opens_goal]
        error = 3 / math.sqrt(len(sample))
        assert statistics.mean(sample) == pytest.approx(math.log(median), abs=error)
        assert statistics.stdev(sample) == pytest.approx(1, abs=error)


def test_spurious_queries_are_strangers_inside_unchanged_goals():
    queries = workload("bibliography", spurious=0.15).queries
    assert sum(query["spurious"] for query in queries) == pytest.approx(0.15 * len(queries), abs=1)
    genuine = [query["sql"] for query in queries if not query["spurious"]]
    assert genuine == [query["sql"] for query in workload("bibliography").queries]
    for goal in runs_of(queries, "goal"):
        assert not goal[0]["spurious"] and not goal[-1]["spurious"]
        used = {query["source"] for query in goal if not query["spurious"]}
        assert all(query["label"] == "Subgoal" and query["source"] not in used for query in goal if query["spurious"])


def test_the_command_writes_what_the_seed_gives(tmp_path):
    assert main(["bibliography", "--goals", "5", "--seed", "3", "-o", str(tmp_path / "out")]) == 0
    made = generate("bibliography", goals=5, seed=3)

    def records(name):
        return [json.loads(line) for line in (tmp_path / "out" / name).read_text().splitlines()]

    assert records("log.jsonl") == made.queries
    assert records("targets.jsonl") == [{"goal": goal, "sql": sql} for goal, sql in enumerate(made.targets)]
    assert (tmp_path / "out" / "schema.sql").read_text() == made.ddl
    assert generate("bibliography", goals=5, seed=4).targets != made.targets


@pytest.mark.parametrize(
    "arguments",
    [
        ["bibliography", "--goals", "0"],
        ["bibliography", "--spurious", "1"],
        ["bibliography", "--data", "."],
        ["mondial", "--data", "missing"],
        ["mondial", "--data", "."],
        ["tpch", "--data", "missing"],
    ],
)
def test_bad_input_is_one_line(arguments, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for name in ("mondial-schema.psql", "mondial-inputs.psql"):
        (tmp_path / name).touch()
    assert main([*arguments, "-o", "out"]) == 2
    assert capsys.readouterr().err.count("\n") == 1
    assert not (tmp_path / "out").exists()
