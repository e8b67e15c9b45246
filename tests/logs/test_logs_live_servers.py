"""One client joins across a real PostgreSQL and a real MariaDB."""

import getpass
import os
import shutil
import subprocess
import time

import psycopg
import pymysql
import pytest

import goalseg
from generators.recording import postgres
from goalseg.logs import query_texts, read_log

SEARCH_PATH = f"{os.environ['PATH']}{os.pathsep}/usr/sbin"


@pytest.fixture
def mariadb(tmp_path):
    """The port of a server on loopback that writes general.log and slow.log in `tmp_path`."""
    server, installer = (shutil.which(name, path=SEARCH_PATH) for name in ("mariadbd", "mariadb-install-db"))
    if not (server and installer):
        pytest.skip("needs MariaDB: install mariadb-server")
    common = ["--no-defaults", f"--datadir={tmp_path}/data", f"--user={getpass.getuser()}", "--innodb-log-file-size=4M"]
    subprocess.run([installer, *common, "--skip-test-db"], check=True, capture_output=True)
    (tmp_path / "init.sql").write_text(
        "CREATE DATABASE billing;\n"
        "CREATE TABLE billing.invoices (id int PRIMARY KEY, customer_id int, total int);\n"
        "INSERT INTO billing.invoices VALUES (1, 11, 30), (2, 12, 40), (3, 13, 50);\n"
        f"CREATE USER ann@'{postgres.HOST}';\nGRANT ALL ON billing.* TO ann@'{postgres.HOST}';\n"
        "SET GLOBAL general_log = 1, GLOBAL slow_query_log = 1, GLOBAL long_query_time = 0;\n"
    )
    port = postgres.free_port()
    settings = {"bind-address": postgres.HOST, "port": port, "socket": "mariadb.sock", "skip-name-resolve": 1}
    settings |= {"init-file": tmp_path / "init.sql", "general-log-file": tmp_path / "general.log"}
    settings |= {"slow-query-log-file": tmp_path / "slow.log"}
    command = [server, *common, *(f"--{name}={value}" for name, value in settings.items())]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=os.environ | {"TZ": "UTC"}) as process:
        try:
            assert any("ready for connections" in line for line in process.stderr), "MariaDB did not start"
            yield port
        finally:
            process.kill()


def test_a_join_across_two_servers_is_one_goal(mariadb, tmp_path):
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
            pymysql.connect(host=postgres.HOST, port=mariadb, user="ann", database="billing") as billing,
        ):
            # MariaDB's stamps are whole seconds, so its queries have to begin just after one ticks over.
            time.sleep((0.9 - time.time()) % 1)
            customers = shop.execute("SELECT id, name FROM customers WHERE city = %s", ["Lyon"]).fetchall()
            time.sleep(1.01 - time.time() % 1)
            for customer, _ in customers:
                billing.cursor().execute("SELECT id, total FROM invoices WHERE customer_id = %s", [customer])
        shutil.copy(server.log, tmp_path / "postgresql.log")

    sent = ["SELECT id, name FROM customers WHERE city = 'Lyon'"]
    sent += [f"SELECT id, total FROM invoices WHERE customer_id = {customer}" for customer in (11, 12)]
    for name in ("general.log", "slow.log"):
        logs = [tmp_path / "postgresql.log", tmp_path / name]
        table = read_log(logs).table
        selects = table["sql"].str.starts_with("SELECT id")
        assert query_texts(table.filter(selects).sort("time", maintain_order=True)).to_list() == sent
        places = [("ann", "postgres", "postgres"), ("ann", "billing", "mysql"), ("ann", "billing", "mysql")]
        assert table.filter(selects).select("user", "source", "dialect").rows() == places
        assert goalseg.segment(logs).filter(selects)["goal"].n_unique() == 1
