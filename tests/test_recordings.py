"""The recorded logs agree with their truth, and the recorder assigns goals correctly."""

import json
import lzma
import re
from collections import defaultdict
from itertools import groupby

import psycopg
import pytest

from generators.recording import postgres
from generators.recording.harness import Actor, by_application, drive, saturated
from generators.recording.recorder import Recorder, statements
from generators.shared import ROOT

DATA = ROOT / "data"
APPLICATIONS = sorted(path.name for path in (DATA / "apps").iterdir())
needs_postgres = pytest.mark.skipif(not postgres.is_installed(), reason="needs PostgreSQL's server programs")


def load(name):
    if name == "sample":
        log, truth = ((DATA / file).read_bytes() for file in ("sample.log", "sample.truth.jsonl"))
    else:
        files = ("postgresql.log.xz", "truth.jsonl.xz")
        log, truth = (lzma.decompress((DATA / "apps" / name / file).read_bytes()) for file in files)
    return log, [json.loads(line) for line in truth.splitlines()]


@pytest.fixture(scope="module")
def server():
    with postgres.temporary_server() as server:
        yield server


@pytest.mark.parametrize("name", ["sample", *APPLICATIONS])
def test_truth_has_one_record_for_each_statement(name):
    log, truth = load(name)
    logged = [(statement.line, statement.user, statement.session) for statement in statements(log)]
    assert [(record["line"], record["user"], record["session"]) for record in truth] == logged
    assert len(truth) == len(re.findall(rb" ms  (?:statement|execute)", log))


@pytest.mark.parametrize("name", ["sample", *APPLICATIONS])
def test_a_connection_never_returns_to_an_earlier_goal(name):
    by_connection = defaultdict(list)
    for record in load(name)[1]:
        by_connection[record["session"]].append(record["goal"])
    for goals in by_connection.values():
        assert len(list(groupby(goals))) == len(set(goals))


@pytest.mark.parametrize("name", APPLICATIONS)
def test_no_transaction_spans_two_goals(name):
    log, truth = load(name)
    lines = log.split(b"\n")
    open_in = {}
    for record in truth:
        assert open_in.get(record["session"], record["goal"]) == record["goal"]
        if re.search(rb" ms  [^:]+: BEGIN", lines[record["line"] - 1]):
            open_in[record["session"]] = record["goal"]
        elif re.search(rb" ms  [^:]+: (COMMIT|ROLLBACK)(?! TO)", lines[record["line"] - 1]):
            open_in.pop(record["session"], None)


@pytest.mark.parametrize("name", APPLICATIONS)
def test_the_readme_gives_the_counts(name):
    truth = load(name)[1]
    counts = [len(truth), *(len({record[field] for record in truth}) for field in ("goal", "kind", "user", "session"))]
    assert " | ".join([f"`{name}`", *(f"{count:,}" for count in counts)]) in (DATA / "README.md").read_text()


def test_each_goal_of_the_sample_has_one_initial_and_it_comes_first():
    seen = set()
    for record in load("sample")[1]:
        assert (record["label"] == "Initial") == (record["goal"] not in seen)
        seen.add(record["goal"])


@needs_postgres
def test_concurrent_workers_of_one_user_get_their_own_goals(server):
    def actor(name, connection):
        def send(count):
            for _ in range(count):
                connection.execute(f"SELECT '{name} {count}'", prepare=False)

        return Actor(name, {"1": (1, lambda: send(1)), "3": (1, lambda: send(3))})

    with (
        psycopg.connect(server.url(), application_name="a", autocommit=True) as first,
        psycopg.connect(server.url(), application_name="b", autocommit=True) as second,
    ):
        recorder = drive(server, [actor("a", first), actor("b", second)], saturated, goals=200)
        recording = recorder.finish(by_application(server))
    lines = recording.log.decode().split("\n")
    goals = defaultdict(list)
    for truth in recording.truth:
        goals[truth.goal, truth.kind].append(lines[truth.line - 1].split("'")[1])
    assert len(goals) == 200
    for (_, kind), sent in goals.items():
        assert sent in ([f"a {kind}"] * int(kind), [f"b {kind}"] * int(kind))


@needs_postgres
@pytest.mark.parametrize(
    ("actor", "sql", "message"),
    [("another", "SELECT 1", "no goal accounts"), ("postgres", "SELECT '{directory}'", "reveals")],
)
def test_a_recording_is_refused(server, actor, sql, message):
    recorder = Recorder(server)
    recorder.begin(actor, "query")
    server.execute(sql.format(directory=server.directory))
    with pytest.raises(RuntimeError, match=message):
        recorder.finish()


@needs_postgres
def test_the_collector_rotates_the_log():
    with postgres.temporary_server(collector=True) as server:
        first = server.log
        assert server.rotate_log() != first
        assert first.exists()


@needs_postgres
def test_a_bad_setting_is_reported():
    with pytest.raises(RuntimeError, match="no_such_setting"), postgres.temporary_server(no_such_setting=1):
        pass
