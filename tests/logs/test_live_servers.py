"""One client joins across a real PostgreSQL and a real MariaDB."""

import shutil
from contextlib import suppress

import psycopg
import pymysql
import pytest

import goalseg
from generators.recording import mariadb, postgres
from goalseg.logs import query_texts, read_log

INVOICES = """CREATE TABLE invoices (id int PRIMARY KEY, customer_id int, total int);
INSERT INTO invoices VALUES (1, 11, 30), (2, 12, 40), (3, 13, 50);"""


@pytest.fixture
def billing_server():
    if not mariadb.is_installed():
        pytest.skip("needs MariaDB: install mariadb-server")
    with mariadb.temporary_server("ann", "billing", INVOICES, audit=True) as server:
        yield server


def test_a_join_across_two_servers_is_one_goal(billing_server, tmp_path):
    if not postgres.is_installed():
        pytest.skip("needs PostgreSQL: install postgresql")
    with postgres.temporary_server(log_min_duration_statement=-1) as server:
        server.execute(
            "CREATE TABLE customers (id int PRIMARY KEY, name text, city text);"
            "INSERT INTO customers VALUES (11, 'Ada', 'Lyon'), (12, 'Bo', 'Lyon'), (13, 'Cy', 'Oslo');"
            "CREATE USER ann SUPERUSER; ALTER USER ann SET log_min_duration_statement = 0;"
        )
        with (
            psycopg.connect(server.url("ann"), autocommit=True) as shop,
            pymysql.connect(host=postgres.HOST, port=billing_server.port, user="ann", database="billing") as billing,
        ):
            customers = shop.execute("SELECT id, name FROM customers WHERE city = %s", ["Lyon"]).fetchall()
            for customer, _ in customers:
                billing.cursor().execute("SELECT id, total FROM invoices WHERE customer_id = %s", [customer])
        shutil.copy(server.log, tmp_path / "postgresql.log")

    sent = ["SELECT id, name FROM customers WHERE city = 'Lyon'"]
    sent += [f"SELECT id, total FROM invoices WHERE customer_id = {customer}" for customer in (11, 12)]
    for name in ("general", "slow"):
        logs = [tmp_path / "postgresql.log", billing_server.log(name)]
        table = read_log(logs).table
        selects = table["sql"].str.starts_with("SELECT id")
        assert query_texts(table.filter(selects)).to_list() == sent
        places = [("ann", "postgres", "postgres"), ("ann", "billing", "mysql"), ("ann", "billing", "mysql")]
        assert table.filter(selects).select("user", "source", "dialect").rows() == places
        assert goalseg.segment(logs).filter(selects)["goal"].n_unique() == 1


def test_mariadbs_audit_log_gives_what_was_sent(billing_server):
    sent = ["SELECT 'a''b\\\\n\t\r\u00e9', \"',0\"\nFROM invoices", "SELECT nope", f"SELECT '{'x' * 2000}'"]
    with pymysql.connect(host=postgres.HOST, port=billing_server.port, user="ann", database="billing") as connection:
        for sql in (*sent, "EXECUTE IMMEDIATE 'SELECT 3'"):
            with suppress(pymysql.OperationalError):
                connection.cursor().execute(sql)
    log = read_log(billing_server.log("audit"))
    table = log.table.filter(~log.table["sql"].str.starts_with("SET "))
    assert table["sql"].to_list() == [*sent[:2], sent[2][:1023], "SELECT 3"]
    assert table["error"].to_list() == [None, "error 1054", None, None]
    assert (table["user", "source"].unique().rows(), log.account.truncated) == ([("ann", "billing")], 1)
