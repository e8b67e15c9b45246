"""A server's log reads the same inside any tool's wrapping, and among other programs' lines."""

import csv
import io
import json
import random

import polars as pl
import pytest

from goalseg.errors import InputError
from goalseg.logs import LineReader, ReadOptions, query_texts
from goalseg.logs.collected import origins
from tests.logs.pieces import feed_in_pieces, rows_of

AT = "2024-03-01T10:00:00.123456789Z"
P = "2024-03-01 10:00:00.000 UTC [7] ann@shop "
SQL = "SELECT id -- the key\nFROM bins\n\nWHERE w = {}"
TABBED = SQL.replace("\n", "\n\t")
SERVERS = {
    "postgres": f"{P}LOG:  execute s: {TABBED.format('$1')}\n{P}DETAIL:  parameters: $1 = '{{}}'\n"
    f"{P}LOG:  duration: 2 ms\n",
    "general": f"2024-03-01T10:00:00.000001Z\t    7 Query\t{SQL}\n",
    "mariadb": f"240301 10:00:00\t     7 Connect\tann@h on shop\n\t\t     7 Query\t{SQL}\n",
    "slow": "# Time: 2024-03-01T10:00:00.000001Z\n# User@Host: ann[ann] @ h []  Id: 7\n# Query_time: 0.002\n"
    f"use shop;\nSET timestamp=1709287200;\n{SQL};\n",
    "csvlog": f'{P[:27]},"ann","shop",7,"h",65e1.7,1,,,,0,LOG,00000,"statement: {SQL}",,,,,,,,,""\n',
    "audit": f"1709287200000001,db,ann,h,7,9,QUERY,shop,{SQL!r},0\n",
}


def record(**fields):
    return json.dumps(fields)


def in_parts(host, text):
    return (
        f"{AT} stderr P {text[:9]}\n{AT} stdout F noise\n{AT} stderr F {text[9:]}"
        if text[:1] == "\t"
        else f"{AT} stderr F {text}"
    )


# Those that name the host can mix several.
NAMING = {
    "compose": lambda host, text: f"{host:<12}| {text}",
    "compose -t": lambda host, text: f"\x1b[36m{host:<12}|\x1b[0m {AT} {text}",
    "swarm": lambda host, text: f"{host}.1.x8q2@node1    | {text}",
    "foreman": lambda host, text: f"10:00:00 {host:<12}| {text}",
    "kubectl": lambda host, text: f"[pod/{host}/main] {text}",
    "kubectl --timestamps": lambda host, text: f"[pod/{host}/main] {AT} {text}",
    "stern": lambda host, text: f"{host} main {text}",
    "fly": lambda host, text: f"{AT} app[{host}ed193] ams [info] {text}",
    "grep": lambda host, text: f"{host}.log:{text}",
    "aws logs tail": lambda host, text: f"2024-03-01T10:00:00.123000+00:00 {host} {text}",
    "journalctl": lambda host, text: f"2024-03-01T10:00:00+0000 vm {host}[90]: " + text.replace("\t", " " * 8),
    "journalctl, monotonic": lambda host, text: f"[{len(text) * 150:12.6f}] vm {host}[90]: {text}",
    "rsyslog": lambda host, text: f"Mar  1 10:00:00 vm {host}[90]: " + text.replace("\t", "#011"),
    "RFC 5424": lambda host, text: f"<134>1 {AT} vm {host} 90 - - {text}",
    "journalctl -o json": lambda host, text: record(__CURSOR="s=1", _HOSTNAME="vm", CONTAINER_NAME=host, MESSAGE=text),
    "fluent bit": lambda host, text: record(log=text, kubernetes={"pod_name": host}),
}
WRAPPINGS = NAMING | {
    "docker -t": lambda host, text: f"{AT} {text}",
    "CRI": in_parts,
    "json-file": lambda host, text: record(log=text + "\n", stream="stderr", time=AT),
}


