import asyncio
import json
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import duckdb
import psycopg
import pytest
import sqlalchemy as sa
from psycopg.types.json import Jsonb
from sqlalchemy.ext.asyncio import create_async_engine
from sqlalchemy.orm import Session

import goalseg
from generators.recording.postgres import is_installed, temporary_server
from goalseg.features import relations
from goalseg.logs import read_log
from goalseg.segmentation.pipeline import run

HERE = __file__.removeprefix(f"{Path.cwd()}/")
SETUP = [
    "CREATE TABLE author (id int PRIMARY KEY, email text, password text)",
    "CREATE TABLE book (id int PRIMARY KEY, author_id int, title text)",
    *(f"INSERT INTO author VALUES ({n}, 'writer{n}@example.org', 'hunter{n}')" for n in range(71001, 71006)),
    *(f"INSERT INTO book VALUES ({n}, {71001 + n % 5}, 'title {n}')" for n in range(15)),
]


@pytest.fixture(params=["sqlite3", "duckdb", "psycopg"])
def database(request):
    """A connection with data, and its placeholder."""
    if request.param == "psycopg":
        connection = psycopg.connect(request.getfixturevalue("postgres").url())
    else:
        connection = {"sqlite3": sqlite3, "duckdb": duckdb}[request.param].connect(":memory:")
    for statement in SETUP:
        connection.execute(statement)
    yield connection, "%s" if request.param == "psycopg" else "?"
    connection.close()


def loop(connection, mark):
    authors = connection.execute("SELECT id, email, password FROM author ORDER BY id").fetchall()
    query = f"SELECT id, title FROM book WHERE author_id = {mark} ORDER BY id"
    return [(author, connection.execute(query, (author[0],)).fetchall()) for author in authors]


def lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def test_a_hashed_file_hides_values_and_still_shows_the_loop(database, tmp_path):
    connection, mark = database
    path = tmp_path / "queries.jsonl"
    assert loop(goalseg.record(connection, path), mark) == loop(connection, mark)
    assert not any(word in path.read_text() for word in ("example.org", "hunter", "title 3", '"71001"', "[71001"))
    parent, *children = lines(path)
    assert [row["id"] for row in parent["rows"]] == [child["value_hashes"][0] for child in children]
    segmented = run(path, {})
    assert all(query["links"][n] & relations.FED for n, query in enumerate(segmented.lanes.queries[1:]))
    assert segmented.frame()["label"].to_list() == ["Initial"] + ["Recursion"] * 5


def test_a_plain_file_has_a_bounded_sample_and_no_password(database, tmp_path):
    connection, mark = database
    loop(goalseg.record(connection, tmp_path / "q.jsonl", hashed=False, max_rows=2), mark)
    parent, child, *_ = lines(tmp_path / "q.jsonl")
    assert [row["email"] for row in parent["rows"]] == ["writer71001@example.org", "writer71002@example.org"]
    assert (parent["row_count"], child["params"]) == (5, [71001])
    assert "hunter" not in (tmp_path / "q.jsonl").read_text()


def test_a_stream_is_fed(database):
    connection, mark = database
    stream, events = goalseg.Stream(), []
    loop(goalseg.record(connection, stream, on_event=events.append), mark)
    assert [event.index for event in events if event.event == "label"] == list(range(6))
    assert [event.label for event in stream.close() if event.event == "final"] == ["Initial"] + ["Recursion"] * 5


def test_the_applications_error_is_its_own_and_is_recorded(database, tmp_path):
    recorded = goalseg.record(database[0], tmp_path / "q.jsonl", hashed=False)
    with pytest.raises((sqlite3.OperationalError, duckdb.CatalogException, psycopg.errors.UndefinedTable)):
        recorded.cursor().execute("SELECT * FROM nowhere")
    assert "nowhere" in lines(tmp_path / "q.jsonl")[0]["error"]


def test_the_recorders_failure_fails_no_query(database, tmp_path, caplog):
    connection, mark = database
    recorded = goalseg.record(connection, tmp_path / "q.jsonl")
    (tmp_path / "q.jsonl").unlink()
    (tmp_path / "q.jsonl").mkdir()
    assert loop(recorded, mark) == loop(connection, mark)
    assert "could not record" in caplog.text


