"""Server logs, a few lines at a time."""

import csv
import io
import json
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import polars as pl
import pytest

from goalseg.errors import InputError
from goalseg.logs import ReadOptions, query_texts, read_log
from tests.logs.pieces import feed_in_pieces

P = "2024-03-01 10:00:00.000 UTC [7] u1@shop "
TEN = datetime(2024, 3, 1, 10, tzinfo=UTC)


def lines(*messages, prefix=P):
    return "".join(("" if message.startswith("\t") else prefix) + message + "\n" for message in messages)


def texts(log):
    return query_texts(log.table).to_list()


def test_protocol_steps_and_plans_count_once(read):
    sql = "SELECT w FROM bins WHERE id = $1"
    log = lines(
        f"LOG:  duration: 0.2 ms  parse <unnamed>: {sql}",
        f"LOG:  duration: 0.1 ms  bind <unnamed>: {sql}",
        "DETAIL:  parameters: $1 = '4'",
        "LOG:  duration: 0.3 ms  plan:",
        f"\tQuery Text: {sql}",
        f"LOG:  duration: 0.4 ms  execute <unnamed>: {sql}",
        "DETAIL:  parameters: $1 = '4'",
    )
    assert texts(read(log)) == ["SELECT w FROM bins WHERE id = '4'"]
    assert read(log + log).table["time"].to_list() == [datetime(2024, 3, 1, 9, 59, 59, 999300, UTC)] * 2


@pytest.mark.parametrize("label", ["parameters", "Parameters"])
def test_placeholders_that_repeat_or_have_two_digits(read, label):
    values = ", ".join(f"${number} = '{letter}'" for number, letter in enumerate("abcdefghijk", 1))
    log = read(lines("LOG:  execute s: SELECT '$1', $1, $1, $2, $10, $11", f"DETAIL:  {label}: {values}"))
    assert texts(log) == ["SELECT '$1', 'a', 'a', 'b', 'j', 'k'"]


def test_a_failure_while_binding_is_not_the_last_run(read):
    log = lines(
        "LOG:  execute s: SELECT $1::int",
        'ERROR:  invalid input syntax for type integer: "x"',
        "CONTEXT:  unnamed portal parameter $1 = '...'",
        "STATEMENT:  SELECT $1::int",
    )
    assert read(log).table["error"].is_null().to_list() == [True, False]


@pytest.mark.parametrize(
    ("prefix", "option"),
    [
        ("2024-03-01 10:00:00 UTC:10.0.0.1(5):u1@shop:[7]:", None),
        ("2024-03-01 11:00:00 CET [7]: [3-1] user=u1,db=shop,app=my app,client=::1 ", None),
        ("2024-03-01 13:00:00 +03 [7-3] u1@shop ", None),
        ("[7] 2024-03-01 10:00:00.000 UTC u1@shop ", None),
        ("1709287200.000 [7] u1@shop ", None),
        ("2024-03-01 10:00:00.000 UTC shop u1 7 ", "%m %q%d %u %p "),
        ("u1   /shop/7/2024-03-01 10:00:00 UTC ", "%-5u/%d/%p/%t "),
        ("2020-01-01 00:00:00 UTC 2024-03-01 10:00:00.000 UTC 7 u1 shop ", "%s %m %p %u %d "),
    ],
)
def test_prefixes(read, prefix, option):
    table = read(lines("LOG:  statement: SELECT 1", prefix=prefix), prefix=option).table
    assert table.select("time", "user", "source", "session").row(0) == (TEN, "u1", "shop", "7")


def test_a_prefix_that_does_not_fit_is_refused(read):
    with pytest.raises(InputError, match="--prefix"):
        read(lines("LOG:  statement: SELECT 1"), prefix="%t|%u|")


def test_an_ambiguous_zone_is_settled_or_named(read):
    log = lines("LOG:  statement: SELECT 1", prefix="2024-03-01 18:00:00.000 CST [7] u1@shop ")
    assert read(log, timezone="Asia/Shanghai").table["time"][0] == TEN
    assert "CST is ambiguous" in read(log).account.notes[0]


