import json
import math
import os
import pty
import signal
import subprocess
import sys
import time

import polars as pl
import pytest

import goalseg
from generators.recording.postgres import temporary_server
from generators.shared import ROOT
from goalseg.logs import read_log

WATCH = [sys.executable, "-m", "goalseg", "watch"]
PATIENCE = 180  # seconds; the first start may have to compile


class Watching:
    """Runs of the command that write their events to files."""

    def __init__(self, folder):
        self.folder, self.runs = folder, []

    def start(self, *arguments, **options):
        with (self.folder / f"events{len(self.runs)}").open("wb") as out:
            self.runs.append(subprocess.Popen([*WATCH, *map(str, arguments)], stdout=out, **options))
        return self.runs[-1]

    def events(self):
        """Each event once. One that is repeated under a number must be the same."""
        by_sequence = {}
        for run in range(len(self.runs)):
            for line in (self.folder / f"events{run}").read_bytes().split(b"\n")[:-1]:
                event = json.loads(line)
                assert by_sequence.setdefault(event["sequence"], event) == event
        return list(by_sequence.values())

    def indexes(self, kind):
        return sorted(event["index"] for event in self.events() if event["event"] == kind)

    def wait_for(self, count, kind="label"):
        deadline = time.monotonic() + PATIENCE
        while len(self.indexes(kind)) < count:
            assert time.monotonic() < deadline and self.runs[-1].poll() is None
            time.sleep(0.05)

    def stop(self, number=signal.SIGTERM):
        self.runs[-1].send_signal(number)
        return self.runs[-1].wait(PATIENCE)


@pytest.fixture
def watching(tmp_path):
    watching = Watching(tmp_path)
    yield watching
    for run in watching.runs:
        run.kill()
        run.wait()


def line(number):
    return json.dumps({"sql": f"SELECT a FROM t WHERE id = {number}", "dialect": "postgres"}) + "\n"


def append(path, numbers):
    with path.open("a") as file:
        file.writelines(map(line, numbers))


def test_a_file_gives_the_goals_that_segment_gives():
    sample = ROOT / "data/sample.log"
    final = sorted((event.index, event.goal) for event in goalseg.watch(sample) if event.event == "final")
    assert final == goalseg.segment(sample).select("index", "goal").rows()


def test_a_pipe_gets_events_before_it_ends_and_ctrl_c_closes_cleanly(watching):
    process = watching.start(stdin=subprocess.PIPE)
    os.write(process.stdin.fileno(), line(1).encode())
    watching.wait_for(1)
    assert watching.stop(signal.SIGINT) == 0
    assert [event["event"] for event in watching.events()] == ["label", "final", "goal"]
    process.stdin.close()


def test_following_through_renaming_truncation_and_a_rotation_while_down(watching, tmp_path):
    log = tmp_path / "app.log"
    arguments = (log, "--follow", "--checkpoint", tmp_path / "state", "--idle", 1)
    append(log, range(10))
    watching.start(*arguments)
    watching.wait_for(10, "final")  # by the wall clock
    append(log.rename(tmp_path / "app.log.1"), range(10, 12))
    append(log, range(12, 20))
    watching.wait_for(20)
    log.write_text("")
    append(log, range(20, 50))  # longer than what was read of the old content
    watching.wait_for(50)
    watching.stop(signal.SIGKILL)
    append(log, range(50, 55))
    (tmp_path / "app.log.1").rename(tmp_path / "app.log.2")
    log.rename(tmp_path / "app.log.1")
    append(log, range(55, 60))
    watching.start(*arguments)
    watching.wait_for(60)
    assert watching.stop() == 0
    assert watching.indexes("final") == watching.indexes("label") == list(range(60))


