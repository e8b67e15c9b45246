"""An INSERT without a list of columns gives away no secret, if anything has told of its table."""

import json
import sqlite3
from contextlib import closing, suppress

import msgspec
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import goalseg
from goalseg.logs import LineReader, Query, ReaderState, ReadOptions, Secrets, query_texts, read_log
from goalseg.watching.watcher import Watcher

USERS = "CREATE TABLE users (id int, email varchar(80), password text, PRIMARY KEY (id))"
INSERT = "INSERT INTO users VALUES (1, 'kept', '§')"


def masked(statements, dialect="postgres"):
    """The last statement, masked in a table and one at a time, which have to agree."""
    statements = [sql.replace("§", "hunter2") for sql in statements]
    secrets = Secrets()
    alone = [secrets.mask_query(Query(sql), dialect).sql for sql in statements]
    assert Secrets().mask_table(pl.DataFrame({"sql": statements, "dialect": dialect}))["sql"].to_list() == alone
    return alone[-1].replace("<secret 1>", "§")


@pytest.mark.parametrize(
    ("dialect", "insert"),
    [
        ("postgres", "insert into public.\"users\" AS u values (1, 'kept', md5('§')), (DEFAULT, 'kept', '§')"),
        ("postgres", "INSERT INTO Users OVERRIDING SYSTEM VALUE VALUES (1, 'kept', '§') RETURNING id"),
        ("postgres", "WITH n AS (INSERT INTO users SELECT 1, 'kept', '§' FROM t WHERE a = 'kept') SELECT 1"),
        ("postgres", "INSERT INTO users (SELECT 1, 'kept', '§'); INSERT INTO users_log VALUES (1, 2, 'kept')"),
        ("postgres", "INSERT INTO users SELECT * FROM (VALUES ('§', '§', '§')) v"),
        ("postgres", "MERGE INTO users u USING t ON true WHEN NOT MATCHED THEN INSERT VALUES (1, 'kept', '§')"),
        ("postgres", "DO $$ BEGIN INSERT INTO users VALUES (1, 'kept', '§'); END $$"),
        ("postgres", "PREPARE p AS INSERT INTO users VALUES ($1, 'kept', '§')"),
        ("postgres", "INSERT INTO users VALUES ('§', '§'"),
        ("mysql", "REPLACE LOW_PRIORITY `shop`.`users` VALUE (1, 'kept', '§')"),
        ("mysql", "INSERT IGNORE INTO users PARTITION (p0) () VALUES ROW(1, 'kept', '§'), ROW(2, 'kept', '§')"),
        ("sqlite", "INSERT OR REPLACE INTO users VALUES (1, 'kept', '§')"),
        ("tsql", "INSERT [dbo].[Users] WITH (TABLOCK) OUTPUT inserted.id, inserted.* VALUES (1, 'kept', '§')"),
        ("tsql", "INSERT users VALUES ('kept', '§')"),
        ("databricks", "INSERT OVERWRITE TABLE users VALUES (1, 'kept', '§')"),
    ],
)
def test_ways_to_insert(dialect, insert):
    assert masked([USERS, insert], dialect) == insert


@pytest.mark.parametrize(
    "earlier",
    [
        ["CREATE TABLE IF NOT EXISTS a.users (id int, key text, pin int, KEY by_id (id), UNIQUE (key))"],
        ["CREATE TABLE users (id int, email text)", "ALTER TABLE ONLY users ADD COLUMN IF NOT EXISTS password text"],
        ["CREATE TABLE users (id int)", "ALTER TABLE users ADD email text, password numeric(9, 2)"],
        ["CREATE TABLE users (id int)", "ALTER TABLE users ADD (email text, password text)"],
        ["CREATE TABLE users (email text)", "ALTER TABLE users ADD id int FIRST, ADD token text AFTER email"],
        ["CREATE TABLE users (id int, email text, p text)", "ALTER TABLE users CHANGE p password text"],
        ["CREATE TABLE users (id int, n int, email text, token text)", "ALTER TABLE users DROP COLUMN n"],
        [USERS.replace("users", "a"), "RENAME TABLE b TO c, a TO users"],
        [USERS.replace("users", "a"), "CREATE TABLE users (LIKE a INCLUDING ALL)"],
        [USERS.replace("users", "a"), "CREATE TABLE users PARTITION OF a FOR VALUES IN (1)"],
        [USERS.replace("users", "a"), "CREATE TEMP TABLE users AS SELECT * FROM a"],
        ["CREATE TABLE a (id int, email text)", "CREATE TABLE users (password text) INHERITS (a)"],
        ["CREATE TABLE users AS SELECT id, lower(email) AS email, a.token FROM a"],
        ["INSERT INTO users (id, email, password) VALUES (2, 'a', NULL)"],
        ["COPY public.users (id, email, password) FROM stdin"],
        [USERS, "INSERT INTO users (password, id, email) VALUES (NULL, 2, 'a')", "UPDATE users SET password = NULL"],
        [USERS, "CREATE TABLE other.users (id int, email text, city text)"],
        [f"DO $$ BEGIN {USERS}; END $$"],
    ],
)
def test_ways_to_learn_the_columns(earlier):
    assert masked([*earlier, INSERT]) == INSERT


