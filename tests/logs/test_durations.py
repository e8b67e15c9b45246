"""A query's duration is all the server time that it caused."""

import json
import random
import re
from datetime import UTC, datetime, timedelta

import msgspec
import psycopg
import pytest

from generators.recording import postgres
from generators.shared import ROOT
from goalseg.logs import LineReader, ReaderState, ReadOptions, inputs, read_log
from goalseg.logs.postgres import merging
from tests.logs.pieces import feed_in_pieces, rows_of

TEN = datetime(2024, 3, 1, 10, tzinfo=UTC)
SQL = "SELECT w FROM bins WHERE id = $1"


def entry(message, at=0.0, pid=7):
    """`at` is in ms after ten o'clock."""
    return f"{TEN + timedelta(milliseconds=at):%F %T.%f} UTC [{pid}] u1@shop {message}\n"


def timed(ms, words, sql=SQL, **place):
    return entry(f"LOG:  duration: {ms} ms  {words}: {sql}", **place)


def bare(ms, **place):
    return entry(f"LOG:  duration: {ms} ms", **place)


def failure(sql=SQL, **place):
    return entry("ERROR:  oops", **place) + entry(f"STATEMENT:  {sql}", **place)


def spans(log):
    """Each query's start and duration, in ms."""
    return [((time - TEN) / timedelta(milliseconds=1), ms) for time, ms in log.table["time", "duration_ms"].rows()]


def plain_count(path):
    data = b"".join(inputs.read_chunks(str(path)))
    return sum(map(float, re.findall(rb'(?:LOG:  |")duration: ([\d.]+) ms', data)))


@pytest.mark.parametrize("application", ["gitea", "pgboss", "redmine"])
def test_recordings_total_as_a_plain_count_does(application):
    path = ROOT / "data/apps" / application / "postgresql.log.xz"
    total = read_log(path).table["duration_ms"].sum()
    assert total == pytest.approx(plain_count(path))
    assert application != "redmine" or round(total) == 1122


@pytest.mark.parametrize("envelope", ["stderr.log", "csvlog.csv", "jsonlog.json"])
@pytest.mark.parametrize("mode", ["min_duration", "both", "extra_portal_overlap"])
def test_every_envelope_totals_as_a_plain_count_does(shared, mode, envelope):
    path = shared / "logs/recorded/postgres" / mode / envelope
    assert read_log(path).table["duration_ms"].sum() == pytest.approx(plain_count(path))


def test_a_real_server_however_it_logs(tmp_path):
    if not postgres.is_installed():
        pytest.skip("needs PostgreSQL: install postgresql")
    modes = {
        "timed": "-c log_min_duration_statement=0",
        "both": "-c log_min_duration_statement=0 -c log_statement=all",
        "bare": "-c log_duration=on -c log_statement=all",
    }
    with postgres.temporary_server(log_min_duration_statement=-1) as server:
        for mode, options in modes.items():
            start = server.log.stat().st_size
            with psycopg.connect(server.url(), autocommit=True, options=options) as connection:
                for number in range(3):
                    connection.execute("SELECT %s::int", [number], prepare=True)
                with connection.pipeline():
                    connection.cursor().executemany("SELECT %s::text", [["a"], ["b"]])
                with pytest.raises(psycopg.errors.DivisionByZero):
                    connection.execute("SELECT 1 / (n - %s) FROM generate_series(1, 2) n", [2])
            (path := tmp_path / mode).write_bytes(server.log.read_bytes()[start:])
            table = read_log(path).table
            assert [json.loads(values)[0] for values in table["params"].drop_nulls()] == list("012ab2")
            assert table["error"].count() == 1
            assert table["duration_ms"].sum() == pytest.approx(plain_count(path))


def test_the_end_stays_exact(read):
    log = timed(2, "parse <unnamed>", at=2) + timed(3, "bind <unnamed>", at=6) + timed(1, "execute <unnamed>", at=8)
    assert spans(read(log)) == [(2, 6)]
    assert spans(read(log + timed(4, "execute fetch from <unnamed>", at=20))) == [(10, 10)]


def test_a_parse_counts_for_the_first_run_however_late(read):
    log = timed(20, "parse a") + timed(40, "parse never") + timed(1, "statement", "SELECT 1")
    run = timed(2, "bind a", at=9e6) + timed(3, "execute a", at=9e6)
    assert [ms for _, ms in spans(read(log + run + run))] == [1, 25, 5]
    reused_pid = entry("LOG:  connection authorized: user=u1 database=shop")
    assert [ms for _, ms in spans(read(log + reused_pid + run))] == [1, 5]


def test_binds_that_are_sent_ahead_find_their_portals(read):
    log = timed(1, "parse <unnamed>") + timed(2, "bind <unnamed>/p")
    log += timed(4, "parse <unnamed>", "SELECT 2") + timed(8, "bind <unnamed>/q", "SELECT 2")
    log += timed(16, "execute <unnamed>/q", "SELECT 2") + timed(32, "execute <unnamed>/p")
    assert [ms for _, ms in spans(read(log))] == [28, 35]