def test_a_real_server_across_a_rotation_and_a_kill(postgres, watching, tmp_path):
    with temporary_server(collector=True) as server:
        server.run("pgbench", "--initialize")
        arguments = (server.log.parent, "--follow", "--checkpoint", tmp_path / "state")
        bench = ("pgbench", "--no-vacuum", "--protocol=prepared", "--client=2", "--rate=200", "--transactions=100")
        watching.start(*arguments)
        watching.wait_for(1)
        server.run(*bench)
        server.rotate_log()
        server.run(*bench)
        watching.stop(signal.SIGKILL)
        server.run(*bench)
        watching.start(*arguments)
        time.sleep(0.5)  # for the server's collector to write the last lines
        logged = read_log(server.log.parent).table["sql"]
        watching.wait_for(len(logged))
        assert watching.stop() == 0
    events = watching.events()
    assert [event["sequence"] for event in events] == list(range(len(events)))
    assert watching.indexes("final") == list(range(len(logged)))
    begins = set((logged == "BEGIN;").arg_true())
    assert len(begins) == 600
    assert len(begins & {event["goal"] for event in events if event["event"] == "goal" and event["queries"] == 7}) > 550


def test_a_terminal_gets_a_live_view():
    reader, writer = pty.openpty()
    environment = os.environ | {"TERM": "xterm", "COLUMNS": "120", "LINES": "30"}
    with subprocess.Popen([*WATCH, ROOT / "data/sample.log", "--follow"], stdout=writer, env=environment) as process:
        os.close(writer)
        shown = b""
        while b"34 queries" not in shown or b"dana" not in shown:
            shown += os.read(reader, 1 << 16)
        process.terminate()
        while b"8 goals closed" not in shown:
            shown += os.read(reader, 1 << 16)
    os.close(reader)
    assert b"latest query" in shown and b'"event"' not in shown


def test_panes_cover_the_closed_goals_across_a_restart(watching, tmp_path):
    log = tmp_path / "app.log"
    arguments = (log, "--profile", "--period", 4, "--checkpoint", tmp_path / "state")
    for _ in range(2):
        with log.open("a") as file:
            file.writelines(json.dumps({"sql": f"SELECT a FROM t{n % 2}", "user": n}) + "\n" for n in range(8))
        assert watching.start(*arguments).wait() == 0
    panes = [json.loads(line) for run in range(2) for line in (tmp_path / f"events{run}").open() if '"pane"' in line]
    assert [(pane["pane"], pane["seen"]) for pane in panes] == [(0, 4), (1, 8), (2, 12), (3, 16)]
    assert [cluster["size"] for cluster in panes[-1]["clusters"]] == [8, 8]


def test_lanes_may_stay_open_and_records_may_wait_for_ever(tmp_path):
    log = tmp_path / "log.csv"
    log.write_text("time,sql\n2020-01-01 10:00:00,SELECT 1\n2025-01-01 10:00:00,SELECT 2\n")
    events = [event.event for event in goalseg.watch(log, idle=math.inf, lateness=math.inf)]
    assert events[:2] == ["label", "label"] and events.count("final") == 2


@pytest.mark.parametrize(
    ("name", "text"), [("a.csv", "sql\nSELECT 1\n"), ("a.jsonl", '{"sql": "SELECT 1"}\n' * 1000)], ids=["csv", "jsonl"]
)
def test_a_followed_log_without_an_observed_column_is_refused_before_any_event(tmp_path, name, text):
    clicks = pl.int_range(60) % 3 == 0
    taught = pl.select(sql=pl.lit("SELECT a FROM t"), clicked=clicks, goal=clicks.cum_sum())
    model = goalseg.train(taught, observe=["clicked"], adapt=False)
    (tmp_path / name).write_text(text)
    with pytest.raises(goalseg.InputError, match="observes the column 'clicked'"):
        next(goalseg.watch(tmp_path / name, follow=True, model=model))


@pytest.mark.parametrize("content", [b"PAR1\0", b'[{"sql": "SELECT 1"}]', b"SELECT 1;\n", b"sql\rSELECT 1\r"])
def test_what_only_the_other_commands_read_is_refused_as_such(tmp_path, content):
    (tmp_path / "log").write_bytes(content)
    with pytest.raises(goalseg.InputError, match="cannot be read line by line"):
        list(goalseg.watch(tmp_path / "log"))