@pytest.mark.parametrize("timezone", [None, "America/Chicago"])
def test_gaps_survive_the_end_of_summer_time(read, timezone):
    stamps = ("2024-11-03 01:59:59 CDT [7] u@d ", "2024-11-03 01:00:01 CST [7] u@d ")
    log = read("".join(lines("LOG:  statement: SELECT 1", prefix=stamp) for stamp in stamps), timezone=timezone)
    assert log.table["time"].diff()[1].total_seconds() == 2


def test_a_reused_process_number_starts_afresh(read):
    log = lines(
        "LOG:  connection authorized: user=ann database=shop",
        "LOG:  statement: SET search_path = 'old',public",
        "LOG:  statement: SELECT 1",
        "LOG:  connection authorized: user=bob database=shop",
        "LOG:  statement: SELECT 2",
        prefix="2024-03-01 10:00:00.000 UTC [7] ",
    )
    assert read(log).table.select("user", "schema").rows()[1:] == [("ann", "old, public"), ("bob", None)]


def test_cursors_and_prepared_statements(read):
    sent = [
        "PREPARE p(int, text) AS SELECT $2, $1",
        'DECLARE "c 1" NO SCROLL CURSOR WITH HOLD FOR SELECT w FROM bins',
        "EXECUTE P(abs(-1), 'a,b')",
        'FETCH FORWARD 5 FROM "c 1"',
        "FETCH unknown",
    ]
    log = read(lines(*(f"LOG:  statement: {sql}" for sql in sent)))
    assert texts(log) == [*sent[:2], "SELECT 'a,b', abs(-1)", "SELECT w FROM bins", "FETCH unknown"]


@pytest.mark.parametrize(
    ("comment", "user"),
    [
        ("""-- Looker Query Context '{"user_id":6,"history_slug":"f"}'""", "looker:6"),
        ("-- Metabase:: userID: 12 queryType: native queryHash: 0a", "metabase:12"),
        ('/* {"app": "dbt", "dbt_version": "1.8", "user": "ann"} */', "ann"),
        ("/*controller='a',user='ann%40example.org'*/", "ann@example.org"),
        ("WHERE user='ann'", "u1"),
    ],
)
def test_the_person_behind_an_account(read, comment, user):
    row = read(lines(f"LOG:  statement: SELECT 1 {comment}")).table.row(0, named=True)
    assert (row["user"], row.get("login", "u1")) == (user, "u1")


def test_traceparent(read):
    log = read(lines(f"LOG:  statement: SELECT 1 /*route='/',traceparent='00-{'ab' * 16}-{'0' * 16}-01'*/"))
    assert log.table["trace"][0] == "ab" * 16


@pytest.mark.parametrize("timed", [False, True])
def test_pgaudit_beside_the_servers_own_entries(read, timed):
    def request(number):
        audit = [f"LOG:  AUDIT: SESSION,{number + part},1,READ,SELECT,,,SELECT 1; SELECT 2,<none>" for part in (0, 1)]
        own = "statement: SELECT 1; SELECT 2"
        return [*audit, f"LOG:  duration: 0.5 ms  {own}"] if timed else [f"LOG:  {own}", *audit]

    table = read(lines(*request(1), *request(3))).table
    assert table["sql"].to_list() == ["SELECT 1; SELECT 2"] * 2
    assert not timed or table["duration_ms"].to_list() == [0.5, 0.5]


def test_syslog_joins_interleaved_parts(read):
    log = lines(
        "postgres[7]: [4-1] u1@shop LOG:  execute s: SELECT w",
        "postgres[8]: [9] u2@shop LOG:  statement: SELECT 2",
        "postgres[7]: [4-2] #011FROM bins WHERE note = 'an ERROR: long",
        "postgres[7]: [4-3]  line' AND id = $1",
        "postgres[7]: [4-4] u1@shop DETAIL:  parameters: $1 = '4'",
        prefix="2024-03-01T11:00:00+01:00 db1 ",
    )
    assert texts(read(log)) == ["SELECT w\nFROM bins WHERE note = 'an ERROR: long line' AND id = '4'", "SELECT 2"]
    assert read(log).table.select("time", "user", "session").rows() == [(TEN, "u1", "db1:7"), (TEN, "u2", "db1:8")]