def test_a_cursor_stays_before_the_queries_between_its_batches(read):
    log = timed(1, "execute s/c", at=1) + timed(1, "statement", "SELECT 1", at=5)
    log += timed(2, "execute fetch from s/c", at=9000)
    assert spans(read(log)) == [(0, 3), (4, 1)]
    late = read(log + timed(8, "execute fetch from s/c", at=1e6))
    assert spans(late) == [(0, 3), (4, 1)]
    assert "Durations logged too long after" in late.account.lines()[1]
    assert read(log + failure(at=9001)).table["error"].to_list() == ["oops", None]


def test_under_a_threshold_another_runs_step_is_not_added(read):
    log = timed(500, "bind s") + timed(200, "execute s", at=60_000) + bare(90, at=60_000)
    assert [ms for _, ms in spans(read(log + timed(300, "execute s", at=61_000)))] == [200, 300]


def test_a_failure_has_the_values_and_the_time_of_its_bind(read):
    bound = timed(1, "parse <unnamed>") + timed(2, "bind <unnamed>") + entry("DETAIL:  parameters: $1 = '4'")
    assert read(bound + failure(at=30_000)).table["params", "duration_ms", "error"].rows() == [('["4"]', 3, "oops")]
    assert "params" not in read(bound + failure("SELECT nope")).table
    context = entry("CONTEXT:  unnamed portal with parameters: $1 = '5'")
    assert read(failure() + context).table["params"].to_list() == ['["5"]']


def test_a_pause_and_a_restart_between_the_steps_lose_nothing_and_store_no_secret():
    reader, sql = LineReader(), "UPDATE users SET password = $1 WHERE id = $2"
    values = entry("DETAIL:  parameters: $1 = 'hunter2', $2 = '4'")
    reader.feed((timed(1, "parse s", sql) + timed(2, "bind s", sql) + values).encode())
    assert not len(reader.flush())
    stored = msgspec.json.encode(reader.state())
    assert b"hunter2" not in stored
    reader = LineReader(state=msgspec.json.decode(stored, type=ReaderState))
    reader.feed(failure(sql).encode())
    assert reader.close()["params", "duration_ms"].rows() == [('["<secret 1>","4"]', 3)]


def test_an_older_checkpoint_knows_which_outcomes_it_has_merged():
    reader = LineReader(state=ReaderState(settled={"format": "postgres"}, sessions={"open": {"7": "answered"}}))
    reader.feed((failure() + failure(pid=8)).encode())
    assert reader.close()["session"].to_list() == ["8"]
    assert not reader.account.tallies


def test_an_idle_session_does_not_hold_a_stream_back():
    others = "".join(timed(1, "statement", at=at, pid=8) for at in (500, 1500, 1600))
    assert len(LineReader().feed((timed(1, "execute s") + others).encode())) == 3


def session_script(chance, mode, sent):
    """Yield one session's entries, as functions of their place, and add what it sends to `sent`."""

    def step(query, words, logged_first=False):
        query["duration_ms"] += (ms := chance.randrange(1, 9))
        if logged_first and mode != "timed":
            yield lambda **place: entry(f"LOG:  {words}: {query['sql']}", **place)
        if mode == "bare" or (logged_first and mode == "both"):
            yield lambda **place: bare(ms, **place)
        else:
            yield lambda **place: timed(ms, words, query["sql"], **place)

    for _ in range(12):
        query = {"sql": f"SELECT w FROM t{chance.randrange(3)}", "duration_ms": 0, "error": None}
        sent.append(query)
        portal = chance.choice(["", "/c"])
        if chance.random() < 0.5:
            yield from step(query, "parse s")
        yield from step(query, f"bind s{portal}")
        if chance.random() < 0.2:
            query["error"] = "oops"
            if mode != "timed":
                yield lambda sql=query["sql"], **place: entry(f"LOG:  execute s{portal}: {sql}", **place)  # noqa: B023
            yield lambda sql=query["sql"], **place: failure(sql, **place)
            continue
        yield from step(query, f"execute s{portal}", True)
        for _ in range(chance.choice([0, 0, 2])):
            yield from step(query, f"execute fetch from s{portal}", True)


@pytest.mark.parametrize("horizon", [6, 1000])
@pytest.mark.parametrize("mode", ["timed", "both", "bare"])
def test_random_sessions_in_pieces_and_whole(read, monkeypatch, mode, horizon):
    monkeypatch.setattr(merging, "HORIZON", horizon)
    chance, log = random.Random(mode), []
    sent = {pid: [] for pid in range(3)}
    scripts = {pid: session_script(chance, mode, queries) for pid, queries in sent.items()}
    while scripts:
        pid = chance.choice(list(scripts))
        if write := next(scripts[pid], None):
            log.append(write(at=10 * len(log), pid=pid))
        else:
            del scripts[pid]
    whole = read("".join(log)).table
    assert rows_of(feed_in_pieces("".join(log).encode(), ReadOptions(), mode, restarts=True)) == rows_of([whole])
    if horizon > len(log):
        for pid, queries in sent.items():
            assert whole.filter(session=str(pid))["sql", "duration_ms", "error"].to_dicts() == queries