def log_of(server, values=(1, 2, 3)):
    return "".join(SERVERS[server].format(value) for value in values)


def wrapped(log, wrapping, host="db-1"):
    return [WRAPPINGS[wrapping](host, line) + "\n" for line in log.split("\n")[:-1]]


def without_hosts(table):
    return rows_of([table.with_columns(pl.col("session").str.replace("^.*:", ""))])


PAIRS = [(server, wrapping) for server in SERVERS for wrapping in WRAPPINGS]


@pytest.mark.parametrize(("server", "wrapping"), PAIRS)
def test_a_wrapped_log_reads_as_the_plain_one(read, server, wrapping):
    plain, log = read(log_of(server)), read("".join(wrapped(log_of(server), wrapping)))
    assert len(plain.table) == 3
    assert without_hosts(log.table) == without_hosts(plain.table)
    assert log.account.unreadable == 0


def mixed(server, wrapping, seed):
    chance = random.Random(seed)
    noise = 'GET /bins 200\n\tat Bins.show\nERROR:  duplicate key\n{"level": "info"}\n' * 3
    logs = {"web-1": noise, "db-1": log_of(server), "replica-10": log_of(server, (4, 5, 6))}
    queues = [wrapped(log, wrapping, host) for host, log in logs.items()]
    lines = [queues[0].pop(0) for _ in range(4)]
    while queues := [queue for queue in queues if queue]:
        lines.append(chance.choice(queues).pop(0))
    return "".join(lines)


@pytest.mark.parametrize("wrapping", NAMING)
@pytest.mark.parametrize("server", ["postgres", "mariadb", "slow"])
def test_interleaved_servers_stay_apart(read, server, wrapping):
    table = read(mixed(server, wrapping, 0)).table
    by_session = sorted(without_hosts(part) and query_texts(part).to_list() for part in table.partition_by("session"))
    assert by_session == [
        query_texts(read(log_of(server, values)).table).to_list() for values in ((1, 2, 3), (4, 5, 6))
    ]


@pytest.mark.parametrize("wrapping", ["compose", "fluent bit"])
@pytest.mark.parametrize("server", ["postgres", "mariadb", "slow"])
def test_pieces_and_restarts_change_nothing(read, monkeypatch, server, wrapping):
    monkeypatch.setattr(origins, "_STRAGGLE", 25)
    log = "".join(mixed(server, wrapping, seed) for seed in range(3))
    assert rows_of(feed_in_pieces(log.encode(), ReadOptions(), server, restarts=True)) == rows_of([read(log).table])


def test_two_kinds_of_server_in_one_file(read):
    error_log = "2024-03-01T10:00:01.000000Z 0 [Warning] [MY-010068] [Server] CA certificate is self signed.\n"
    lines = ["Attaching to pg, my\n", *wrapped("starting\n" * 6000, "compose", "web")]
    lines += wrapped(log_of("postgres"), "compose", "pg") + wrapped(log_of("general") + error_log, "compose", "my")
    log = read("".join([*lines, "my exited with code 0\n"]))
    assert sorted(log.table["session", "dialect"].rows()) == [("my:7", "mysql")] * 3 + [("pg:7", "postgres")] * 3
    assert log.table.filter(dialect="mysql")["sql"][-1] == SQL.format(3)
    assert "Lines of other programs: 6,000" in "".join(log.account.lines())


@pytest.mark.parametrize("wrapping", ["stern", "aws logs tail"])
def test_a_container_that_is_starting(read, wrapping):
    log = f"waiting for server to start....{P}LOG:  starting PostgreSQL\n done\n" + log_of("postgres")
    assert read("".join(wrapped(log, wrapping))).table["sql"].to_list() == [SQL.format("$1")] * 3