def test_cloud_sql_as_gcloud_lists_it(read):
    payloads = ["[7]: [1-1] db=shop,user=u1 LOG:  statement: SELECT w", "\tFROM bins"]
    entries = [{"textPayload": text, "timestamp": f"2024-03-01T10:00:0{at}Z"} for at, text in enumerate(payloads)]
    table = read(json.dumps(entries[::-1], indent=2)).table
    assert table.select("time", "user", "sql").rows() == [(TEN, "u1", "SELECT w\nFROM bins")]


def test_json_envelopes_count_bad_lines(read):
    fields = {"error_severity": "LOG", "message": "statement: SELECT 1", "session_id": "a.b"}
    for bad in ("{broken", "[1]", '{"other": 1}'):
        log = read("\n".join([json.dumps(fields), bad, json.dumps(fields), ""]))
        assert (log.account.read, log.account.unreadable, log.account.first_unreadable.line) == (2, 1, 2)
    audit = {"statement_id": "1", "statement": 'SELECT "a", $1', "parameter": "4"}
    pod = {"logging_pod": "p", "record": {"error_severity": "LOG", "user_name": "u1", "audit": audit}}
    assert texts(read(json.dumps(pod))) == ["SELECT \"a\", '4'"]


def test_a_slow_logs_garbled_stamp_is_no_tools_prefix(read):
    log = read("# Time: x 10:00:00 # User@Host: u1[u1] @ h []\n# Thread_id: 7\n# Query_time: 0.1\nSELECT 1;\n")
    assert log.table["session"].to_list() == ["7"]


def test_mysql_stamps_with_an_offset(read):
    log = read(
        "2024-03-01T15:30:00.000001+05:30\t   12 Connect\tu1@localhost on shop using Socket\n"
        "2024-03-01T15:30:01.000001+05:30\t   12 Query\tSELECT w FROM bins\n"
    )
    assert log.table.select("user", "source", "time").rows() == [("u1", "shop", TEN.replace(second=1, microsecond=1))]


def test_mysql_unclosed_strings_swallow_no_entries(read):
    entries = ["1 Connect\ta@h on d", "2 Connect\tb@h on d", "1 Query\tSELECT 'x", "2 Query\tSELECT 'y"]
    assert texts(read(lines(*entries, prefix="\t\t    "))) == ["SELECT 'x", "SELECT 'y"]


def test_telemetry(read):
    def span(span_id, parent, **attributes):
        listed = [{"key": key.replace("_", "."), "value": {"stringValue": text}} for key, text in attributes.items()]
        times = {"startTimeUnixNano": "1709287200000000000", "endTimeUnixNano": "1709287200002500000"}
        return {"traceId": "t", "spanId": span_id, "parentSpanId": parent, "attributes": listed, **times}

    query = {"db_system_name": "postgresql", "db_query_text": "SELECT $1", "db_namespace": "shop|sales"}
    spans = [
        span("driver", "orm", db_query_parameter_0="4", **query),
        span("orm", "request", **query),
        span("cache", "request", db_system="redis", db_statement="GET k"),
        span("request", None),
    ]
    resource = {"attributes": [{"key": "service.name", "value": {"stringValue": "web"}}]}
    export = {"resourceSpans": [{"resource": resource, "scopeSpans": [{"spans": spans}]}]}
    for indent in (None, 1):
        log = read(json.dumps(export, indent=indent))
        assert texts(log) == ["SELECT '4'"]
        columns = log.table.select("time", "duration_ms", "user", "source", "schema", "trace", "dialect")
        assert columns.row(0) == (TEN, 2.5, "web", "shop", "sales", "t", "postgres")


def test_bad_records_are_counted_and_the_rest_is_read(read):
    good = lines("LOG:  statement: SELECT 1").encode()
    log = read(good + b"noise\n" + good.replace(b"1\n", b"'caf\xe9'\n") + good[:-2] + b"f('a")
    assert texts(log) == ["SELECT 1", "SELECT 'caf\ufffde9'", "SELECT f('a"]
    assert (log.account.unreadable, log.account.first_unreadable.line, log.account.truncated) == (1, 2, 1)
    assert "not UTF-8" in log.account.notes[0]


def test_a_whole_log_needs_no_final_newline(read):
    assert read(lines("LOG:  statement: SELECT f('a')").rstrip()).account.lines() == ["Read 1 query."]