@pytest.mark.parametrize(
    "earlier",
    [
        "ALTER TABLE users ADD password text",
        "UPDATE users SET n = 1, password = NULL WHERE id = 5",
        "INSERT INTO users (email, password) VALUES ('a', NULL)",
    ],
)
def test_every_value_is_masked_where_a_secrets_place_is_unknown(earlier):
    assert masked([earlier, "INSERT INTO users VALUES ('§', '§', '§')"]).count("§") == 3


def test_other_tables_keep_their_values():
    insert = "INSERT INTO orders VALUES (1, 'kept', 'users')"
    assert masked([USERS, "CREATE TABLE orders (id int, a text, b text)", insert]) == insert


def test_an_error_does_not_quote_a_stored_secret():
    errors = [None, "Failing row contains (1, null, hunter2).", "Failing row contains (1, kept)."]
    queries = pl.DataFrame({"sql": [USERS, "UPDATE users SET email = NULL", "UPDATE t SET n = 1"], "error": errors})
    assert Secrets().mask_table(queries)["error"].to_list() == [None, "Failing row contains (<secret 1>).", errors[2]]


_COLUMN = st.sampled_from(["a", "b", '"c d"', "password", "totp_key"])
_CHANGE = st.one_of(
    st.builds("ADD COLUMN {} varchar(9)".format, _COLUMN),
    st.builds("DROP COLUMN {}".format, _COLUMN),
    st.builds("RENAME COLUMN {} TO {}".format, _COLUMN, _COLUMN),
)


@given(st.lists(_COLUMN, min_size=1, unique=True), st.lists(_CHANGE, max_size=6))
def test_what_sqlite_stores_in_a_secret_column_is_masked(columns, changes):
    statements = [f"CREATE TABLE t ({', '.join(columns)})"]
    with closing(sqlite3.connect(":memory:")) as database:
        database.execute(statements[0])
        for change in changes:
            with suppress(sqlite3.OperationalError):
                database.execute(f"ALTER TABLE t {change}")
                statements.append(f"ALTER TABLE t {change}")
        names = [column[0] for column in database.execute("SELECT * FROM t").description]
    values = ", ".join("'hunter2'" if name in ("password", "totp_key") else "'kept'" for name in names)
    assert "hunter2" not in masked([*statements, f"INSERT INTO t VALUES ({values})"], "sqlite")


def test_a_schema_tells_of_bound_values_too(tmp_path):
    (tmp_path / "shop.sql").write_text(f"# it's a dump\n{USERS} COMMENT 'ann\\'s';")
    queries = {
        "sql": ["INSERT INTO users VALUES (?, ?, ?), (?, ?, ?)", "SELECT id FROM users WHERE password = 'hunter2'"],
        "params": ['[1, "kept", "hunter2", 2, "kept", "hunter3"]', None],
    }
    found = goalseg.segment(pl.DataFrame(queries), schema=tmp_path / "shop.sql", dialect="mysql")
    assert query_texts(found).to_list() == [
        "INSERT INTO users VALUES (1, 'kept', '<secret 1>'), (2, 'kept', '<secret 2>')",
        "SELECT id FROM users WHERE password = '<secret 1>'",
    ]


def lines(*statements):
    return "".join(json.dumps({"sql": sql.replace("§", "hunter2")}) + "\n" for sql in statements).encode()


def test_the_columns_are_known_in_later_files(tmp_path):
    (tmp_path / "1.jsonl").write_bytes(lines(USERS, "PREPARE p AS INSERT INTO users VALUES (1, $1, $2)"))
    (tmp_path / "2.jsonl").write_bytes(lines(INSERT))
    assert "hunter2" not in str(read_log(tmp_path).table.rows())


def test_the_columns_are_known_from_a_warm_log(tmp_path):
    (past := tmp_path / "past.jsonl").write_bytes(lines(USERS))
    (log := tmp_path / "now.jsonl").write_bytes(lines(INSERT))
    watcher = Watcher(log, {"warm": past})
    assert "hunter2" not in str([step.queries.rows() for step in watcher.steps()]) and watcher.account.masked == 1
    stream = goalseg.Stream(warm=past)
    stream.push(INSERT.replace("§", "hunter2"))
    assert stream.account.masked == 1


def test_the_columns_are_known_after_restarts():
    state, options = ReaderState(), ReadOptions(dialect="postgres")
    prepare = "PREPARE p AS INSERT INTO users VALUES ($1, '§', $2)"
    earlier = ("CREATE TABLE users (id int)", "ALTER TABLE users ADD pin text, ADD password text", prepare)
    for data in (*map(lines, earlier), b"", lines("EXECUTE p(7, '§')")):
        reader = LineReader(options, state)
        table = reader.feed(data + b"\n")
        stored = msgspec.json.encode(reader.state())
        assert b"hunter2" not in stored
        state = msgspec.json.decode(stored, type=ReaderState)
    assert "hunter2" not in str(table.rows()) and table["sql"][0].startswith("EXECUTE p(7, '<secret")
