"""Tags and costs, from comments, exports and spans."""

import json

import duckdb
import polars as pl
import pytest

import goalseg
from goalseg.errors import InputError
from goalseg.logs import COLUMNS, COSTS, TAGS, ReadOptions, read_log, work_tag, work_tags
from goalseg.logs.single import SingleReader

SELECT = "SELECT a FROM t WHERE b = 'x'"
TABLEAU = '{ "tableau-query-origins": { "dashboard-luid": "9f1c-4a", "worksheet-luid": "77" } }'


def both_ways(**query):
    """A query as a table reads it, which has to be as `push` does."""
    row = read_log(pl.DataFrame([query]), ReadOptions(dialect="postgres")).table.row(0, named=True)
    row = {name: value for name, value in row.items() if value is not None}
    assert SingleReader(ReadOptions(dialect="postgres"), ()).as_row(query) == row
    return row


@pytest.mark.parametrize(
    "layout", ["{sql} {comment}", "{comment}\n{sql}", "{sql};\n{comment}\n", "/* x */ {comment}\n{sql}"]
)
@pytest.mark.parametrize(
    ("comment", "tags", "work"),
    [
        (
            "/*controller='a.b',framework='x',route='%%5Eb/%%3Cid%%3E'*/",
            {"controller": "a.b", "route": "^b/<id>"},
            "^b/<id>",
        ),
        (
            "/*action='show',controller='lots',file='a.rb%3A7'*/",
            {"action": "show", "controller": "lots", "file": "a.rb:7"},
            "lots#show",
        ),
        ("/*application:Shop,controller:lots,action:new*/", {"action": "new", "controller": "lots"}, "lots#new"),
        ("/*controller:a,namespaced_controller:admin/a*/", {"controller": "admin/a"}, "admin/a"),
        (
            "/* job:Mail::SendJob,line:/a.rb:7:in `x' */",
            {"job": "Mail::SendJob", "file": "/a.rb:7:in `x'"},
            "Mail::SendJob",
        ),
        ("/*route='%2Flots%2F17%3Fpage%3D2'*/", {"route": "/lots/17?page=2"}, "/lots/:id"),
        ('/* {"app": "dbt", "node_id": "model.a.b"} */', {"node_id": "model.a.b"}, "model.a.b"),
        ("-- chart_id: 4\n-- dashboard_id: 12", {"dashboard": "12"}, "dashboard 12"),
        ("-- Metabase:: queryHash: b2 dashboardID: 3 cardID: 2", {"dashboard": "metabase:3"}, "dashboard metabase:3"),
        ('-- {"client":"Metabase","dashboardId":null,"cardId":2}', {}, None),
        ('-- {"url":"https://modeanalytics.com/a/reports/b1/runs/c"}', {"dashboard": "mode:b1"}, "dashboard mode:b1"),
        (
            '-- Sigma Σ {"sourceUrl":"https://a.b/c/workbook/D-e1?:x=y"}',
            {"dashboard": "sigma:D-e1"},
            "dashboard sigma:D-e1",
        ),
        ('-- Hex query metadata: {"project_id": "f-1"}', {"dashboard": "hex:f-1"}, "dashboard hex:f-1"),
        ("/* action: fix this, job: later */ -- and dashboard_id=5", {}, None),
        ("/*transaction='a',cronjob='b'*/", {}, None),
    ],
)
def test_a_comment_gives_tags(layout, comment, tags, work):
    row = both_ways(sql=layout.format(sql=SELECT, comment=comment))
    assert {name: row[name] for name in TAGS if name in row} == tags
    assert work_tag(row) == work and work_tags(pl.DataFrame([row, {"sql": ""}])).to_list() == [work, None]


def test_a_string_gives_no_tag():
    assert not set(TAGS) & set(both_ways(sql="""INSERT INTO seen VALUES ('/*job:A*/ /* {"node_id": "b"} */')"""))


def test_a_query_tag_can_name_the_dashboard():
    assert both_ways(sql=SELECT, query_tag=TABLEAU)["dashboard"] == "9f1c-4a"


def test_tags_are_masked():
    pairs = "route='%2Fin%3Ftoken%3Dhunter2',db='x%3A%2F%2Fa%3Ahunter4%40b'"
    row = both_ways(sql=f"{SELECT} /*{pairs}*/", query_tag="postgres://a:hunter3@b/c")
    assert "hunter" not in str(row) and work_tag(row) == "/in"


@pytest.mark.parametrize("comment", [" /*route='%2Fa(b)'*/", "; -- f(x)", "/* a */ /* b; */;"])
def test_a_comment_after_a_statement_hides_nothing_from_its_connection(comment):
    texts = ["USE shop", "SET search_path TO a, b", "PREPARE p AS SELECT $1", "EXECUTE p(f(1))", "EXECUTE p USING -2"]
    texts += ["DECLARE c CURSOR FOR SELECT 3", "FETCH 5 FROM c"]
    table = read_log(pl.DataFrame({"sql": [text + comment for text in texts], "dialect": "postgres"})).table
    assert table.select("source", "schema").row(-1) == ("shop", "a, b")
    ran = [text.removesuffix(comment) for text in table["effective_sql"].drop_nulls()]
    assert ran == ["SELECT f(1)", "SELECT -2", "SELECT 3"]