def test_any_space_of_a_message_may_be_a_no_break_space(read):
    messages = ["LOG:  duration: 0.1 ms  bind a: SELECT($1)", "LOG:  duration: 0.2 ms  execute a: SELECT($1)"]
    messages += ["DETAIL:  parameters: $1 = 'x'", "LOG:  statement: SELECT(2)"]
    whole = "\n".join(messages)
    wanted = read(lines(*messages), format="postgres").table
    for at in (at for at, letter in enumerate(whole) if letter == " "):
        assert read(lines(*f"{whole[:at]}\u00a0{whole[at + 1 :]}".split("\n")), format="postgres").table.equals(wanted)


def test_logs_without_all_queries_say_so(read):
    with pytest.raises(InputError, match="log_min_duration_statement"):
        read(lines("LOG:  checkpoint starting: time"))
    assert "partial" in read(lines("LOG:  duration: 812.1 ms  statement: SELECT 1")).account.notes[0]


def test_a_folder_keeps_its_servers_sessions_apart(tmp_path):
    (tmp_path / "quiet.log").write_text(lines("LOG:  checkpoint starting: time"))
    for number in (10, 9):
        (tmp_path / f"server{number}.log").write_text(lines(f"LOG:  statement: SELECT {number}"))
    log = read_log(tmp_path)
    assert texts(log) == ["SELECT 9", "SELECT 10"]
    assert log.table["session"].n_unique() == 2
    assert "quiet.log" in log.account.notes[0]


def test_jsonlog_undoes_every_escape_and_counts_broken_lines(read):
    sql = "SELECT 'é€😀\t\\\"/\x01'\nFROM bins"
    entry = {
        "pod": {"message": "}", "a": [1, {}]},
        "error_severity": "LOG",
        "message": f"statement: {sql}",
        "user": None,
    }
    line = json.dumps(entry)
    log = read("\n".join([line, line[:-1], line + line, "", json.dumps(entry, ensure_ascii=False), ""]))
    assert texts(log) == [sql, sql]
    assert (log.account.unreadable, log.account.first_unreadable.line) == (2, 2)


@pytest.mark.parametrize(("names", "ending"), [("u1,shop", ""), ('"u1","shop"', " ")])
def test_csvlog_saved_again_by_another_program(read, names, ending):
    log = read(f'{P[:27]},{names},7,h,a.b,1,,,,0,LOG,00000,statement: SELECT 1,,,,,,,,,"psql"{ending}\n')
    assert log.table.select("user", "application", "sql").rows() == [("u1", "psql", "SELECT 1")]


@pytest.mark.parametrize(
    ("separator", "process", "ending"), [(";", "7", "\r\n"), ("\t", "7.0", "\n"), (",", "1,207", "\r")]
)
def test_csvlog_saved_again_by_a_spreadsheet(read, separator, process, ending):
    sql, saved = f"SELECT 'a;b',\n'{P}LOG:  statement: SELECT 2'", io.StringIO()
    row = [P[:27], "ann", "shop", process, "h", "a.b", 1, "", "", "", 0, "LOG", 0, f"statement: {sql}", *[""] * 9]
    csv.writer(saved, delimiter=separator, lineterminator=ending, quoting=csv.QUOTE_ALL).writerows([row, row])
    assert read(saved.getvalue()).table.select("user", "sql").rows() == [("ann", sql)] * 2


def test_cloud_entries_can_begin_with_another_kind(read):
    entries = [{"insertId": "a", "protoPayload": {}}, {"insertId": "b", "textPayload": f"{P}LOG:  statement: SELECT 1"}]
    assert texts(read("".join(json.dumps(entry) + "\n" for entry in entries))) == ["SELECT 1"]
    with pytest.raises(InputError):  # and not a plain log whose queries end in a quote
        read("Updated property [core/project].\n" + json.dumps(entries, indent=2))


