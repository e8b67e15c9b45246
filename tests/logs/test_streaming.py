"""However a log arrives, and wherever its reader is restarted, the rows are those of the whole file."""

import json
import random

import msgspec
import polars as pl
import pytest

from goalseg.logs import LineReader, ReadOptions, inputs, line_format, read_log
from goalseg.logs.postgres import merging
from tests.logs.pieces import feed_in_pieces, rows_of

P = "2024-03-01 10:00:00.000 UTC [7] u1@shop "
OPTIONS = ReadOptions(dialect="postgres")
LOGS = [
    *(f"recorded/postgres/{mode}/stderr.log" for mode in ("both", "upstream_prefix_kolkata", "pgaudit")),
    *(f"recorded/postgres/statement_all/{name}" for name in ("csvlog.csv", "jsonlog.json")),
    *("recorded/mariadb/general.log", "recorded/mariadb/slow.log", "recorded/duckdb/duckdb_logs.csv"),
    *("public/postgres-syslog/logplex.gz", "public/mysql-slow/slow002.txt", "recorded/mariadb/truth.jsonl"),
]


@pytest.mark.parametrize("restarts", [False, True])
@pytest.mark.parametrize("name", LOGS)
def test_pieces_and_restarts_change_nothing(shared, name, restarts):
    path = shared / "logs" / name
    options = ReadOptions(dialect="mysql", columns={"sql": "sent"}) if "truth" in name else ReadOptions()
    data = b"".join(inputs.read_chunks(str(path)))
    assert rows_of(feed_in_pieces(data, options, name, restarts)) == rows_of([read_log(path, options).table])


@pytest.mark.parametrize("name", LOGS[:-1])
def test_chunks_and_threads_change_nothing(shared, monkeypatch, name):
    whole = read_log(shared / "logs" / name)
    monkeypatch.setattr(inputs, "CHUNK_SIZE", 9000)
    monkeypatch.setattr(line_format, "PIECE_SIZE", 1000)
    assert rows_of([read_log(shared / "logs" / name).table]) == rows_of([whole.table])


@pytest.mark.parametrize("seed", range(4))
def test_random_sessions_against_their_script(monkeypatch, seed):
    """Queries are logged as they start. Their outcomes come later, among other sessions' entries."""
    monkeypatch.setattr(merging, "HORIZON", 60)
    chance, running, log, sent = random.Random(seed), {}, [], []
    for number in range(120):
        pid = chance.randrange(4)
        prefix = P.replace("[7]", f"[{pid}]")
        if query := running.pop(pid, None):
            query["error"] = chance.choice([None, "oops"])
            failure = f"ERROR:  oops\n{prefix}STATEMENT:  {query['sql']}".replace("\nFROM", "\n\tFROM")
            log.append(prefix + (failure if query["error"] else "LOG:  duration: 0.5 ms"))
        else:
            running[pid] = {"sql": f"SELECT {number % 3}\nFROM t", "error": None}
            sent.append(running[pid])
            log.append(f"{prefix}LOG:  statement: SELECT {number % 3}\n\tFROM t")
    tables = feed_in_pieces("\n".join([*log, ""]).encode(), OPTIONS, seed, restarts=True)
    assert pl.concat(tables, how="diagonal").select("sql", "error").to_dicts() == sent


def test_a_pause_releases_queries_and_a_later_failure_does_not_double_them():
    reader = LineReader()
    assert not len(reader.feed(f"{P}LOG:  statement: SELECT 1/0\n{P[:9]}".encode()))
    assert reader.flush()["sql"].to_list() == ["SELECT 1/0"]
    reader.feed(f"{P[9:]}ERROR:  division by zero\n{P}STATEMENT:  SELECT 1/0\n".encode())
    assert not len(reader.close())
    assert "Failures logged too long after" in reader.account.lines()[1]


def test_state_holds_no_secret_and_sessions_outlive_a_rotation():
    reader = LineReader()
    reader.feed(f"{P}LOG:  statement: PREPARE p AS SELECT $1 WHERE token = 'hunter2'\n".encode())
    reader.rotate()
    state = reader.state()
    assert (state.consumed, "hunter2" in json.dumps(msgspec.to_builtins(state))) == (0, False)
    resumed = LineReader(state=state)
    resumed.feed(f"{P}LOG:  statement: EXECUTE p(4)\n{P}LOG:  statement: SET token = 'other'\n".encode())
    table = resumed.close()
    assert table["effective_sql"][0] == "SELECT 4 WHERE token = '<secret 1>'"
    assert table["sql"][1] == "SET token = '<secret 2>'"