def test_a_parent_read_lazily_keeps_its_place_and_its_rows(tmp_path):
    connection = sqlite3.connect(":memory:")
    connection.executescript(";".join(SETUP))
    recorded = goalseg.record(connection, tmp_path / "q.jsonl", hashed=False)
    recorded.row_factory = sqlite3.Row
    assert isinstance(recorded, sqlite3.Connection)
    for author in recorded.execute("SELECT id FROM author"):
        assert recorded.execute("SELECT title FROM book WHERE author_id = :id", dict(author)).fetchone()["title"]
    recorded.executemany("INSERT INTO book VALUES (?, 1, 'x')", ((n,) for n in (100, 101)))
    assert connection.execute("SELECT count(*) FROM book").fetchone()[0] == 17
    recorded.close()
    assert [len(line.get("rows", ())) for line in lines(tmp_path / "q.jsonl")] == [5, 1, 1, 1, 1, 1, 0]


def test_an_engine_is_recorded_until_the_block_ends(tmp_path):
    engine = sa.create_engine(f"sqlite:///{tmp_path}/books.db")
    with engine.begin() as connection:
        for statement in SETUP:
            connection.execute(sa.text(statement))
    with goalseg.record(engine, tmp_path / "q.jsonl"), Session(engine) as session:
        for (author,) in session.execute(sa.text("SELECT id FROM author")).all():
            assert (
                len(session.execute(sa.text("SELECT title FROM book WHERE author_id = :a"), {"a": author}).all()) == 3
            )
    with engine.connect() as connection:
        connection.execute(sa.text("SELECT 1"))
    result = goalseg.segment(tmp_path / "q.jsonl")
    assert result["label"].to_list() == ["Initial", "Subgoal", *["Recursion"] * 5, "Subgoal"]
    assert result["source"].unique().to_list() == ["books.db"]
    assert [len(line.get("rows", ())) for line in lines(tmp_path / "q.jsonl")] == [0, 5, 3, 3, 3, 3, 3, 0]


def test_an_error_does_not_give_away_a_hashed_value(tmp_path):
    recorded = goalseg.record(duckdb.connect(), tmp_path / "q.jsonl")
    with pytest.raises(duckdb.ConversionException, match="ann@"):
        recorded.execute("SELECT ?::int", ["ann@example.org"])
    assert lines(tmp_path / "q.jsonl")[0]["error"] == "ConversionException"
    assert "ann@" not in (tmp_path / "q.jsonl").read_text()


@pytest.mark.parametrize("hashed", [True, False])
def test_a_columns_name_gives_away_no_secret(database, tmp_path, hashed):
    recorded = goalseg.record(database[0], tmp_path / "q.jsonl", hashed=hashed)
    recorded.execute("SELECT id, password = 'hunter''s', lower(password) IN ('hunter2') FROM author").fetchall()
    assert "hunter" not in (tmp_path / "q.jsonl").read_text()
    assert "id" in lines(tmp_path / "q.jsonl")[0]["rows"][0]


def test_a_columns_name_gives_away_no_bound_value(tmp_path):
    class Interpolating(sqlite3.Cursor):
        """As MySQL's drivers do."""

        def execute(self, sql, params):
            return super().execute(sql % tuple(params))

    recorded = goalseg.record(sqlite3.connect(":memory:").cursor(Interpolating), tmp_path / "q.jsonl")
    recorded.execute("SELECT 1 AS id, upper('%s'), %s, 2 AS %s", ["ann@example.org", 90210, "ann"]).fetchall()
    assert list(lines(tmp_path / "q.jsonl")[0]["rows"][0]) == ["id", "column 2", "column 3", "column 4"]


def test_an_insert_by_position_is_masked_once_its_table_was_recorded(tmp_path):
    recorded = goalseg.record(sqlite3.connect(":memory:"), tmp_path / "q.jsonl")
    recorded.executescript("CREATE TABLE member (name text, pin text)")
    recorded.execute("INSERT INTO member VALUES ('ann', 'hunter2')")
    assert lines(tmp_path / "q.jsonl")[1]["sql"].startswith("INSERT INTO member VALUES ('ann', '<secret")


