"""Real servers' logs against what their clients sent, and other tools' fixtures against those tools' counts."""

import csv
import json
import re

import pytest

from goalseg.errors import InputError
from goalseg.logs import ReadOptions, query_texts, read_log

ENVELOPES = ("stderr.log", "csvlog.csv", "jsonlog.json")
MODES = ("statement_all", "min_duration", "both", "rds_prefix", "upstream_prefix_kolkata", "params_cut_verbose")


def truth_of(folder):
    return [json.loads(line) for line in (folder / "truth.jsonl").read_bytes().split(b"\n") if line]


def texts_of(table):
    """With values bound, but EXECUTE and FETCH as they were sent."""
    return query_texts(table.drop("effective_sql", strict=False)).to_list()


@pytest.mark.parametrize("envelope", ENVELOPES)
@pytest.mark.parametrize("mode", [*MODES, "pgaudit"])
def test_postgres_gives_what_was_sent(shared, mode, envelope):
    folder = shared / "logs/recorded/postgres" / mode
    truth, log = truth_of(folder), read_log(folder / envelope)
    if mode == "pgaudit":  # it logs neither empty requests nor the ROLLBACK of a failed transaction
        truth = [row for row in truth if row["parts"] != [] and row["sent"] != "ROLLBACK"]
    assert len(log.table) == len(truth) == (53 if mode == "pgaudit" else 56)
    assert (log.account.failed, log.account.unreadable) == (10, 0)
    rows = zip(log.table.to_dicts(), texts_of(log.table), query_texts(log.table), truth, strict=True)
    for row, text, effective, sent in rows:
        assert (row["sql"], row["user"], row["source"]) == (sent["sent"], sent["user"], sent["database"])
        assert (row["error"] is None) == (sent["error"] is None)
        assert row["schema"] == sent["search_path"] or row["sql"].startswith("SET search_path")
        if sent["effective"]:
            assert effective == sent["effective"]
        if "...'" not in text:
            assert text == (sent["sent"] if sent["error_stage"] in ("parse", "bind") else sent["statement"])
    assert log.account.truncated == (3 if mode == "params_cut_verbose" else 0)
    assert log.table["session"].n_unique() == len({row["session"] for row in truth})


@pytest.mark.parametrize("mode", ["min_duration", "both", "upstream_prefix_kolkata"])
def test_the_envelopes_of_one_run_agree(shared, mode):
    options = ReadOptions(timezone="Asia/Kolkata")
    tables = [read_log(shared / "logs/recorded/postgres" / mode / name, options).table for name in ENVELOPES]
    first, *others = (table.drop("session").to_dicts() for table in tables)
    assert others == [first, first]
    assert (first[0]["time"].hour, first[0]["time"].minute) == (13, 2)


@pytest.mark.parametrize("envelope", ENVELOPES)
def test_batched_fetches_count_once_and_starts_come_from_durations(shared, envelope):
    folder = shared / "logs/recorded/postgres/extra_portal_overlap"
    table = read_log(folder / envelope).table
    assert texts_of(table[:3]) + texts_of(table[3:].sort("time")) == [row["statement"] for row in truth_of(folder)]


@pytest.mark.parametrize("application", ["django-admin", "optuna", "pgbench-concurrent", "psql-describe"])
def test_applications_give_their_truth(shared, application):
    folder = shared / "data/apps" / application
    table, truth = read_log(folder / "postgresql.log").table, truth_of(folder)
    assert table["session"].to_list() == [row["session"] for row in truth]
    assert all(ours >= row["duration_ms"] for ours, row in zip(table["duration_ms"], truth, strict=True))
    params = [json.loads(text or "null") for text in table.get_column("params", default=[None] * len(table))]
    assert params == [row.get("params") for row in truth]
    for text, row in zip(table["sql"], truth, strict=True):
        assert text == row["sql"] or ("<secret " in text and re.search("session_key|password", text))


def logged_by_mariadb(folder):
    """A prepare that failed is not logged, and a change of database by the protocol is no query."""
    return [
        row
        for row in truth_of(folder)
        if row["protocol"] == "text" or (row["protocol"] == "binary" and not row["error"])
    ]


def test_mariadb_general_log(shared):
    folder = shared / "logs/recorded/mariadb"
    table = read_log(folder / "general.log").table
    truth = logged_by_mariadb(folder)
    assert table["sql"].to_list() == [row["statement"].rstrip(";") for row in truth]
    assert table["user"].to_list() == [row["user"] for row in truth]
    for row, sent in zip(table.to_dicts(), truth, strict=True):
        assert row["source"] == sent["database"] or row["sql"] == f"USE {row['source']}"
        assert row["effective_sql"] == sent["effective"]
    assert table.filter(table["error"].is_not_null())["sql"].to_list() == ["USE nowhere"]


def test_mariadb_slow_log(shared):
    folder = shared / "logs/recorded/mariadb"
    truth = logged_by_mariadb(folder)
    parts = [
        (part.rstrip(";"), row) for row in truth for part in row["parts"] or [row["effective"] or row["statement"]]
    ]
    for row, (part, sent) in zip(read_log(folder / "slow.log").table.to_dicts(), parts, strict=True):
        assert (row["sql"], row["user"], row["session"]) == (part, sent["user"], str(sent["thread_id"]))
        assert row["source"] == sent["database"] or row["sql"] == f"USE {row['source']}"
        assert row["duration_ms"] >= (1200 if "SLEEP" in part else 0)


def test_duckdb_log(shared):
    folder = shared / "logs/recorded/duckdb"
    # DuckDB splits requests, and logs neither values nor syntax errors.
    sent = [row["sent"] for row in truth_of(folder) if row["sent"] != "SELEC 1"]
    texts = read_log(folder / "duckdb_logs.csv").table["sql"].to_list()
    assert [texts[0], texts[1] + texts[2], *texts[3:-1]] == sent


# Where a peer's total counts something other than queries.
OTHER_COUNTS = {
    # The log has 23 statement and execute entries. pgreplay has its own rules for what it replays.
    "postgres-stderr/pgreplay-errlog.log": 23,
    "postgres-csvlog/pgreplay-csvlog.csv": 23,
    "mysql-general/genlog005.txt": 11,  # Percona's total includes the two Connect entries
}


def test_public_logs_give_their_peers_counts(shared):
    folder = shared / "logs/public"
    with (folder / "expected.tsv").open() as file:
        for name, total, meaning, _ in list(csv.reader(file, delimiter="\t"))[1:]:
            queries = re.search(r"(\d+) of them are of kind Query", meaning)  # the others are Quit, Connect and such
            assert len(read_log(folder / name).table) == OTHER_COUNTS.get(name, int(queries[1] if queries else total))


def test_every_public_log_is_read_or_said_to_have_no_queries(shared):
    empty = set()
    for path in (shared / "logs/public").glob("*/*"):
        if path.name not in ("SOURCE.md", "pg-syslog.1.bz2"):
            try:
                read_log(path)
            except InputError as error:
                assert "no queries" in str(error)
                empty.add(path.name)
    assert empty == {"slow-pt-243.txt", "slow015.txt", "pg_vacuums.json.gz", "begin_end.log"}
