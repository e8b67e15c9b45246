"""Tables of one name in several sources and schemas."""

import duckdb
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import goalseg
from goalseg.grouping.table import read_goals
from goalseg.planning.explaining import explain
from goalseg.segmentation.ingest import ShapeRegistry, ingest
from goalseg.segmentation.live import checkpoint
from goalseg.sql.catalog import Catalog
from goalseg.sql.sightings import Sightings
from goalseg.sql.tables import MAX_NAMESAKES, dotted, table_name

DEPOTS = """
CREATE TABLE north.drivers (badge int PRIMARY KEY, name text);
CREATE TABLE fleet.vans (plate int PRIMARY KEY, name text);
CREATE TABLE north.trips (serial int PRIMARY KEY, taken int REFERENCES north.drivers);
CREATE TABLE south.trips (serial int PRIMARY KEY, taken int REFERENCES fleet.vans);
"""


def log_of(*queries, dialect="postgres"):
    """Each query is its text, or that with its source and search path."""
    rows = [(query, None, None) if isinstance(query, str) else query for query in queries]
    log = pl.DataFrame(rows, dict.fromkeys(("sql", "source", "schema"), pl.String), orient="row")
    return log.with_columns(trace=pl.lit("t"), dialect=pl.lit(dialect))


def tables_in(log, **options):
    goals = read_goals(log, options)
    return [" ".join(goals.shapes[number].tables) for number in goals.shape_numbers]


def loop(table, source=None, path=None, column="taken"):
    return [(f"SELECT serial FROM {table} WHERE {column} = {key}", source, path) for key in (1, 2, 3)]


@pytest.fixture
def ddl(tmp_path):
    def write(text, name="schema.sql"):
        (tmp_path / name).write_text(text)
        return tmp_path / name

    return write


@given(st.lists(st.text('ab." ', min_size=1), min_size=1, max_size=3))
def test_a_name_keeps_its_parts(parts):
    assert [part for part in table_name(dotted(*parts)) if part] == parts


A, B, C = (f"SELECT {column} FROM {{}}" for column in "abc")
NAMES = {
    "one table stays short": ([A.format("app.bins"), B.format("bins")], ["bins", "bins"]),
    "two schemas": ([A.format("old.bins"), A.format("new.bins"), B.format("bins")], ["old.bins", "new.bins", "bins"]),
    "the usual schema": (
        [A.format("old.bins"), A.format("public.bins"), B.format("bins")],
        ["old.bins", *["public.bins"] * 2],
    ),
    "a search path": (
        [A.format("old.bins"), (B.format("bins"), None, "NEW"), (C.format("bins"), None, "old")],
        ["old.bins", "new.bins", "old.bins"],
    ),
    "the first of a path that has it": (
        [A.format("x.bins"), A.format("y.bins"), (B.format("bins"), None, "$user, w, y, x")],
        ["x.bins", "y.bins", "y.bins"],
    ),
    "two sources": (
        [(A.format("app.bins"), "east", None), (B.format("bins"), "west", None), (C.format("bins"), "east", None)],
        ["east.bins", "west.bins", "east.bins"],
    ),
    "a source that is written": (
        [(A.format("east.app.bins"), "west", None), (B.format("bins"), "west", "app")],
        ["east.bins", "west.bins"],
    ),
    "shards": (
        [(A.format("bins"), "east", None), (A.format("bins"), "west", None), (B.format("bins"), "west", None)],
        ["bins"] * 3,
    ),
    "tenants": (
        [(A.format("bins"), None, "t1"), (A.format("bins"), None, "t2"), (B.format("bins"), None, "t2")],
        ["bins"] * 3,
    ),
    "the server's own": ([(A.format("pg_class"), None, "app"), B.format("pg_catalog.pg_class")], ["pg_class"] * 2),
    "a dot in a name": ([A.format('"old.bins"'), A.format("old.bins")], ['"old.bins"', "bins"]),
}


@pytest.mark.parametrize(("queries", "expected"), NAMES.values(), ids=NAMES)
def test_a_table_goes_by_its_shortest_name(queries, expected):
    assert tables_in(log_of(*queries)) == expected


def test_a_qualifier_in_mysql_is_a_source():
    log = log_of((A.format("bins"), "east", None), (B.format("east.bins"), "west", None), dialect="mysql")
    assert tables_in(log) == ["bins", "bins"]


def test_namesakes_in_one_query_keep_their_columns():
    goals = read_goals(log_of("SELECT new.bins.w FROM old.bins JOIN new.bins ON old.bins.tag = new.bins.label"), {})
    columns = {column[:2] for column in goals.shapes[0].columns}
    assert columns == {("new.bins", "w"), ("old.bins", "tag"), ("new.bins", "label")}