@pytest.mark.parametrize(
    ("stamp", "timezone"),
    [
        ("18:00:00 PST", "Asia/Manila"),
        ("02:00:00 PST", "America/Vancouver"),
        ("02:00:00 PST", "Europe/Berlin"),
        ("12:00:00 IST", "Asia/Jerusalem"),
        ("10:00:00 UTC", "Asia/Manila"),
    ],
)
def test_an_abbreviation_means_first_what_it_does_in_the_stated_zone(read, stamp, timezone):
    log = lines("LOG:  statement: SELECT 1", prefix=f"2024-03-01 {stamp} [7] u@d ")
    assert read(log, timezone=timezone).table["time"][0] == TEN


@pytest.mark.parametrize("is_stated", [False, True])
@pytest.mark.parametrize(
    ("timezone", "layout"),
    [
        ("Europe/Dublin", "%F %T %Z [7] u@d LOG:  statement: SELECT 1"),
        ("Asia/Jerusalem", "%F %T %Z [7] u@d LOG:  statement: SELECT 1"),
        ("Europe/Berlin", "%F %T [%M] u@d LOG:  statement: SELECT 1"),
        ("Europe/Berlin", "%y%m%d %T\t    7 Query\tSELECT 1"),
        ("Europe/Berlin", "%Y%m%d %T,db,u,h,7,1,QUERY,d,'SELECT 1',0"),
    ],
)
def test_the_repeated_hour_keeps_its_order_and_gaps(read, timezone, layout, is_stated):
    times = [datetime(2024, 10, 26, 21, tzinfo=UTC) + timedelta(minutes=7 * step) for step in range(50)]
    log = "".join(f"{time.astimezone(ZoneInfo(timezone)):{layout}}\n" for time in times)
    options = {"timezone": timezone} if is_stated else {}
    streamed = pl.concat(feed_in_pieces(log.encode(), ReadOptions(**options), 0, restarts=True), how="diagonal")
    for table in (read(log, **options).table, streamed):
        assert table["time"].diff().drop_nulls().unique().to_list() == [timedelta(minutes=7)]
        assert not is_stated or table["time"].to_list() == times


def test_a_long_thread_id_runs_into_its_stamp(read):
    table = read(
        "2024-03-01T10:00:00.000000Z1234567 Query\tSELECT 1\n2024-03-01T11:00:00.000000+01:00765432 Query\tSELECT 2\n"
    ).table
    assert table["time", "session"].rows() == [(TEN, "1234567"), (TEN, "765432")]


def test_auroras_audit_log(read):
    def entry(server, rest):
        return f"1709287200000000,{server},ann,192.0.2.1,7,{rest}"

    log = lines(
        entry("one", "0,CONNECT,shop,,0"),
        entry("one", "1,READ,shop,bins,"),
        entry("one", "1,QUERY,shop,'SELECT \\'a\\',0\nFROM bins',0"),
        entry("two", "1,QUERY,,'SELECT nope',1054,,"),
        prefix="",
    )
    assert read(log).table["time", "session", "source", "sql", "error"].rows() == [
        (TEN, "7", "shop", "SELECT 'a',0\nFROM bins", None),
        (TEN, "two:7", None, "SELECT nope", "error 1054"),
    ]


def test_tidb(read):
    def entry(sql, *headers, internal="false", succeeded="true"):
        leading = ["Time: 2024-03-01T18:00:00.500000000+08:00", "Txn_start_ts: 4", "Keyspace_name: k"]
        leading += ["User@Host: ann[ann] @ h [h]", "Conn_ID: 77", "Exec_retry_time: 1", "Query_time: 0.5"]
        return lines(*leading, f"Is_internal: {internal}", f"Succ: {succeeded}", *headers, prefix="# ") + f"{sql};\n"

    log = read(
        entry('use shop;\nUPDATE users SET password = ? WHERE id = ? [arguments: ("hunter2, too", 4)]', "DB: shop")
        + entry("SELECT 1 FROM mysql.stats_meta", internal="true")
        + entry("COMMIT", "Prev_stmt: UPDATE a SET b = ' DB: c';", "Result_rows: 3", succeeded="false")
    )
    assert texts(log) == ["UPDATE users SET password = '<secret 1>' WHERE id = '4'", "COMMIT"]
    assert log.table["time", "user", "session", "source", "row_count", "error"].rows() == [
        (TEN, "ann", "77", "shop", None, None),
        (TEN, "ann", "77", None, 3, "failed"),
    ]
    assert (log.account.unreadable, len(log.account.tallies)) == (0, 1)
