"""Replays of the project's own recordings, compared with the recordings."""

import lzma
from datetime import UTC, datetime, timedelta
from functools import cache

import polars as pl
import pytest

from generators.overlap import mean_in_flight
from generators.replays import replay
from generators.shared import ROOT
from generators.simulation import CONNECTIONS
from goalseg.errors import InputError
from goalseg.logs import read_log

END = pl.col("time").dt.epoch("us") + (pl.col("duration_ms") * 1000).round().cast(pl.Int64)
NOON = datetime(2025, 3, 1, 12, tzinfo=UTC)


@cache
def recording(name):
    folder = ROOT / "data/apps" / name
    truth = lzma.decompress((folder / "truth.jsonl.xz").read_bytes())
    table = read_log(folder / "postgresql.log.xz").table.with_row_index("row")
    return table.with_columns(*pl.read_ndjson(truth, schema={"goal": pl.String, "kind": pl.String}))


def table_of(*queries):
    """Each query is its start in milliseconds, its duration, session, goal and text."""
    rows = [(NOON + timedelta(milliseconds=start), *others) for start, *others in queries]
    schema = {"time": pl.Datetime("us", "UTC"), "duration_ms": pl.Float64}
    return pl.DataFrame(rows, schema | dict.fromkeys(("session", "goal", "sql"), pl.String), orient="row")


@pytest.mark.parametrize("connections", CONNECTIONS)
@pytest.mark.parametrize("name", ["gitea", "mlflow"])
def test_a_replay_keeps_every_query_and_transaction_and_is_logged_as_by_a_server(name, connections):
    table = recording(name)
    played = replay(table, clients=6, connections=connections, pool_size=4, load=2)
    assert played.schema == table.schema and played["user"].n_unique() == 1
    kept = pl.exclude("time", "session", "user")
    assert played.sort("goal", maintain_order=True).select(kept).equals(table.sort("goal", "row").select(kept))
    assert played.select(END.diff().min() >= 0, (END % 1000).max().alias("rest")).row(0) == (True, 0)
    assert mean_in_flight(played) > 2

    word = pl.col("sql").str.extract(r"^(BEGIN|COMMIT|ROLLBACK)")
    follows_begin = word.forward_fill().shift().eq("BEGIN").over("session")
    assert played.filter(follows_begin).height > 100
    assert played.filter(follows_begin & pl.col("goal").ne(pl.col("goal").shift()).over("session")).is_empty()
    assert played.filter(word.is_in(["COMMIT", "ROLLBACK"]) & ~follows_begin.fill_null(False)).is_empty()


@pytest.mark.parametrize("name", ["gitea", "kinto", "mediawiki", "pgboss", "redmine"])
def test_goals_keep_their_length_in_time(name):
    def spans(table):
        return table.group_by("goal").agg(span=(END.max() - END.min()) / 1000).sort("goal")["span"]

    recorded = spans(recording(name))
    played = spans(replay(recording(name), clients=5, connections="pgbouncer"))
    assert (played - recorded).abs().quantile(0.9) <= 1
    assert played.mean() == pytest.approx(recorded.mean(), rel=0.05)


def test_a_recorded_ping_stays_with_the_query_that_it_serves():
    played = replay(recording("mlflow"), clients=8, connections="fifo")
    moves = pl.col("session").ne(pl.col("session").shift(-1)).over("goal")
    assert played.filter(moves).height > 50
    assert played.filter(moves & (pl.col("sql") == "SELECT 1")).is_empty()


@pytest.mark.parametrize("connections", ["worker", "lifo", "pgbouncer"])
def test_an_application_that_connects_for_each_request_goes_on_doing_so(connections):
    def sessions(table):
        return sorted(table.group_by("session").agg("row")["row"].to_list())

    table = recording("mediawiki")
    assert sessions(replay(table, clients=5, connections=connections, pool_size=2)) == sessions(table)


@pytest.mark.parametrize("connections", ["worker", "request", "fifo"])
def test_the_set_up_of_a_pooled_application_opens_each_new_connection(connections):
    set_up = [(goal * 50.25, 0.2, str(goal), str(goal), "SET lock_timeout = 9") for goal in range(2)]
    work = [
        (goal * 50.25 + 5 * step, 1, str(goal % 2), str(goal), f"SELECT * FROM t{step} WHERE id = {goal}")
        for goal in range(20)
        for step in (1, 2, 3)
    ]
    table = table_of(*sorted(set_up + work))
    label = pl.when(pl.col("goal").is_first_distinct()).then(pl.lit("Initial")).otherwise(pl.lit("Subgoal"))
    played = replay(table.with_columns(label=label), clients=5, connections=connections)
    opens = pl.col("session").is_first_distinct()
    assert played["session"].n_unique() >= 5 and played.filter(~opens).height == len(work)
    assert played.select((opens == pl.col("sql").str.starts_with("SET")).all()).item()
    assert played.filter(opens & pl.col("goal").ne(pl.col("goal").shift(-1)).over("session")).is_empty()
    assert played.select((pl.col("label") == label).all()).item()


def test_queries_that_ran_at_once_do_so_again():
    goals = [(goal * 100.25, str(goal)) for goal in range(9)]
    table = table_of(
        *((at + part, 20, str(part), goal, f"SELECT * FROM t{part}") for at, goal in goals for part in range(3))
    )
    played = replay(table, connections="pgbouncer", think_ms=500)
    summary = played.group_by("goal").agg(pl.col("session").n_unique(), span=END.max() - END.min())
    assert summary["session"].min() == 3 and summary["span"].max() <= 3000


def test_the_overlap_is_what_was_asked_for():
    table = recording("kinto")
    assert mean_in_flight(replay(table, clients=1)) < 1
    assert 4.5 < mean_in_flight(replay(table, clients=6)) < 6
    assert mean_in_flight(replay(table, clients=6, think_ms=1000)) < 0.2
    assert mean_in_flight(replay(table, in_flight=4, load=3)) == pytest.approx(4, rel=0.2)


def test_a_seed_repeats_a_replay():
    first, again, other = (replay(recording("kinto"), clients=3, seed=seed) for seed in (1, 1, 2))
    assert first.equals(again) and not first.equals(other)


@pytest.mark.parametrize(
    "spoil",
    [
        lambda table: table.clear(),
        lambda table: table.drop("goal"),
        lambda table: table.with_columns(pl.col("time").shift()),
        lambda table: table.with_columns(pl.col("time").dt.truncate("1s")).drop("duration_ms"),
    ],
)
def test_a_table_that_cannot_be_replayed_is_refused(spoil):
    with pytest.raises(InputError, match="a replay needs"):
        replay(spoil(recording("kinto")))


def test_goals_are_in_flight_from_their_first_query_to_their_last_answer():
    table = table_of((0, 1, "1", "a", ""), (2, 3, "2", "b", ""), (9, 1, "1", "a", ""), (18, 2, "1", "c", ""))
    assert mean_in_flight(table) == pytest.approx((10 + 3 + 2) / 20)
    assert mean_in_flight(table.drop("duration_ms")) == pytest.approx(9 / 18)
    assert mean_in_flight(table.clear()) == 0