@pytest.mark.parametrize("by_path", [False, True])
@pytest.mark.parametrize("depot", ["north", "south"])
def test_a_foreign_key_holds_for_its_own_table(ddl, depot, by_path):
    """Under a path, the same text also runs for the other depot."""
    parent, other = "SELECT badge, name FROM north.drivers", {"north": "south", "south": "north"}[depot]
    log = log_of(parent, *(loop("trips", path=depot) if by_path else loop(f"{depot}.trips")))
    log = pl.concat([log, log_of(parent, *loop("trips", path=other)).with_columns(trace=pl.lit("u"))])
    plan = explain(log, schema=ddl(DEPOTS)).plan(0)
    assert ("JOIN" in (plan.sql or "")) == (depot == "north")
    assert [finding.child for finding in plan.findings] == [f"{depot}.trips"]


@pytest.mark.parametrize(("source", "is_joined"), [("north", True), ("south", False)])
def test_a_schema_file_describes_its_own_source(ddl, source, is_joined):
    shared = "CREATE TABLE drivers (badge int PRIMARY KEY, name text); CREATE TABLE vans (plate int PRIMARY KEY);"
    trips = "CREATE TABLE trips (serial int PRIMARY KEY, taken int REFERENCES {})"
    schema = {"north": ddl(shared + trips.format("drivers"), "n.sql"), "south": ddl(shared + trips.format("vans"))}
    log = log_of(("SELECT badge, name FROM drivers", source, None), *loop("trips", source))
    assert ("JOIN" in (explain(log, schema=schema).plan(0).sql or "")) == is_joined


def test_a_schema_for_a_source_that_the_log_lacks_still_serves(ddl):
    log = log_of(("SELECT badge, name FROM drivers", "test_db", None), *loop("north.trips", "test_db"))
    assert "JOIN" in explain(log, schema={"live_db": ddl(DEPOTS)}).plan(0).sql


@pytest.mark.parametrize(("dialect", "move"), [("mysql", "USE `{}`"), ("postgres", "SET search_path = {}, pg_catalog")])
def test_a_dump_may_move_between_its_tables(ddl, dialect, move):
    create = "; CREATE TABLE bins (a int, b int, PRIMARY KEY ({}));"
    schema = ddl(move.format("old") + create.format("a") + move.format("new") + create.format("b"))
    catalog = read_goals(log_of(A.format("old.bins"), dialect=dialect), {"schema": schema}).catalog
    assert [catalog.keys(table) for table in ("old.bins", "new.bins", "bins")] == [[["a"]], [["b"]], []]


@pytest.mark.parametrize(("read", "is_joined"), [("north", True), ("south", False)])
def test_a_key_refers_to_one_of_two_like_tables(ddl, read, is_joined):
    schema = "".join(f"CREATE TABLE {depot}.driver (id int PRIMARY KEY, name text);" for depot in ("north", "south"))
    schema += "CREATE TABLE trips (serial int PRIMARY KEY, driver_id int REFERENCES north.driver)"
    log = log_of(f"SELECT id, name FROM {read}.driver", *loop("trips", column="driver_id"))
    assert ("JOIN" in (explain(log, schema=ddl(schema)).plan(0).sql or "")) == is_joined


def test_a_join_in_the_log_holds_for_its_own_table():
    joined, other = "SELECT 1 FROM north.trips t JOIN drivers d ON d.badge = t.taken", "SELECT taken FROM south.trips"
    attribute = read_goals(log_of(joined, other), {}).catalog.attribute
    assert attribute("north.trips", "taken") == attribute("drivers", "badge") != attribute("south.trips", "taken")


def test_an_answer_is_still_joined_and_pooled_across_sources():
    drivers = [(f"SELECT id, name FROM driver WHERE {test}", at, None) for test, at in (("a = 1", "n"), ("b = 2", "s"))]
    assert "n.driver WHERE a = 1 UNION ALL" in explain(log_of(*drivers)).plan(0).sql
    elsewhere = log_of(drivers[1]).with_columns(trace=pl.lit("u"))
    plan = explain(pl.concat([log_of(drivers[0], *loop("trips", "s", column="driver_id")), elsewhere])).plan(0)
    assert "JOIN" in plan.sql and plan.findings[0].key == "n.driver.id = trips.driver_id"


