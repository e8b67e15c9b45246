import lzma
import os
import signal
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from pathlib import Path

import polars as pl
import pyspark
import pytest
from click.testing import CliRunner
from polars.testing import assert_frame_equal

import goalseg
from experiments.workloads import as_table
from generators import generate
from generators.applications import application_log
from generators.shared import ROOT
from goalseg.cli import app
from goalseg.integrations import spark as on_spark
from goalseg.integrations.spark import labelling
from goalseg.integrations.spark.reading import settle
from goalseg.integrations.spark.sessions import session
from goalseg.integrations.spark.shard import SHARD, Settings, Shard
from goalseg.logs import ReadOptions, read_log
from goalseg.segmentation.options import model_of

pytestmark = pytest.mark.filterwarnings("ignore:PySpark does not yet fully support pandas")

START = datetime(2025, 1, 1, tzinfo=UTC)
PASSWORD = "hunter2-of-"


def scripted(*queries):
    """Each is (user, session, trace, sql), a tenth of a second after the one before."""
    table = pl.DataFrame(queries, ["user", "session", "trace", "sql"], orient="row")
    return table.with_columns(time=pl.lit(START) + pl.duration(milliseconds=100 * pl.int_range(pl.len())))


@pytest.fixture(scope="module")
def log():
    """Analysts who share tables, two applications, and all that crosses from one user to another."""
    analysts = as_table(generate("tpch", goals=60, logs=6, pauses="none").queries, with_rows=True)
    programs = [
        as_table(application_log(seed, 600), with_rows=False).with_columns(user=pl.lit(f"app{seed}")) for seed in (1, 3)
    ]
    crossing = []
    for n in range(8):
        crossing += [
            (f"front{n}", f"f{n}", f"t{n}", f"SELECT id FROM cart WHERE owner = {n}"),
            (f"back{n}", f"b{n}", f"t{n}", f"SELECT sku FROM item WHERE cart_id = {n}"),
            ("pool", f"p{n}", None, f"USE shop{n % 2}"),
            ("pool", f"p{n}", None, f"/* user='person{n}' */ SELECT name FROM shelf WHERE id = {n}"),
            ("admin", f"a{n}", None, f"ALTER ROLE clerk PASSWORD '{PASSWORD}{n // 2}'"),
            (None, None, None, "not a query at all"),
        ]
    return (
        pl.concat([analysts, scripted(*crossing), *programs], how="diagonal_relaxed")
        .drop("goal", "label")
        .with_columns(pl.lit(1).alias("a.b"))
    )


def collected(frame):
    return pl.DataFrame(frame.toArrow()).sort("index")


def test_a_frame_gets_the_local_result_also_when_an_executor_is_killed(spark, log, tmp_path):
    expected = goalseg.segment(log, explain=True)
    for user in ("user01", "back0"):  # the log is a fair test: joins that others make matter, and so do their traces
        assert not goalseg.segment(log.filter(user=user))["confidence"].equals(expected.filter(user=user)["confidence"])
    found = on_spark.segment(spark.createDataFrame(log.to_arrow()), explain=True, parts=4)
    before = collected(found)
    unnumbered = pl.col("sql").str.replace(r"<secret \d+>", "<secret>")
    assert_frame_equal(before.select(expected.columns).with_columns(unnumbered), expected.with_columns(unnumbered))
    assert PASSWORD not in before.write_json() and before["sql"].str.contains("<secret").sum() == 8
    assert found.rdd.getNumPartitions() == 4

    def kill_own_executor_once(batches):
        yield from batches
        if pyspark.TaskContext.get().partitionId() == 1 and not (tmp_path / "killed").exists():
            executor = int(Path(f"/proc/{os.getppid()}/stat").read_text().rpartition(")")[2].split()[1])
            assert b"CoarseGrainedExecutorBackend" in Path(f"/proc/{executor}/cmdline").read_bytes()
            (tmp_path / "killed").write_text(str(executor))
            os.kill(executor, signal.SIGKILL)

    # Its share of the cached result and of the shuffles goes with it, and has to be computed again.
    labels = found.select("index", "goal", "label", "confidence")
    after = collected(labels.mapInArrow(kill_own_executor_once, labels.schema))
    assert_frame_equal(after, before[after.columns])
    assert not Path("/proc", (tmp_path / "killed").read_text()).exists()
    found.unpersist()


