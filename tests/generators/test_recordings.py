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
from generators.recording.tags import untag
from generators.shared import ROOT
from goalseg.logs import read_log

DATA = ROOT / "data"
APPLICATIONS = sorted(path.name for path in (DATA / "apps").iterdir())
CONCURRENT = sorted(f"{path.parent.name}/{path.name.split('.')[0]}" for path in DATA.glob("concurrent/*/*.log.xz"))
needs_postgres = pytest.mark.skipif(not postgres.is_installed(), reason="needs PostgreSQL's server programs")


def load(name):
    if name == "sample":
        log, truth = ((DATA / file).read_bytes() for file in ("sample.log", "sample.truth.jsonl"))
    elif name in CONCURRENT:
        path = DATA / "concurrent" / f"{name}.log.xz"
        truth_path = path.with_name("general.truth.jsonl.xz" if name.endswith("/general") else "truth.jsonl.xz")
        log, truth = (lzma.decompress(file.read_bytes()) for file in (path, truth_path))
    else:
        files = ("postgresql.log.xz", "truth.jsonl.xz")
        log, truth = (lzma.decompress((DATA / "apps" / name / file).read_bytes()) for file in files)
    return log, [json.loads(line) for line in truth.splitlines()]


def statements_by_goal(name):
    goals = defaultdict(list)
    queries = read_log(DATA / "concurrent" / f"{name}.log.xz").table["sql"]
    for record, sql in zip(load(name)[1], queries, strict=True):
        goals[record["goal"], record["kind"]].append(sql)
    return goals


def postgres_log(*entries):
    lines = (f"2026-01-05 09:00:00.000 UTC [{pid}] app@app LOG:  duration: 0.1 ms  {text}\n" for pid, text in entries)
    return "".join(lines).encode()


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


@pytest.mark.parametrize("name", ["sample", *APPLICATIONS, "wordpress-persistent/slow"])
def test_a_connection_never_returns_to_an_earlier_goal(name):
    by_connection = defaultdict(list)
    for record in load(name)[1]:
        by_connection[record["session"]].append(record["goal"])
    for goals in by_connection.values():
        assert len(list(groupby(goals))) == len(set(goals))


@pytest.mark.parametrize("name", [*APPLICATIONS, "directus/postgresql", "directus-bouncer/postgresql"])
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


@pytest.mark.parametrize("name", CONCURRENT)
def test_concurrent_truth_follows_the_queries_as_they_are_read(name):
    log, truth = load(name)
    table = read_log(DATA / "concurrent" / f"{name}.log.xz").table
    assert [(record["user"], record["session"]) for record in truth] == table.select("user", "session").rows()
    lines = log.decode().split("\n")
    entry_lines = 7 if name.endswith("/slow") else 1
    for record, sql in zip(truth, table["sql"], strict=True):
        opening = re.split("\n|<secret", sql)[0]
        assert opening in "\n".join(lines[record["line"] - 1 : record["line"] - 1 + entry_lines])
    assert not re.search(rb"/\*request|/tmp/|/usr/", log)


@pytest.mark.parametrize("name", [name for name in CONCURRENT if not name.endswith("/general")])
def test_the_readme_describes_the_overlap(name):
    truth = load(name)[1]
    places, sessions = defaultdict(list), defaultdict(set)
    for place, record in enumerate(truth):
        places[record["goal"]].append(place)
        sessions[record["goal"]].add(record["session"])
    in_flight = sum(own[-1] - own[0] + 1 for own in places.values()) / len(truth)
    several = sum(len(own) > 1 for own in sessions.values()) / len(sessions)
    counts = [len(truth), *(len({record[field] for record in truth}) for field in ("goal", "kind", "session"))]
    cells = [f"`{name.split('/')[0]}`", *(f"{count:,}" for count in counts), f"{in_flight:.1f}", f"{several:.0%}"]
    assert " | ".join(cells) in (DATA / "README.md").read_text()


@pytest.mark.parametrize("name", ["wordpress", "wordpress-persistent"])
def test_both_logs_of_a_run_give_each_request_the_same_statements(name):
    goals = statements_by_goal(f"{name}/slow")
    assert goals == statements_by_goal(f"{name}/general")
    assert all(sent[0] == "SET NAMES utf8mb4" and sent.count(sent[0]) == 1 for sent in goals.values())


@pytest.mark.parametrize("name", ["directus", "directus-bouncer"])
def test_each_signed_in_request_looks_up_its_session_first_and_once(name):
    for (_, kind), sent in statements_by_goal(f"{name}/postgresql").items():
        places = [place for place, sql in enumerate(sent) if sql.startswith('select 1 from "directus_sessions"')]
        assert places == ([] if kind == "log_in" else [0])


def test_tags_become_truth_and_leave_the_log():
    entries = [
        (1, "statement: SET search_path = app", ""),
        (2, "parse <unnamed>: SELECT\n\t2", " /*request 8 list*/"),
        (2, "execute <unnamed>: SELECT\n\t2", " /*request 8 list*/"),
        (1, "statement: SELECT 1", " /*request 7 show*/"),
        (1, "statement: SELECT 3", " /*request 8 list*/"),
    ]
    recording = untag(postgres_log(*((pid, text + tag) for pid, text, tag in entries)), "postgresql", "app")
    assert recording.log == postgres_log(*((pid, text) for pid, text, _ in entries))
    found = [(truth.line, truth.goal, truth.kind) for truth in recording.truth]
    assert found == [(1, "g0007", "show"), (4, "g0008", "list"), (6, "g0007", "show"), (7, "g0008", "list")]


@pytest.mark.parametrize(("session", "sql"), [(1, "DELETE FROM jobs"), (2, "SET search_path = app")])
def test_a_statement_of_no_request_is_refused(session, sql):
    log = postgres_log((session, f"statement: {sql}"), (1, "statement: SELECT 1 /*request 1 show*/"))
    with pytest.raises(RuntimeError, match="no request accounts for line 1"):
        untag(log, "postgresql", "app")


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