@pytest.mark.parametrize("by_path", [False, True])
def test_each_tenant_gives_its_own_rows(by_path):
    database, queries = duckdb.connect(), []
    for key, tenant in enumerate(("ash", "elm", "oak")):
        database.execute(
            f"CREATE SCHEMA {tenant}; CREATE TABLE {tenant}.bins AS SELECT range AS id, '{tenant}' AS w FROM range(3)"
        )
        sql = f"SELECT id, w FROM {'' if by_path else tenant + '.'}bins WHERE id = {key}"
        queries += [f"SET search_path TO {tenant}", sql] if by_path else [sql]
    plan = explain(log_of(*queries).drop("schema")).plan(0)
    assert sorted(database.execute(plan.sql).fetchall()) == [(0, "ash"), (1, "elm"), (2, "oak")]
    assert [finding.kind for finding in plan.findings] == ["fan_out"]


def test_a_bare_name_is_not_pooled_with_a_table_that_it_may_mean():
    log = log_of(A.format("bins"), A.format("old.bins"), "SELECT b FROM new.bins")
    assert [str(step.role) for step in explain(log).plan(0).steps] == ["single"] * 3


def test_a_table_keeps_its_key_beside_a_like_one_of_another_source():
    log = log_of(("SELECT crate_id FROM crate", "east", None), ("SELECT crate_id FROM crates", "west", None))
    assert read_goals(log, {}).catalog.keys("crates") == [["crate_id"]]


def test_goals_that_visit_other_tenants_do_not_share_their_sql():
    goals = [log_of(*((A.format("bins"), None, f"t{n}") for n in pair)) for pair in ((1, 2), (3, 4))]
    found = explain(pl.concat(goal.with_columns(trace=pl.lit(str(at))) for at, goal in enumerate(goals))).frame["sql"]
    assert "t2.bins" in found[0] and "t4.bins" in found[1]


def test_no_query_where_the_path_leaves_the_schema_open():
    plan = explain(log_of(*((A.format("bins"), None, f"{tenant}, public") for tenant in ("ash", "elm")))).plan(0)
    assert plan.sql is None and "search path" in plan.reason


def test_a_fingerprint_does_not_depend_on_the_namesakes_in_the_log():
    log = log_of("SELECT id FROM app.driver", *loop("trips", column="driver_id"))
    other = log_of("SELECT id FROM old.driver").with_columns(trace=pl.lit("u"))
    alone, beside = (explain(each).plan(0).findings[0] for each in (log, pl.concat([log, other])))
    assert (alone.parent, beside.parent) == ("driver", "app.driver") and alone.fingerprint == beside.fingerprint


@pytest.mark.parametrize("similarity", ["features", "jaccard", "overlap", "closeness"])
def test_namesakes_fall_in_clusters_of_their_own(similarity):
    queries = [f"SELECT w FROM {schema}.bins WHERE id = 1" for schema in ("old", "old", "new", "new")]
    clusters = goalseg.cluster(log_of(*queries), of="queries", similarity=similarity)["cluster"]
    assert clusters[0] == clusters[1] != clusters[2] == clusters[3]


@pytest.mark.parametrize("column", ["sql", "source", "schema"])
def test_many_tenants_cost_no_more_than_a_few(column):
    def query(tenant):
        sql = f"SELECT id FROM {f'{tenant}.' * (column == 'sql')}bins WHERE id = 1"
        return sql, *(tenant if column == name else None for name in ("source", "schema"))

    log = log_of(*(query(f"t{number}") for number in range(3 * MAX_NAMESAKES)))
    assert set(tables_in(log)) == {"bins"}
    ingest(log, book := ShapeRegistry())
    assert len(book.sightings().columns) <= (MAX_NAMESAKES + 2 if column == "sql" else 1)


def test_parts_of_a_log_merge_into_the_names_of_the_whole():
    log = log_of((A.format("bins"), "east", None), (B.format("bins"), "east", None), (A.format("bins"), "west", None))
    merged, books = Sightings(), [ShapeRegistry(), ShapeRegistry()]
    for part, book in zip((log[:2], log[2:]), books, strict=True):
        ingest(part, book)
        merged.merge(book.sightings())
    names = Catalog({}, merged).names
    assert [names.identify(shape).tables[0] for book in books for shape in book.shapes] == tables_in(log)


def test_a_stream_learns_names_and_keeps_them_in_its_checkpoint(tmp_path):
    stream = goalseg.Stream()
    for sql, path in ((A, "old"), (B, "new")):
        stream.push({"sql": sql.format("bins WHERE a < 1 OR NOT b = 2"), "schema": path})
    checkpoint.save(stream, tmp_path / "state", {})
    checkpoint.restore(resumed := goalseg.Stream(), tmp_path / "state")
    shapes = resumed.live_store.registry.shapes
    assert shapes == stream.live_store.registry.shapes
    assert [resumed.live_store.catalog.names.identify(shape).tables for shape in shapes[1:]] == [
        ("old.bins",),
        ("new.bins",),
    ]
