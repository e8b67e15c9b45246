"""OpenTelemetry's spans: each query once, with its values and its database."""

import json
from itertools import combinations_with_replacement

import msgspec
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from goalseg.logs import LineReader, ReaderState, query_texts, read_log

SQL = "SELECT w FROM bins WHERE id = %s"


def line(library, name, start, end, parent="request", trace="t", sql=SQL, **attributes):
    attributes = {"db.statement": sql} | {key.replace("_", "."): value for key, value in attributes.items()}
    typed = [
        {"key": key, "value": value if isinstance(value, dict) else {"stringValue": value}}
        for key, value in attributes.items()
    ]
    span = {"traceId": trace, "spanId": name, "parentSpanId": parent, "attributes": typed}
    span |= {"startTimeUnixNano": str(10**18 + start * 10**6), "endTimeUnixNano": str(10**18 + end * 10**6)}
    return json.dumps({"resourceSpans": [{"scopeSpans": [{"scope": {"name": library}, "spans": [span]}]}]}) + "\n"


@pytest.mark.parametrize("step", [1, -1])
@pytest.mark.parametrize(
    ("outer", "inner"),
    [
        ({}, {}),
        ({}, {"parent": "o"}),
        ({"parent": "", "trace": "a"}, {"parent": "", "trace": "b"}),
        ({"sql": "select w from bins where id = ? /* route='a' */"}, {}),
    ],
    ids=["siblings", "child", "no parent", "another spelling"],
)
def test_a_pair_is_one_query_with_what_both_know(read, outer, inner, step):
    spans = [line("orm", "o", 0, 9, db_name="shop", **outer), line("pg", "i", 1, 8, db_query_parameter_0="4", **inner)]
    log = read("".join(spans[::step]))
    assert log.table.select("id", "duration_ms", "source", "sql", "params").rows() == [("i", 7, "shop", SQL, '["4"]')]
    assert [tally.count for tally in log.account.tallies.values()] == [1]


@pytest.mark.parametrize(
    "other",
    [
        line("orm", "b", 2, 5, db_name="shop"),
        line("pg", "b", 10, 12),
        line("pg", "b", 5, 12),
        line("pg", "b", 2, 5, trace="u"),
        line("pg", "b", 2, 5, db_name="billing"),
        line("pg", "b", 2, 5, db_query_parameter_0="5"),
        line("pg", "b", 2, 5, parent="a", sql="SELECT 1"),
    ],
    ids=["parallel", "repeated", "overlapping", "trace", "database", "values", "statement"],
)
def test_other_spans_are_other_queries(read, other):
    assert len(read(line("orm", "a", 0, 9, db_name="shop", db_query_parameter_0="4") + other).table) == 2


@given(st.lists(st.tuples(st.integers(0, 9), st.integers(1, 9), st.booleans()), min_size=1, max_size=5), st.randoms())
def test_parallel_pairs_in_any_order_are_counted_once(queries, random):
    lines = []
    for at, (start, length, is_child) in enumerate(queries):
        start, end = 100 * start + 10 * at, 100 * (start + length) + 10 * at
        lines += [
            line("orm", f"o{at}", start, end),
            line("pg", f"i{at}", start + 1, end - 1, f"o{at}" if is_child else "request"),
        ]
    random.shuffle(lines)
    assert len(pl.concat(LineReader().read_all(iter(["".join(lines).encode()])), how="diagonal")) == len(queries)


@pytest.mark.parametrize("parent", ["request", "o"])
@pytest.mark.parametrize("step", [1, -1])
def test_a_partner_may_come_after_a_pause_or_a_restart(parent, step):
    first, second = [line("orm", "o", 0, 9), line("pg", "i", 1, 8, parent)][::step]
    reader = LineReader()
    assert len(reader.feed(first.encode())) + len(reader.flush()) == 1
    restarted = LineReader(state=msgspec.json.decode(msgspec.json.encode(reader.state()), type=ReaderState))
    for going_on in (reader, restarted):
        assert len(going_on.feed((second + line("pg", "next", 10, 11)).encode())) == 0
        assert going_on.close()["id"].to_list() == ["next"]


@pytest.mark.parametrize("parent", ["request", "o{}"])
@pytest.mark.parametrize("step", [1, -1])
def test_partners_may_be_in_two_files_which_may_overlap(tmp_path, parent, step):
    outer = [line("orm", f"o{at}", 10 * at, 10 * at + 9) for at in range(2)]
    inner = [line("pg", f"i{at}", 10 * at + 1, 10 * at + 8, parent.format(at)) for at in range(2)]
    lines, files = [*outer, *inner][::step], [tmp_path / "a.json", tmp_path / "b.json"]
    for start, stop in combinations_with_replacement(range(1, 4), 2):
        files[0].write_text("".join(lines[:stop]))
        files[1].write_text("".join(lines[start:]))
        assert len(read_log(files).table) == 2, (start, stop)


def test_partners_that_are_chunks_apart():
    chunks = [
        "".join(line(name, f"{name}{at}", 9 * at + edge, 9 * at + 8 - edge) for at in range(3000)).encode()
        for edge, name in enumerate(("orm", "pg"))
    ]
    assert sum(map(len, LineReader().read_all(iter(chunks)))) == 3000


@pytest.mark.parametrize(
    ("values", "bound"),
    [
        ('(7, "it\'s", None)', "7, 'it''s', NULL"),
        ("[-1.5, True, UUID('0a')]", "-1.5, true, '0a'"),
        ("(Decimal('1.5'), datetime.date(2024, 3, 1), b'a')", "'1.5', 'datetime.date(2024, 3, 1)', 'b''a'''"),
        ('[1, null, "a"]', "1, NULL, 'a'"),
        ({"arrayValue": {"values": [{"stringValue": "a"}, {"doubleValue": 2.5}, {}]}}, "'a', 2.5, NULL"),
        ("(7, 'cut sho", "%s, %s, %s"),
        ("()", "%s, %s, %s"),
    ],
)
def test_values_as_instrumentations_write_them(read, values, bound):
    log = read(line("pg", "a", 0, 1, sql="SELECT %s, %s, %s", db_statement_parameters=values))
    assert query_texts(log.table)[0] == f"SELECT {bound}"
    assert len(log.account.tallies) == ("cut" in values)


def test_named_values_and_their_secrets(read):
    sql, values = "SELECT %(a)s WHERE token = %(b)s", "{'a': 1, 'b': 'hunter2'}"
    log = read(line("pg", "a", 0, 1, sql=sql, db_statement_parameters=values))
    assert query_texts(log.table)[0] == "SELECT 1 WHERE token = '<secret 1>'"


@pytest.mark.parametrize(
    ("system", "place"),
    [("postgresql", ("a", "b")), ("microsoft.sql_server", ("a|b", None)), ("oracle.db", ("a|b", None))],
)
def test_namespaces(read, system, place):
    assert read(line("x", "a", 0, 1, db_system=system, db_namespace="a|b")).table["source", "schema"].row(0) == place