def test_a_stated_format_is_found_behind_the_prefix_too(read):
    log, options = "".join(wrapped(log_of("postgres"), "compose")), ReadOptions(format="postgres")
    expected = rows_of([read(log).table])
    assert (
        rows_of([read(log, format="postgres").table])
        == rows_of(feed_in_pieces(log.encode(), options, 0, False))
        == expected
    )


def test_the_tools_stamp_serves_where_the_server_has_none(read):
    table = read("".join(wrapped("[7] LOG:  statement: SELECT a\n\tFROM b\n", "docker -t"))).table
    assert (table["sql"][0], table["session"][0], table["time"][0].microsecond) == ("SELECT a\nFROM b", "7", 123456)


def test_a_pause_gives_a_quiet_servers_last_query():
    reader = LineReader()
    assert not len(reader.feed("".join(wrapped(log_of("general", [1]), "kubectl")).encode()))
    assert reader.flush()["sql"].to_list() == [SQL.format(1)]


def test_docker_splits_a_long_line(read):
    line = f"{P}LOG:  statement: SELECT '{'x' * 20_000}'\n"
    log = "".join(record(log=part, stream="stderr") + "\n" for part in (line[:16_384], line[16_384:]))
    assert read(log).table["sql"].to_list() == [f"SELECT '{'x' * 20_000}'"]


@pytest.mark.parametrize("server", ["postgres", "general", "slow"])
def test_cloudwatch_stamps_events_and_not_lines(read, server):
    events = [SERVERS[server].format(value).rstrip("\n") for value in (1, 2, 3)]
    table = io.StringIO()
    csv.writer(table).writerows(
        [("@message", "@timestamp", "@ptr"), *((event, 1709287200000, "x") for event in events)]
    )
    listed = [{"logStreamName": "db", "timestamp": 1, "message": event, "ingestionTime": 2} for event in events]
    expected = without_hosts(read(log_of(server)).table)
    for export in (
        "".join(f"{AT} {event}\n" for event in events),
        table.getvalue(),
        json.dumps({"events": listed}, indent=4),
    ):
        assert without_hosts(read(export).table) == expected


def test_events_that_run_backwards_are_refused(read):
    with pytest.raises(InputError, match="newest events"):
        read(
            "@timestamp,@message\n"
            + "".join(f"2024-03-01 10:00:0{at}.000,{P}LOG:  statement: SELECT 1\n" for at in (3, 2, 1))
        )


def test_azure(read):
    def event(value, server="one", **fields):
        fields |= {"errorLevel": "LOG", "detail": f"parameters: $1 = '{value}'"}
        return {"category": "PostgreSQLLogs", "resourceId": f"/SERVERS/{server.upper()}", "properties": fields}

    message = f"duration: 2 ms  execute s: {SQL.format('$1')}"
    events = [event(1, message=f"{P}LOG:  {message}"), event(2, "two", prefix=P, message=message)]
    hub = record(records=events) + "\n"
    for log, runs in ((hub * 2, 2), (json.dumps(events, indent=1), 1), ("\n".join(map(json.dumps, events)), 1)):
        table = read(log).table
        assert query_texts(table).to_list() == [SQL.format("'1'"), SQL.format("'2'")] * runs
        assert table["session", "user"].rows() == [("one:7", "ann"), ("two:7", "ann")] * runs
    assert rows_of(feed_in_pieces(hub.encode() * 9, ReadOptions(), 1, True)) == rows_of([read(hub * 9).table])


def test_heroku_quotes_its_fields(read):
    fields = 'time_ms = "2024-03-01 10:00:00.100 UTC" pid="8" database="my shop" user="ann" application_name="web, 1"'
    head = "2024-03-01T10:00:00+00:00 app[postgres.8]: [RED]"
    table = read(f"{head} [5-1]  {fields} LOG:  statement: SELECT a\n{head} [5-2] \tFROM b\n").table
    assert table["user", "source", "application", "sql"].rows() == [("ann", "my shop", "web, 1", "SELECT a\nFROM b")]