@pytest.mark.parametrize(
    ("export", "wanted"),
    [
        (
            {"query": "x", "user_email": "a", "creation_time": 1.7e9, "parent_job_id": "p", "total_slot_ms": "5"}
            | {"total_bytes_billed": 2**40, "total_bytes_processed": 7, "labels": [{"key": "a", "value": "b"}]},
            {"parent_job_id": "p", "labels": '[{"key":"a","value":"b"}]', "slot_ms": 5, "bytes_billed": 2**40}
            | {"bytes_scanned": 7, "total_bytes_billed": 2**40},
        ),
        (
            {"QUERY_TEXT": "x", "USER_NAME": "a", "START_TIME": 1.7e9, "QUERY_TAG": "etl", "BYTES_SCANNED": "1,024"}
            | {"CREDITS_ATTRIBUTED_COMPUTE": "0.125"},
            {"query_tag": "etl", "bytes_scanned": 1024, "credits": 0.125},
        ),
        (
            {"statement_text": "x", "executed_by": "a", "read_bytes": 9, "query_source": {"dashboard_id": "d1"}},
            {"bytes_scanned": 9, "dashboard": "d1"},
        ),
        ({"sql": "x", "Slot ms": "12", "Job": " a "}, {"slot_ms": 12, "job": "a"}),
    ],
)
def test_an_export_gives_tags_and_costs(read, export, wanted):
    assert read(json.dumps(export)).table.select(*wanted).row(0, named=True) == wanted


def test_every_cost_has_a_unit():
    assert all(COLUMNS[name].unit for name in COSTS)


def test_a_span_has_the_route_of_its_services_request(read):
    def export(service, start, kind=3, **attributes):
        typed = [{"key": key.replace("_", "."), "value": {"stringValue": text}} for key, text in attributes.items()]
        span = {"traceId": "t", "spanId": str(start), "kind": kind, "startTimeUnixNano": start, "attributes": typed}
        resource = {"attributes": [{"key": "service.name", "value": {"stringValue": service}}]}
        return json.dumps({"resourceSpans": [{"resource": resource, "scopeSpans": [{"spans": [span]}]}]})

    spans = [
        export("stock", 20, 2, http_route="/items"),
        export("stock", 41, db_statement="SELECT 1"),
        export("stock", 21, db_statement="SELECT 2"),
        export("stock", 40, 2, http_route="/prices"),
        export("web", 11, 1, http_route="/middleware"),
        export("web", 50, db_statement="SELECT 3"),
        export("mail", 60, db_statement="SELECT 4"),
        export("web", 10, 2, http_route="/cart", http_method="POST"),
    ]
    assert work_tags(read("\n".join(spans)).table).to_list() == ["/prices", "/items", "POST /cart", None]


def test_arrow_tables_duckdb_relations_and_patterns_are_inputs(tmp_path):
    relation = duckdb.sql("SELECT 'SELECT ' || n AS sql, to_milliseconds(n) AS duration_ms FROM range(12) AS t(n)")
    (tmp_path / "a").mkdir()
    for n in range(12):
        (tmp_path / "a" / f"part{n}.jsonl").write_text(json.dumps({"sql": f"SELECT {n}", "duration_ms": n}))
    for given in (relation, relation.to_arrow_table(), f"{tmp_path}/*/part*", [tmp_path / "**/*.jsonl"]):
        assert goalseg.segment(given).select("sql", "duration_ms").rows() == [(f"SELECT {n}", n) for n in range(12)]
    with pytest.raises(InputError, match="also an input"):
        goalseg.segment_to(f"{tmp_path}/a/*", tmp_path / "a" / "part3.jsonl")
    with pytest.raises(InputError, match="No such file"):
        goalseg.segment(f"{tmp_path}/*.gz")


@pytest.mark.parametrize(
    "value",
    ["ann@x.org", "17-a-title", "2026-03-01", "10.0.0.1", "5f2b8c1e9a", "V1StGXR8_ZjdHiB-myT", "two words", "a%20b"],
)
def test_a_value_in_a_path_names_no_work(value):
    assert work_tag({"route": f"/v2/oauth2/{value}/edit.json"}) == "/v2/oauth2/:id/edit.json"


@pytest.mark.parametrize("route", ["/api/2/@<name>", "^y/(?P<year>[0-9]{4})/$", "/v1beta1/sha256/2fa", "/a/:id.json"])
def test_a_true_route_stays_whole(route):
    assert work_tag({"route": route}) == route