def test_a_rotated_file_is_private_again_and_an_unsampled_answer_is_not_empty(tmp_path):
    recorded = goalseg.record(sqlite3.connect(":memory:"), tmp_path / "q.jsonl", max_rows=0)
    (tmp_path / "q.jsonl").unlink()
    for sql in ("SELECT 1", "SELECT 1 WHERE false"):
        recorded.execute(sql).fetchall()
    assert (tmp_path / "q.jsonl").stat().st_mode & 0o777 == 0o600
    assert [line.get("rows") for line in lines(tmp_path / "q.jsonl")] == [None, []]


def test_what_cannot_be_recorded_is_refused_at_once(tmp_path):
    connection, path = sqlite3.connect(":memory:"), tmp_path / "q.jsonl"
    for arguments in (("sqlite://", path), (Session(), path), (connection, None), (connection, tmp_path)):
        with pytest.raises(goalseg.InputError, match=r"cannot (record|write)"):
            goalseg.record(*arguments)


def test_an_asynchronous_engine_is_recorded_and_a_connection_refused(postgres, tmp_path):
    async def application():
        async with await psycopg.AsyncConnection.connect(postgres.url()) as connection:
            with pytest.raises(goalseg.InputError, match="synchronous"):
                goalseg.record(connection, tmp_path / "q.jsonl")
        engine = create_async_engine(postgres.url().replace("postgresql:", "postgresql+psycopg:"))
        with goalseg.record(engine, tmp_path / "q.jsonl", hashed=False):
            async with engine.connect() as connection:
                assert (await connection.execute(sa.text("SELECT 7 AS id"))).all() == [(7,)]
        await engine.dispose()

    asyncio.run(application())
    assert [line["rows"] for line in lines(tmp_path / "q.jsonl") if line["sql"] == "SELECT 7 AS id"] == [[{"id": 7}]]
    assert {line["file"].rpartition(":")[0] for line in lines(tmp_path / "q.jsonl") if "7" in line["sql"]} == {HERE}


def test_a_finding_names_the_line_that_sent_its_loop(database, tmp_path):
    loop(goalseg.record(database[0], tmp_path / "q.jsonl"), database[1])
    first = loop.__code__.co_firstlineno
    assert [line["file"] for line in lines(tmp_path / "q.jsonl")[:2]] == [f"{HERE}:{first + 1}", f"{HERE}:{first + 3}"]
    assert goalseg.explain(tmp_path / "q.jsonl").findings["file"].to_list() == [f"{HERE}:{first + 3}"]


def test_djangos_connection_is_recorded_in_every_thread_until_the_block_ends(tmp_path):
    from experiments.orm_apps import with_django as library

    def authors():
        with library.transaction.atomic():
            return [book.author.name for book in library.Book.objects.filter(year=1990).order_by("id")]

    def in_a_thread():
        with closing(library.connection):
            return authors()

    if not is_installed():
        pytest.skip("needs a PostgreSQL server to be installed")
    with temporary_server() as server, library.connected(server), ThreadPoolExecutor(1) as pool:
        server.execute(Path(library.__file__).with_name("library.sql").read_text())
        expected, start = authors(), server.log.stat().st_size
        with goalseg.record(library.connection, tmp_path / "q.jsonl"):
            assert authors() == pool.submit(in_a_thread).result() == expected
        (tmp_path / "server.log").write_bytes(server.log.read_bytes()[start:])
        assert authors() == expected and not library.connection.execute_wrappers
    logged = [sql.split()[0] for sql in read_log(tmp_path / "server.log").table["sql"]]
    assert [line["sql"].split()[0] for line in lines(tmp_path / "q.jsonl")] == logged
    found = goalseg.explain(tmp_path / "q.jsonl", goals_from="session").findings
    site = f"{HERE}:{authors.__code__.co_firstlineno + 2}"
    assert found.select("kind", "child", "evidence", "file").rows() == [("n_plus_one", "author", "rows", site)] * 2


def test_a_value_in_an_adapter_is_recorded_as_itself(postgres, tmp_path):
    with goalseg.record(psycopg.connect(postgres.url()), tmp_path / "q.jsonl", hashed=False) as connection:
        connection.execute("SELECT %s, %s", [Jsonb({"size": 3}), 4])
    document, number = lines(tmp_path / "q.jsonl")[0]["params"]
    assert (json.loads(document), number) == ({"size": 3}, 4)