def test_the_command_writes_the_local_output_with_lanes_that_span_users(spark, log, tmp_path):
    log.with_columns(team=pl.col("user").str.tail(1), label=1).write_parquet(tmp_path / "log.parquet")
    (keys := tmp_path / "keys.sql").write_text("CREATE TABLE item (sku text PRIMARY KEY, cart_id int REFERENCES cart)")
    arguments = [
        "segment",
        str(tmp_path / "log.parquet"),
        str(ROOT / "data/sample.log"),
        "--by=team",
        f"--schema={keys}",
    ]
    local = CliRunner().invoke(app, [*arguments, f"-o{tmp_path}/local.jsonl"], catch_exceptions=False)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(labelling, "_PART_SIZE", 500)
        done = CliRunner().invoke(
            app,
            [*arguments, f"-o{tmp_path}/spark.jsonl", f"--spark={spark.sparkContext.master}"],
            catch_exceptions=False,
        )
    assert (tmp_path / "spark.jsonl").read_bytes() == (tmp_path / "local.jsonl").read_bytes()
    assert "parts: 4" in done.stderr and not list(tmp_path.glob("goalseg-*"))
    assert done.stderr.split("probably whole")[1] == local.stderr.split("probably whole")[1]


def test_a_restarted_stream_loses_and_repeats_no_goal(spark, log, tmp_path):
    queries = log.filter(pl.col("user").str.contains("^user|admin")).with_columns(
        id=pl.int_range(pl.len()), time=START + (pl.col("time") - pl.col("time").min().over("user"))
    )
    queries = queries.with_columns(dialect=pl.col("dialect").fill_null("postgres")).sort("time", maintain_order=True)
    # Days later each user comes back, which closes all that was open.
    returns = queries.unique("user").with_columns(id=-1 - pl.col("id"), time=pl.lit(START + timedelta(days=9)))
    arrivals = [queries[: len(queries) // 2], pl.concat([queries[len(queries) // 2 :], returns])]
    (source := tmp_path / "source").mkdir()
    schema = spark.createDataFrame(queries.head(1).to_arrow()).schema
    for number, table in enumerate(arrivals):
        table.write_parquet(source / f"{number}.parquet")
        for commit in tmp_path.glob("state/commits/*"):  # as if it had died before it could note its last batch
            commit.unlink()
        events = on_spark.watch(spark.readStream.schema(schema).parquet(str(source)), shards=2, window=5)
        writer = events.writeStream.option("checkpointLocation", str(tmp_path / "state")).trigger(availableNow=True)
        writer.start(str(tmp_path / "events")).awaitTermination()

    events = collected(spark.read.parquet(str(tmp_path / "events")))
    finals, goals = (events.filter(event=kind) for kind in ("final", "goal"))
    assert sorted(finals["id"]) == sorted(queries["id"]) and PASSWORD not in events.write_json()
    assert sorted(goals.select("goal", "queries").rows()) == sorted(finals["goal"].value_counts().rows())
    firsts = finals.filter(pl.col("index") == pl.col("goal")).select("goal", "time", "user")
    assert sorted(goals.select("goal", "time", "user").rows()) == sorted(firsts.rows())
    id_of = dict(finals.select("index", "id").rows())
    for shard in (0, 1):
        own = finals.filter(pl.col("index") % 2 == shard)
        stream, expected = goalseg.Stream(window=5), set()
        for table in arrivals:
            table = read_log(table.filter(pl.col("user").is_in(own["user"].to_list()))).table
            settled = [
                event
                for event in stream.push_table(table, table["id"].to_numpy(writable=True))
                if event.event == "final"
            ]
            expected |= {(event.index, event.goal, event.label) for event in settled}
        assert (
            expected and {(id, id_of[goal], label) for id, goal, label in own["id", "goal", "label"].rows()} == expected
        )


def test_bad_frames_and_options_are_refused_on_the_driver(spark):
    frame = spark.sql("SELECT 'SELECT 1' AS sql")
    for call, problem in [
        (lambda: on_spark.segment(frame.toDF("text")), "no sql column"),
        (lambda: on_spark.segment(frame.limit(0)), "no queries"),
        (lambda: on_spark.segment(frame, parts=0), "at least 1"),
        (lambda: on_spark.watch(frame), "no stream"),
        (lambda: session("nonsense").__enter__(), "takes a master"),
    ]:
        with pytest.raises(goalseg.InputError, match=problem):
            call()


def shard_settings(table, **changes):
    settings = Settings(2, 5, 1800, [], model_of({}), {}, settle(table, ReadOptions(dialect="postgres")))
    return replace(settings, **changes)


def test_stored_state_keeps_prepared_statements_and_no_password():
    table = scripted(
        ("ann", "1", None, f"PREPARE login AS SELECT id FROM account WHERE password = '{PASSWORD}' AND name = $1"),
        ("ann", "1", None, "EXECUTE login('bob')"),
    )
    first, sent = Shard(1, shard_settings(table), None), table.with_columns(pl.lit(1).alias(SHARD))
    first.push(sent[:1])
    assert PASSWORD.encode() not in first.state()
    second = Shard(1, shard_settings(table), first.state())
    finals = pl.concat([second.push(sent[1:]), second.close()]).filter(event="final")
    assert finals["index"].to_list() == [1, 3]
    assert finals["effective_sql"][1] == "SELECT id FROM account WHERE password = '<secret 1>' AND name = 'bob'"


def test_a_shard_follows_the_use_of_another_and_still_closes_its_idle_lanes():
    table = scripted(("pool", "1", None, "USE shop"), ("pool", "1", None, "/* user='ann' */ SELECT 1"))
    shard, sent = Shard(1, shard_settings(table, idle=1e-6), None), table.with_columns(pl.Series(SHARD, [0, 1]))
    events = pl.concat([shard.push(sent[:1]), shard.push(sent[1:]), shard.push(sent[:1]), shard.close_idle()])
    assert events.filter(event="final")["index", "user", "source"].rows() == [(1, "ann", "shop")]


def test_one_users_insert_is_masked_by_anothers_table(spark):
    inserts = [(f"user{n}", str(n), None, f"INSERT INTO member VALUES ({n}, '{PASSWORD}{n}')") for n in range(8)]
    table = scripted(("admin", "9", None, "CREATE TABLE member (id int, password text)"), *inserts)
    found = collected(on_spark.segment(spark.createDataFrame(table.to_arrow()), parts=3))
    assert len(found) == 9 and PASSWORD not in found.write_json()


def test_the_state_of_version_1_goes_on_under_todays_model():
    """That version had taken the first 40 queries, and settled 25."""
    queries = ((f"user{n % 3}", str(n % 3), None, f"SELECT name FROM part{n % 4} WHERE id = {n}") for n in range(60))
    table, state = scripted(*queries), lzma.decompress((ROOT / "tests/fixtures/spark-state-1.xz").read_bytes())
    shard = Shard(1, shard_settings(table), state)
    events = pl.concat([shard.push(table[40:].with_columns(pl.lit(1).alias(SHARD))), shard.close()])
    finals = events.filter(event="final").sort("index")
    assert finals["sql"].equals(table["sql"][25:]) and finals["index"].to_list() == list(range(51, 120, 2))


def test_stored_state_of_another_kind_is_refused(monkeypatch):
    table = scripted(("ann", "1", None, "SELECT 1"))
    state = Shard(0, shard_settings(table), None).state()
    for stored, changes, problem in [
        (state, {"shards": 3}, "2 shards"),
        (state, {"window": 6}, "a window of 5"),
        (state[:-100], {}, "damaged"),
    ]:
        with pytest.raises(goalseg.InputError, match=problem):
            Shard(0, shard_settings(table, **changes), stored)
    monkeypatch.setattr("goalseg.integrations.spark.shard.FORMAT_VERSION", 2)
    with pytest.raises(goalseg.InputError, match="has format 1"):
        Shard(0, shard_settings(table), state)
